"""Trees of hidden nodes over the columns."""

import networkx as nx
import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage, to_tree
from scipy.spatial.distance import squareform

import treesketch as ts
from treesketch.structure.hierarchy import linkage_tree


def clusters(graph, root):
    """The columns below each hidden node."""
    rooted = nx.bfs_tree(graph, root)
    hidden = {node for node, flag in graph.nodes(data="hidden") if flag}
    return {frozenset(nx.descendants(rooted, node) - hidden) for node in hidden}


@pytest.mark.parametrize("shape", [(7,), 5, (4, 4), (3, 5), (2, 3, 4)])
def test_a_grid_is_halved_into_boxes(shape):
    graph, cells = ts.grid_tree(shape), np.arange(np.prod(shape)).reshape(shape)
    assert nx.is_tree(graph) and all(graph.degree[cell] == 1 for cell in cells.ravel())
    found = clusters(graph, ("hidden", 0))
    assert len(found) == cells.size - 1
    for cluster in found:
        places = np.array(np.unravel_index(list(cluster), cells.shape))
        assert np.prod(np.ptp(places, axis=1) + 1) == len(cluster)
    halves = np.array_split(cells, 2, axis=np.argmax(cells.shape))
    assert {frozenset(half.ravel().tolist()) for half in halves} <= found


def test_a_grid_takes_names_in_row_major_order():
    names = ["a", "b", "c", "d", ("hidden", 0), "f"]
    graph = ts.grid_tree((3, 2), names)
    assert [node for node, flag in graph.nodes(data="hidden") if not flag] == names
    assert nx.shortest_path_length(graph, "a", "b") == 2
    assert list(ts.grid_tree(1).nodes) == [0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([(2, 0)], "shape"),
        ([(2, 2, 2, 2)], "three sides"),
        ([(10**6, 10**6)], "at most"),
        ([(2, 2), "abc"], "4 cells"),
        ([2, "aa"], "1 of them distinct"),
    ],
)
def test_a_bad_grid_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        ts.grid_tree(*arguments)


@pytest.mark.parametrize("seed", range(5))
def test_linkage_is_scipys_average_linkage(seed):
    distances = np.random.default_rng(seed).random(30 * 29 // 2)
    tree = linkage_tree(1 - squareform(distances).astype(np.float32), tuple(range(30)))
    nodes = to_tree(linkage(distances, "average"), rd=True)[1]
    expected = {frozenset(node.pre_order()) for node in nodes if not node.is_leaf()}
    names = tree.names(tuple(range(30)))
    assert clusters(tree.graph(names), names[tree.root]) == expected


def test_linkage_joins_columns_that_share_nothing():
    tree = linkage_tree(np.zeros((6, 6), np.float32), tuple("abcdef"))
    assert tree.size == 11
