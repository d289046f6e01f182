"""Real rows and a model's draws, as plain numbers that a picture can place."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from treesketch._util.ragged import Floats
from treesketch.model import Model
from treesketch.table import Schema
from treesketch.table.rows import pick_rows
from treesketch.table.source import Source
from treesketch.table.units import NANOSECONDS, PLAIN

#: The code of a label that the model has not seen.
UNSEEN = -1


@dataclass(frozen=True)
class Observed:
    """Some rows of a table, in a model's columns."""

    schema: Schema
    source: Source
    codes: np.typing.NDArray[np.integer]

    @classmethod
    def of(cls, schema: Schema, data: Any, most: int, generator: np.random.Generator) -> "Observed":
        """At most so many of a table's rows, at random."""
        source = schema.read(data, "data")
        if not source.size:
            raise ValueError("data has no rows; pass a table with some.")
        source = source.take(pick_rows(source.size, most, generator))
        return cls(schema, source, schema.encode(source, "missing").codes.unpack())

    def values(self, k: int) -> Floats:
        """A column's numbers, with times in days, or else its labels' codes. A hole is NaN."""
        part, numbers = self.source.part(k), self.schema.numbers[k]
        if not is_number(self.schema, k):
            codes = np.where(self.codes[k] == self.schema.sizes[k], float(UNSEEN), self.codes[k])
            return np.where(part.holes(), np.nan, codes)
        if numbers is None or not numbers.unit.resolution:
            return part.as_numbers(PLAIN).as_floats()
        days_a_tick = NANOSECONDS[numbers.unit.resolution] / NANOSECONDS["D"]
        return part.as_numbers(numbers.unit).as_floats() * days_a_tick


def is_number(schema: Schema, k: int) -> bool:
    """Whether a column holds numbers or times, even if they are fitted as labels are."""
    return schema.labels[k] is None or schema.numbers[k] is not None


def real_and_drawn(
    model: Model, data: Any, samples: int, generator: np.random.Generator
) -> tuple[Observed, Observed]:
    real = Observed.of(model._schema, data, samples, generator)
    return real, Observed.of(
        model._schema, model.sample(samples, seed=generator), samples, generator
    )
