"""The Ginzburg-Landau chain against its formula."""

import networkx as nx
import numpy as np
import pytest

import treesketch as ts


def density(x, beta, coupling):
    """Unnormalised, for rows of sites."""
    slopes = np.diff(x, prepend=0, append=0) * (x.shape[-1] + 1)
    energy = coupling / 2 * (slopes**2).sum(-1) + ((1 - x**2) ** 2).sum(-1) / (4 * coupling)
    return np.exp(-beta * energy)


def test_three_sites_match_numerical_integration():
    chain, axis = ts.spins.ginzburg_landau(3, beta=1.0, coupling=0.1), np.linspace(-2.5, 2.5, 81)
    grid = np.stack(np.meshgrid(axis, axis, axis, indexing="ij"), axis=-1).reshape(-1, 3)
    weights = density(grid, 1.0, 0.1)
    rows = chain.sample(40_000, seed=0)
    exact = np.log(density(rows, 1.0, 0.1) / (weights.sum() * (axis[1] - axis[0]) ** 3))
    assert np.abs(chain.log_prob(rows) - exact).mean() < 0.01
    moments = (grid.T * weights) @ grid / weights.sum()
    np.testing.assert_allclose(rows.T @ rows / len(rows), moments, atol=0.015)
    assert chain.log_prob([0, 100, 0]) == -np.inf


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="too stiff"):
        ts.spins.ginzburg_landau(sites=100_000)
    with pytest.raises(ValueError, match="pass 2 columns"):
        ts.spins.ginzburg_landau(2).log_prob([[0.0, np.nan]])


@pytest.mark.parametrize("fit", [ts.fit_graphical, ts.fit_ttns])
def test_a_fit_of_real_sites_comes_close_in_density(fit):
    chain = ts.spins.ginzburg_landau(8, beta=0.5, coupling=0.06)
    rows = chain.sample(12_000, seed=0)
    model, test = fit(rows[:8000]), rows[8000:]
    assert 0 < (chain.log_prob(test) - model.log_prob(test)).mean() < 0.25
    assert nx.utils.edges_equal(ts.chow_liu(rows).edges, nx.path_graph(8).edges)
    if fit is ts.fit_ttns:
        score = model.report.held_out_log_likelihood
        assert score == pytest.approx(model.log_prob(test).mean(), abs=0.3)
