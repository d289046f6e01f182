"""Networks built from cores: every query against enumeration, and the tensor algebra."""

import networkx as nx
import numpy as np
import pytest

import reference as ref
import treesketch as ts
from treesketch.latent.layout import Layout
from treesketch.ttns.guard import Guard


def holed(shape, count, rng):
    rows = np.stack([rng.integers(n, size=count) for n in shape], axis=1).astype(float)
    rows[rng.random(rows.shape) < rng.random((count, 1))] = np.nan
    return rows


def assert_drawn_from(rows, distribution):
    expected = len(rows) * distribution
    seen = len(rows) * ref.empirical(rows, distribution.shape)
    assert not seen[distribution == 0].any()
    assert (abs(seen - expected) <= 5 * np.sqrt(expected) + 3).all()


@pytest.mark.parametrize("seed", range(12))
def test_every_query_matches_enumeration(seed, level):
    rng = np.random.default_rng(seed)
    tree = ref.random_tree(int(rng.integers(1, 6)), rng)
    sizes = rng.integers(1, 4, len(tree))
    sizes[0] = [2, 7, 8, 31, 63, 300][seed % 6]
    cores = ref.random_cores(tree, sizes, rng)
    model, dense = ts.TTNS(tree, cores), ref.contract(tree, cores)
    distribution = dense / dense.sum()
    np.testing.assert_allclose(model.to_dense(), dense, rtol=1e-12)

    rows = holed(sizes, 70, rng)
    kept = [ref.given(distribution, row) for row in rows]
    np.testing.assert_allclose(np.exp(model.log_prob(rows)), [k.sum() for k in kept], rtol=1e-10)
    np.testing.assert_allclose(model.log_prob(rows[3]), model.log_prob(rows)[3:4], atol=1e-12)
    imputed, has_one_hole = model.impute(rows), np.isnan(rows).sum(axis=1) <= 1
    for column, found in model.posteriors(rows).items():
        expected = np.array([ref.margin(k, [column]) / k.sum() for k in kept])
        np.testing.assert_allclose(found, expected, atol=1e-12)
        np.testing.assert_array_equal(
            imputed[has_one_hole, column], expected[has_one_hole].argmax(axis=1)
        )

    evidence = {k: int(value) for k, value in enumerate(rows[0]) if not np.isnan(value)}
    columns = rng.permutation(len(tree))[:3].tolist()
    conditional = kept[0] / kept[0].sum()
    np.testing.assert_allclose(
        model.marginal(columns, evidence), ref.margin(conditional, columns), atol=1e-12
    )
    assert_drawn_from(model.sample(20_000, seed=seed), distribution)
    assert_drawn_from(model.sample(20_000, evidence, seed=seed), conditional)
    if len(columns) > 1:
        pair = ref.margin(distribution, columns[:2])
        information = (pair * np.log(pair / np.outer(pair.sum(1), pair.sum(0)))).sum()
        assert model.mutual_information(*columns[:2]) == pytest.approx(information, abs=1e-12)


def guarded_distribution(dense, tree, root, tables, floor):
    """The guarded chain rule, one value at a time."""
    order, parent = [], dict(nx.bfs_predecessors(tree, root))
    pending = [root]
    while pending:
        order.append(pending.pop())
        pending += sorted((w for w in parent if parent[w] == order[-1]), reverse=True)
    distribution = np.ones(dense.shape)
    for row in ref.all_rows(dense.shape):
        trusted = []
        for k in order:
            c = ref.margin(dense, [*trusted, k])[tuple(row[trusted])]
            t = tables[k][row[parent[k]] if k in parent else 0]
            q = np.maximum(c / c.sum(), floor * t)
            distribution[tuple(row)] *= q[row[k]] / q.sum()
            if abs(c[row[k]] / c.sum()) > 0.5 * floor * t[row[k]]:
                trusted.append(k)
    return distribution


@pytest.mark.filterwarnings("ignore::treesketch.RankWarning")
@pytest.mark.parametrize("seed", range(4))
def test_a_signed_fit_is_one_normalised_distribution(seed, level):
    rng = np.random.default_rng(seed)
    tree, shape = ref.random_tree(5, rng), (2, 3, 2, 2, 3)
    rows = ref.all_rows(shape)
    data = rows[rng.integers(len(rows), size=60)]
    model = ts.fit_ttns(data, tree, root=2, sketch=ts.sketches.Perturbative(4, 1.0), rank=2)
    assert model.to_dense().min() < 0
    distribution = np.exp(model.log_prob(rows)).reshape(shape)
    assert distribution.sum() == pytest.approx(1, abs=1e-12)
    tables = [
        t[:, 0, :, 0] for t in Layout.plain(model._tree, np.array(shape)).split(model._guard.tables)
    ]
    np.testing.assert_allclose(
        distribution, guarded_distribution(model.to_dense(), tree, 2, tables, 0.01), rtol=1e-8
    )
    assert_drawn_from(model.sample(50_000, seed=1), distribution)

    partial = holed(shape, 50, rng)
    assert np.isfinite(model.log_prob(partial)).all()
    for distributions in model.posteriors(partial).values():
        assert distributions.min() >= 0
        np.testing.assert_allclose(distributions.sum(axis=1), 1)
    assert model.marginal([4, 1], {0: 1}).sum() == pytest.approx(1)
    assert (model.sample(100, {3: 1}, seed=0)[:, 3] == 1).all()


