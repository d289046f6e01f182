"""The rate of EM on factored tables, beside this core's float32 matrix product.

    python bench/factored.py [--threads 1]

The tree is a path of 32 columns of 21 labels, each with a transition and a link, and the times are
of whole steps, M-steps included. "Done" counts the one dense product a node that a step makes.
"Exact EM" counts the three that it stands for.
"""

import argparse
import time

import numpy as np
from threadpoolctl import threadpool_limits

from treesketch import _core
from treesketch._util.runtime import using_threads
from treesketch.latent.factored.schedule import schedule
from treesketch.latent.factored.shape import FactoredShape
from treesketch.latent.factored.tuning import Tuner
from treesketch.structure.tree import Tree

WIDTH, LABELS, ROWS = 32, 21, 16_384


def blas_rate() -> float:
    square, seconds = np.ones((1536, 1536), np.float32), []
    for _ in range(5):
        start = time.perf_counter()
        square @ square
        seconds.append(time.perf_counter() - start)
    return 2 * len(square) ** 3 / min(seconds) / 1e9


def epoch_seconds(states: int, codes: _core.Codes) -> tuple[float, int]:
    """The quickest of a few epochs, and the entries of all transitions."""
    nodes = np.arange(WIDTH)
    shape = FactoredShape(Tree(nodes - 1), codes.sizes, np.full(WIDTH, states), nodes > 0)
    unordered = np.zeros(WIDTH, bool)
    margins = np.full(WIDTH * LABELS, 1 / LABELS)
    trainer = _core.FactoredTrainer(shape.native, margins, margins * np.nan, 0)
    blocks = np.arange(trainer.add_rows(codes, None))
    trainer.start(0.3, 0.0, 0.97)
    trainer.smooth(Tuner(shape, unordered).settings)
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        for batch in np.array_split(blocks, schedule(shape, unordered, ROWS).steps):
            trainer.step(batch, 0.5)
        seconds.append(time.perf_counter() - start)
    return min(seconds), int(shape.entries.transitions.sum())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, default=1)
    threads = parser.parse_args().threads
    rng = np.random.default_rng(0)
    rows = rng.integers(LABELS, size=(500, WIDTH))[rng.integers(500, size=ROWS)]
    rows = np.where(rng.random(rows.shape) < 0.3, rng.integers(LABELS, size=rows.shape), rows)
    with threadpool_limits(1):
        print(f"float32 BLAS, one thread: {blas_rate():.0f} GFLOP/s")
    print(f"{'states':>7}{'ms':>9}{'GFLOP/s done':>14}{'as exact EM':>13}")
    with using_threads(threads):
        for states in (64, 128, 256, 512, 1024):
            seconds, entries = epoch_seconds(states, _core.Codes(np.full(WIDTH, LABELS), rows.T))
            rate = 2 * ROWS * entries / seconds / 1e9
            print(f"{states:7}{1e3 * seconds:9.0f}{rate:14.0f}{3 * rate:13.0f}", flush=True)
