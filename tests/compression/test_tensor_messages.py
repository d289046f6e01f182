import networkx as nx
import numpy as np
import pytest

import treesketch as ts
from treesketch.ttns.guard import Guard


def random_network(rng, tree, ranks, zeros=0.0):
    rank = {frozenset(edge): rng.choice(ranks) for edge in tree.edges}
    cores = []
    for node in range(len(tree)):
        bonds = [rank[frozenset((node, other))] for other in sorted(tree[node])]
        core = rng.gamma(0.7, size=(rng.integers(2, 4), *bonds))
        core.flat[1:] *= rng.random(core.size - 1) >= zeros
        cores.append(core * 10.0 ** rng.integers(-20, 20))
    return ts.TTNS(tree, cores)


def contracted_distribution(model):
    edge = {frozenset(edge): 20 + index for index, edge in enumerate(model.tree.edges)}
    operands = []
    for node, core in enumerate(model.cores):
        operands += [core, [node, *(edge[frozenset((node, k))] for k in sorted(model.tree[node]))]]
    dense = np.einsum(*operands, list(model.columns), optimize=True)
    return dense / dense.sum()


def test_distance_then_certificate_then_epsilon_on_random_networks():
    for seed in range(120):
        rng = np.random.default_rng(seed)
        tree = nx.random_labeled_tree(int(rng.integers(1, 7)), seed=seed)
        model = random_network(rng, tree, [1, 2, 3], zeros=0.6 * (seed % 2))
        epsilon = rng.choice([0.5, 0.05, 1e-5])
        message = ts.Message.from_bytes(ts.compress(model, epsilon).to_bytes())
        distance = (
            np.abs(contracted_distribution(model) - contracted_distribution(message.decode())).sum()
            / 2
        )
        assert distance - 1e-14 <= message.bound <= epsilon
        assert message.decode().ranks == model.ranks


def test_100_variables_of_rank_8_compress_five_times():
    model = random_network(np.random.default_rng(0), nx.path_graph(100), [8])
    message = ts.compress(model, 0.01)
    assert 5 * len(message.to_bytes()) <= sum(core.nbytes for core in model.cores)
    assert ts.total_variation(model, message.decode(), samples=20_000).low <= message.bound <= 0.01


def test_a_long_spin_chain_keeps_its_labels():
    model = ts.spins.ising(nx.path_graph(2000), 1.0)
    message = ts.compress(model, 0.1)
    assert message.decode().categories == model.categories
    assert ts.total_variation(model, message.decode(), samples=2000).low <= message.bound <= 0.1


def test_signed_cores_are_refused():
    with pytest.raises(ValueError, match="column 1 has the negative entry"):
        ts.compress(ts.TTNS([(0, 1)], [np.eye(2), [[0.5, -0.1], [0.2, 0.4]]]), 0.1)


@pytest.mark.parametrize("floor", [0.01, 0.3])
def test_the_certificate_covers_the_guard_of_a_fitted_network(floor):
    bare = ts.TTNS([(0, 1)], [np.eye(2), [[0.5, 0], [0, 0.5]]])
    guard = Guard(bare._tree, bare._schema.sizes, np.full(6, 0.5), floor)
    model = ts.TTNS._of(bare._schema, bare._tree, bare._cores, guard)
    if floor == 0.3:
        with pytest.raises(ValueError, match="guard"):
            ts.compress(model, 0.1)
    else:
        message = ts.compress(model, 0.1)
        assert ts.total_variation(model, message.decode()).value <= message.bound + 1e-14 <= 0.1
        assert np.isfinite([model.log_prob([0, 1]), message.decode().log_prob([0, 1])]).all()


def test_the_default_fit_comes_back_as_the_same_network():
    rng = np.random.default_rng(0)
    model = ts.fit_ttns(rng.integers(2, size=(300, 1)) ^ (rng.random((300, 7)) < [0, *[0.2] * 6]))
    message = ts.Message.from_bytes(ts.compress(model, 0.01).to_bytes())
    assert message.decode().ranks == model.ranks
    distance = np.abs(contracted_distribution(model) - contracted_distribution(message.decode()))
    assert 0 < distance.sum() / 2 <= message.bound <= 0.01


def test_hidden_nodes_keep_their_names():
    tree, rng = nx.Graph([(k, ("hub", 1)) for k in range(3)]), np.random.default_rng(0)
    tree.nodes["hub", 1]["hidden"] = True
    model = ts.TTNS(tree, [*rng.random((3, 2, 2)), rng.random((1, 2, 2, 2))])
    message = ts.Message.from_bytes(ts.compress(model, 0.01).to_bytes())
    assert nx.utils.graphs_equal(message.decode().tree, model.tree)
    assert ts.total_variation(model, message.decode()).value <= message.bound <= 0.01