def test_impossible_rows_harm_no_others():
    model = ts.TTNS(
        [(0, 1), (1, 2)],
        [np.eye(2), np.einsum("xa,xb->xab", np.eye(2), np.eye(2)), np.ones((2, 2))],
    )
    np.testing.assert_allclose(
        model.log_prob([[0, 0, 1], [0, 1, 1], [1, 1, 0]]), [np.log(0.25), -np.inf, np.log(0.25)]
    )
    for ask in (
        lambda e: model.sample(1, e),
        lambda e: model.marginal([2], e),
        model.posteriors,
        model.impute,
    ):
        with pytest.raises(ValueError, match="impossible"):
            ask({0: 0, 1: 1})


def test_five_thousand_fair_coins():
    model = ts.spins.ising(nx.path_graph(5000), 0.0)
    row = np.ones(5000)
    assert model.log_prob(row)[0] == pytest.approx(-5000 * np.log(2))
    assert model.evaluate(row, log=True) == pytest.approx((1, -5000 * np.log(2)))


@pytest.mark.parametrize("seed", range(8))
def test_inner_and_error_match_dense(seed):
    rng = np.random.default_rng(seed)
    tree, sizes = ref.random_tree(6, rng), rng.integers(2, 4, 6)
    other = tree if seed % 2 else ref.random_tree(6, rng)
    a, b = (ts.TTNS(t, ref.random_cores(t, sizes, rng, signed=True)) for t in (tree, other))
    x, y = a.to_dense(), b.to_dense()
    assert ts.inner(a, b) == pytest.approx(np.vdot(x, y))
    assert ts.relative_error(a, b) == pytest.approx(np.linalg.norm(x - y) / np.linalg.norm(y))
    assert ts.relative_error(a, a) < 1e-14


def test_algebra_holds_at_ten_thousand_columns():
    d, first, second = 10_000, 0.5, 0.501
    a, b = (ts.spins.ising(nx.path_graph(d), beta) for beta in (first, second))

    def log_inner(s, t):
        return np.log(0.5) + (d - 1) * np.log(np.cosh(s + t) / (2 * np.cosh(s) * np.cosh(t)))

    assert ts.inner(a, b, log=True) == pytest.approx((1, log_inner(first, second)))
    own, shared = (np.exp(log_inner(first, t) - log_inner(second, second)) for t in (first, second))
    assert ts.relative_error(a, b) == pytest.approx(np.sqrt(own - 2 * shared + 1), rel=1e-6)
    assert a.truncate(rank=2).report.truncation_error < 1e-8
    with pytest.raises(ValueError, match="different trees"):
        ts.inner(a, ts.spins.ising(nx.full_rary_tree(2, d), 0.5))
    with pytest.raises(ValueError, match="dense tensor"):
        a.to_dense()


@pytest.mark.parametrize("seed", range(8))
def test_truncation_knows_its_error(seed):
    model = ref.random_network(np.random.default_rng(seed), 7, ranks=(3, 6))
    dense = model.to_dense()
    for options in ({"rank": 2}, {"tolerance": 0.02}, {}):
        cut = model.truncate(**options)
        error = np.linalg.norm(cut.to_dense() - dense) / np.linalg.norm(dense)
        assert cut.report.truncation_error == pytest.approx(error, abs=1e-12)
        assert error <= np.linalg.norm(list(cut.report.dropped.values())) + 1e-12
        assert error <= options.get("tolerance", 1 if options else 1e-12)
        assert max(cut.ranks.values()) <= options.get("rank", 5)
        for (a, b), dropped in cut.report.dropped.items():
            near = ref.side(model.tree, a, b)
            matrix = np.moveaxis(dense, near, range(len(near))).reshape(
                np.prod([dense.shape[k] for k in near]), -1
            )
            tail = np.linalg.svd(matrix, compute_uv=False)[cut.ranks[b, a] :]
            assert dropped == pytest.approx(np.linalg.norm(tail) / np.linalg.norm(dense), abs=1e-12)


