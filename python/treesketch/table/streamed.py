"""Tables beyond memory: memory maps, sparse matrices, and Dask arrays and data frames.

The first pass finds the labels, and holds the blocks' codes as far as a budget allows: at a bit
or two a cell, they often fit where the table does not. Blocks past the budget are read each time.
Number columns take two more passes: one to find their cells, and one to encode them.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from itertools import compress
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from treesketch._util.ragged import Floats, Ints, starts_of
from treesketch._util.runtime import memory_size
from treesketch.table import blocks as mapped
from treesketch.table.blocks import Blocks, MappedBlocks, Task
from treesketch.table.number_sample import NumberSample, finished_schema, rows_to_sample
from treesketch.table.packing import (
    Findings,
    Packed,
    encode_block,
    packed_bytes,
    recode_block,
    sample_block,
    scan_block,
)
from treesketch.table.rows import Rows, pick_rows
from treesketch.table.schema import Schema, Unknown
from treesketch.table.schema_builder import Reading, SchemaBuilder
from treesketch.table.source import Source, is_dask, is_sparse, read_source
from treesketch.table.weights import WeightSums

Result = TypeVar("Result")

_BUDGET_VARIABLE = "TREESKETCH_CACHE_MB"
_GLANCE_ROWS = 512


def cache_budget() -> float:
    """The bytes of codes that a fit may hold between passes, on all workers together."""
    setting = os.environ.get(_BUDGET_VARIABLE)
    if setting is None:
        return min(1e9, memory_size() / 8)
    if not setting.isdecimal():
        raise ValueError(f"{_BUDGET_VARIABLE} is {setting!r}; set it to a whole number of MB.")
    return 1e6 * int(setting)


def in_blocks(data: Any, name: str, progress: bool | None) -> Blocks | None:
    """`data` as blocks, or None if it is best read whole."""
    if isinstance(data, np.memmap) and data.ndim == 2 and data.nbytes > mapped.BLOCK_BYTES:
        return MappedBlocks(data, progress)
    if is_sparse(data) and data.ndim == 2:
        is_large = data.shape[0] * data.shape[1] * data.dtype.itemsize > mapped.BLOCK_BYTES
        return MappedBlocks(data.tocsr(), progress) if is_large else None
    if is_dask(data):
        from treesketch.table.dask_blocks import DaskBlocks

        return DaskBlocks(data, name, progress)
    return None


def packs_whole(blocks: Blocks, reading: Reading) -> bool:
    """Whether this is a memory map that the encoder reads in place, into codes within budget."""
    if (
        not isinstance(blocks, MappedBlocks)
        or is_sparse(blocks.array)
        or reading.missing == "outcome"
    ):
        return False
    sample = blocks.array[:: 1 + len(blocks.array) // _GLANCE_ROWS]
    glance = read_source(sample)
    if not np.may_share_memory(glance.parts[0].values, sample):
        return False
    if (rows := SchemaBuilder(glance, reading).absorb(glance)) is None:
        return bool(blocks.array.nbytes <= cache_budget())
    cells = max(packed_bytes(rows), sample.size / 8)  # A constant column may vary elsewhere.
    return cells * len(blocks.array) / len(sample) <= cache_budget()


@dataclass(frozen=True)
class Streamed:
    """A dataset of many blocks, none of them empty. Each of `tasks` gives a `Packed`."""

    schema: Schema
    blocks: Blocks
    tasks: list[Task]
    lengths: list[int]
    mass: float

    @property
    def size(self) -> int:
        return sum(self.lengths)

    def total(self, statistic: Callable[[Rows], Result]) -> Result:
        terms = self.blocks.map(partial(_on_rows, statistic), self.tasks)
        total: Result = self.blocks.fold(_add, terms, "Summing")
        return total

    def sample(self, size: int, generator: np.random.Generator) -> Rows:
        pieces = _by_block(pick_rows(self.size, size, generator), self.lengths)
        used = [i for i, piece in enumerate(pieces) if len(piece)]
        wanted = [self.blocks.constant(pieces[i]) for i in used]
        taken = self.blocks.map(_take, [self.tasks[i] for i in used], wanted)
        return Rows.joined(self.blocks.gather(taken, "Sampling"))


def read_streamed(
    blocks: Blocks, reading: Reading, counts: Any, weights: Any, valid: Any
) -> tuple[Streamed, Callable[[Schema], Streamed]] | None:
    """`read_table` for blocks. None if they have no rows."""
    inputs = blocks.alongside({"counts": counts, "weights": weights})
    if counts is None and weights is None and (schema := _declared(blocks, reading)):
        encoded = partial(_encoded, blocks, inputs, blocks.lengths(), None, {})
        return encoded(schema), encoded

    allowance = cache_budget() / len(inputs[0])
    scanned = blocks.keep(blocks.map(partial(scan_block, reading, allowance), *inputs), "Reading")
    each = blocks.gather(blocks.map(attrgetter("findings"), scanned), None)
    found: dict[int, Findings] = {i: findings for i, findings in enumerate(each) if findings}
    if not found:
        return None
    lengths = [findings.size if findings else 0 for findings in each]
    builder = _merged(list(found.values()), reading, valid)
    parts = [findings.weights for findings in found.values() if findings.weights]
    sums = reduce(WeightSums.merge, parts).checked() if parts else None
    sample = _number_sample(blocks, inputs, lengths, builder) if builder.numeric else None
    held = {i: (scanned[i], findings) for i, findings in found.items() if findings.is_kept}
    encoded = partial(_encoded, blocks, inputs, lengths, sums, held)
    return encoded(finished_schema(builder, sample)), encoded


def _number_sample(
    blocks: Blocks, inputs: list[list[Task]], lengths: list[int], builder: SchemaBuilder
) -> NumberSample:
    picked = rows_to_sample(sum(lengths), len(builder.layout.columns))
    pieces = [None] * len(lengths) if picked is None else _by_block(picked, lengths)
    wanted = list(map(blocks.constant, pieces))
    samples = blocks.map(partial(sample_block, builder.numeric), wanted, *inputs)
    return NumberSample.joined(blocks.gather(list(compress(samples, lengths)), "Finding cells"))


def _encoded(
    blocks: Blocks,
    inputs: list[list[Task]],
    lengths: list[int],
    sums: WeightSums | None,
    held: Mapping[int, tuple[Task, Findings]],
    schema: Schema,
) -> Streamed:
    """The dataset, made where possible from the blocks that the first pass `held`."""
    tasks = blocks.map(partial(encode_block, schema, sums), *inputs)
    recoded = blocks.map(partial(recode_block, schema, sums), [task for task, _ in held.values()])
    to_keep = []
    for (i, (task, findings)), new in zip(held.items(), recoded, strict=True):
        is_stale = sums is not None or not findings.matches(schema)
        tasks[i] = new if is_stale else task
        to_keep += [i] * is_stale
    if schema.encoder.has_bins:  # The first pass could not know their cells.
        floats = 1 + len(schema.encoder.real_columns) + 2 * (sums is not None)
        row_bytes = (np.ceil(np.log2(schema.sizes)) + 1).sum() / 8 + 8 * floats
        most = cache_budget() / len(tasks) / row_bytes
        to_keep = [i for i, length in enumerate(lengths) if 0 < length <= most]
    if to_keep:
        kept = blocks.keep([tasks[i] for i in to_keep], "Encoding")
        for i, task in zip(to_keep, kept, strict=True):
            tasks[i] = task
    mass = float(sum(lengths)) if sums is None else sums.effective_size
    return Streamed(
        schema, blocks, list(compress(tasks, lengths)), list(filter(None, lengths)), mass
    )


def score_blocks(
    blocks: Blocks, schema: Schema, unknown: Unknown, score: Callable[[Rows], Floats]
) -> Floats:
    """One number for each row, from a picklable function."""
    scores = blocks.map(partial(_score, schema, unknown, score), blocks.tasks)
    return np.concatenate(blocks.gather(scores, "Scoring"))


def _declared(blocks: Blocks, reading: Reading) -> Schema | None:
    """The schema, where a first pass would neither find labels nor be able to hold the codes."""
    if (empty := blocks.empty_array) is None or reading.missing == "outcome" or reading.schema:
        return None
    builder = SchemaBuilder(read_source(empty), reading)
    if len(builder.declared) + len(builder.reals) < empty.shape[1]:
        return None
    schema = builder.draft({})
    bits = np.ceil(np.log2(schema.sizes)).sum() * sum(blocks.lengths())
    return schema if bits / 8 > cache_budget() else None


def _merged(found: list[Findings], reading: Reading, valid: Any) -> SchemaBuilder:
    first = found[0].builder.layout
    builder = SchemaBuilder(Source(first.kind, first.columns, first.dtypes, []), reading)
    occurrences = builder.absorb_held_out(valid)
    for findings in found:
        if findings.builder.layout.columns != first.columns:
            raise ValueError("the blocks of data differ in their columns; give each the same ones.")
        builder.merge(findings.builder)
        occurrences += findings.occurrences
    builder.settle(occurrences)
    return builder


def _by_block(picked: Ints, lengths: list[int]) -> list[Ints]:
    """Ascending row numbers of the table, as those of each block."""
    starts = starts_of(lengths)
    pieces = np.split(picked, np.searchsorted(picked, starts[1:-1]))
    return [piece - start for piece, start in zip(pieces, starts, strict=False)]


def _on_rows(function: Callable[[Rows], Result], packed: Packed) -> Result:
    assert packed.rows is not None
    return function(packed.rows)


def _take(packed: Packed, picked: Ints) -> Rows:
    return _on_rows(lambda rows: rows.take(picked), packed)


def _add(first: Any, second: Any) -> Any:
    return tuple(map(np.add, first, second)) if isinstance(first, tuple) else first + second


def _score(schema: Schema, unknown: Unknown, score: Callable[[Rows], Floats], block: Any) -> Floats:
    return score(schema.encode(schema.read(block), unknown)) if block.shape[0] else np.empty(0)
