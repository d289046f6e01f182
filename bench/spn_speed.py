"""SPN queries on a large learned network, and fits of tables that are easy to be slow on.

    python bench/spn_speed.py

Times are CPU time on one thread. The network is that of bench/speed.py.
"""

import time
from collections.abc import Callable
from functools import partial

import networkx as nx
import numpy as np

import treesketch as ts
from treesketch._util.ragged import Array
from treesketch._util.runtime import using_threads


def seconds(call: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def with_holes(rows: Array, share: float) -> Array:
    holes = np.random.default_rng(0).random(rows.shape) < share
    return np.where(holes, np.float32(np.nan), rows)


def queries(count: int = 8192) -> None:
    rows = ts.spins.ising(nx.circulant_graph(100, [1, 2]), 0.3).sample(20_000 + count, seed=0)
    model, rows = ts.fit_spn(rows[:20_000]), np.ascontiguousarray(rows[20_000:])
    holed = with_holes(rows, 0.3)
    calls: dict[str, Callable[[], object]] = {
        "`log_prob`, complete rows": lambda: model.log_prob(rows),
        "`log_prob`": lambda: model.log_prob(holed),
        "`posteriors`": lambda: model.posteriors(holed),
        "`impute`": lambda: model.impute(holed),
        "`sample(given=...)`": lambda: model.sample(count, {50: 1}),
    }
    times = {name: seconds(call, 5) for name, call in calls.items()}
    print(f"{model!r}\n\n| query | µs a row | against `log_prob` |\n|---|--:|--:|")
    for name, spent in times.items():
        print(f"| {name} | {1e6 * spent / count:.1f} | {spent / times['`log_prob`']:.1f}x |")


def fits() -> None:
    generator, sizes = np.random.default_rng(1), np.linspace(500, 2000, 8).astype(int)
    copies = generator.integers(2000, size=(100_000, 1)) * sizes // 2000
    is_noise = generator.random(copies.shape) < 0.3
    labels = np.where(is_noise, generator.integers(sizes, size=copies.shape), copies)
    normal = generator.normal(size=(5000, 50)) @ generator.normal(size=(50, 50))
    heavy = generator.standard_t(4, size=(5000, 50)) @ generator.normal(size=(50, 50))
    chain = (generator.random((300_000, 60)) < 0.1).cumsum(axis=1, dtype=np.int8) % 2
    tables = {
        "20,000 rows of 8 linked columns, 500 to 2,000 labels": (labels[:20_000], False),
        "100,000 such rows": (labels, False),
        "5,000 x 50 correlated normal columns, 10% holes": (with_holes(normal, 0.1), None),
        "the same with heavy tails": (with_holes(heavy, 0.1), None),
        "a chain of 300,000 x 60 bits, half of them holes": (with_holes(chain, 0.5), None),
    }
    print("\n| table | seconds to fit |\n|---|--:|")
    for name, (rows, continuous) in tables.items():
        spent = seconds(partial(ts.fit_spn, rows, continuous=continuous, progress=False))
        print(f"| {name} | {spent:.1f} |")


if __name__ == "__main__":
    with using_threads(1):
        queries()
        fits()
