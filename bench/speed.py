"""Times every public fit and query beside careful NumPy and the fastest peer, in one run.

    python bench/speed.py [--only WORD] [--threads 1 2] [--scale 0.1] [--cpu-time]

The peer is deeprob-kit's binary Chow-Liu tree, timed where it is installed. bench/spn_peers.py and
bench/latent_peers.py time the richer models against theirs, with their likelihoods.
"""

import argparse
import importlib.util
import time
import warnings
from collections.abc import Callable, Iterator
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


class Job(NamedTuple):
    name: str
    ours: Call
    numpy: Call | None = None
    peer: Call | None = None


class Problem:
    """Rows from a random graphical model on a path or a dendrimer."""

    def __init__(
        self, rows: int, width: int = 100, categories: int = 2, shape: str = "path"
    ) -> None:
        nodes = np.arange(width)
        self.parents = nodes - 1 if shape == "path" else (nodes - 1) // 2
        self.tree = nx.Graph(zip(self.parents[1:].tolist(), range(1, width), strict=True))
        self.neighbours = [list(self.tree[k]) for k in range(width)]
        self.categories = categories
        tables = np.random.default_rng(0).random((width, categories, categories)) + np.eye(
            categories
        )
        tables[0] = tables[0, 0]
        self.tables = tables / tables.sum(axis=2, keepdims=True)
        self.rows = np.ascontiguousarray(baselines.tree_sample(rows, self.parents, self.tables))
        self.weights = np.random.default_rng(1).random(rows)
        self.name = f"{rows:,} x {width:,}, {categories} values, {shape}"

    def with_holes(self) -> Array:
        holes = np.random.default_rng(2).random(self.rows.shape, np.float32) < 0.3
        return np.where(holes, np.float32(np.nan), self.rows)

    def forms(self) -> Iterator[tuple[str, Any]]:
        columns = np.ascontiguousarray(self.rows.T)
        labels = [f"v{k}" for k in range(self.categories)]
        frame = pd.DataFrame(
            {k: pd.Categorical.from_codes(column, labels) for k, column in enumerate(columns)}
        )
        yield "Fortran order", columns.T
        yield "int64", self.rows.astype(np.int64)
        yield "float32 with holes", self.with_holes()
        yield "pandas categorical", frame
        named = frame.rename(columns=str)
        yield "Polars enum", pl.from_pandas(named).cast(pl.String).cast(pl.Enum(labels))
        yield "Arrow dictionary", pa.Table.from_pandas(named)


def peer_tree(rows: Array) -> Any:
    from deeprob.spn.structure.cltree import BinaryCLT

    tree = BinaryCLT(list(range(rows.shape[1])), root=0)
    tree.fit(rows, [[0, 1]] * rows.shape[1], alpha=0.1)
    return tree


def has_peer(problem: Problem) -> bool:
    return problem.categories == 2 and importlib.util.find_spec("deeprob") is not None


def chow_liu_jobs(problem: Problem, awkward: bool = False) -> Iterator[Job]:
    rows, n, name = problem.rows, problem.categories, f"chow_liu: {problem.name}"
    floats = rows.astype(np.float32)
    peer = (lambda: peer_tree(floats)) if has_peer(problem) else None
    yield Job(name, lambda: ts.chow_liu(rows), lambda: baselines.gram_matrix(rows, n), peer)
    if awkward:
        weights, holed = problem.weights, problem.with_holes()
        yield Job(
            f"{name}, weights",
            lambda: ts.chow_liu(rows, weights=weights),
            lambda: baselines.gram_matrix(rows, n, weights),
        )
        yield Job(f"{name}, holes", lambda: ts.chow_liu(holed))


