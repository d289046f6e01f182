"""Times the fits and queries, beside careful NumPy and the fastest peer, and prints docs/speed.md's
tables.

The peer is deeprob-kit's binary Chow-Liu tree, timed where it is installed.
"""

import argparse
import importlib.util
import re
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from threadpoolctl import threadpool_limits

import baselines
import treesketch as ts
from treesketch._util.ragged import Array
from treesketch.sketches import Markov, Perturbative

Call = Callable[[], Any]
Table = Iterator[Sequence[str]]  # the headings, then each row


class Job(NamedTuple):
    name: str
    ours: Call
    numpy: Call | None = None
    peer: Call | None = None


@dataclass(frozen=True)
class Timer:
    threads: list[int]
    clock: Callable[[], float]

    def seconds(self, call: Call, threads: int) -> float:
        """The quickest of the calls that fit in half a second, or of three within three seconds."""
        times: list[float] = []
        with threadpool_limits(threads):
            while len(times) < 2000 and (sum(times) < 0.5 or (len(times) < 3 and sum(times) < 3)):
                start = self.clock()
                call()
                times.append(self.clock() - start)
        return min(times)

    def cell(self, call: Call) -> str:
        first, *others = (milliseconds(self.seconds(call, threads)) for threads in self.threads)
        return f"{first} ({', '.join(others)})" if others else first


