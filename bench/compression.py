"""How small ts.compress makes models, how long it takes, and how tight its certificate is.

    python bench/compression.py DATA

The ratio is the size of the saved file over that of the whole message, header included.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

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
    yield "`fit_ttns`, PF00014", ts.fit_ttns(proteins, categories=21)
    adult = pd.read_csv(folder / "tables" / "adult.csv.gz")
    yield "`fit_spn`, adult", ts.fit_spn(adult)
    yield "`fit`, adult", ts.fit(adult)


def saved_bytes(model: ts.Model) -> int:
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder) / "model.npz")
        return path.stat().st_size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data
    print("| model | saved bytes | ε | bytes | ratio | certificate | distance | encode | decode |")
    print("|---" + "|--:" * 8 + "|")
    for name, model in models(folder):
        saved = saved_bytes(model)
        for epsilon in (0.01, 0.1):
            start = time.process_time()
            sent = ts.compress(model, epsilon).to_bytes()
            middle = time.process_time()
            message = ts.Message.from_bytes(sent)
            end = time.process_time()
            distance = ts.total_variation(model, message.decode(), samples=20_000)
            assert distance.low <= message.bound <= epsilon
            print(
                f"| {name} | {saved:,} | {epsilon} | {len(sent):,} "
                f"| {saved / len(sent):.1f}x | {message.bound:.2g} | {distance.value:.2g} "
                f"| {middle - start:.2f} s | {end - middle:.2f} s |",
                flush=True,
            )


if __name__ == "__main__":
    main()
