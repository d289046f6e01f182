"""Time, peak memory and error against columns, rows, rank and threads, with fitted exponents.

    python bench/scaling.py [--out docs/images] [--part sweeps threads needed large] [--model FILE]

FILE defines `model(columns, rank)`, which returns the true TTNS. It may also define
`sketches(rank)`, a mapping from name to sketch. The defaults are the functions below.

Each measurement has a process of its own. Memory is its peak beyond the input, as Linux counts it.
Seconds are CPU time, except against threads.
"""

import argparse
import multiprocessing
import os
import resource
import runpy
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from matplotlib.figure import Figure

import charts
import treesketch as ts
from treesketch._util.ragged import Array, Floats
from treesketch._util.runtime import using_threads
from treesketch.sketches import Auto, Markov, Perturbative, Sketch
from treesketch.table import Column

Edge = tuple[Column, Column]
Ranks = int | dict[Edge, int]
Clock = Callable[[], float]
Work = Callable[[Array], object]
Measurement = tuple[float, float, ts.TTNS | None]
Study = Mapping[str, Any]  # `model`, `sketches` and whatever else FILE defines.

BASE = {"columns": 100, "rows": 2**16, "rank": 2, "threads": 1}
# What each sweep varies, and how its base differs from the common one.
SWEEPS = {
    "columns": ([10, 100, 1000, 10_000, 100_000], {"rows": 2**13}),
    "rows": ([2**k for k in range(12, 21, 2)], {}),
    "rank": ([2, 4, 8, 16, 32], {"columns": 30, "rows": 2**17}),
}
MEASURES = ("seconds", "MB beyond the input", "relative error")
WANTED_ERROR = 0.1
THREADED_ROWS = 2**20


def model(columns: int, rank: int) -> ts.TTNS:
    """A Potts chain with `rank` states. With two it is the paper's Ising path, at β = 0.5."""
    transitions = np.tanh(0.5) * np.eye(rank) + (1 - np.tanh(0.5)) / rank
    return ts.spins.pairwise({(k, k + 1): transitions for k in range(columns - 1)})


def sketches(rank: int) -> dict[str, Sketch]:
    return {"Markov": Markov(), "perturbative": Perturbative(2 * rank, 1.0), "Auto": Auto()}


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def measure(work: Work, file: str, threads: int, clock: Clock) -> Measurement:
    """The least of up to five times of work(rows), the memory that it took, and its model."""
    rows = np.load(file)
    before = peak_megabytes()
    with using_threads(threads), warnings.catch_warnings(action="ignore", category=ts.RankWarning):
        start = clock()
        result = work(rows)
        first, memory = clock() - start, peak_megabytes() - before
        again = timeit.repeat(
            partial(work, rows), timer=clock, number=1, repeat=min(4, int(2 / first))
        )
    return min([first, *again]), memory, result if isinstance(result, ts.TTNS) else None


def isolated(
    rows: Array, works: Iterable[Work], threads: int = 1, clock: Clock = time.process_time
) -> Iterator[Measurement]:
    """Yields `measure` of each work, from a process that has done nothing else."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([])  # A process forked with the library loaded has one thread.
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file.name, rows)
        for work in works:
            with ProcessPoolExecutor(1, context) as pool:
                yield pool.submit(measure, work, file.name, threads, clock).result()


def fit(rows: Array, edges: list[Edge], sketch: Sketch, ranks: Ranks) -> ts.TTNS:
    """The paper's sketches get the true ranks; Auto gets none."""
    return ts.fit_ttns(rows, edges, sketch=sketch, rank=None if sketch == Auto() else ranks)


def true_ranks(truth: ts.TTNS) -> Ranks:
    ranks = truth.truncate(tolerance=1e-10).ranks
    return max(ranks.values()) if len(set(ranks.values())) == 1 else dict(ranks)


def sample_as_many(truth: ts.TTNS, rows: Array) -> Array:
    return truth.sample(len(rows), seed=0)


def measure_all(
    study: Study, columns: int, rows: int, rank: int, threads: int, clock: Clock = time.process_time
) -> dict[str, tuple[float, float, float]]:
    """For each job, its MEASURES."""
    truth = study["model"](columns, rank)
    known = {"edges": list(truth.ranks), "ranks": true_ranks(truth)}
    jobs = {name: partial(fit, sketch=s, **known) for name, s in study["sketches"](rank).items()}
    jobs |= {"log_prob": truth.log_prob, "sample": partial(sample_as_many, truth)}
    results = isolated(truth.sample(rows, seed=0), jobs.values(), threads, clock)
    return {
        name: (seconds, memory, ts.relative_error(fitted, truth) if fitted else np.nan)
        for name, (seconds, memory, fitted) in zip(jobs, results, strict=True)
    }


def exponent(x: Sequence[int], y: Array) -> float:
    """The slope on logarithmic axes through the last three points, past the fixed costs."""
    x, y = (np.log(values[y > 0][-3:]) for values in (np.asarray(x), y))
    return np.polyfit(x, y, 1)[0] if len(x) > 1 else np.nan


def print_row(job: str, name: str, values: Floats, slope: float) -> None:
    if not np.isnan(values).all():  # A query has no error.
        print(f"  {job:14}{name:20}", *(f"{value:9.3g}" for value in values), f"{slope:9.2f}")


