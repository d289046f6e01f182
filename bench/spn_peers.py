"""fit_spn beside deeprob-kit's LearnSPN (G-test splits, Chow-Liu leaves), in CPU time.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python bench/spn_peers.py DATA [--sets nltcs dna chain]

Needs deeprob-kit. `chain` is a made-up Markov chain of 100 columns and 100,000 rows. Each figure is
the median over three seeds, and each score is timed after one call to warm up.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from deeprob.spn.algorithms.inference import log_likelihood
from deeprob.spn.learning.wrappers import learn_estimator
from deeprob.spn.structure.leaf import Bernoulli

import treesketch as ts
from treesketch._util.ragged import Array

Scorer = Callable[[Array], Array]


def fit_treesketch(train: Array, seed: int) -> Scorer:
    return ts.fit_spn(train, seed=seed, threads=1, progress=False).log_prob


def fit_deeprob(train: Array, seed: int) -> Scorer:
    width = train.shape[1]
    root = learn_estimator(
        train,
        [Bernoulli] * width,
        [[0, 1]] * width,
        split_cols="gvs",
        learn_leaf="binary-clt",
        min_rows_slice=512,
        random_state=seed,
        verbose=False,
    )
    return lambda rows: log_likelihood(root, rows)


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def measure(fit: Callable[[Array, int], Scorer], train: Array, test: Array, seeds: int) -> Array:
    """The test loss, the seconds to fit, and the test rows scored per second."""
    runs = []
    for seed in range(seeds):
        score, fit_seconds = timed(fit, train, seed)
        score(test[:64])
        scores, score_seconds = timed(score, test)
        runs.append((-scores.mean(), fit_seconds, len(test) / score_seconds))
    return np.median(runs, axis=0)


def load(folder: Path, name: str) -> Sequence[Array]:
    if name == "chain":
        generator = np.random.default_rng(0)
        flips = generator.random((110_000, 100)) < [0.5, *[0.12] * 99]
        return np.split(np.logical_xor.accumulate(flips, axis=1), [100_000])
    splits = np.load(folder / "twenty" / f"{name}.npz")
    return splits["train"], splits["test"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=["nltcs", "plants", "dna", "baudio"])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    print(
        "| set | loss, theirs | ours | fit, theirs | ours | ratio | rows/s, theirs | ours | ratio |"
    )
    print("|---" + "|--:" * 8 + "|")
    for name in options.sets:
        train, test = (rows.astype(np.float32) for rows in load(options.data, name))
        theirs, ours = (
            measure(fit, train, test, options.seeds) for fit in (fit_deeprob, fit_treesketch)
        )
        print(
            f"| {name} | {theirs[0]:.3f} | {ours[0]:.3f} "
            f"| {theirs[1]:.2f} s | {ours[1]:.3f} s | {theirs[1] / ours[1]:.0f}x "
            f"| {theirs[2]:,.0f} | {ours[2]:,.0f} | {ours[2] / theirs[2]:.0f}x |",
            flush=True,
        )


if __name__ == "__main__":
    main()
