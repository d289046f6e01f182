"""Fits from a file, by memory map and on two Dask workers, against the same fits in memory.

    python bench/streaming.py [--gigabytes 4] [--repeats 3] [--folder DIR]

The rows are 1,000,000 samples of 100 int8 spins, repeated. The file is written to a temporary
folder, and deleted at the end. It stays in the page cache, so the times are not the disk's.
"""

import argparse
import os
import resource
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import dask.array as da
import networkx as nx
import numpy as np
from distributed import Client, LocalCluster

import treesketch as ts
from treesketch._util.ragged import Floats, Ints

Table = Ints | da.Array

COLUMNS = 100
CHUNK_ROWS = 1_000_000
WORKERS = 2
PATH = nx.path_graph(COLUMNS)
FITS = {
    "Markov(2), rank 4": partial(
        ts.fit_ttns, tree=PATH, sketch=ts.sketches.Markov(2), rank=4, threads=WORKERS
    ),
    "fit_graphical": partial(ts.fit_graphical, threads=WORKERS),
}


def write_rows(file: Path, chunks: int) -> None:
    truth = ts.spins.ising(nx.power(PATH, 2), beta=0.3, tree=PATH)
    rows = np.lib.format.open_memmap(file, "w+", np.int8, (chunks * CHUNK_ROWS, COLUMNS))
    rows.reshape(chunks, CHUNK_ROWS, COLUMNS)[:] = truth.sample(CHUNK_ROWS, seed=0).copy(order="C")
    rows.flush()


def read_chunk(file: str, block_id: tuple[int, ...]) -> Ints:
    start = block_id[0] * CHUNK_ROWS
    return np.asarray(np.load(file, mmap_mode="r")[start : start + CHUNK_ROWS])


def lazy_rows(file: Path, chunks: int) -> da.Array:
    shape, empty = ((CHUNK_ROWS,) * chunks, (COLUMNS,)), np.empty((0, 0), np.int8)
    return da.map_blocks(read_chunk, str(file), chunks=shape, meta=empty)


def peak_bytes() -> int:
    """The most that this process has held since it started, mapped pages of files included."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def timed(
    client: Client, fit: Callable[[Table], ts.Model], data: Table, repeats: int
) -> tuple[ts.Model, float, float]:
    """The model, and the least wall and CPU seconds. CPU time counts the workers' too."""

    def clocks() -> Floats:
        workers = sum(client.run(time.process_time).values())
        return np.array([time.perf_counter(), time.process_time() + workers])

    times = []
    for _ in range(repeats):
        start = clocks()
        model = fit(data)
        times.append(clocks() - start)
    return model, *np.min(times, axis=0)


def compare(client: Client, file: Path, chunks: int, repeats: int) -> None:
    mapped, lazy = np.load(file, mmap_mode="r"), lazy_rows(file, chunks)
    cases = [
        ("array in memory", None, 1000),
        ("memory map", mapped, 1000),
        ("Dask", lazy, 1000),
        ("Dask, no cache", lazy, 0),
        ("memory map, no cache", mapped, 0),
    ]
    print(f"{len(mapped):,} rows, {mapped.nbytes / 1e9:.1f} GB")
    print(f"{'source':<22}{'fit':<19} wall s  CPU s  rate (wall, CPU)  worker peak MB")
    references = {}
    for source, table, cache in cases:
        data = np.load(file) if table is None else table  # Freed by the next case.
        os.environ["TREESKETCH_CACHE_MB"] = str(cache)
        for name, fit in FITS.items():
            model, wall, cpu = timed(client, fit, data, repeats)
            scores = model.log_prob(mapped[:1000])
            wanted, base_wall, base_cpu = references.setdefault(name, (scores, wall, cpu))
            np.testing.assert_allclose(scores, wanted, atol=1e-6)
            peak = f"{max(client.run(peak_bytes).values()) / 1e6:.0f}" if data is lazy else ""
            rates = f"{base_wall / wall:10.2f} {base_cpu / cpu:5.2f}"
            print(f"{source:<22}{name:<19}{wall:7.2f}{cpu:7.2f}  {rates}{peak:>16}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=4)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", help="where to make the temporary folder")
    options = parser.parse_args()
    chunks = max(1, round(options.gigabytes * 1e9 / (CHUNK_ROWS * COLUMNS)))
    cluster = LocalCluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        memory_limit="1GB",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client, tempfile.TemporaryDirectory(dir=options.folder) as top:
        write_rows(Path(top, "rows.npy"), chunks)
        compare(client, Path(top, "rows.npy"), chunks, options.repeats)


if __name__ == "__main__":
    main()
