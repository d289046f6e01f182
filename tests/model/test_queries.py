"""Each query on labels against enumeration, for every family and the default of every fit."""

import functools
import pickle

import networkx as nx
import numpy as np
import pytest

import treesketch as ts
from factored_reference import random_factored_tree
from latent_reference import random_latent_tree
from query_reference import (
    FITS,
    assert_follows,
    enumerated,
    given_codes,
    given_row,
    margin,
    surprise_of,
)
from reference import random_cores, random_tree
from treesketch._util.runtime import using_threads
from treesketch.spn import Categorical, Product, Sum

SIZES = [2, 3, 4, 2, 5]


def tree(states, zeros=0.0, seed=0):
    return random_latent_tree(np.random.default_rng(seed), SIZES, [states] * 5, zeros)


def hidden_tree():
    graph = nx.Graph([("top", "left"), ("top", 2), ("left", 0), ("left", 4), (2, 1), ("top", 3)])
    nx.set_node_attributes(graph, {"top": True, "left": True}, "hidden")
    shapes = {"top": (1, 3), "left": (1, 2), 0: (2, 1), 1: (3, 1), 2: (4, 2), 3: (2, 1), 4: (5, 1)}
    parents, rng = dict(nx.bfs_predecessors(graph, "top")), np.random.default_rng(0)
    tables = {}
    for node, shape in shapes.items():
        table = rng.gamma(0.7, size=(*shapes.get(parents.get(node), (1, 1)), *shape))
        tables[node] = table / table.sum((2, 3), keepdims=True)
    return ts.LatentTree(graph, tables, root="top")


def network():
    rng = np.random.default_rng(0)
    graph = random_tree(5, rng)
    return ts.TTNS(graph, random_cores(graph, SIZES, rng))


def circuit():
    rng = np.random.default_rng(0)

    def node(scope):
        if len(scope) == 1:
            return Categorical(scope[0], rng.dirichlet(np.ones(SIZES[scope[0]])))
        halves = [np.array_split(rng.permutation(scope), 2) for _ in range(2)]
        products = [Product([node(half.tolist()) for half in pair]) for pair in halves]
        return Sum(products, rng.dirichlet([2, 2]))

    return ts.SPN(node(list(range(5))))


def fitted(fit, **options):
    return lambda: fit(tree(3).sample(1500, seed=0), **options)


FAMILIES = {
    "tree": lambda: tree(1),
    "tree with zeros": lambda: tree(1, zeros=0.3),
    "latent tree": lambda: tree(3),
    "latent tree of many states": lambda: tree(17),
    "hidden nodes": hidden_tree,
    "factored tables": lambda: random_factored_tree(np.random.default_rng(0), SIZES, [0, 3]),
    "factored tables with hidden nodes": lambda: random_factored_tree(
        np.random.default_rng(0), SIZES, [3], hidden=2
    ),
    "tensor network": network,
    "converted tree": lambda: tree(2).to_ttns(),
    "converted hidden nodes": lambda: hidden_tree().to_ttns(),
    "sum-product network": circuit,
    "mixture with zeros": lambda: ts.Mixture([tree(1, 0.4, seed) for seed in range(3)], [3, 1, 2]),
    "mixture of families": lambda: ts.Mixture(
        [network(), ts.Mixture([circuit(), hidden_tree()]), tree(2)], [1, 2, 0]
    ),
    **{name: fitted(fit) for name, fit in FITS.items()},
    "fit_latent of two trees": fitted(ts.fit_latent, trees=2),
}


@functools.cache
def built(name):
    model = FAMILIES[name]()
    return model, enumerated(model)


@pytest.fixture(params=FAMILIES)
def case(request):
    return built(request.param)


def with_holes(model, count, share=0.4, seed=1):
    rng = np.random.default_rng(seed)
    rows = model.sample(count, seed=rng).astype(float)
    rows[rng.random(rows.shape) < share] = np.nan
    return rows