def sweeps(study: Study) -> Figure:
    figure, axes = charts.panels(len(SWEEPS), len(MEASURES), width=3, sharex="col")
    for column, (varied, (values, base)) in zip(axes.reshape(3, -1).T, SWEEPS.items(), strict=True):
        fixed = {name: value for name, value in (BASE | base).items() if name != varied}
        runs = [measure_all(study, **fixed, **{varied: value}) for value in values]
        print(f"\n{fixed}\n{varied:36}", *(f"{value:9}" for value in values), " exponent")
        for i, (axis, name) in enumerate(zip(column, MEASURES, strict=True)):
            for color, job in enumerate(runs[0]):
                y = np.array([run[job][i] for run in runs])
                # An error near 1 has left the range where it follows a power.
                slope = exponent(values, np.where(y < 0.7, y, 0) if i == 2 else y)
                print_row(job, name, y, slope)
                axis.loglog(values, np.where(y > 0, y, np.nan), "o-", color=f"C{color}", label=job)
            axis.set_ylabel(name if varied == "columns" else "")
        column[-1].set_xlabel(varied)
        column[-1].set_ylim(0.005, 5)
        if varied == "rank":
            column[-1].set_xticks(values, map(str, values))
            column[-1].set_xticks([], minor=True)
    charts.legend_below(figure, 5)
    return figure


def threads(study: Study) -> Figure:
    """Elapsed time, which means nothing unless the machine is idle."""
    counts = [2**k for k in range((os.cpu_count() or 1).bit_length())]
    cases = (BASE | {"rows": THREADED_ROWS, "threads": count} for count in counts)
    runs = [measure_all(study, **case, clock=time.perf_counter) for case in cases]
    figure, (axis,) = charts.panels(1, width=5.5)
    print(f"\n{'threads':36}", *(f"{count:9}" for count in counts), " exponent")
    for job in runs[0]:
        measured = np.transpose([run[job] for run in runs])
        for name, y in zip(MEASURES, measured, strict=True):
            print_row(job, name, y, exponent(counts, y))
        axis.plot(counts, measured[0, 0] / measured[0], "o-", label=job)
    axis.set(xlabel="threads", ylabel="speed-up", xticks=counts)
    charts.legend_below(figure, 5)
    return figure


def rows_for_error(truth: ts.TTNS, sketch: Sketch) -> int:
    """Steps along the error's 1/√N decay until its mean square over the seeds is as wanted."""
    rows, edges, ranks = 200 * len(truth.columns), list(truth.ranks), true_ranks(truth)
    seeds = max(2, 500 // len(truth.columns))  # The error varies less as the columns grow.
    for _ in range(2):
        fits = (fit(truth.sample(rows, seed=seed), edges, sketch, ranks) for seed in range(seeds))
        ratio = np.mean([(ts.relative_error(p, truth) / WANTED_ERROR) ** 2 for p in fits])
        rows = round(rows * np.clip(ratio, 0.25, 4))
    return rows


def needed(study: Study) -> Figure:
    """The rows that an error of 0.1 takes, and those that Theorem 30 asks for at ε = 0.1."""
    widths, rank = [10, 30, 100, 300, 1000], BASE["rank"]
    truths, chosen = [study["model"](width, rank) for width in widths], study["sketches"](rank)
    curves = {name: [rows_for_error(t, sketch) for t in truths] for name, sketch in chosen.items()}
    name, sketch = next(iter(chosen.items()))
    bounds = [ts.sample_size(truth, sketch, WANTED_ERROR, 0.05).rows for truth in truths]
    figure, (axis,) = charts.panels(1, width=5.5)
    print(f"\n{'rows needed, by columns':28}", *(f"{width:9}" for width in widths), " exponent")
    for label, rows in (curves | {f"Theorem 30, {name}": bounds}).items():
        slope = exponent(widths, np.array(rows))
        print(f"  {label:26}", *(f"{count:9.3g}" for count in rows), f"{slope:9.2f}")
        axis.loglog(widths, rows, "o-", label=f"{label} (slope {slope:.2f})")
    axis.set(xlabel="columns", ylabel=f"rows for an error of {WANTED_ERROR}")
    charts.legend_below(figure, 2)
    return figure


def fit_sample_and_score(rows: Array, edges: list[Edge]) -> None:
    fitted = fit(rows, edges, Markov(), 2)
    assert np.isfinite(fitted.log_prob(fitted.sample(100, seed=0))).all()


def find_the_path(rows: Array) -> None:
    assert nx.utils.edges_equal(ts.chow_liu(rows).edges, nx.path_graph(rows.shape[1]).edges)


def large(_study: Study) -> None:
    """Two jobs on the default model, on one thread."""
    path = [(k, k + 1) for k in range(99_999)]
    cases = {
        "Markov fit, 100 samples, scores": (100_000, partial(fit_sample_and_score, edges=path)),
        "Chow-Liu": (20_000, find_the_path),
    }
    print(f"\n{'10,000 rows':34}{'columns':>9}{'seconds':>9}{'input MB':>10}{'MB beyond':>11}")
    for name, (columns, work) in cases.items():
        rows = model(columns, 2).sample(10_000, seed=0)
        ((seconds, memory, _),) = isolated(rows, [work])
        print(f"  {name:32}{columns:9}{seconds:9.2f}{rows.nbytes / 1e6:10.0f}{memory:11.0f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sweeps, threads, needed, large)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("docs/images"))
    parser.add_argument("--part", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--model", metavar="FILE")
    arguments = parser.parse_args()
    study = {"model": model, "sketches": sketches}
    study |= runpy.run_path(arguments.model) if arguments.model else {}
    for part in arguments.part:
        if figure := parts[part](study):
            charts.save(figure, arguments.out / f"scaling-{part}.png")
