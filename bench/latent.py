"""Test likelihood and time of `fit_latent` and `fit` on binary benchmarks and on loops.

    python bench/latent.py DATA [--part twenty loops] [--sets nltcs ...] [--threads 1]

DATA holds twenty/, with the binary benchmarks and published.csv. Seconds are processor time.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

import treesketch as ts

LOOP_ROWS = 2**15


FITS = {"fit_latent": ts.fit_latent, "fit": ts.fit, "effort=4": partial(ts.fit, effort=4)}


def timed(fit: Callable[..., ts.Model], data: Any, **options: Any) -> tuple[ts.Model, float]:
    start = time.process_time()
    model = fit(data, **options)
    return model, time.process_time() - start


def loss(model: ts.Model, rows: Any) -> float:
    return -model.log_prob(rows).mean()


def twenty(arguments: argparse.Namespace) -> None:
    """The standard splits: `valid` only chooses and stops, and `test` is only scored."""
    folder = arguments.data / "twenty"
    published = pd.read_csv(folder / "published.csv", index_col="dataset")
    results = published.loc[arguments.sets or slice(None), ["learnspn", "best_tractable"]].copy()
    for name in results.index:
        with np.load(folder / f"{name}.npz") as split:
            for label in arguments.fits:
                model, seconds = timed(
                    FITS[label], split["train"], valid=split["valid"], threads=arguments.threads
                )
                results.loc[name, [label, f"{label} s"]] = loss(model, split["test"]), seconds
    print(results.to_string(float_format="{:.2f}".format))
    for label in arguments.fits:
        reached = (results[label].round(2) <= results.best_tractable).sum()
        median = results[f"{label} s"].median()
        print(f"{label}: at or past the best published on {reached}, in a median of {median:.1f} s")


def loopy_models() -> Iterator[tuple[str, ts.TTNS]]:
    def path_with(width: int, *edges: tuple[int, int]) -> "nx.Graph[int]":
        return nx.compose(nx.path_graph(width), nx.Graph(edges))

    def ising(graph: "nx.Graph[int]", beta: float) -> ts.TTNS:
        return ts.spins.ising(graph, beta, nx.path_graph(len(graph)))

    yield "Ising ring, d = 64", ising(nx.cycle_graph(64), 1.0)
    second_neighbours = nx.power(nx.path_graph(32), 2)
    yield "clock, d = 32", ts.spins.clock(second_neighbours, 4, -0.25, nx.path_graph(32))
    yield "three chords, d = 48", ising(path_with(48, (0, 20), (10, 35), (25, 47)), 0.7)
    yield "ladder, d = 32", ising(path_with(32, *[(k, 31 - k) for k in (0, 4, 8, 12)]), 0.4)
    yield "3-state ring, d = 32", ts.spins.clock(nx.cycle_graph(32), 3, 1.2, nx.path_graph(32))


def loops(arguments: argparse.Namespace) -> None:
    """KL divergence from the truth, estimated on fresh samples, when only the path is given."""
    print(f"{'':22}{'tree model':>11}{'ours':>8}{'seconds':>9}  start")
    for name, truth in loopy_models():
        train, test = truth.sample(LOOP_ROWS, seed=0), truth.sample(8 * LOOP_ROWS, seed=1)
        path, entropy = nx.path_graph(len(truth.columns)), loss(truth, test)
        model, seconds = timed(ts.fit_latent, train, tree=path, threads=arguments.threads)
        plain, ours = (loss(m, test) - entropy for m in (ts.fit_graphical(train, path), model))
        print(f"{name:22}{plain:11.3f}{ours:8.3f}{seconds:9.1f}  {model.report.start}")
    print()


if __name__ == "__main__":
    parts = {"twenty": twenty, "loops": loops}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--fits", nargs="+", choices=FITS, default=list(FITS))
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    for part in arguments.part:
        parts[part](arguments)
