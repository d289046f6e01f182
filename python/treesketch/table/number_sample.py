"""Describing a table's number columns from a sample of its rows.

The sample goes by row number, so a table gives the same cells however it is cut into blocks.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from treesketch._util.ragged import Array, Floats, Ints
from treesketch.table.binning import (
    Tally,
    describe,
)
from treesketch.table.code_columns import could_be_codes, find_codes
from treesketch.table.encoding import infinite_error, number_part
from treesketch.table.labels import MAX_CATEGORIES, Labels
from treesketch.table.parts import Part
from treesketch.table.rows import pick_rows
from treesketch.table.schema import Schema
from treesketch.table.schema_builder import SchemaBuilder
from treesketch.table.source import Source
from treesketch.table.units import PLAIN, Unit

# 256 rows for each cell. Very wide tables make do with fewer.
_SAMPLE_ROWS, _FEWEST_SAMPLE_ROWS, _SAMPLE_CELLS = 2**16, 2**12, 2**26
# A column with fewer known cells in the sample is described by its distinct values.
_FEWEST_KNOWN = 32


class NumberSample(NamedTuple):
    """Some rows of a table, and what they may miss."""

    source: Source
    weights: Floats | None
    counts: Ints | None
    #: For number columns with few values, all of those. None if the sample is the whole table.
    distinct: dict[int, Part] | None

    @classmethod
    def of(
        cls,
        source: Source,
        counts: Ints | None,
        weights: Floats | None,
        columns: Collection[int],
        picked: Ints | None,
    ) -> "NumberSample":
        """Of the rows `picked`, or of all."""
        if picked is None:
            return cls(source, weights, counts, None)
        distinct = {k: few for k in columns if (few := _few_values(source.part(k))) is not None}
        taken: list[Any] = [None if each is None else each[picked] for each in (weights, counts)]
        return cls(source.take(picked), taken[0], taken[1], distinct)

    @classmethod
    def joined(cls, blocks: Sequence["NumberSample"]) -> "NumberSample":
        sources, first = [block.source for block in blocks], blocks[0]
        columns = zip(*(source.by_column() for source in sources), strict=True)
        parts = list(map(Part.joined, columns))
        source = Source(first.source.kind, first.source.columns, first.source.dtypes, parts)
        weights, counts = (
            None if arrays[0] is None else np.concatenate(arrays)
            for arrays in zip(*((block.weights, block.counts) for block in blocks), strict=True)
        )
        if first.distinct is None:
            return cls(source, weights, counts, None)
        found = [block.distinct or {} for block in blocks]
        shared = set(found[0]).intersection(*found)
        distinct = {k: Part.joined([each[k] for each in found]) for k in shared}
        return cls(source, weights, counts, distinct)

    def column(self, k: int) -> tuple[Tally, Unit, Array | None]:
        """A number column's tally in some unit, and all of its values if they are few."""
        name = self.source.columns[k]
        part = number_part(name, self.source.part(k))
        tally, distinct = self._tally(part), None
        if self.distinct is None:
            distinct = tally.values if self.weights is None else _known_values(part)
        elif k in self.distinct:
            if tally.rows.sum() < _FEWEST_KNOWN:
                part = number_part(name, self.distinct[k])
                tally = Tally.of(_known_values(part), None, None)
            distinct = _known_values(number_part(name, self.distinct[k], part.unit))
        if len(tally.values) and np.isinf(tally.values[[0, -1]]).any():
            raise infinite_error(name)
        return tally, part.unit or PLAIN, distinct

    def labels(self, k: int) -> Labels:
        """The values of a column that has few, as the table spells them."""
        part = (self.distinct or {}).get(k) or self.source.part(k)
        part = part.take(~part.holes()).as_labels()
        return tuple(part.labels[i] for i in np.unique(part.values))

    def _tally(self, part: Part) -> Tally:
        part = part._replace(values=np.ascontiguousarray(part.values))
        known = ~part.holes()
        if self.weights is not None and (self.weights[known] > 0).any():
            known &= self.weights > 0
            counts = None if self.counts is None else self.counts[known]
            return Tally.of(part.values[known], self.weights[known], counts)
        values = part.values if known.all() else part.values[known]
        return Tally.of(values.view(np.uint8) if values.dtype == bool else values, None, None)


def rows_to_sample(size: int, width: int) -> Ints | None:
    """Their numbers, or None for all."""
    most = int(np.clip(_SAMPLE_CELLS // width, _FEWEST_SAMPLE_ROWS, _SAMPLE_ROWS))
    return None if size <= most else pick_rows(size, most, np.random.default_rng(0))


def finished_schema(builder: SchemaBuilder, sample: NumberSample | None) -> Schema:
    """The schema, given a sample if the builder found number columns."""
    if builder.reading.schema or sample is None:
        return builder.reading.schema or builder.draft({})
    labels: dict[int, Labels] = {}
    quantities, candidates = {}, {}
    for k in sorted(builder.numeric):
        tally, unit, distinct = sample.column(k)
        has_two = distinct is not None and len(distinct) == 2 and k not in builder.forced
        if has_two or not len(tally.values):
            labels[k] = sample.labels(k)
            continue
        quantities[k] = describe(tally, unit, builder.layout.dtypes[k])
        if tally.recurs and distinct is not None and could_be_codes(quantities[k], distinct):
            candidates[k] = distinct
    builder.numeric -= labels.keys()
    schema = builder.draft(labels).with_numbers(quantities)
    codes = find_codes(schema, candidates, sample.source, sample.counts)
    return schema.with_numbers(codes) if codes else schema


def _known_values(part: Part) -> Array:
    return np.unique(part.values[~part.holes()])


def _few_values(part: Part) -> Part | None:
    """A column's distinct values, unless they are too many for each to have a code."""
    for rows in (slice(2 * MAX_CATEGORIES), slice(None)):
        if len(values := _known_values(part.take(rows))) > MAX_CATEGORIES:
            return None
    return part._replace(values=values)
