"""Reading a fit's table, whole or in blocks."""

from collections.abc import Callable
from typing import Any

from treesketch.table.dataset import Dataset, InMemory
from treesketch.table.misreads import check_totals
from treesketch.table.number_sample import NumberSample, finished_schema, rows_to_sample
from treesketch.table.rows import Rows
from treesketch.table.schema import Missing, Schema
from treesketch.table.schema_builder import Categories, Continuous, Reading, SchemaBuilder
from treesketch.table.streamed import in_blocks, packs_whole, read_streamed
from treesketch.table.weights import WeightSums, weigh

#: A dataset, and what encodes the same rows under another schema of its columns.
Table = tuple[Dataset, Callable[[Schema], Dataset]]


def read_dataset(
    data: Any,
    categories: Categories = None,
    counts: Any = None,
    weights: Any = None,
    *,
    valid: Any = None,
    continuous: Continuous = None,
    missing: Missing = "unobserved",
    progress: bool | None = None,
) -> Dataset:
    """Encode a fit's input, with the finest cells. Labels in `valid` count as categories."""
    reading = Reading(categories, continuous, missing)
    return read_table(data, reading, counts, weights, valid, progress)[0]


def read_table(
    data: Any, reading: Reading, counts: Any, weights: Any, valid: Any, progress: bool | None
) -> Table:
    reading, blocks = reading.checked(), in_blocks(data, "data", progress)
    table: Table | None
    # Leaving out the rows with a count of 0 would copy a memory map.
    if blocks is None or (counts is None and packs_whole(blocks, reading)):
        table = _read_whole(data, reading, counts, weights, valid)
    else:
        table = read_streamed(blocks, reading, counts, weights, valid)
    if table is None:
        raise ValueError("data has no rows, or none with a count above 0; pass at least one.")
    return table


def _read_whole(data: Any, reading: Reading, counts: Any, weights: Any, valid: Any) -> Table | None:
    source = reading.source(data)
    if source.size == 0:
        return None
    if reading.categories is None and reading.schema is None:
        check_totals(source)
    source, repeats, whole = weigh(source, counts, weights)
    scaled = whole
    if whole is not None:
        scaled = WeightSums.of(repeats, whole).checked().to_effective_size(repeats, whole)
    builder = SchemaBuilder(source, reading)
    occurrences = builder.absorb_held_out(valid)
    rows = builder.absorb(source, repeats)
    builder.settle(occurrences + (source.size if repeats is None else int(repeats.sum())))
    sample = None
    if builder.numeric:
        picked = rows_to_sample(source.size, len(source.columns))
        sample = NumberSample.of(source, repeats, whole, builder.numeric, picked)
    schema = finished_schema(builder, sample)

    def encoded(schema: Schema, rows: Rows | None = None) -> Dataset:
        rows = rows or schema.encode(source)
        return InMemory(schema, rows._replace(weights=scaled, counts=repeats))

    return encoded(schema, None if sample or schema.columns_with_holes else rows), encoded
