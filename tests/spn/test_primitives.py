"""The primitives behind conditions, predictions and fills, against enumeration and integration."""

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import treesketch as ts
from spn.networks import (
    all_rows,
    density,
    figure_1,
    hidden_markov_chain,
    random_gaussian,
    random_root,
    with_holes,
)
from treesketch._util.runtime import using_threads
from treesketch.spn import Categorical, Gaussian, Product, Sum

NAN = np.nan


def encoded(model, rows):
    return model._schema.encode(model._schema.read(np.array(rows, float)))


def summary(model, rows, columns, statistic, q=0.5):
    return model._real_summary(encoded(model, rows), np.array(columns), statistic, q)


def with_column(rows, column, values):
    changed = np.array(rows, float)
    changed[:, column] = values
    return changed


def drawn(model, row, count):
    return model._complete(encoded(model, [row]).take(np.zeros(count, int)), 1)


@pytest.mark.usefixtures("level")
@pytest.mark.parametrize("zeros", [False, True])
def test_each_column_given_the_others(zeros):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        sizes = [2, *rng.choice([0, 2, 3, 15, 70], 3)]
        root = random_root(rng, sizes, zeros=zeros, sharing=0.4)
        cells = [rng.integers(size, size=70) if size else rng.normal(size=70) for size in sizes]
        rows, model = with_holes(np.transpose(cells), rng, 0.2), ts.SPN(root)
        columns, expected = np.flatnonzero(sizes), []
        for k in columns:
            joint = np.transpose([density(root, with_column(rows, k, c)) for c in range(sizes[k])])
            with np.errstate(invalid="ignore"):
                expected.append(joint / joint.sum(axis=1, keepdims=True))
        found = model._leave_one_out(encoded(model, rows), columns)
        np.testing.assert_allclose(found, np.hstack(expected), atol=1e-11)