@pytest.mark.parametrize("seed", range(6))
def test_spin_models_match_their_energies(seed):
    rng = np.random.default_rng(seed)
    graph = nx.gnm_random_graph(6, 3 + 2 * seed, seed=seed)
    tree = ref.random_tree(6, rng) if seed % 2 else None
    for model, states, beta in (
        (ts.spins.ising(graph, 0.7, tree), 2, 0.7),
        (ts.spins.clock(graph, 3, -0.25, tree), 3, -0.25),
    ):
        angles = 2 * np.pi / states * ref.all_rows([states] * 6)
        weights = np.exp(beta * sum(np.cos(angles[:, i] - angles[:, j]) for i, j in graph.edges))
        np.testing.assert_allclose(model.to_dense().ravel(), weights / weights.sum(), rtol=1e-10)
    assert set(ts.spins.ising(graph, 0.1).sample(50, seed=0).ravel()) == {-1, 1}


def test_pairwise_factors_with_fields():
    rng = np.random.default_rng(0)
    ab, cb, ca, b = rng.random((2, 3)), rng.random((4, 3)), rng.random((4, 2)), rng.random(3)
    model = ts.spins.pairwise({(0, 1): ab, (2, 1): cb, (2, 0): ca, (1,): b})
    weights = np.einsum("ab,cb,ca,b->abc", ab, cb, ca, b)
    np.testing.assert_allclose(model.to_dense(), weights / weights.sum())


@pytest.mark.parametrize(
    ("cores", "message"),
    [
        ([np.ones((2, 2)), np.ones((2, 3))], r"cores\[1\] has the shape \(2, 3\), not \(2, 2\)"),
        ([np.ones((2, 2, 2)), np.ones((2, 2))], r"cores\[0\] has the shape"),
        ([np.ones((2, 2)), np.full((2, 2), np.nan)], "not finite"),
        ([np.ones((2, 2)), np.zeros((2, 2))], "zero everywhere"),
    ],
)
def test_bad_cores_are_refused(cores, message):
    with pytest.raises(ValueError, match=message):
        ts.TTNS([(0, 1)], cores)


def test_cores_are_copied_and_read_only():
    cores = [np.eye(2), np.eye(2)]
    model = ts.TTNS([(0, 1)], cores)
    cores[0][:] = 0
    np.testing.assert_array_equal(model.cores[0], np.eye(2))
    with pytest.raises(ValueError, match="read-only"):
        model.cores[0][0, 0] = 2


def test_a_guard_that_agrees_with_the_network_never_acts(level):
    """Even at a high floor, so t must be the tree model's exact conditional given the past."""
    rng = np.random.default_rng(0)
    tree = ref.random_tree(7, rng)
    truth = ts.spins.pairwise({edge: rng.random((3, 3)) ** 4 for edge in tree.edges})
    fitted = ts.fit_graphical(truth.sample(3000, seed=0), tree)
    network = fitted.to_ttns()
    guard = Guard(network._tree, fitted._schema.sizes, fitted._values, 0.99)
    guarded = ts.TTNS._of(fitted._schema, network._tree, network._cores, guard)
    rows = holed([3] * 7, 200, rng)
    np.testing.assert_allclose(guarded.log_prob(rows), fitted.log_prob(rows), atol=1e-10)
    np.testing.assert_allclose(guarded.posteriors(rows)[3], fitted.posteriors(rows)[3], atol=1e-10)
    evidence = {5: 0, 6: 2}
    assert_drawn_from(guarded.sample(50_000, evidence, seed=0), fitted.marginal(range(7), evidence))


def test_truncation_changes_the_distribution_of_a_default_fit(tmp_path):
    rng = np.random.default_rng(0)
    model = ts.fit_ttns(rng.integers(2, size=(300, 1)) ^ (rng.random((300, 7)) < [0, *[0.2] * 6]))
    model.truncate(rank=1).save(tmp_path / "cut.npz")
    assert model.mutual_information(0, 1) > 0.1
    assert ts.load(tmp_path / "cut.npz").mutual_information(0, 1) < 0.01


def test_an_edge_is_found_from_either_end():
    ranks = ts.spins.ising(nx.path_graph(3), 0.5).ranks
    assert (1, 0) in ranks and ranks.get((1, 0)) == ranks[1, 0] == 2
    assert (2, 0) not in ranks and 1 not in ranks and ranks.get((2, 0)) is None


def test_the_marginal_of_one_site_of_a_lattice():
    lattice = ts.spins.ising(nx.grid_2d_graph(2, 2), 0.3)
    np.testing.assert_allclose(lattice.marginal((0, 1)), [0.5, 0.5])


def test_categories_of_bare_cores_must_be_a_mapping():
    with pytest.raises(TypeError, match="categories is 2"):
        ts.TTNS([(0, 1)], [np.eye(2), np.eye(2)], categories=2)


def test_a_long_ladder_gets_a_narrow_tree():
    ladder = ts.spins.ising(nx.ladder_graph(40), 0.4)
    assert max(ladder.ranks.values()) <= 8
    spins = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
    rung = np.exp(0.4 * spins.prod(axis=1))
    transfer = np.exp(0.4 * spins @ spins.T) * rung
    total = (rung @ np.linalg.matrix_power(transfer, 39)).sum()
    assert ladder.log_prob(np.ones(80))[0] == pytest.approx(0.4 * 118 - np.log(total))
