"""`fit_ttns` with default options beside Chow-Liu on the Twenty Datasets benchmarks.

    python bench/twenty.py FOLDER

FOLDER holds one .npz for each set, with arrays `train` and `test`, and published.csv with the
columns dataset, chow_liu and learnspn (negative test log-likelihoods in nats).
"""

import argparse
import csv
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import treesketch as ts
from treesketch._util.ragged import Array


def measure(fit: Callable[..., ts.Model], train: Array, test: Array) -> tuple[float, float]:
    """The negative test log-likelihood, and the seconds that one thread took to fit."""
    start = time.perf_counter()
    model = fit(train, threads=1)
    seconds = time.perf_counter() - start
    if not np.isfinite(model.log_prob(model.sample(1000, seed=0))).all():
        raise SystemExit("a model finds one of its own samples impossible")
    return -float(model.log_prob(test).mean()), seconds


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    ts.fit_ttns(np.eye(3))  # So that no set pays for the first imports.
    print("| set | Chow-Liu | published | seconds | `fit_ttns` | seconds | LearnSPN | of the way |")
    print("|---|" + "--:|" * 7)
    shares, times, leads = [], [], []
    for published in csv.DictReader((folder / "published.csv").read_text().splitlines()):
        with np.load(folder / f"{published['dataset']}.npz") as arrays:
            train, test = arrays["train"], arrays["test"]
        tree, tree_seconds = measure(ts.fit_graphical, train, test)
        sketched, seconds = measure(ts.fit_ttns, train, test)
        gap = tree - float(published["learnspn"])
        shares += [(tree - sketched) / gap] if gap > 0 else []
        times.append(seconds)
        leads.append(1 - sketched / tree)
        print(
            f"| {published['dataset']} | {tree:.2f} | {published['chow_liu']} | {tree_seconds:.3f} "
            f"| {sketched:.2f} | {seconds:.2f} | {published['learnspn']} "
            f"| {f'{shares[-1]:.0%}' if gap > 0 else ''} |",
            flush=True,
        )
    print(
        f"\nAhead of Chow-Liu on {sum(lead > 0 for lead in leads)} of {len(leads)}, by at least "
        f"{min(leads):.2%}. Medians: {statistics.median(shares):.0%} of the way to LearnSPN, in "
        f"{statistics.median(times):.2f} s."
    )


if __name__ == "__main__":
    main()
