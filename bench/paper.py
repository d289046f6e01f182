"""The experiments of Tang, Hur, Khoo and Ying, section 8, as plots and tables.

    python bench/paper.py [--out docs/images] [--seeds 5] [--part trees recovery ...]

Every error is ‖p − p*‖ / ‖p*‖, contracted exactly. Tables hold medians over the seeds.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import charts
import treesketch as ts
from born import BornMachine
from treesketch._util.ragged import Floats, Ints
from treesketch.sketches import Markov, Neighborhoods, Perturbative, Sketch

Method = Callable[[Ints, int], ts.Model]  # From rows and a seed.
Scores = tuple[float, float]

SIZES = [2**k for k in (9, 11, 13, 15, 17)]
PAPER_ROWS = 2**15
DEFAULT = {"color": "black", "linewidth": 1}
# For methods whose lines would hide the one before.
DOTTED = {"linestyle": ":", "linewidth": 2.5}
STYLES = {"default": DEFAULT, "perturbative, rank 2": DOTTED, "Markov, wrong path": DOTTED}
SWEEPS = 25
LEARNING_RATES = (0.003, 0.01, 0.03)

SMALL_TREES = {
    "trident": nx.compose(nx.path_graph(7), nx.path_graph([3, 7, 8, 9])),
    "dendrimer": nx.Graph([(0, 1), (1, 2), (1, 3), (0, 4), (4, 5), (4, 6), (0, 7), (7, 8), (7, 9)]),
    "bipartite": nx.path_graph([0, 5, 1, 6, 2, 7, 3, 8, 4, 9]),
}


def dendrimer(generations: int) -> nx.Graph:
    """A centre with three neighbours, from which each generation branches in two."""
    return nx.Graph((max(0, k // 2 - 1), k) for k in range(1, 3 * 2**generations - 2))


def sketched(
    tree: nx.Graph | None, sketch: Sketch | None = None, rank: int | None = None
) -> Method:
    return lambda rows, seed: ts.fit_ttns(rows, tree, sketch=sketch, rank=rank, seed=seed)


def graphical(tree: nx.Graph) -> Method:
    return lambda rows, _: ts.fit_graphical(rows, tree, smoothing=0)


def compare(
    axis: Axes,
    title: str,
    truth: ts.TTNS,
    methods: Mapping[str, Method],
    seeds: int,
    top: float | None = 1.5,
) -> None:
    """Plots and prints each method's error against N. All of them see the same rows."""
    errors = np.empty((len(methods), len(SIZES), seeds))
    for seed in range(seeds):
        rows = truth.sample(SIZES[-1], seed=seed)
        for i, fit in enumerate(methods.values()):
            errors[i, :, seed] = [ts.relative_error(fit(rows[:n], seed), truth) for n in SIZES]
    print(f"\n{title:36}" + "".join(f"{f'2^{n.bit_length() - 1}':>10}" for n in SIZES))
    for name, runs in zip(methods, errors, strict=True):
        print(f"  {name:34}" + "".join(f"{error:10.3g}" for error in np.median(runs, axis=1)))
        charts.band(axis, SIZES, runs, name, **STYLES.get(name, {}))
    axis.set_xscale("log", base=2)
    axis.set(title=title, xlabel="rows", ylabel="relative error", yscale="log", xticks=SIZES)
    axis.set_ylim(0.8 * errors.min(), top)


def trees(seeds: int) -> Figure:
    """Section 8.1: ten spins on a tree, fitted on that tree and on the path in numerical order."""
    figure, axes = charts.panels(3)
    path = nx.path_graph(10)
    for axis, (name, tree) in zip(axes, SMALL_TREES.items(), strict=True):
        methods = {
            "graphical model, wrong path": graphical(path),
            "Markov, wrong path": sketched(path, Markov(), 2),
            "Markov, true tree": sketched(tree, Markov(), 2),
            "default, wrong path": sketched(path),
            "default": sketched(None),
        }
        compare(axis, name, ts.spins.ising(tree, 0.5), methods, seeds)
    charts.legend_below(figure, 5)
    return figure