def random_conditions(rng, count):
    """Conditions on some columns, and the codes that each allows."""
    conditions, allowed = {}, {}
    for k in rng.choice(5, count, replace=False).tolist():
        low, high = np.sort(rng.integers(SIZES[k], size=2)).tolist()
        conditions[k], allowed[k] = [
            (low, [low]),
            ({low, high}, [low, high]),
            ([high, low], [low, high]),
            (ts.between(low, high), range(low, high + 1)),
            (ts.between(None, high), range(high + 1)),
            (ts.between(low - 0.5, None), range(low, SIZES[k])),
        ][rng.integers(6)]
    return conditions, allowed


def possible_conditions(distribution, count):
    rng = np.random.default_rng(2)
    for _ in range(count):
        conditions, allowed = random_conditions(rng, rng.integers(4))
        if (kept := given_codes(distribution, allowed)).any():
            yield conditions, kept / kept.sum()


def test_scores_sum_to_one_and_holes_are_summed_out(case):
    model, distribution = case
    assert distribution.sum() == pytest.approx(1, abs=1e-9)
    rows = with_holes(model, 40)
    expected = [given_row(distribution, row).sum() for row in rows]
    np.testing.assert_allclose(np.exp(model.log_prob(rows)), expected, rtol=1e-9)


def test_hidden_nodes_are_summed_out():
    model, distribution = built("hidden nodes")
    a, b, c, d, e, top, left = model.tables
    expected = np.einsum(
        "t,tl,la,cgb,tcg,td,le->abcde",
        *(top[0, 0, 0], left[0, :, 0], a[0, ..., 0], b[..., 0], c[0], d[0, ..., 0], e[0, ..., 0]),
    )
    np.testing.assert_allclose(distribution, expected, rtol=1e-12)
    assert (model.columns, model.root, model.states["left"]) == (tuple(range(5)), "top", 2)
    assert dict(model.tree.nodes(data="hidden"))["left"]


def test_probability_and_marginal_under_conditions(case):
    model, distribution = case
    rng = np.random.default_rng(3)
    for given, kept in possible_conditions(distribution, 25):
        event, allowed = random_conditions(rng, rng.integers(4))
        expected = given_codes(kept, allowed).sum()
        assert model.probability(event, given) == pytest.approx(expected, abs=1e-9)
        columns = rng.choice(5, rng.integers(1, 4), replace=False).tolist()
        np.testing.assert_allclose(model.marginal(columns, given), margin(kept, columns), atol=1e-9)


def test_predict_under_conditions_ignores_its_own_column(case):
    model, distribution = case
    for given, kept in possible_conditions(distribution, 12):
        k = min(set(range(5)) - set(given))
        prediction = model.predict(k, given | {k: "anything"})
        np.testing.assert_allclose(prediction.probabilities, [margin(kept, [k])], atol=1e-9)
    np.testing.assert_allclose(model.predict(4).probabilities, [margin(distribution, [4])])


def test_predict_and_posteriors_of_rows(case):
    model, distribution = case
    rows = with_holes(model, 30)
    posteriors = model.posteriors(rows)
    for k, size in enumerate(SIZES):
        expected = [margin(given_row(distribution, row), [k]) for row in rows]
        np.testing.assert_allclose(posteriors[k], expected, atol=1e-9)
        expected = np.array([margin(given_row(distribution, row, k), [k]) for row in rows])
        for table in (rows, np.delete(rows, k, axis=1)):
            prediction = model.predict(k, table)
            np.testing.assert_allclose(prediction.probabilities, expected, atol=1e-9)
        values = np.arange(size)
        np.testing.assert_array_equal(prediction.labels, values)
        np.testing.assert_allclose(expected[range(30), prediction.mode], expected.max(1), atol=1e-9)
        np.testing.assert_allclose(prediction.mean, expected @ values, atol=1e-6)
        variances = expected @ values**2 - (expected @ values) ** 2
        np.testing.assert_allclose(prediction.std**2, variances, atol=1e-5)
        np.testing.assert_array_equal(prediction.quantile(0.37), (expected.cumsum(1) < 0.37).sum(1))


