import itertools

import networkx as nx
import numpy as np
import pytest

import treesketch as ts
from treesketch._util.ragged import Ragged
from treesketch.structure.counting import CountRequest
from treesketch.structure.spanning import maximum_spanning_tree
from treesketch.table import read_dataset


def indicators(data, sizes, group):
    columns = np.ones((len(data), 1))
    for k in group:
        own = data[:, k, None] == np.arange(sizes[k])
        columns = (columns[:, :, None] * own[:, None, :]).reshape(len(data), -1)
    return columns


@pytest.mark.parametrize("rows", [1, 700, 20_000])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("sizes", [[2] * 7, [1, 2, 3, 4, 5, 2, 3], [2, 70, 3, 2, 2, 2, 9]])
def test_counts_match_products_of_indicators(sizes, weighted, rows, level):
    rng = np.random.default_rng(rows)
    data = np.stack([rng.integers(n, size=rows) for n in sizes], axis=1).astype(np.float32)
    data[:, 3:5][rng.random((rows, 2)) < 0.2] = np.nan
    weights = rng.random(rows) if weighted else None
    dataset = read_dataset(data, dict(enumerate(sizes)), weights=weights)
    groups = [[], [0], [1], [2], [3], [5, 0], [4, 2], [6]]
    ranges = [(0, 8, 0, 8), (1, 3, 3, 8), (6, 7, 0, 1)]
    tables = CountRequest(Ragged.of_lists(groups), np.array(ranges)).count(dataset).split()
    features = [indicators(data, sizes, group) for group in groups]
    each = np.ones(rows) if dataset.rows.weights is None else dataset.rows.weights
    for table, (a, b, c, d) in zip(tables, ranges, strict=True):
        expected = (np.hstack(features[a:b]).T * each) @ np.hstack(features[c:d])
        np.testing.assert_allclose(table, expected.ravel(), rtol=1e-10)


@pytest.mark.parametrize("weights", [None, np.linspace(1, 2, 300_000)])
def test_long_tables_are_counted_in_blocks(weights):
    data = np.random.default_rng(0).integers(3, size=(300_000, 2))
    dataset = read_dataset(data, weights=weights)
    table = CountRequest(Ragged.of_lists([[0], [1]]), np.array([[0, 1, 1, 2]]))(dataset.rows)
    np.testing.assert_allclose(table, np.bincount(data @ [3, 1], dataset.rows.weights))


def information(x, y):
    joint = np.zeros((x.max() + 1, y.max() + 1))
    np.add.at(joint, (x, y), 1 / len(x))
    seen = joint > 0
    return (joint[seen] * np.log(joint[seen] / np.outer(joint.sum(1), joint.sum(0))[seen])).sum()


@pytest.mark.parametrize("width", [1, 2, 9, 120])
def test_the_tree_is_networkxs_maximum_spanning_tree(width):
    rng = np.random.default_rng(width)
    data = rng.integers(3, size=(300, width))
    for k in range(1, width):
        data[:, k] = np.where(rng.random(300) < 0.5, data[:, rng.integers(k)], data[:, k])
    data[:, -1] = 0
    complete = nx.empty_graph(width)
    for a, b in itertools.combinations(range(width), 2):
        complete.add_edge(a, b, weight=information(data[:, a], data[:, b]))
    tree = ts.chow_liu(data)
    assert nx.is_tree(tree)
    assert list(tree) == list(range(width))
    assert tree.size("mutual_information") == pytest.approx(
        nx.maximum_spanning_tree(complete).size("weight")
    )
    for a, b, value in tree.edges(data="mutual_information"):
        assert value == pytest.approx(complete[a][b]["weight"], abs=1e-12)


@pytest.mark.parametrize("cap", [2, 3, 500])
@pytest.mark.parametrize("seed", range(3))
def test_the_capped_tree_is_plain_kruskals(cap, seed):
    rng = np.random.default_rng(seed)
    strength = rng.random(150)
    weights = np.triu(np.outer(strength, strength) + 0.1 * seed * rng.random((150, 150)), 1)
    weights += weights.T
    expected, parts = nx.empty_graph(150), nx.utils.UnionFind()
    for a, b in sorted(itertools.combinations(range(150), 2), key=lambda pair: -weights[pair]):
        if parts[a] != parts[b] and max(expected.degree[a], expected.degree[b]) < cap:
            parts.union(a, b)
            expected.add_edge(a, b)
    assert nx.utils.edges_equal(maximum_spanning_tree(weights, np.full(150, cap)), expected.edges)


def test_constant_columns_respect_the_cap():
    tree = ts.chow_liu(np.zeros((5, 30)), max_degree=2)
    assert nx.is_tree(tree)
    assert max(degree for _, degree in tree.degree) == 2
    with pytest.raises(ValueError, match="max_degree is 1"):
        ts.chow_liu(np.zeros((5, 3)), max_degree=1)


def test_columns_seldom_seen_together_do_not_look_dependent():
    truth = ts.spins.ising(nx.path_graph(3), 0.5)
    data = truth.sample(4000, seed=0).astype(float)
    data[:2], data[2:2000, 0], data[2000:, 2] = [[1] * 3, [-1] * 3], np.nan, np.nan
    data[2:4] = [[1, 1, -1], [1, 1, 1]]
    assert sorted(ts.chow_liu(data).edges) == [(0, 1), (1, 2)]


def test_an_edited_tree_is_the_one_used():
    data = ts.spins.ising(nx.path_graph(5), 0.8).sample(2000, seed=0)
    tree = ts.chow_liu(data)
    tree.remove_edge(3, 4)
    tree.add_edge(0, 4)
    assert nx.utils.edges_equal(ts.fit_ttns(data, tree).tree.edges, tree.edges)
