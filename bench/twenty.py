"""`fit_ttns` on the Twenty Datasets, and how far a signed network's answers disagree.

    python bench/twenty.py FOLDER

FOLDER holds one .npz for each set, with arrays `train` and `test`, and published.csv with the
columns dataset and learnspn (negative test log-likelihoods in nats).
"""

import argparse
import csv
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import treesketch as ts
from treesketch._util.ragged import Array

SIGNED = partial(ts.fit_ttns, sketch=ts.sketches.Auto())
DRAWS = 200_000


def load(folder: Path, name: str) -> tuple[Array, Array]:
    with np.load(folder / f"{name}.npz") as arrays:
        return arrays["train"], arrays["test"]


def measure(fit: Callable[..., ts.Model], train: Array, test: Array) -> tuple[float, float]:
    """The negative test log-likelihood, and the processor seconds that one thread took to fit."""
    start = time.process_time()
    model = fit(train, threads=1)
    seconds = time.process_time() - start
    if not np.isfinite(model.log_prob(model.sample(1000, seed=0))).all():
        raise SystemExit("a model finds one of its own samples impossible")
    return -float(model.log_prob(test).mean()), seconds


def accuracy(folder: Path) -> None:
    print("| set | `fit_graphical` | `fit_ttns` | seconds | signed | seconds | LearnSPN |")
    print("|---|" + "--:|" * 6)
    leads, times = [], []
    for published in csv.DictReader((folder / "published.csv").read_text().splitlines()):
        rows = load(folder, published["dataset"])
        tree, _ = measure(ts.fit_graphical, *rows)
        loss, seconds = measure(ts.fit_ttns, *rows)
        signed_loss, signed_seconds = measure(SIGNED, *rows)
        leads.append(loss < float(published["learnspn"]))
        times.append(seconds)
        print(
            f"| {published['dataset']} | {tree:.2f} | {loss:.2f} | {seconds:.2f} "
            f"| {signed_loss:.2f} | {signed_seconds:.2f} | {published['learnspn']} |",
            flush=True,
        )
    median = statistics.median(times)
    print(f"\nAhead of LearnSPN on {sum(leads)} of {len(leads)}, in a median {median:.2f} s.\n")


def cell_gaps(model: ts.Model, rows: Array) -> Array:
    """For each cell: P(1 | the row's others) by `posteriors`, against a ratio of `log_prob`s."""
    gaps = []
    for k in range(rows.shape[1]):
        zero, one, hole = (np.where(np.arange(rows.shape[1]) == k, x, rows) for x in (0, 1, np.nan))
        ratio = 1 / (1 + np.exp(model.log_prob(zero) - model.log_prob(one)))
        gaps.append(np.abs(model.posteriors(hole)[k][:, 1] - ratio))
    return np.concatenate(gaps)


def pair_gaps(model: ts.Model) -> Array:
    """For each pair with enough draws: P(a = 1 | b = 1) by `posteriors`, against the samples'."""
    drawn = model.sample(DRAWS, seed=0).astype(np.float64)
    together, width = drawn.T @ drawn, drawn.shape[1]
    common = np.flatnonzero(together.diagonal() >= DRAWS / 20)
    answers = model.posteriors(np.where(np.eye(width)[common], 1, np.nan))
    asked = np.column_stack([answers[k][:, 1] for k in range(width)])
    return np.abs(asked - together[common] / together.diagonal()[common, None])


def disagreement(folder: Path) -> None:
    print(
        "| set | network | against `log_prob`: mean | largest | against samples: mean | largest |"
    )
    print("|---|---|" + "--:|" * 4)
    for name in ("nltcs", "plants"):
        train, test = load(folder, name)
        for title, fit in (("signed", SIGNED), ("default", ts.fit_ttns)):
            model = fit(train, categories=2)
            gaps = cell_gaps(model, test[:1000]), pair_gaps(model)
            figures = " | ".join(f"{gap.mean():.3f} | {gap.max():.2f}" for gap in gaps)
            print(f"| {name} | {title} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    ts.fit_ttns(np.eye(3, dtype=int))  # So that no set pays for the first imports.
    accuracy(folder)
    disagreement(folder)


if __name__ == "__main__":
    main()
