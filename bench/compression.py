"""How small ts.compress makes models, how long it takes, and how tight its certificate is.

    python bench/compression.py DATA

The ratio is the float64 parameters over the whole message, header included.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np

import treesketch as ts


def models(folder: Path) -> Iterator[tuple[str, ts.Model]]:
    generator = np.random.default_rng(0)
    path = nx.path_graph(100)
    tables = [generator.dirichlet(np.ones(16), (2, 8) if k else (1, 1)) for k in path]
    yield (
        "random latent tree, 100 x 8 states",
        ts.LatentTree(path, [t.reshape(*t.shape[:2], 2, 8) for t in tables]),
    )
    yield (
        "random TTNS, 100 x rank 8",
        ts.TTNS(path, [generator.random((2, *[8] * path.degree[k])) for k in path]),
    )
    baudio = np.load(folder / "twenty" / "baudio.npz")["train"]
    yield "`fit_latent`, baudio, 100 x 8 states", ts.fit_latent(baudio, states=8)
    yield "`fit_spn`, baudio", ts.fit_spn(baudio)
    proteins = np.load(folder / "proteins" / "PF00014.npz")["train"]
    yield "`fit_latent`, PF00014, 53 x 8 states", ts.fit_latent(proteins, states=8, categories=21)


def parameter_count(model: Any) -> int:
    if isinstance(model, ts.SPN):
        return model.k + sum(leaf.probabilities.size for leaf in model.leaves.values())
    if isinstance(model, ts.Mixture):
        return sum(map(parameter_count, model.members))
    return sum(
        array.size for array in (model.cores if isinstance(model, ts.TTNS) else model.tables)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data
    print("| model | parameters | ε | bytes | ratio | certificate | distance | encode | decode |")
    print("|---" + "|--:" * 8 + "|")
    for name, model in models(folder):
        parameters = parameter_count(model)
        for epsilon in (0.01, 0.1):
            start = time.process_time()
            sent = ts.compress(model, epsilon).to_bytes()
            middle = time.process_time()
            message = ts.Message.from_bytes(sent)
            end = time.process_time()
            distance = ts.total_variation(model, message.decode())
            assert distance.low <= message.bound <= epsilon
            print(
                f"| {name} | {parameters:,} | {epsilon} | {len(sent):,} "
                f"| {8 * parameters / len(sent):.1f}x | {message.bound:.2g} | {distance.value:.2g} "
                f"| {middle - start:.2f} s | {end - middle:.2f} s |",
                flush=True,
            )


if __name__ == "__main__":
    main()
