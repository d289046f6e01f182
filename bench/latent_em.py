"""The arithmetic rate of EM steps, beside a large float32 matrix product from NumPy's BLAS.

    OPENBLAS_NUM_THREADS=1 python bench/latent_em.py

The rows are fair coins on a path, so they share almost no patterns: the costliest case. Only
multiplications that are carried out count, and the time includes the M-steps.
"""

import timeit
from functools import partial

import numpy as np

from treesketch import _core
from treesketch.latent.layout import Layout
from treesketch.latent.starts import Tables, sticky_start
from treesketch.runtime import using_threads
from treesketch.tree import Tree

WIDTH, ROWS, ROWS_EACH = 100, 2**14, 256


def gigaflops(operations, work):
    return operations / min(timeit.repeat(work, number=1, repeat=7)) / 1e9


def em_rate(states, generator):
    layout = Layout.plain(Tree(np.arange(WIDTH) - 1), np.full(WIDTH, 2))
    base = np.full(layout.starts[-1], 0.5)
    start = sticky_start(Tables(layout, base), np.full(WIDTH, states), generator)
    trainer = _core.LatentTrainer(*start.layout.native, start.values, base)
    codes = _core.Codes(layout.sizes, generator.integers(2, size=(WIDTH, ROWS)))
    circuits = trainer.compile(codes, None, ROWS_EACH)
    picks = np.arange(len(circuits)).reshape(-1, 2)
    sizes = np.tile([len(picks), 0.5, 0.1], (len(picks), 1))
    # Each message takes three products (up, down, counts), of two operations an entry.
    rate = gigaflops(6 * circuits.products, partial(trainer.take_steps, circuits, picks, sizes))
    assert abs(trainer.score(circuits) / ROWS / WIDTH + np.log(2)) < 0.02
    return rate


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    square = generator.random((2048, 2048), dtype=np.float32)
    print(f"BLAS: {gigaflops(2 * 2048**3, lambda: square @ square):.0f} GFLOP/s")
    for states in (16, 32, 64):
        for threads in (1, 2):
            with using_threads(threads):
                rate = em_rate(states, generator)
            print(f"EM, {states} states, {threads} threads: {rate:.0f} GFLOP/s")