def recovery(seeds: int) -> Figure:
    """Section 4.2: how often Chow-Liu returns exactly the true tree."""
    figure, (axis,) = charts.panels(1, width=5.5)
    sizes = np.round(2 ** np.arange(4, 10.1, 0.5)).astype(int)
    cases = SMALL_TREES | {"large dendrimer": dendrimer(5)}
    cases = [*cases.items(), *(("path", nx.path_graph(width)) for width in (100, 1000))]
    trials = 20 * seeds
    print(f"\nrows for the true tree in 95% of {trials} trials")
    for name, tree in cases:
        truth, found = ts.spins.ising(tree, 0.5), np.zeros(len(sizes))
        for trial in range(trials):
            rows = truth.sample(sizes[-1], seed=trial)
            found += [
                all(tree.has_edge(*edge) for edge in ts.chow_liu(rows[:n]).edges) for n in sizes
            ]
        label = f"{name}, d = {len(tree)}"
        axis.plot(sizes, found / trials, marker="o", label=label)
        print(f"  {label:34}{min(sizes[found >= 0.95 * trials], default='more'):>10}")
    axis.set_xscale("log", base=2)
    axis.set(xlabel="rows", ylabel="share of trials with the true tree")
    charts.legend_below(figure, 3)
    return figure


def clock(seeds: int) -> Figure:
    """Section 8.2: four states, coupled to first and second neighbours."""
    figure, axes = charts.panels(2, width=4.2)
    path = nx.path_graph(32)
    truth = ts.spins.clock(nx.power(path, 2), 4, -0.25, path)
    truncated = {
        "graphical model": graphical(path),
        "Markov, rank 2": sketched(path, Markov(), 2),
        "2-Markov, rank 6": sketched(path, Markov(2), 6),
        "perturbative, rank 8": sketched(path, Perturbative(), 8),
        "perturbative, rank left open": sketched(path, Perturbative()),
        "default": sketched(path),
    }
    whole = {
        "Markov, rank 4": sketched(path, Markov(), 4),
        "2-Markov, rank 16": sketched(path, Markov(2), 16),
        "perturbative, rank 16": sketched(path, Perturbative(), 16),
        "default": sketched(path),
    }
    axes[1].set_prop_cycle(color=["tab:brown", "tab:pink", "tab:cyan"])
    compare(axes[0], "clock, d = 32, truncated", truth, truncated, seeds, top=10)
    compare(axes[1], "clock, d = 32, untruncated", truth, whole, seeds, top=None)
    charts.legend_below(figure, 4)
    return figure


def large(seeds: int) -> Figure:
    """Section 8.3: Ising models on large trees."""
    figure, axes = charts.panels(2, width=4.2)
    cases = {"path, d = 100": nx.path_graph(100), "dendrimer, d = 94": dendrimer(5)}
    for axis, (name, tree) in zip(axes, cases.items(), strict=True):
        methods = {
            "graphical model": graphical(tree),
            "Markov, rank 2": sketched(tree, Markov(), 2),
            "perturbative, rank 2": sketched(tree, Perturbative(), 2),
            "default": sketched(tree),
        }
        compare(axis, name, ts.spins.ising(tree, 0.5), methods, seeds)
    charts.legend_below(figure, 4)
    return figure


