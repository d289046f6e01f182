"""Loops that only the start from the sketch finds."""

import networkx as nx
import numpy as np
import pytest

import treesketch as ts
from latent_reference import dense_distribution
from treesketch.latent import dense


def ring_rows(count, width, seed, flip=0.12):
    """Ising spins on a ring, by rejecting open chains, and their mean log-probability."""
    flips = np.random.default_rng(seed).random((3 * count, width)) < flip
    flips = flips[flips.sum(axis=1) % 2 == 0][:count]
    signs = np.random.default_rng(seed + 1).random((count, 1)) < 0.5
    even = (1 + (1 - 2 * flip) ** width) / 2
    log_probs = np.where(flips, np.log(flip), np.log1p(-flip)).sum(axis=1) - np.log(2 * even)
    return np.logical_xor.accumulate(flips, axis=1) ^ signs, log_probs.mean()


@pytest.mark.parametrize("all_pairs", [True, False])
@pytest.mark.parametrize("states", [None, 2])
def test_a_ring_is_closed_given_only_the_path(all_pairs, states, monkeypatch):
    if not all_pairs:
        monkeypatch.setattr(dense, "_MOST_PAIRED_FEATURES", 0)
    rows, (test, best) = ring_rows(4000, 30, seed=0)[0], ring_rows(10_000, 30, seed=2)
    model = ts.fit_latent(rows, nx.path_graph(30), states)
    assert best - model.log_prob(test).mean() < 0.03
    assert best - ts.fit_graphical(rows, nx.path_graph(30)).log_prob(test).mean() > 0.25
    assert model.report.states == 2


@pytest.mark.parametrize("seed", range(3))
def test_overlapping_loops_are_closed_across_branches(seed):
    rng = np.random.default_rng(seed)
    tree = nx.balanced_tree(2, 2)
    edges = [*tree.edges, (3, 6), (4, 5), (0, 4)]
    sizes = rng.integers(2, 4, size=7)
    factors = [x for a, b in edges for x in (rng.lognormal(size=sizes[[a, b]]), [a, b])]
    distribution = np.einsum(*factors, range(7))
    distribution /= distribution.sum()
    model = ts.fit_latent(
        np.argwhere(distribution), tree, counts=rng.multinomial(10**7, distribution.ravel())
    )
    assert model.report.candidates["sketch"] > model.report.candidates["tree"]
    assert (distribution * np.log(distribution / dense_distribution(model))).sum() < 1e-3
