"""Tables beyond memory: memory maps, and Dask arrays and data frames.

The first pass finds the labels, and holds the blocks' codes as far as a budget allows: at a bit
or two a cell, they often fit where the table does not. Blocks past the budget are read each time.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from treesketch._util.ragged import Floats, Ints, starts_of
from treesketch._util.runtime import memory_size
from treesketch.table import blocks as mapped
from treesketch.table.blocks import Blocks, MappedBlocks, Task
from treesketch.table.packing import (
    Findings,
    Packed,
    encode_block,
    packed_bytes,
    recode_block,
    scan_block,
)
from treesketch.table.rows import Rows, pick_rows
from treesketch.table.schema import Schema, Unknown
from treesketch.table.schema_builder import Categories, Continuous, SchemaBuilder
from treesketch.table.source import Source, read_source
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
    if hasattr(type(data), "__dask_graph__"):
        from treesketch.table.dask_blocks import DaskBlocks

        return DaskBlocks(data, name, progress)
    return None


def packs_whole(blocks: Blocks, categories: Categories, continuous: Continuous) -> bool:
    """Whether this is a memory map that the encoder reads in place, into codes within budget."""
    if not isinstance(blocks, MappedBlocks):
        return False
    sample = blocks.array[:: 1 + len(blocks.array) // _GLANCE_ROWS]
    glance = read_source(sample)
    if not np.may_share_memory(glance.parts[0].values, sample):
        return False
    rows = SchemaBuilder(glance, categories, continuous).absorb(glance, last=True)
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
        picked = pick_rows(self.size, size, generator)
        starts = starts_of(self.lengths)
        pieces = np.split(picked, np.searchsorted(picked, starts[1:-1]))
        used = [i for i, piece in enumerate(pieces) if len(piece)]
        wanted = [self.blocks.constant(pieces[i] - starts[i]) for i in used]
        taken = self.blocks.map(_take, [self.tasks[i] for i in used], wanted)
        return Rows.joined(self.blocks.gather(taken, "Sampling"))


def read_streamed(
    blocks: Blocks,
    categories: Categories,
    counts: Any,
    weights: Any,
    valid: Any,
    continuous: Continuous,
) -> Streamed | None:
    """`read_dataset` for blocks, in at most one pass over them. None if they have no rows."""
    nothing = [blocks.constant(None)] * len(blocks.tasks)
    inputs = [blocks.tasks] + [
        nothing if values is None else blocks.alongside(name, values)
        for name, values in (("counts", counts), ("weights", weights))
    ]
    if counts is None and weights is None and (schema := _declared(blocks, categories, continuous)):
        tasks = blocks.map(partial(encode_block, schema, None), *inputs)
        return _without_empty(schema, blocks, tasks, blocks.lengths(), None)

    allowance = cache_budget() / len(blocks.tasks)
    surveyed = blocks.map(partial(scan_block, categories, continuous, allowance), *inputs)
    surveyed = blocks.keep(surveyed, "Reading")
    each = blocks.gather(blocks.map(attrgetter("findings"), surveyed), None)
    found: list[Findings] = [findings for findings in each if findings]
    if not found:
        return None
    schema = _merged_schema(found, categories, valid, continuous)
    parts = [findings.weights for findings in found if findings.weights]
    sums = reduce(WeightSums.merge, parts).checked() if parts else None

    tasks = blocks.map(partial(encode_block, schema, sums), *inputs)
    stale = []
    for i, findings in enumerate(each):
        if findings and findings.is_kept:
            tasks[i] = surveyed[i]
            if sums is not None or findings.labels != schema.labels:
                stale.append(i)
    if stale:
        recoded = blocks.map(partial(recode_block, schema, sums), [surveyed[i] for i in stale])
        for i, task in zip(stale, blocks.keep(recoded, "Encoding"), strict=True):
            tasks[i] = task
    lengths = [findings.size if findings else 0 for findings in each]
    return _without_empty(schema, blocks, tasks, lengths, sums)


def score_blocks(
    blocks: Blocks, schema: Schema, unknown: Unknown, score: Callable[[Rows], Floats]
) -> Floats:
    """One number for each row, from a picklable function."""
    scores = blocks.map(partial(_score, schema, unknown, score), blocks.tasks)
    return np.concatenate(blocks.gather(scores, "Scoring"))


def _declared(blocks: Blocks, categories: Categories, continuous: Continuous) -> Schema | None:
    """The schema, where a first pass would neither find labels nor be able to hold the codes."""
    if (empty := blocks.empty_array) is None:
        return None
    builder = SchemaBuilder(read_source(empty), categories, continuous)
    if len(builder.settled) < empty.shape[1]:
        return None
    schema = builder.schema(0)
    bits = np.ceil(np.log2(schema.sizes)).sum() * sum(blocks.lengths())
    return schema if bits / 8 > cache_budget() else None


def _merged_schema(
    found: list[Findings], categories: Categories, valid: Any, continuous: Continuous
) -> Schema:
    first = found[0].builder.layout
    builder = SchemaBuilder(
        Source(first.kind, first.columns, first.dtypes, []), categories, continuous
    )
    occurrences = builder.absorb_held_out(valid)
    for findings in found:
        if findings.builder.layout.columns != first.columns:
            raise ValueError("the blocks of data differ in their columns; give each the same ones.")
        builder.merge(findings.builder)
        occurrences += findings.occurrences
    return builder.schema(occurrences)


def _without_empty(
    schema: Schema, blocks: Blocks, tasks: list[Task], lengths: list[int], sums: WeightSums | None
) -> Streamed:
    tasks = [task for task, length in zip(tasks, lengths, strict=True) if length]
    mass = float(sum(lengths)) if sums is None else sums.effective_size
    return Streamed(schema, blocks, tasks, [length for length in lengths if length], mass)


def _on_rows(function: Callable[[Rows], Result], packed: Packed) -> Result:
    assert packed.rows is not None
    return function(packed.rows)


def _take(packed: Packed, picked: Ints) -> Rows:
    return _on_rows(lambda rows: rows.take(picked), packed)


def _add(first: Any, second: Any) -> Any:
    return tuple(map(np.add, first, second)) if isinstance(first, tuple) else first + second


def _score(schema: Schema, unknown: Unknown, score: Callable[[Rows], Floats], block: Any) -> Floats:
    return score(schema.encode(schema.read(block), unknown)) if len(block) else np.empty(0)