def milliseconds(seconds: float) -> str:
    rounded = float(f"{1e3 * seconds:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def with_holes(rows: Array) -> Array:
    holes = np.random.default_rng(2).random(rows.shape, np.float32) < 0.3
    return np.where(holes, np.float32(np.nan), rows)


class Chain:
    """Rows from a random Markov chain."""

    def __init__(self, rows: float, width: int = 100, categories: int = 2) -> None:
        self.path, self.parents = nx.path_graph(width), np.arange(width) - 1
        self.categories = categories
        tables = np.random.default_rng(0).random((width, categories, categories))
        tables += np.eye(categories)
        tables[0] = tables[0, 0]
        self.tables = tables / tables.sum(axis=2, keepdims=True)
        self.rows = np.ascontiguousarray(
            baselines.tree_sample(int(rows), self.parents, self.tables)
        )
        self.name = f"{len(self.rows):,} × {width:,}, {categories} values"


def peer_tree(rows: Array) -> Any:
    from deeprob.spn.structure.cltree import BinaryCLT

    tree = BinaryCLT(list(range(rows.shape[1])), root=0)
    tree.fit(rows, [[0, 1]] * rows.shape[1], alpha=0.1)
    return tree


def chow_liu_jobs(scale: float, has_peer: bool) -> Iterator[Job]:
    def job(chain: Chain, weights: Array | None = None) -> Job:
        return Job(
            f"`chow_liu`, {chain.name}{'' if weights is None else ', weights'}",
            partial(ts.chow_liu, chain.rows, weights=weights),
            partial(baselines.gram_matrix, chain.rows, chain.categories, weights),
        )

    binary = Chain(1e5 * scale, 1000)
    peer = partial(peer_tree, binary.rows.astype(np.float32)) if has_peer else None
    yield job(binary)._replace(peer=peer)
    yield job(binary, np.random.default_rng(1).random(len(binary.rows)))
    yield job(Chain(1e5 * scale, 100, 21))
    yield job(Chain(5e4 * scale, 784, 16))._replace(numpy=None)  # It would take half a minute.


def sketch_jobs(scale: float) -> Iterator[Job]:
    for categories in (2, 21):
        chain = Chain(1e6 * scale, 100, categories)
        neighbours = [list(chain.path[k]) for k in chain.path]
        yield Job(
            f"Markov sketch, {chain.name}",
            partial(ts.fit_ttns, chain.rows, chain.path, sketch=Markov(), rank=2),
            partial(baselines.markov_counts, chain.rows, neighbours, categories),
        )
    chain = Chain(1e5 * scale)
    yield Job(
        f"Perturbative sketch, {chain.name}",
        partial(ts.fit_ttns, chain.rows, chain.path, sketch=Perturbative(20), rank=2),
        partial(baselines.perturbative_sums, chain.rows, 20),
    )


def tree_query_jobs(scale: float, has_peer: bool) -> Iterator[Job]:
    chain = Chain(1e5 * scale)
    rows, holed, truth = chain.rows, with_holes(chain.rows), (chain.parents, chain.tables)
    model = ts.fit_graphical(rows, chain.path)
    peer = peer_tree(rows.astype(np.float32)) if has_peer else None
    yield Job(
        f"A tree's `log_prob`, {chain.name}",
        partial(model.log_prob, rows),
        partial(baselines.tree_log_prob, rows, *truth),
        peer and partial(peer.log_likelihood, rows.astype(np.float32)),
    )
    yield Job(
        "The same, with holes",
        partial(model.log_prob, holed),
        partial(baselines.tree_log_prob_with_holes, holed, *truth),
        peer and partial(peer.log_likelihood, holed),
    )
    yield Job(
        "Its `sample`",
        partial(model.sample, len(rows)),
        partial(baselines.tree_sample, len(rows), *truth),
        peer and partial(peer.sample, np.full(rows.shape, np.nan, np.float32)),
    )


def beside_numpy(timer: Timer, scale: float) -> Table:
    has_peer = importlib.util.find_spec("deeprob") is not None
    headings = [f"{threads} thread{'s' * (threads > 1)}" for threads in timer.threads]
    yield ["job", *headings, "NumPy", *["deeprob-kit"] * has_peer]
    suites = chow_liu_jobs(scale, has_peer), sketch_jobs(scale), tree_query_jobs(scale, has_peer)
    for job in (job for suite in suites for job in suite):
        ours = [timer.seconds(job.ours, threads) for threads in timer.threads]
        others = [job.numpy, *[job.peer] * has_peer]
        theirs = [call and timer.seconds(call, timer.threads[0]) for call in others]
        compared = [f"{milliseconds(s)} ({s / ours[0]:.1f}x)" if s else "" for s in theirs]
        yield [job.name, *map(milliseconds, ours), *compared]


def inputs(timer: Timer, scale: float) -> Table:
    """A tree model's work is small, so reading and writing the table shows."""
    rows = Chain(1e5 * scale, 100, 4).rows
    labels = ["a", "b", "c", "d"]
    frame = pd.DataFrame(
        {f"x{k}": pd.Categorical.from_codes(column, labels) for k, column in enumerate(rows.T)}
    )
    numbers = rows + np.random.default_rng(0).random(rows.shape)
    forms = {
        "uint8 array": rows,
        "int64 array": rows.astype(np.int64),
        "float64 array of real numbers": numbers,
        "pandas categorical": frame,
        "Polars enum": pl.from_pandas(frame).cast(pl.String).cast(pl.Enum(labels)),
        "Arrow dictionary": pa.Table.from_pandas(frame),
    }
    yield [f"{len(rows):,} × 100", "`fit_graphical`", "`log_prob`", "`sample`", "one row"]
    for form, data in forms.items():
        model = ts.fit_graphical(data)
        calls = [(ts.fit_graphical, data), (model.log_prob, data), (model.sample, len(rows))]
        one_row = milliseconds(timer.seconds(partial(model.log_prob, data[:1]), 1))
        yield [form, *(timer.cell(partial(*call)) for call in calls), one_row]
    mapping = frame.iloc[0].to_dict()
    yield ["mapping", "", "", "", milliseconds(timer.seconds(partial(model.log_prob, mapping), 1))]


def families(timer: Timer, scale: float) -> Table:
    """The default of each fit, on a ring with second neighbours, which no tree captures."""
    truth, count = ts.spins.ising(nx.circulant_graph(100, [1, 2]), 0.3), int(1e4 * scale)
    training, rows = np.split(np.ascontiguousarray(truth.sample(2 * count, seed=0)), 2)
    holed = with_holes(rows)
    fits = [ts.fit_graphical, ts.fit_ttns, ts.fit_latent, ts.fit_spn, ts.fit]
    yield [f"{count:,} × 100", *(f"`{fit.__name__}`" for fit in fits)]
    yield ["the fit", *(timer.cell(partial(fit, training)) for fit in fits)]
    models = [fit(training) for fit in fits]
    queries: dict[str, Callable[[ts.Model], Any]] = {
        "`log_prob`": lambda model: model.log_prob(rows),
        "`log_prob`, with holes": lambda model: model.log_prob(holed),
        "`log_prob` of one row": lambda model: model.log_prob(rows[0]),
        "`sample`": lambda model: model.sample(count),
        "`sample`, given one column": lambda model: model.sample(count, {50: 1}),
        "`predict` one column": lambda model: model.predict(50, rows),
        "`impute`": lambda model: model.impute(holed),
        "`surprise`": lambda model: model.surprise(rows),
    }
    for name, query in queries.items():
        yield [name, *(timer.cell(partial(query, model)) for model in models)]


def markdown(table: Table) -> Iterator[str]:
    for number, cells in enumerate(table):
        yield f"| {' | '.join(cells)} |"
        if number == 0:
            yield "|---|" + "--:|" * (len(cells) - 1)


def main() -> None:
    tables = {table.__name__: table for table in (beside_numpy, inputs, families)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the numbers of rows")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    parser.add_argument("--update", type=Path, metavar="PAGE", help="replace this page's tables")
    options = parser.parse_args()
    timer = Timer(options.threads, time.process_time if options.cpu_time else time.perf_counter)
    warnings.simplefilter("ignore", ts.RankWarning)

    for name in options.only:
        text = ""
        for line in markdown(tables[name](timer, options.scale)):
            print(line, flush=True)
            text += line + "\n"
        print()
        if options.update:
            parts = re.split(
                r"((?:^\|.*\n)+)", options.update.read_text("utf-8"), flags=re.MULTILINE
            )
            parts[2 * list(tables).index(name) + 1] = text
            options.update.write_text("".join(parts), "utf-8")


if __name__ == "__main__":
    main()
