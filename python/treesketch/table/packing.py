"""What happens to each block of a streamed table, in the process that holds it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from treesketch._util.ragged import Ints
from treesketch.table.labels import Labels
from treesketch.table.number_sample import NumberSample
from treesketch.table.parts import Part
from treesketch.table.rows import Rows
from treesketch.table.schema import Schema
from treesketch.table.schema_builder import Reading, SchemaBuilder
from treesketch.table.source import Source, read_source
from treesketch.table.weights import WeightSums, weigh


def packed_bytes(rows: Rows) -> float:
    """The memory that `rows` occupy. Planes for missing cells take none until they are written."""
    planes = np.ceil(np.log2(rows.codes.sizes)).sum() + sum(rows.codes.has_missing)
    arrays = (rows.weights, rows.counts, rows.reals, rows.log_within)
    return float(planes * rows.size / 8 + sum(a.nbytes for a in arrays if a is not None))


@dataclass(frozen=True)
class Findings:
    """What the first pass learns of a block.

    `labels` are those that its codes stand for. `occurrences` counts each row's repetitions.
    """

    builder: SchemaBuilder
    labels: tuple[Labels, ...]
    size: int
    occurrences: int
    weights: WeightSums | None
    is_kept: bool

    def matches(self, schema: Schema) -> bool:
        """Whether the block's codes need no change under the whole table's schema."""
        return self.labels == schema.labels and not schema.encoder.has_bins


@dataclass(frozen=True)
class Packed:
    """A block's rows, if they are held, and what the first pass found if it made them."""

    rows: Rows | None
    findings: Findings | None = None

    def __sizeof__(self) -> int:
        """Dask asks, to run tasks where their rows are and to spill when a worker fills up."""
        return 0 if self.rows is None else int(packed_bytes(self.rows))


def scan_block(
    reading: Reading,
    allowance: float,
    block: Any,
    counts: Any,
    weights: Any,
) -> Packed:
    """Find a block's labels, and hold on to its codes if they take at most `allowance` bytes."""
    try:
        source, repeats, whole = weigh(reading.source(block), counts, weights)
    except ValueError as error:
        error.add_note("The table is read in blocks: rows are counted within the one at fault.")
        raise
    if source.size == 0:  # An empty partition's dtypes and categories may be placeholders.
        return Packed(None)
    builder = SchemaBuilder(source, reading)
    rows = builder.absorb(source, repeats)
    rows = rows and rows._replace(weights=whole, counts=repeats)
    findings = Findings(
        builder,
        tuple(builder.labels()),
        source.size,
        source.size if repeats is None else int(repeats.sum()),
        None if whole is None else WeightSums.of(repeats, whole),
        is_kept=rows is not None and packed_bytes(rows) <= allowance,
    )
    return Packed(rows if findings.is_kept else None, findings)


def sample_block(
    columns: set[int], picked: Ints | None, block: Any, counts: Any, weights: Any
) -> NumberSample:
    """Some of a block's rows, to describe its number `columns`."""
    return NumberSample.of(*weigh(read_source(block), counts, weights), columns, picked)


def recode_block(schema: Schema, sums: WeightSums | None, packed: Packed) -> Packed:
    """A block that was held, under the whole table's labels and scale."""
    rows = packed.rows
    assert rows is not None and packed.findings is not None
    if not packed.findings.matches(schema):
        parts = [
            # The code past the last label is a missing cell; with no labels that code is 1.
            Part(codes, (*labels, None, None))
            for codes, labels in zip(rows.codes.unpack(), packed.findings.labels, strict=True)
        ]
        coded = schema.encode(Source(schema.kind, schema.columns, schema.dtypes, parts))
        rows = coded._replace(weights=rows.weights, counts=rows.counts)
    return _scaled(rows, sums)


def encode_block(
    schema: Schema, sums: WeightSums | None, block: Any, counts: Any, weights: Any
) -> Packed:
    """A block that is read again."""
    source, repeats, whole = weigh(schema.read(block, "data"), counts, weights)
    return _scaled(schema.encode(source)._replace(weights=whole, counts=repeats), sums)


def _scaled(rows: Rows, sums: WeightSums | None) -> Packed:
    if sums is None or rows.weights is None:
        return Packed(rows)
    return Packed(rows._replace(weights=sums.to_effective_size(rows.counts, rows.weights)))