def markov_jobs(problem: Problem, awkward: bool = False) -> Iterator[Job]:
    name = f"Markov fit: {problem.name}"

    def job(title: str, data: Any, weights: Any = None) -> Job:
        named = isinstance(data, pl.DataFrame | pa.Table)
        tree = nx.relabel_nodes(problem.tree, str) if named else problem.tree

        def numpy() -> Any:
            return baselines.markov_counts(data, problem.neighbours, problem.categories, weights)

        plain = isinstance(data, np.ndarray) and data.dtype.kind != "f"
        return Job(
            title,
            lambda: ts.fit_ttns(data, tree, sketch=Markov(), rank=2, weights=weights),
            numpy if plain else None,
        )

    yield job(name, problem.rows)
    if awkward:
        yield Job(
            f"{name}: one read of the input",
            problem.rows.view(np.uint64).max
            if problem.rows.shape[1] % 8 == 0
            else problem.rows.max,
        )
        yield job(f"{name}, weights", problem.rows, problem.weights)
        for form, data in problem.forms():
            yield job(f"{name}, {form}", data)


def other_fit_jobs(problem: Problem) -> Iterator[Job]:
    rows, tree, name = problem.rows, problem.tree, problem.name
    if problem.categories == 2:
        on_path = max(map(len, problem.neighbours)) == 2
        numpy = (lambda: baselines.perturbative_sums(rows, 20)) if on_path else None
        yield Job(
            f"perturbative fit: {name}",
            lambda: ts.fit_ttns(rows, tree, sketch=Perturbative(), rank=2),
            numpy,
        )
    yield Job(f"fit_graphical: {name}", lambda: ts.fit_graphical(rows, tree))
    yield Job(f"fit_ttns, learned tree: {name}", lambda: ts.fit_ttns(rows))


def tree_query_jobs(problem: Problem, awkward: bool = False) -> Iterator[Job]:
    rows, holed, name = problem.rows, problem.with_holes(), problem.name
    model, distribution = (
        ts.fit_graphical(rows[:50_000], problem.tree),
        (problem.parents, problem.tables),
    )
    floats, blank = rows.astype(np.float32), np.full(rows.shape, np.nan, np.float32)
    peer = peer_tree(floats[:50_000]) if has_peer(problem) and len(rows) <= 100_000 else None
    yield Job(
        f"tree log_prob: {name}",
        lambda: model.log_prob(rows),
        lambda: baselines.tree_log_prob(rows, *distribution),
        peer and (lambda: peer.log_likelihood(floats)),
    )
    yield Job(
        f"tree log_prob: {name}, holes",
        lambda: model.log_prob(holed),
        lambda: baselines.tree_log_prob_with_holes(holed, *distribution),
        peer and (lambda: peer.log_likelihood(holed)),
    )
    yield Job(
        f"tree sample: {name}",
        lambda: model.sample(len(rows)),
        lambda: baselines.tree_sample(len(rows), *distribution),
        peer and (lambda: peer.sample(blank)),
    )
    for form, data in problem.forms() if awkward else ():
        if "holes" not in form:
            fitted = ts.fit_graphical(data[:50_000])
            yield Job(f"tree log_prob: {name}, {form}", lambda m=fitted, x=data: m.log_prob(x))  # type: ignore[misc]
            yield Job(f"tree log_prob: one row, {form}", lambda m=fitted, x=data[:1]: m.log_prob(x))  # type: ignore[misc]
            yield Job(f"tree sample: {name}, {form}", lambda m=fitted: m.sample(len(rows)))  # type: ignore[misc]


def family_jobs(family: str, fit: Callable[[Array], ts.Model], count: int) -> Iterator[Job]:
    """Every query of one family, fitted to a ring with chords, which no tree captures."""
    truth = ts.spins.ising(nx.circulant_graph(100, [1, 2]), 0.3)
    rows = np.ascontiguousarray(truth.sample(count, seed=0))
    holed = np.where(np.random.default_rng(0).random(rows.shape) < 0.3, np.float32(np.nan), rows)
    model, size = fit(rows[:20_000]), f"{count:,} x 100"
    yield Job(f"{family} fit: {len(rows[:20_000]):,} x 100", lambda: fit(rows[:20_000]))
    yield Job(f"{family} log_prob: one row", lambda: model.log_prob(rows[0]))
    yield Job(f"{family} log_prob: {size}", lambda: model.log_prob(rows))
    yield Job(f"{family} log_prob: {size}, holes", lambda: model.log_prob(holed))
    yield Job(f"{family} sample: {size}", lambda: model.sample(count))
    yield Job(f"{family} sample: {size}, given", lambda: model.sample(count, {50: 1}))
    yield Job(f"{family} posteriors: {size}, holes", lambda: model.posteriors(holed))
    yield Job(f"{family} impute: {size}, holes", lambda: model.impute(holed))
    yield Job(f"{family} marginal of 3 columns", lambda: model.marginal([0, 50, 99]))
    yield Job(f"{family} mutual_information", lambda: model.mutual_information(0, 99))


