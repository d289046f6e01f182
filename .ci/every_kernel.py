"""Runs each family's fit and queries once at every level that the processor has."""

import networkx as nx
import numpy as np

import treesketch as ts
from treesketch import _core


def fit_perturbative(rows: np.typing.NDArray[np.float32]) -> ts.Model:
    return ts.fit_ttns(rows, sketch=ts.sketches.Perturbative(4))


for level in _core.supported_levels():
    _core.use_level(level)
    rows = ts.spins.ising(nx.cycle_graph(17), 1.0).sample(600, seed=0).astype(np.float32)
    rows[::7, 3] = np.nan
    for fit in (ts.fit_ttns, fit_perturbative, ts.fit_graphical, ts.fit_latent, ts.fit_spn):
        model = fit(rows)
        for answer in (model.log_prob(rows), model.impute(rows), model.sample(100, {0: 1})):
            assert np.isfinite(answer).all()
    print(level, "runs")
