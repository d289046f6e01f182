"""fit_spn with its defaults, on one thread: the binary benchmarks, then mixed tables.

    python bench/spn.py DATA

DATA holds twenty/NAME.npz (arrays train, valid, test), twenty/published.csv and tables/.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import treesketch as ts

TABLES = ["penguins.csv", "wine.csv", "adult.csv.gz", "magic.csv.gz", "diamonds.csv.gz"]


def timed_fit(data: Any, **options: Any) -> tuple[ts.SPN, float]:
    start = time.process_time()
    model = ts.fit_spn(data, threads=1, progress=False, **options)
    return model, time.process_time() - start


def binary_sets(folder: Path) -> None:
    print("| set | columns | published LearnSPN | `fit_spn` | difference | seconds |")
    print("|---|--:|--:|--:|--:|--:|")
    differences, times = [], []
    for entry in pd.read_csv(folder / "published.csv").itertuples():
        splits = np.load(folder / f"{entry.dataset}.npz")
        model, seconds = timed_fit(splits["train"])
        loss = -model.log_prob(splits["test"]).mean()
        differences.append(loss / entry.learnspn - 1)
        times.append(seconds)
        print(
            f"| {entry.dataset} | {model.n} | {entry.learnspn:.2f} | {loss:.2f} "
            f"| {differences[-1]:+.1%} | {seconds:.2f} |"
        )
    print(
        f"\nWithin 2% or better on {np.less(differences, 0.02).sum()} of {len(times)}, better on "
        f"{np.less(differences, 0).sum()}; median {np.median(times):.2f} s.\n"
    )


def mixed_tables(folder: Path) -> None:
    print("| table | rows | Gaussian columns | `fit_graphical` | `fit_spn` | seconds |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in TABLES:
        frame = pd.read_csv(folder / name)
        held_out = np.random.default_rng(100).permutation(len(frame)) < len(frame) // 5
        model, seconds = timed_fit(frame[~held_out])
        baseline = ts.fit_graphical(frame[~held_out], progress=False)
        losses = [-m.log_prob(frame[held_out], unknown="missing").mean() for m in (baseline, model)]
        gaussians = list(model.report.columns.values()).count("Gaussian")
        print(
            f"| {name.split('.')[0]} | {len(frame):,} | {gaussians} "
            f"| {losses[0]:.2f} | {losses[1]:.2f} | {seconds:.2f} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    binary_sets(data / "twenty")
    mixed_tables(data / "tables")
