"""What every fit starts from: its table read once, its held-out rows, and the shared options."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from treesketch._util.arguments import Seed, fit_generator
from treesketch._util.runtime import using_threads
from treesketch.model.held_out import Split, hold_out
from treesketch.model.report import Report, Stopwatch
from treesketch.table import Categories, Column, Continuous, Dataset, Missing, Rows, Schema
from treesketch.table.reading import read_table
from treesketch.table.schema_builder import Reading


@dataclass(frozen=True)
class FitInput:
    """What a family's fit is handed. `valid` holds the rows of the user's `valid=`."""

    dataset: Dataset
    valid: Rows | None
    generator: np.random.Generator
    progress: bool | None = False
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    #: One seed picks the same held-out rows, whichever family asks and whenever it does.
    split_seed: int = 0
    #: Gives the dataset and `valid` under another schema of the same columns.
    encoded: Callable[[Schema], tuple[Dataset, Rows | None]] | None = None

    @property
    def schema(self) -> Schema:
        return self.dataset.schema

    @cached_property
    def split(self) -> Split:
        return hold_out(self.dataset, self.valid, np.random.default_rng(self.split_seed))

    def report(self, **findings: Any) -> Report:
        """A family's findings, followed by the entries that every fit reports."""
        shared = {"rows": self.dataset.size, "seconds": self.stopwatch.seconds}
        return Report(**findings, columns=self.schema.summary(), **shared)


@contextmanager
def fitting(
    data: Any,
    *,
    valid: Any = None,
    categories: Categories = None,
    continuous: Continuous = None,
    missing: Missing = "unobserved",
    counts: Any = None,
    weights: Any = None,
    seed: Seed = None,
    threads: int | None = None,
    progress: bool | None = None,
    reals: Sequence[Column] = (),
    schema: Schema | None = None,
) -> Iterator[FitInput]:
    """Read a fit's table at its finest cells, and run the block on the fit's threads.

    The columns in `reals` are kept as raw reals. With a `schema`, nothing is inferred.
    """
    generator, stopwatch = fit_generator(seed), Stopwatch()
    with using_threads(threads):
        with stopwatch.stage("reading"):
            reading = Reading(categories, continuous, missing, reals, schema)
            dataset, encode = read_table(data, reading, counts, weights, valid, progress)
            held_out = _encoded_valid(dataset.schema, valid)

        def encoded(other: Schema) -> tuple[Dataset, Rows | None]:
            return encode(other), _encoded_valid(other, valid)

        # A spawned stream leaves the generator's own draws as they were.
        split_seed = int(generator.spawn(1)[0].integers(2**63))
        yield FitInput(dataset, held_out, generator, progress, stopwatch, split_seed, encoded)


def _encoded_valid(schema: Schema, valid: Any) -> Rows | None:
    if valid is None:
        return None
    rows = schema.encode(schema.read(valid, "valid"))
    if rows.size == 0:
        raise ValueError("valid has no rows; pass at least one, or leave it out.")
    return rows
