"""Loss, time and memory of `ts.fit` on proteins, genomes, images, a field and small tables.

    python bench/automatic.py DATA [--part protein genomes ...] [--effort 1] [--threads 1]

Each part runs in a process of its own, whose peak memory is printed. Seconds are processor time.
The fits see the `train` rows only, and hold some of those out.
"""

import argparse
import math
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

import treesketch as ts

IMAGE = (28, 28)
SMALL_ROWS = 500


def measure(name: str, fit: Callable[[], ts.Model], loss: Callable[[ts.Model], float]) -> None:
    start, clock = time.process_time(), time.perf_counter()
    model = fit()
    seconds, elapsed = time.process_time() - start, time.perf_counter() - clock
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    print(
        f"{name:44}{loss(model):9.3f}{seconds:9.1f}{elapsed:9.1f}{peak / 1e9:7.2f}  {model!r}",
        flush=True,
    )


def on_split(
    file: str, folder: Path, *, on_grid: bool = False, in_bits: bool = False, **options: Any
) -> None:
    with np.load(folder / f"{file}.npz") as split:
        train, test = split["train"], split["test"]
    fit = partial(ts.fit, train, **options)
    if on_grid:
        del options["effort"]
        fit = partial(ts.fit_latent, train, ts.grid_tree(IMAGE), **options)
    unit = train.shape[1] * math.log(2) if in_bits else 1
    name = f"{Path(file).name}, {'fit_latent on grid_tree' if on_grid else 'fit'}"
    measure(name, fit, lambda model: -model.log_prob(test).mean() / unit)


def field(_folder: Path, **options: Any) -> None:
    """The KL divergence from the truth."""
    truth = ts.spins.ginzburg_landau()
    train, test = truth.sample(20_000, seed=0), truth.sample(20_000, seed=1)
    measure(
        "Ginzburg-Landau chain, fit",
        partial(ts.fit, train, **options),
        lambda model: (truth.log_prob(test) - model.log_prob(test)).mean(),
    )


def small(folder: Path, effort: float, **options: Any) -> None:
    """Where simple models are right, the automatic fits should be as good, and quick."""
    path = ts.spins.ising(nx.path_graph(100), 0.5)
    cases = {"Ising path": (path.sample(2**15, seed=0), path.sample(2**15, seed=1))}
    for name in ("adult", "diamonds", "mushroom"):
        table = pd.read_csv(folder / "tables" / f"{name}.csv.gz").sample(frac=1, random_state=0)
        table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
        cases[f"{SMALL_ROWS} rows of {name}"] = table[:SMALL_ROWS], table[-5000:]
    print(f"{'':22}{'fit':>14}{'loss':>9}{'seconds':>9}{'behind the best other fit':>28}")
    for name, (train, test) in cases.items():
        others = [
            fit(train, **options).log_prob(test)
            for fit in (ts.fit_graphical, ts.fit_ttns, ts.fit_spn)
        ]
        best = max(others, key=np.mean)
        for label, fit in (("fit", partial(ts.fit, effort=effort)), ("fit_latent", ts.fit_latent)):
            start = time.process_time()
            model = fit(train, **options)
            seconds, scores = time.process_time() - start, model.log_prob(test)
            error = (best - scores).std() / math.sqrt(len(test))
            print(
                f"{name:22}{label:>14}{-scores.mean():9.3f}{seconds:9.2f}"
                f"{(best - scores).mean():19.3f} ± {error:.3f}"
            )


PARTS = {
    "protein": partial(on_split, "proteins/PF00014", categories=21),
    "genomes": partial(on_split, "genomes/genomes_10k"),
    "binarised": partial(on_split, "images/binarized_mnist"),
    "binarised-grid": partial(on_split, "images/binarized_mnist", on_grid=True),
    "grey-grid": partial(on_split, "images/mnist", on_grid=True, in_bits=True, continuous=True),
    "field": field,
    "small": small,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--effort", type=float, default=1)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    print(f"{'':44}{'loss':>9}{'seconds':>9}{'elapsed':>9}{'GB':>7}", flush=True)
    for part in arguments.part:
        options = {"effort": arguments.effort, "threads": arguments.threads}
        process = multiprocessing.get_context("spawn").Process(
            target=PARTS[part], args=(arguments.data,), kwargs=options
        )
        process.start()
        process.join()
        if process.exitcode:
            sys.exit(process.exitcode)