def suites(scale: float) -> dict[str, Callable[[], Iterator[Job]]]:
    many, some = int(1e6 * scale), int(1e5 * scale)

    def over(
        jobs: Callable[..., Iterator[Job]], *cases: tuple[Any, ...]
    ) -> Callable[[], Iterator[Job]]:
        """The first case is also run in its awkward forms."""
        return lambda: (job for i, case in enumerate(cases) for job in jobs(Problem(*case), i == 0))

    return {
        "chow_liu": over(
            chow_liu_jobs, (some, 1000), (some, 100), (1000, 20), (some, 100, 4), (some, 100, 21)
        ),
        "markov": over(
            markov_jobs,
            (many,),
            (many, 100, 2, "dendrimer"),
            (many, 100, 4),
            (many, 100, 21),
            (1000, 20),
        ),
        "frames": over(markov_jobs, (many, 50, 4)),
        "fits": lambda: (
            job
            for case in [(some,), (some, 100, 2, "dendrimer"), (some, 100, 4), (some, 100, 21)]
            for job in other_fit_jobs(Problem(*case))
        ),
        "tree": over(
            tree_query_jobs,
            (some,),
            (many,),
            (1000, 20),
            (some, 100, 4),
            (some, 100, 21, "dendrimer"),
        ),
        "ttns": lambda: family_jobs("TTNS", ts.fit_ttns, some),
        "latent": lambda: family_jobs(
            "LatentTree", lambda rows: ts.fit_latent(rows, states=8), some
        ),
        "spn": lambda: family_jobs("SPN", ts.fit_spn, some),
    }


def best_seconds(call: Call, clock: Callable[[], float]) -> float:
    """The quickest of as many calls as fit in half a second, and at least two unless it is slow."""
    times: list[float] = []
    while len(times) < 2000 and (sum(times) < 0.5 or (len(times) < 3 and sum(times) < 3)):
        start = clock()
        call()
        times.append(clock() - start)
    return min(times)


def peak_megabytes(call: Call) -> float:
    """How far a call raises the resident memory, its result included. Linux only."""

    def read(field: str) -> float:
        lines = Path("/proc/self/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6

    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = read("VmRSS")
    call()
    return read("VmHWM") - before


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=suites(1), help="run these suites alone")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the numbers of rows")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    warnings.simplefilter("ignore", ts.RankWarning)

    headings = [f"ms, {threads} thread{'s' * (threads > 1)}" for threads in options.threads]
    print("| job |", " | ".join([*headings, "NumPy, ms", "peer, ms", "peak MB"]), "|")
    print("|---|" + "--:|" * (len(headings) + 3))
    for suite, jobs in suites(options.scale).items():
        for job in jobs() if suite in (options.only or [suite]) else ():
            ours, peak = [], peak_megabytes(job.ours)
            for threads in options.threads:
                with threadpool_limits(threads):
                    ours.append(best_seconds(job.ours, clock))
            with threadpool_limits(options.threads[0]):
                others = [call and best_seconds(call, clock) for call in (job.numpy, job.peer)]
            cells = [f"{1e3 * seconds:.4g}" for seconds in ours]
            cells += [f"{1e3 * s:.4g} ({s / ours[0]:.1f}x)" if s else "" for s in others]
            print("|", " | ".join([job.name, *cells, f"{peak:.0f}"]), "|", flush=True)


if __name__ == "__main__":
    main()