@pytest.mark.usefixtures("level")
def test_a_network_of_many_segments_equals_the_forward_backward_algorithm():
    length, rng = 300, np.random.default_rng(0)
    model = ts.SPN(hidden_markov_chain(length))
    rows = with_holes(model.sample(70, seed=0), rng)
    emissions, moves = np.array([[0.8, 0.2], [0.2, 0.8]]), np.array([[0.9, 0.1], [0.1, 0.9]])
    seen = np.where(np.isnan(rows)[..., None], 1, emissions[np.nan_to_num(rows).astype(int)])
    before, after = np.ones((2, 70, length, 2))
    for k in range(1, length):
        before[:, k] = (before[:, k - 1] * seen[:, k - 1]) @ moves
        after[:, -1 - k] = (after[:, -k] * seen[:, -k]) @ moves
    expected = (before * after) @ emissions
    expected /= expected.sum(axis=2, keepdims=True)
    found = model._leave_one_out(encoded(model, rows), np.arange(length))
    np.testing.assert_allclose(found.reshape(expected.shape), expected, atol=1e-11)
    posteriors = np.stack(list(model.posteriors(rows).values()), axis=1)
    np.testing.assert_allclose(posteriors[np.isnan(rows)], expected[np.isnan(rows)], atol=1e-11)
    # Equal rows share one upward pass, and unequal ones must draw just the same.
    alike = drawn(model, rows[0], 2000).codes.unpack()
    unlike = model._complete(encoded(model, rows).take(np.arange(2001) // 2000), 1).codes.unpack()
    np.testing.assert_array_equal(alike, unlike[:, :2000])
    np.testing.assert_allclose(alike.mean(axis=1), posteriors[0, :, 1], atol=0.05)


@pytest.mark.parametrize("seed", range(15))
def test_weights_on_categories(seed):
    rng, sizes = np.random.default_rng(seed), [2, 3, 15, 3]
    root, rows = random_root(rng, sizes, zeros=True, sharing=0.4), all_rows(sizes)
    weights = {1: np.array([1.0, 0, 1]), 2: rng.random(15), 3: np.array([0.0, 1, 0.5])}
    expected = density(root, rows)
    for k, factors in weights.items():
        expected = expected * factors[rows[:, k].astype(int)]
    restricted, log_mass = ts.SPN(root)._restricted(weights, {})
    assert np.exp(log_mass) == pytest.approx(expected.sum(), 1e-11)
    np.testing.assert_allclose(np.exp(restricted.log_prob(rows) + log_mass), expected, 1e-10)


def test_an_impossible_event_has_no_mass():
    model = ts.SPN(Product([Categorical(0, [1, 0]), Gaussian(1, 0, 1)]))
    assert model._restricted({0: np.array([0.0, 1])}, {1: (0, 1)})[1] == -np.inf
    assert model._restricted({}, {1: (0, 1)})[0]._restricted({}, {1: (2, 3)})[1] == -np.inf


@pytest.mark.parametrize(
    ("low", "high"), [(-1, 2), (-np.inf, -3), (40, np.inf), (-300, -299), (1, 1 + 1e-7)]
)
def test_a_range_on_a_lone_gaussian(low, high):
    truth = stats.truncnorm(low, high)
    model, log_mass = ts.SPN(Gaussian(0, 0, 1))._restricted({}, {0: (low, high)})
    middle = truth.median()
    assert log_mass == pytest.approx(stats.norm.logpdf(middle) - truth.logpdf(middle), 1e-8)
    assert model.log_prob([[middle], [middle + 1e3], [middle - 1e3]]).min() == -np.inf
    assert summary(model, [[NAN]], [0], "quantile", 0.2) == pytest.approx(truth.ppf(0.2), 1e-9)
    draws = drawn(model, [NAN], 4000).reals[0]
    assert low <= draws.min() < draws.max() <= high
    assert stats.kstest(draws, truth.cdf).pvalue > 1e-3
    assert summary(model, [[NAN]], [0], "mean") == pytest.approx(
        draws.mean(), abs=0.1 * draws.std()
    )
    assert summary(model, [[NAN]], [0], "std") == pytest.approx(draws.std(), 0.1)


@pytest.mark.parametrize("seed", range(6))
def test_a_range_on_one_column_equals_the_integral(seed):
    rng = np.random.default_rng(seed)
    parts = [
        Product([Categorical(3, [p, 1 - p]), random_gaussian(rng, range(3))]) for p in (0.2, 0.7)
    ]
    root, grid = Sum(parts, [0.4, 0.6]), np.linspace(-0.5, 1.5, 401)
    model, log_mass = ts.SPN(root)._restricted({}, {1: (-0.5, 1.5)})

    def integral(row, factor=1):
        return integrate.simpson(factor * density(root, with_column([row] * 401, 1, grid)), x=grid)

    assert np.exp(log_mass) == pytest.approx(integral([NAN] * 4), 1e-8)
    row = [0.3, NAN, NAN, NAN]
    assert np.exp(model.log_prob(row) + log_mass) == pytest.approx(integral(row), 1e-8)
    share = integral([0.3, NAN, NAN, 1]) / integral(row)
    assert model.posteriors([row])[3][0, 1] == pytest.approx(share, 1e-7)
    draws, others = drawn(model, row, 20_000), np.linspace(-25, 25, 201)
    curve = np.array([integral([0.3, NAN, other, NAN]) for other in others]) / integral(row)
    means = [integral(row, grid) / integral(row), integrate.simpson(curve * others, x=others)]
    for found in (summary(model, [row], [1, 2], "mean"), summary(model, [row], [2], "mean")):
        np.testing.assert_allclose(found[0], means[-found.size :], atol=1e-4)
    np.testing.assert_allclose(draws.reals[1:].mean(axis=1), means, atol=0.1)
    assert draws.codes.unpack()[3].mean() == pytest.approx(share, abs=0.02)


@pytest.mark.parametrize(("count", "error"), [(2, 1e-5), (3, 1e-4), (4, 1e-3), (6, 2e-2)])
@pytest.mark.parametrize("correlation", [-0.15, 0.5, 0.95])
@pytest.mark.parametrize("low", [0, 3])
def test_ranges_on_several_columns_of_a_leaf(count, error, correlation, low):
    """Equal correlations come from one common factor, so the truth is a single integral."""
    if correlation < 0:
        signs, correlation = (-1.0) ** np.arange(count), -correlation
    else:
        signs = np.ones(count)
    covariance = correlation * np.outer(signs, signs) + (1 - correlation) * np.eye(count)
    factor = np.linspace(-12, 12, 4001)
    scores = (low - np.sqrt(correlation) * signs[:, None] * factor) / np.sqrt(1 - correlation)
    truth = integrate.simpson(stats.norm.pdf(factor) * stats.norm.sf(scores).prod(axis=0), x=factor)
    leaf = ts.SPN(Gaussian(range(count), np.zeros(count), covariance))
    model, log_mass = leaf._restricted({}, dict.fromkeys(range(count), (low, np.inf)))
    assert np.exp(log_mass) == pytest.approx(truth, rel=error, abs=0)
    draws = drawn(model, [NAN] * count, 2000).reals
    assert draws.min() >= low
    means = summary(model, [[NAN] * count], [0], "mean")[0]
    np.testing.assert_allclose(draws[::2].mean(axis=1), means[0], atol=0.06)


@pytest.mark.parametrize("seed", range(10))
def test_summaries_of_real_columns_equal_numerical_integration(seed):
    rng, sizes = np.random.default_rng(seed), [0, 0, 2, 0]
    root = Sum([random_root(rng, sizes, depth=2, sharing=0.3) for _ in range(2)], [0.3, 0.7])
    model, grid = ts.SPN(root), np.linspace(-25, 25, 5001)
    rows = with_holes(model.sample(2, seed=0), rng, 0.2)
    columns = [0, 1, 3]
    for i, row in enumerate(rows):
        for j, k in enumerate(columns):
            curve = density(root, with_column([row] * len(grid), k, grid))
            total = curve.sum()
            mean, below = curve @ grid / total, (curve.cumsum() - curve / 2) / total
            no_likelier = curve[curve <= density(root, row[None])].sum() / total
            expected = {
                "mean": (mean, 1e-6),
                "std": (np.sqrt(curve @ (grid - mean) ** 2 / total), 1e-6),
                "mode": (grid[curve.argmax()], 0.01),
                "quantile": (np.interp(0.9, below, grid), 1e-3),
                "cdf": (np.interp(row[k], grid, below), 1e-4),
                "surprise": (NAN if np.isnan(row[k]) else -np.log(no_likelier), 0.02),
            }
            for statistic, (value, error) in expected.items():
                found = summary(model, rows, columns, statistic, 0.9)[i, j]
                assert found == pytest.approx(value, abs=error, nan_ok=True), statistic


def test_an_outlying_cell_is_predicted_from_the_others_and_surprises_in_closed_form():
    parts = [Product([Gaussian(0, m, s), Gaussian(1, m, 1)]) for m, s in [(0, 1), (100, 4)]]
    model, rows = ts.SPN(Sum(parts, [0.5, 0.5])), [[1e4, 0], [100, 0], [1.5, 0]]
    np.testing.assert_allclose(summary(model, rows, [0, 1], "mean")[:, 0], 0, atol=1e-12)
    tail = -np.log(2) - stats.norm.logsf([1.5, 1e6])
    assert summary(model, rows, [0], "surprise")[2] == pytest.approx(tail[0])
    assert summary(ts.SPN(Gaussian(0, 0, 1)), [[1e6]], [0], "surprise") == pytest.approx(tail[1])


def towns(copies=0):
    """Three northern towns hold 60% of the rows, and one southern town the rest."""
    town = np.repeat([0, 1, 2, 3], [200, 200, 200, 400])
    return np.c_[town == 3, town, np.tile(np.arange(1000)[:, None] % 5 < 2, copies)]


@pytest.mark.parametrize("copies", [0, 30])
def test_fills_fit_together(copies):
    model = ts.fit_spn(towns(copies))
    south, town = model.impute([NAN] * (2 + copies))[:2]
    assert south == (town == 3)


def test_fills_are_the_modes_where_those_do_not_clash_and_leave_other_holes():
    model = ts.SPN(hidden_markov_chain(6))
    rows = with_holes(model.sample(200, seed=0), np.random.default_rng(0))
    filled = model._fill(encoded(model, rows), np.array([1, 4])).codes.unpack()
    posteriors = model.posteriors(rows)
    for k in range(6):
        expected = posteriors[k].argmax(axis=1) if k in (1, 4) else np.nan_to_num(rows[:, k], nan=2)
        clear = np.abs(posteriors[k][:, 0] - 0.5) > 1e-9
        np.testing.assert_array_equal(filled[k, clear], expected[clear])


@pytest.mark.parametrize("seed", range(20))
def test_the_mode_of_a_small_network(seed):
    rng, sizes = np.random.default_rng(seed), [2, 3, 2, 4, 3]
    root, rows = random_root(rng, sizes, zeros=True, sharing=0.3), all_rows(sizes)
    model = ts.SPN(root)
    value = model.sample(1, seed=0)[0, 1]
    found = model._mode(encoded(model, [[NAN, value, NAN, NAN, NAN]])).codes.unpack().T
    best = density(root, rows[rows[:, 1] == value]).max()
    assert density(root, found.astype(float)) == pytest.approx(best)


def test_the_mode_of_real_columns_is_the_highest_peak():
    model = figure_1()
    peak = optimize.minimize(lambda point: -model.log_prob(point)[0], [2, 0]).x
    np.testing.assert_allclose(
        model._mode(encoded(model, [[NAN, NAN]])).reals[:, 0], peak, atol=1e-4
    )


def test_answers_do_not_depend_on_the_threads():
    rng = np.random.default_rng(3)
    model = ts.SPN(random_root(rng, [0, 2, 3, 0, 20], depth=4))
    rows = encoded(model, with_holes(model.sample(3000, seed=0), rng))

    def answers(threads):
        with using_threads(threads):
            filled = model._fill(rows, np.array([1, 2, 4]))
            surprises = model._real_summary(rows, np.array([0, 3]), "surprise")
            others = model._leave_one_out(rows, np.array([1, 4]))
            return np.c_[filled.codes.unpack().T, model._real_means(rows).T, surprises, others]

    np.testing.assert_array_equal(answers(1), answers(3))
