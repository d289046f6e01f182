"""Every query, by every method of the core, against enumeration."""

import numpy as np
import pytest

import treesketch as ts
from latent_reference import dense_distribution, random_latent_tree, random_rows, restricted
from treesketch import _core
from treesketch._util.runtime import using_threads

# Between them, and with few and many rows, these reach each method.
SHAPES = {
    "binary": ([2] * 12, [1] * 12),
    "categories": ([3, 1, 5, 2, 4, 7], [1] * 6),
    "many categories": ([300, 260, 2], [1] * 3),
    "few states": ([2, 3, 2, 1, 2, 2], [2, 3, 1, 4, 2, 3]),
    "many states": ([2, 3, 2, 2, 2, 2, 2], [32, 17, 16, 30, 16, 70, 16]),
    "categories and states": ([21, 9, 21], [3, 5, 2]),
    "one column": ([4], [3]),
}


@pytest.fixture(params=[*SHAPES, "mixture"])
def model(request):
    rng = np.random.default_rng(1)
    if request.param == "mixture":
        members = [random_latent_tree(rng, [2, 3, 2, 4], [h] * 4, 0.4) for h in (1, 1, 2)]
        return ts.Mixture(members, [3, 1, 2])
    return random_latent_tree(rng, *SHAPES[request.param], zeros=0.15)


@pytest.mark.parametrize("missing", [0.0, 0.4])
def test_log_prob_is_the_sum_over_completions(model, missing, level):
    distribution = dense_distribution(model)
    rows = random_rows(np.random.default_rng(2), distribution.shape, 150, missing)
    expected = np.array([restricted(distribution, row).sum() for row in rows])
    for count in (1, 7, 150):
        scores = model.log_prob(rows[:count])
        np.testing.assert_allclose(np.exp(scores), expected[:count], rtol=1e-12)
        np.testing.assert_array_equal(scores == -np.inf, expected[:count] == 0)


def test_posteriors_match_enumeration(model, level):
    distribution = dense_distribution(model)
    rows = random_rows(np.random.default_rng(3), distribution.shape, 100, 0.5)
    rows = rows[np.isfinite(model.log_prob(rows))]
    for count in (3, len(rows)):
        posteriors = model.posteriors(rows[:count])
        for i, row in enumerate(rows[:count]):
            joint = restricted(distribution, row)
            for k in range(distribution.ndim):
                expected = joint.sum(tuple(set(range(distribution.ndim)) - {k})) / joint.sum()
                np.testing.assert_allclose(posteriors[k][i], expected, atol=1e-12)


def test_marginals_match_enumeration(model):
    distribution = dense_distribution(model)
    columns = [distribution.ndim - 1, 0][: distribution.ndim]
    expected = np.einsum(distribution, range(distribution.ndim), columns)
    np.testing.assert_allclose(model.marginal(columns), expected, atol=1e-13)


@pytest.mark.parametrize("conditional", [False, True])
def test_samples_follow_the_distribution(model, conditional, level):
    distribution, given, count = dense_distribution(model), None, 20_001
    if conditional:
        value = int(np.unravel_index(distribution.argmax(), distribution.shape)[-1])
        given, distribution = (
            {distribution.ndim - 1: value},
            restricted(distribution, [np.nan] * (distribution.ndim - 1) + [value]),
        )
    cells = np.ravel_multi_index(model.sample(count, given, seed=4).T, distribution.shape)
    expected = count * distribution.ravel() / distribution.sum()
    assert expected[cells].min() > 0
    # Pooling cells into at most 100 bins keeps the chi-squared statistic close to its limit.
    bins = np.arange(distribution.size) * min(distribution.size, 100) // distribution.size
    expected = np.bincount(bins, expected)
    seen = np.bincount(bins[cells], minlength=len(expected))[expected > 5]
    expected = expected[expected > 5]
    assert ((seen - expected) ** 2 / expected).sum() < len(seen) + 5 * np.sqrt(2 * len(seen))


def test_one_seed_gives_one_sample_whatever_the_threads_and_level(model, level):
    def draw(threads):
        with using_threads(threads):
            return model.sample(9000, seed=5), model.sample(700, {0: first}, seed=5)

    first = int(model.marginal([0]).argmax())
    ours = draw(3)
    _core.use_level("baseline")
    for a, b in zip(ours, draw(1), strict=True):
        np.testing.assert_array_equal(a, b)


def test_an_empty_row_scores_zero_and_no_rows_score_nothing(model):
    width = len(model.columns)
    assert model.log_prob(np.full(width, np.nan)) == pytest.approx([0], abs=1e-15)
    assert model.log_prob(np.empty((0, width))).shape == (0,)
    assert model.sample(0).shape == (0, width)


@pytest.mark.parametrize(("states", "width"), [(1, 100_000), (2, 5000), (16, 1500)])
@pytest.mark.parametrize("star", [False, True])
def test_fair_coins_neither_underflow_nor_recurse(states, width, star):
    edges = [(0 if star else k - 1, k) for k in range(1, width)]
    table = np.full((2, states, 2, states), 0.5 / states)
    model = ts.LatentTree(edges, [table[:1, :1]] + [table] * (width - 1))
    rows = model.sample(64, seed=0).astype(np.float32)
    np.testing.assert_allclose(model.log_prob(rows), -width * np.log(2), rtol=1e-11)
    rows[:, ::2] = np.nan
    for count in (2, 64):
        np.testing.assert_allclose(model.log_prob(rows[:count]), -width / 2 * np.log(2), rtol=1e-11)
    np.testing.assert_allclose(model.marginal([0], given={width - 1: 1}), 0.5)


def test_an_impossible_condition_is_an_error():
    copy = np.eye(2).reshape(2, 1, 2, 1)
    model = ts.LatentTree([(0, 1), (1, 2)], [np.full((1, 1, 2, 1), 0.5), copy, copy])
    for queried in (model, ts.Mixture([model, model])):
        with pytest.raises(ValueError, match="impossible"):
            queried.sample(1, given={0: 0, 2: 1})
        for count in (1, 40):
            with pytest.raises(ValueError, match="row 1 is impossible"):
                queried.posteriors([[0, np.nan, 0]] + [[0, np.nan, 1]] * count)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (np.full((2, 2), 0.5), "four axes"),
        (np.full((3, 1, 2, 1), 0.5), r"tables\[1\] has the shape"),
        (np.full((2, 1, 2, 1), 0.4), "column 1 is not a conditional distribution"),
        (np.full((2, 1, 2, 1), np.nan), "column 1 is not a conditional distribution"),
        (np.reshape([1.5, -0.5] * 2, (2, 1, 2, 1)), "non-negative"),
    ],
)
def test_bad_tables_are_refused(second, message):
    with pytest.raises(ValueError, match=message):
        ts.LatentTree([(0, 1)], [np.full((1, 1, 2, 1), 0.5), second])


def test_bad_mixtures_are_refused():
    rng = np.random.default_rng(0)
    a, b = (random_latent_tree(rng, [2, size], [1, 1]) for size in (2, 3))
    with pytest.raises(ValueError, match="columns or categories"):
        ts.Mixture([a, b])
    with pytest.raises(ValueError, match="empty"):
        ts.Mixture([])
    with pytest.raises(TypeError, match="not a model"):
        ts.Mixture([a, "b"])
    for weights in ([1], [1, -1], [0, 0], [1, np.nan], [1, np.inf]):
        with pytest.raises(ValueError, match="weights is"):
            ts.Mixture([a, a], weights)
