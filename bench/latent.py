"""Test likelihood and fitting time of fit_latent with its default options.

    python bench/latent.py DATA [--part twenty tables loops] [--trees 8] [--threads 1]

DATA holds twenty/ (the binary benchmarks and published.csv), proteins/ and tables/. Seconds are
processor time, summed over threads.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

import treesketch as ts

LOOP_ROWS = 2**15


def timed_fit(data: Any, **options: Any) -> tuple[ts.Model, float]:
    start = time.process_time()
    model = ts.fit_latent(data, **options)
    return model, time.process_time() - start


def loss(model: ts.Model, rows: Any) -> float:
    return -model.log_prob(rows).mean()


def twenty(folder: Path, **options: Any) -> None:
    """The standard splits: `valid` only chooses and stops, and `test` is only scored."""
    published = pd.read_csv(folder / "twenty" / "published.csv", index_col="dataset")
    results = published[["learnspn", "idspn", "hclt", "best_tractable"]].copy()
    for name in results.index:
        with np.load(folder / "twenty" / f"{name}.npz") as split:
            model, seconds = timed_fit(split["train"], valid=split["valid"], **options)
            results.loc[name, ["ours", "seconds"]] = loss(model, split["test"]), seconds
    print(results.to_string(float_format="{:.2f}".format))
    ours = results.ours.round(2)  # as the published figures are
    print("ahead of LearnSPN:", (ours < results.learnspn).sum())
    print("at or past ID-SPN and HCLT:", (ours <= np.minimum(results.idspn, results.hclt)).sum())
    print("at or past the best tractable model:", (ours <= results.best_tractable).sum())
    print(f"seconds: median {results.seconds.median():.1f}, total {results.seconds.sum():.0f}\n")


def tables(folder: Path, **options: Any) -> None:
    with np.load(folder / "proteins" / "PF00014.npz") as split:
        cases = [("PF00014", split["train"], split["test"], 21)]
    for file in ("mushroom.csv.gz", "votes.csv"):
        frame = pd.read_csv(folder / "tables" / file, na_values="?").astype("category")
        test = frame.sample(frac=0.2, random_state=0)
        cases.append((file.split(".")[0], frame.drop(test.index), test, None))
    print(f"{'':10}{'Chow-Liu':>10}{'ours':>8}{'seconds':>9}")
    for name, train, test, categories in cases:
        plain = ts.fit_graphical(train, categories=categories)
        model, seconds = timed_fit(train, categories=categories, **options)
        print(f"{name:10}{loss(plain, test):10.2f}{loss(model, test):8.2f}{seconds:9.1f}")
    print()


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


def loops(_folder: Path, **options: Any) -> None:
    """KL divergence from the truth, estimated on fresh samples, when only the path is given."""
    print(f"{'':22}{'tree model':>11}{'ours':>8}{'seconds':>9}  start")
    for name, truth in loopy_models():
        train, test = truth.sample(LOOP_ROWS, seed=0), truth.sample(8 * LOOP_ROWS, seed=1)
        path, entropy = nx.path_graph(len(truth.columns)), loss(truth, test)
        model, seconds = timed_fit(train, tree=path, **options)
        plain, ours = (loss(m, test) - entropy for m in (ts.fit_graphical(train, path), model))
        print(f"{name:22}{plain:11.3f}{ours:8.3f}{seconds:9.1f}  {model.report.start}")
    print()


if __name__ == "__main__":
    parts = {"twenty": twenty, "tables": tables, "loops": loops}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--trees", type=int, default=1)
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    for part in arguments.part:
        parts[part](arguments.data, trees=arguments.trees, threads=arguments.threads)
