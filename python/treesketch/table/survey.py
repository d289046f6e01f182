"""Describing a table's number columns from a sample of its rows.

The sample goes by row number, so a table gives the same cells however it is cut into blocks.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from treesketch._util.ragged import Array, Floats, Ints
from treesketch.table.binning import (
    MOST_CELLS,
    Tally,
    coarser_groups,
    describe,
    describe_codes,
    equal_mass_cuts,
)
from treesketch.table.encoding import infinite_error, number_part
from treesketch.table.labels import MAX_CATEGORIES, Labels
from treesketch.table.links import link_gain
from treesketch.table.numbers import Numbers
from treesketch.table.parts import Part
from treesketch.table.rows import pick_rows
from treesketch.table.schema import Schema
from treesketch.table.schema_builder import SchemaBuilder
from treesketch.table.source import Source
from treesketch.table.units import PLAIN

# 256 rows for each cell. Very wide tables make do with fewer.
_SAMPLE_ROWS, _FEWEST_SAMPLE_ROWS, _SAMPLE_CELLS = 2**16, 2**12, 2**26
# Whole numbers are codes if, beyond what their neighbourhood tells of some other column, their
# exact value tells a large gain more, or a significant one that exceeds the neighbourhood's own.
_LARGE_CODE_GAIN, _CODE_GAIN, _CODE_STANDARD_ERRORS = 0.25, 0.005, 3
_NEIGHBOURHOOD = 4
_PARTNER_CELLS = 32
# Rows times pairs of columns that the search for codes may read.
_MOST_CODE_WORK = 2**25
# A table with more candidates than this is an image or a signal.
_MOST_CANDIDATES = 64


class Survey(NamedTuple):
    """Some rows of a table, and what they may miss."""

    sample: Source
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
    ) -> "Survey":
        """Of the rows `picked`, or of all."""
        if picked is None:
            return cls(source, weights, counts, None)
        distinct = {k: few for k in columns if (few := _few_values(source.part(k))) is not None}
        taken: list[Any] = [None if each is None else each[picked] for each in (weights, counts)]
        return cls(source.take(picked), taken[0], taken[1], distinct)

    @classmethod
    def joined(cls, blocks: Sequence["Survey"]) -> "Survey":
        samples, first = [block.sample for block in blocks], blocks[0]
        columns = zip(*(sample.by_column() for sample in samples), strict=True)
        parts = list(map(Part.joined, columns))
        sample = Source(first.sample.kind, first.sample.columns, first.sample.dtypes, parts)
        weights: Any = None if first.weights is None else np.concatenate([b[1] for b in blocks])
        counts: Any = None if first.counts is None else np.concatenate([b[2] for b in blocks])
        if first.distinct is None:
            return cls(sample, weights, counts, None)
        found = [block.distinct or {} for block in blocks]
        shared = set(found[0]).intersection(*found)
        return cls(
            sample, weights, counts, {k: Part.joined([each[k] for each in found]) for k in shared}
        )


def rows_to_survey(size: int, width: int) -> Ints | None:
    """Their numbers, or None for all."""
    most = int(np.clip(_SAMPLE_CELLS // width, _FEWEST_SAMPLE_ROWS, _SAMPLE_ROWS))
    return None if size <= most else pick_rows(size, most, np.random.default_rng(0))


def finished_schema(builder: SchemaBuilder, survey: Survey | None) -> Schema:
    """The schema, given a survey if the builder found number columns."""
    if builder.reading.schema or survey is None:
        return builder.reading.schema or builder.draft({})
    labels: dict[int, Labels] = {}
    quantities, candidates = {}, {}
    for k in sorted(builder.numeric):
        column, dtype = builder.layout.columns[k], builder.layout.dtypes[k]
        part = number_part(column, survey.sample.part(k))
        tally, distinct = _tally(part, survey), None
        if survey.distinct is None:
            distinct = tally.values if survey.weights is None else _known_values(part)
        elif k in survey.distinct:
            if not len(tally.values):  # So few cells are known that the sample has none.
                part = number_part(column, survey.distinct[k])
                tally = Tally.of(_known_values(part), None, None)
            distinct = _known_values(number_part(column, survey.distinct[k], part.unit))
        if len(tally.values) and np.isinf(tally.values[[0, -1]]).any():
            raise infinite_error(column)
        if not len(tally.values) or (
            distinct is not None and len(distinct) == 2 and k not in builder.forced
        ):
            few = survey.sample.part(k) if survey.distinct is None else survey.distinct.get(k, part)
            few = few.take(~few.holes()).as_labels()
            labels[k] = tuple(few.labels[i] for i in np.unique(few.values))
            continue
        quantities[k] = describe(tally, part.unit or PLAIN, dtype)
        is_whole = quantities[k].grid.step and quantities[k].grid.unit == PLAIN
        if is_whole and tally.recurs and distinct is not None and _could_be_codes(distinct):
            candidates[k] = distinct
    builder.numeric -= labels.keys()
    schema = builder.draft(labels).with_numbers(quantities)
    if len(candidates) > _MOST_CANDIDATES:
        candidates = {k: values for k, values in candidates.items() if len(values) > MOST_CELLS}
    codes = {k: describe_codes(values) for k, values in candidates.items()}
    return schema.with_numbers(_true_codes(schema, codes, survey)) if codes else schema


def _could_be_codes(distinct: Array) -> bool:
    is_whole = (distinct == np.rint(distinct)).all() and np.abs(distinct).max() < 2**63
    return bool(2 * _NEIGHBOURHOOD < len(distinct) < MAX_CATEGORIES and is_whole)


def _known_values(part: Part) -> Array:
    return np.unique(part.values[~part.holes()])


def _tally(part: Part, survey: Survey) -> Tally:
    part = part._replace(values=np.ascontiguousarray(part.values))
    known = ~part.holes()
    if survey.weights is not None and (survey.weights[known] > 0).any():
        known &= survey.weights > 0
        counts = None if survey.counts is None else survey.counts[known]
        return Tally.of(part.values[known], survey.weights[known], counts)
    values = part.values if known.all() else part.values[known]
    return Tally.of(values.view(np.uint8) if values.dtype == bool else values, None, None)


def _few_values(part: Part) -> Part | None:
    """A column's distinct values, unless they are too many to be codes or labels."""
    for rows in (
        slice(None, None, 1 + len(part.values) // 256),
        slice(4 * MAX_CATEGORIES),
        slice(None),
    ):
        values = _known_values(part.take(rows))
        is_whole = values.dtype.kind != "f" or (values == np.rint(values)).all()
        if len(values) > (MAX_CATEGORIES if is_whole else 2):
            return None
    return part._replace(values=values)


def _true_codes(
    schema: Schema, candidates: dict[int, Numbers], survey: Survey
) -> dict[int, Numbers]:
    """The candidates whose exact values matter to another column, as a zip code's do."""
    sample = survey.sample
    cells = schema.encoder.encode(sample).rows.codes.unpack()
    exact = {
        k: (numbers.encode(sample.part(k))[0], numbers.size) for k, numbers in candidates.items()
    }
    versions: dict[int, list[tuple[Array, int]]] = {}

    def versions_of(j: int) -> list[tuple[Array, int]]:
        """A partner's codes and their number: a quantity's coarsely, and also by value."""
        if j not in versions:
            versions[j] = [(cells[j], int(schema.sizes[j]))]
            if numbers := schema.quantities.get(j):
                groups = coarser_groups(numbers, _PARTNER_CELLS)
                size = int(groups[-1]) + 1
                versions[j] = [(np.append(groups, [size, size])[cells[j]], size)]
            versions[j] += [exact[j]] if j in exact else []
        return versions[j]

    def matters(k: int) -> bool:
        codes, size = exact[k]
        masses = np.bincount(codes, minlength=size + 1)[:size].astype(np.float64) + 0.5
        cuts = equal_mass_cuts(masses, min(size // _NEIGHBOURHOOD, MOST_CELLS))
        groups = np.searchsorted(cuts, np.arange(size), "right")
        nearest = np.argsort(np.abs(np.arange(len(cells)) - k), kind="stable")
        for j in nearest[1 : 3 + _MOST_CODE_WORK // (sample.size * len(candidates))].tolist():
            for partner, partner_size in versions_of(j):
                gain = link_gain(codes, partner, (size, partner_size), survey.counts, groups)
                if gain.mean <= max(_CODE_GAIN, _CODE_STANDARD_ERRORS * gain.error):
                    continue
                if gain.mean > _LARGE_CODE_GAIN:
                    return True
                coarse = np.append(groups, size)[codes]
                if gain.mean > link_gain(coarse, partner, (size, partner_size), survey.counts).mean:
                    return True
        return False

    return {k: numbers for k, numbers in candidates.items() if matters(k)}
