"""What each query costs, as a multiple of `log_prob` of the same rows, on one thread.

    python bench/queries.py FOLDER

FOLDER holds twenty/{plants,baudio,dna}.npz. The made-up chains show how the cost grows with the
number of columns.
"""

import argparse
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import treesketch as ts
from treesketch._util.ragged import Array
from treesketch._util.runtime import using_threads

STATES = 64
ROWS = 4096


def chain(width: int) -> ts.LatentTree:
    """Binary columns on a path, with random tables."""
    tables = np.random.default_rng(0).dirichlet(np.full(2 * STATES, 0.3), (width, 2, STATES))
    tables = tables.reshape(width, 2, STATES, 2, STATES)
    return ts.LatentTree([(k - 1, k) for k in range(1, width)], [tables[0, :1, :1], *tables[1:]])


def cases(folder: Path) -> Iterator[tuple[str, ts.LatentTree, Array]]:
    for width in (100, 1000):
        model = chain(width)
        yield f"chain of {width}", model, model.sample(ROWS // 4, seed=0)
    for name, states in (("plants", 64), ("baudio", 64), ("dna", 64), ("baudio", 256)):
        with np.load(folder / "twenty" / f"{name}.npz") as arrays:
            model = ts.fit_latent(arrays["train"], states=states)
            assert isinstance(model, ts.LatentTree)
            yield name, model, arrays["test"][:ROWS]


def seconds(query: Callable[[], object]) -> float:
    return min(timeit.repeat(query, timer=time.process_time, repeat=3, number=1))


def costs(model: ts.Model, rows: Array) -> list[str]:
    """Nanoseconds a cell for `log_prob`, then the other queries as multiples of that."""
    scoring = seconds(lambda: model.log_prob(rows))
    queries: list[Callable[[], object]] = [
        lambda: model.predict(rows.shape[1] // 2, rows),
        lambda: model.surprise(rows),
        lambda: model.impute(rows, draw=True, seed=0),
        lambda: model.impute(rows),
    ]
    return [f"{1e9 * scoring / rows.size:.0f}", *(f"{seconds(q) / scoring:.1f}" for q in queries)]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    print("| rows | states | holes | `log_prob`, ns | `predict` | `surprise` | drawn | `impute` |")
    print("|---|" + "--:|" * 7)
    with using_threads(1):
        for name, model, whole in cases(parser.parse_args().folder):
            for share in (0.01, 0.2):
                hidden = np.random.default_rng(0).random(whole.shape) < share
                states = max(model.states.values())
                cells = costs(model, np.where(hidden, np.float32("nan"), whole))
                print(f"| {name} | {states} | {share:.0%} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
