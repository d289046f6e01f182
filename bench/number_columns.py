"""How fast tables become codes and codes become tables, and how well a rule between dates holds.

python bench/number_columns.py [--rows N]
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import treesketch as ts
from treesketch.table import read_dataset


def seconds(work: Callable[[], object], calls: int = 1, runs: int = 3) -> float:
    """CPU seconds for one call, in the best of some runs."""
    times = []
    for _ in range(runs):
        start = time.process_time()
        for _ in range(calls):
            work()
        times.append((time.process_time() - start) / calls)
    return min(times)


def reals_to_codes(rows: int) -> None:
    table = np.random.default_rng(0).normal(size=(rows, 50))
    dataset = read_dataset(table)
    schema = dataset.schema
    edges = [[label.high for label in labels[:-1]] for labels in schema.labels]
    print(f"\n{rows:,} x 50 float64, 256 cells | by rows | by columns\n---|--:|--:")
    layouts = table, np.asfortranarray(table)
    jobs = {
        "`np.searchsorted` on each column": lambda x: list(map(np.searchsorted, edges, x.T)),
        "values to codes and scores": lambda x: schema.encode(schema.read(x)),
        "the same, after finding the cells": read_dataset,
    }
    for name, job in jobs.items():
        times = (seconds(lambda: job(x), runs=2) for x in layouts)  # noqa: B023
        print(name, *(f"{each:.2f} s" for each in times), sep=" | ")
    drawn = seconds(lambda: schema.decode(dataset.rows, np.random.default_rng(0)), runs=2)
    print(f"codes to values | | {drawn:.2f} s")


def mixed_frame(rows: int) -> pd.DataFrame:
    """100 columns: words, small whole numbers, prices and counts in turn."""
    rng = np.random.default_rng(0)
    makers = (
        lambda: rng.choice(["red", "green", "blue"], rows),
        lambda: rng.integers(5, size=rows),
        lambda: rng.lognormal(size=rows).round(2),
        lambda: rng.poisson(300, rows),
    )
    return pd.DataFrame({f"c{k}": makers[k % 4]() for k in range(100)})


def one_row() -> None:
    frame = mixed_frame(2000)
    model, first = ts.fit_graphical(frame), frame[:1]
    forms = {
        "mapping": (first.to_dict("records")[0], dict),
        "pandas": (first, lambda row: row.to_numpy(object).tolist()),
        "Polars": (pl.from_pandas(first), lambda row: row.row(0, named=True)),
        "Arrow": (pa.Table.from_pandas(first), lambda row: row.to_pylist()),
    }
    print("\none row of 100 mixed columns | `log_prob` | its cells from the library\n---|--:|--:")
    for name, (row, cells) in forms.items():
        times = (seconds(lambda: job(row), 200) for job in (model.log_prob, cells))  # noqa: B023
        print(name, *(f"{1e6 * each:.0f} µs" for each in times), sep=" | ")


def samples(rows: int) -> None:
    frame = mixed_frame(2000)
    tables = {"pandas": frame, "Polars": pl.from_pandas(frame), "Arrow": pa.table(frame)}
    print(f"\n100 mixed columns | `sample(1)` | `sample({rows})` | reading those\n---|--:|--:|--:")
    for name, table in tables.items():
        model = ts.fit_graphical(table)
        drawn = model.sample(rows)
        times = [seconds(lambda: model.sample(n)) for n in (1, rows)]  # noqa: B023
        times.append(seconds(lambda: model._schema.encode(model._schema.read(drawn))))  # noqa: B023
        print(name, *(f"{1e3 * each:.1f} ms" for each in times), sep=" | ")


def rules() -> None:
    """How often samples break end >= start, for stays that start over three years."""
    rng = np.random.default_rng(0)
    print("\nmean stay | samples with end < start\n---|--:")
    for days in (7, 30, 180):
        start = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(1095, size=10_000), "D")
        end = start + pd.to_timedelta(rng.exponential(days, 10_000).round(), "D")
        drawn = ts.fit(pd.DataFrame({"start": start, "end": end})).sample(50_000, seed=0)
        print(f"{days} days | {(drawn.end < drawn.start).mean():.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    count = parser.parse_args().rows
    reals_to_codes(count)
    one_row()
    samples(count // 10)
    rules()
