"""Theorem 3 as an experiment: the error follows parameters / rows, whatever the depth.

    python bench/spn_depth.py docs/images/spn_depth.png

Each random Gaussian network is learned from its own draws twice, by EM from the true parameters and
by fit_spn from the structure alone. The gap between the two is the error of optimisation.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure

import treesketch as ts
from treesketch._util.ragged import Ints
from treesketch.spn import Gaussian, Node, Product, Sum

ROWS = [2000, 8000, 32_000]
SEEDS = 3


def random_leaf(generator: np.random.Generator, variable: int) -> Gaussian:
    return Gaussian(variable, generator.normal(0, 3), generator.uniform(0.5, 1.5) ** 2)


def random_tree(generator: np.random.Generator, scope: Ints) -> Node:
    """Sums of two products, each of which halves the variables in its own way."""
    if len(scope) == 1:
        return random_leaf(generator, scope[0])
    halvings = [np.split(generator.permutation(scope), 2) for _ in range(2)]
    children = [Product([random_tree(generator, half) for half in halves]) for halves in halvings]
    return Sum(children, generator.dirichlet([5, 5]))


def random_mixture(generator: np.random.Generator) -> Node:
    children = [Product([random_leaf(generator, v) for v in range(8)]) for _ in range(4)]
    return Sum(children, generator.dirichlet([5] * 4))


FAMILIES = {"plain mixture": random_mixture} | {
    f"depth {depth}": lambda generator, depth=depth: random_tree(generator, np.arange(2**depth))
    for depth in (1, 2, 3, 4)
}


def run(family: Callable[[np.random.Generator], Node], rows: int, seed: int) -> tuple[float, ...]:
    """Parameters per row, the errors from the truth and from the data, and the seconds taken."""
    generator = np.random.default_rng([seed, rows])
    truth = ts.SPN(family(generator))
    data = truth.sample(rows, seed=generator)
    start = time.process_time()
    learned = ts.fit_spn(data, truth, threads=1, progress=False)
    seconds = time.process_time() - start
    ideal = ts.fit_spn(data, truth, warm_start=True, progress=False)
    errors = [ts.total_variation(truth, model, samples=30_000).value for model in (ideal, learned)]
    return (2 * truth.e + truth.k) / rows, *errors, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture")
    picture = parser.parse_args().picture
    figure = Figure(figsize=(9, 4), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    print("| network | parameters | error / √(parameters/N) | vs. true start | worst | seconds |")
    print("|---|--:|--:|--:|--:|--:|")
    everything = []
    for name, family in FAMILIES.items():
        runs = np.array([run(family, rows, seed) for rows in ROWS for seed in range(SEEDS)])
        load, ideal, learned, seconds = runs.T
        for panel, errors in zip(panels, (ideal, learned), strict=True):
            panel.loglog(load, errors, "o", markersize=5, alpha=0.75, label=name)
        print(
            f"| {name} | {load[0] * ROWS[0]:.0f} | {np.median(learned / np.sqrt(load)):.2f} "
            f"| {np.median(learned / ideal):.2f}x | {np.max(learned / ideal):.2f}x "
            f"| {np.median(seconds):.2f} |",
            flush=True,
        )
        everything.append(runs)
    load, *errors, _ = np.concatenate(everything).T
    titles = ["EM from the true parameters", "fit_spn, from the structure alone"]
    for panel, title, error in zip(panels, titles, errors, strict=True):
        slope, offset = np.polyfit(np.log(load), np.log(error), 1)
        ends = np.array([load.min(), load.max()])
        panel.plot(
            ends, np.exp(offset) * ends**slope, "k--", linewidth=1, label=f"slope {slope:.2f}"
        )
        panel.set(title=title, xlabel="parameters / rows")
        panel.legend(frameon=False)
    panels[0].set_ylabel("total variation from the truth")
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    main()