def ring(seeds: int) -> Figure:
    """Section 8.4: a ring of 16 spins, fitted on a path."""
    figure, axes = charts.panels(3)
    path, truth = nx.path_graph(16), ts.spins.ising(nx.cycle_graph(16), 1.0)
    methods = {
        "graphical model": graphical(path),
        "equation 73, rank 4": sketched(
            path, Neighborhoods({k: {*path[k], 0, 15} for k in path}), 4
        ),
        "default": sketched(path),
    }
    compare(axes[0], "ring, d = 16", truth, methods, seeds, top=1)

    true_distribution = truth.to_dense()
    every_row = 2 * np.indices(true_distribution.shape).reshape(16, -1).T - 1
    samples = [truth.sample(PAPER_ROWS, seed=seed) for seed in range(seeds)]

    def scores(distribution: Floats) -> Scores:
        """The expected NLL of a fresh row, and the mutual information between the ends."""
        ends = distribution.reshape(2, -1, 2).sum(axis=1)
        information = (ends * np.log(ends / np.outer(ends.sum(1), ends.sum(0)))).sum()
        return -true_distribution.ravel() @ np.log(distribution.ravel()), information

    def show(name: str, runs: list[list[Scores]], **style: Any) -> None:
        """`runs` has the axes (seed, sweep, score)."""
        runs = np.broadcast_to(runs, (len(runs), SWEEPS, 2))
        for axis, values in zip(axes[1:], runs.T, strict=True):
            charts.band(axis, np.arange(SWEEPS) + 1, values, name, marker="", **style)
        (loss, information), last = np.median(runs[:, -1], axis=0), runs[:, -1, 0]
        print(f"  {name:34}{loss:10.4f}{last.min():10.4f}{last.max():10.4f}{information:10.4f}")

    print(f"\n{'ring, 2^15 rows':36}{'NLL':>10}{'least':>10}{'most':>10}{'MI':>10}")
    for name, fit in methods.items():
        distributions = (
            np.exp(fit(rows, seed).log_prob(every_row)) for seed, rows in enumerate(samples)
        )
        show(
            name, [[scores(distribution)] for distribution in distributions], **STYLES.get(name, {})
        )
    valid = tuple((truth.sample(PAPER_ROWS // 4, seed=seeds) > 0).astype(int).T)
    for start in ("positive", "signed"):
        for rank in (4, 8):
            runs = born_runs(samples, valid, rank, start, scores)
            show(f"Born, rank {rank}, {start} start", runs)
    show("truth", [[scores(true_distribution)]], color="gold", linestyle=":")
    axes[1].set(title="2¹⁵ rows", xlabel="sweeps", ylabel="NLL of a fresh row")
    axes[1].set_ylim(scores(true_distribution)[0] + np.array([-0.03, 0.9]))
    axes[2].set(title="2¹⁵ rows", xlabel="sweeps", ylabel="mutual information of the ends")
    charts.legend_below(figure, 4)
    return figure


def born_runs(
    samples: list[Ints],
    valid: tuple[Ints, ...],
    rank: int,
    start: str,
    scores: Callable[[Floats], Scores],
) -> list[list[Scores]]:
    """Scores after each sweep. Each run has the learning rate that ends best on `valid`."""

    def train(rows: Ints, seed: int, rate: float) -> tuple[float, list[Scores]]:
        generator = np.random.default_rng(seed)
        draw = generator.random if start == "positive" else generator.standard_normal
        machine, history = BornMachine((rows > 0).astype(int), rank, rate, draw), []
        for _ in range(SWEEPS):
            machine.sweep()
            history.append(scores(machine.engine()))
        return np.log(machine.engine()[valid]).mean(), history

    return [
        max(train(rows, seed, rate) for rate in LEARNING_RATES)[1]
        for seed, rows in enumerate(samples)
    ]


def bound(seeds: int) -> None:
    """The worst error of many fits, and the rows that Theorem 30 asks for to promise as much."""
    trials = 20 * seeds
    cases = {f"path, d = {width}": nx.path_graph(width) for width in (4, 8, 16)}
    print(f"\n{'Markov, 2^15 rows':20}{'norm':>16}{'95% below':>12}{'bound':>10}{'ratio':>10}")
    for name, tree in (cases | {"trident, d = 10": SMALL_TREES["trident"]}).items():
        truth, fit = ts.spins.ising(tree, 0.5), sketched(tree, Markov(), 2)
        distribution, errors = truth.to_dense(), {"max": [], "total_variation": []}
        for trial in range(trials):
            gaps = np.abs(
                fit(truth.sample(PAPER_ROWS, seed=trial), trial).to_dense() - distribution
            )
            errors["max"].append(gaps.max())
            errors["total_variation"].append(gaps.sum() / 2)
        for norm, measured in errors.items():
            error = np.quantile(measured, 0.95)
            rows = ts.sample_size(truth, Markov(), error, 0.05, norm=norm).rows
            print(f"  {name:18}{norm:>16}{error:12.2g}{rows:10.1e}{rows / PAPER_ROWS:10.0e}")


def chain(seeds: int) -> None:
    """Not in the paper: the Ginzburg-Landau chain, whose 64 sites are real numbers."""
    truth = ts.spins.ginzburg_landau()
    test = truth.sample(20_000, seed=seeds)
    samples = [truth.sample(20_000, seed=seed) for seed in range(seeds)]
    print(f"\n{'chain, 20,000 rows':36}{'KL':>10}")
    for fit in (ts.fit_graphical, ts.fit_ttns):
        losses = [(truth.log_prob(test) - fit(rows).log_prob(test)).mean() for rows in samples]
        print(f"  {fit.__name__:34}{np.median(losses):10.2f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (trees, recovery, clock, large, ring, chain, bound)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("docs/images"))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--part", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    # The paper's untruncated ranks are fitted on purpose.
    warnings.simplefilter("ignore", ts.RankWarning)
    for part in arguments.part:
        start = time.process_time()
        if figure := parts[part](arguments.seeds):
            charts.save(figure, arguments.out / f"paper-{part}.png")
        print(f"({part}: {time.process_time() - start:.0f} CPU seconds)", flush=True)