def test_surprise_of_any_rows(case):
    model, distribution = case
    rng = np.random.default_rng(4)
    rows = rng.integers(SIZES, size=(40, 5)).astype(float)
    rows[rng.random(rows.shape) < 0.2] = np.nan
    expected = np.full(rows.shape, np.nan)
    with np.errstate(divide="ignore"):
        for i, k in zip(*np.nonzero(~np.isnan(rows)), strict=True):
            if (others := given_row(distribution, rows[i], k)).any():
                expected[i, k] = surprise_of(margin(others, [k]), int(rows[i, k]))
    np.testing.assert_allclose(model.surprise(rows), expected, atol=1e-9)


@pytest.mark.parametrize("count", [900, 6000])
def test_samples_follow_the_conditional(case, count):
    model, distribution = case
    for given, kept in possible_conditions(distribution, 5):
        assert_follows(model.sample(count, given, seed=5), kept)


def test_drawn_imputations_are_joint_draws(case):
    model, distribution = case
    rows = with_holes(model, 3, 0.6)
    drawn = model.impute(np.tile(rows, (3000, 1)), draw=True, seed=6)
    for i, row in enumerate(rows):
        assert_follows(drawn[i::3], given_row(distribution, row))
    assert not np.array_equal(drawn, model.impute(np.tile(rows, (3000, 1)), draw=True))


def test_imputed_rows_keep_their_cells_and_are_possible(case):
    model, distribution = case
    rows = with_holes(model, 60)
    filled = model.impute(rows)
    np.testing.assert_array_equal(np.where(np.isnan(rows), np.nan, filled), rows)
    assert distribution[tuple(filled.astype(int).T)].min() > 0
    for row, result in zip(rows, filled, strict=True):
        if np.isnan(row).sum() == 1:
            best = given_row(distribution, row).max()
            assert distribution[tuple(result.astype(int))] == pytest.approx(best)


def test_most_probable_is_the_mode(case):
    model, distribution = case
    for given, kept in possible_conditions(distribution, 8):
        row = model.most_probable(given)
        assert list(row) == list(model.columns)
        assert kept[tuple(row.values())] == pytest.approx(kept.max(), rel=1e-9)


def test_mutual_information(case):
    model, distribution = case
    joint = margin(distribution, [1, 4])
    ratios = np.where(
        joint > 0, joint / np.maximum(np.outer(joint.sum(1), joint.sum(0)), 1e-300), 1
    )
    assert model.mutual_information(1, 4) == pytest.approx((joint * np.log(ratios)).sum(), abs=1e-9)


def test_a_rare_label_scores_below_every_seen_one_and_tells_nothing(case):
    model, distribution = case
    holed = with_holes(model, 20, 0.2)
    holed[:, 2] = np.nan
    odd = np.where(np.arange(5) == 2, 0.5, holed)
    joints = [np.einsum("abcde->c", given_row(distribution, row)) for row in holed]
    rarest = [joint[joint > 0].min() for joint in joints]
    scores = model.log_prob(odd, unknown="rare")
    assert (np.isfinite(scores) & (scores < np.log(rarest))).all()
    np.testing.assert_allclose(
        model.predict(0, odd, unknown="rare").probabilities, model.predict(0, holed).probabilities
    )
    np.testing.assert_allclose(
        model.surprise(odd, unknown="rare")[:, 2], model.log_prob(holed) - scores
    )
    assert np.isnan(model.surprise(odd, unknown="missing")[:, 2]).all()
    for unknown in ("rare", "missing"):
        assert (model.impute(odd, unknown=unknown)[:, 2] == 0.5).all()


def test_answers_survive_saving_and_do_not_depend_on_threads(case, tmp_path):
    model, _ = case
    rows = with_holes(model, 700)
    model.save(tmp_path / "model.npz")

    def answers(copy, threads):
        with using_threads(threads):
            return copy.surprise(rows), copy.impute(rows), copy.impute(rows, draw=True, seed=0)

    expected = answers(model, 1)
    for copy in (ts.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(answers(copy, 3), expected)


def test_no_rows_give_no_answers(case):
    model, _ = case
    none = np.empty((0, 5))
    assert model.surprise(none).shape == model.impute(none, draw=True).shape == (0, 5)
    assert model.predict(2, none).probabilities.shape == (0, 4)
    assert model.sample(0, {2: {0, 1, 2}}).shape == (0, 5)
