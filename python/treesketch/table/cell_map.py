"""Between two schemas that group the same pieces into finer and coarser cells."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from treesketch import _core
from treesketch._util.arguments import native_seed
from treesketch._util.ragged import Floats, Ints, Ragged, starts_of
from treesketch.table.binning import coarser_groups
from treesketch.table.dataset import Dataset, transformed
from treesketch.table.numbers import Numbers
from treesketch.table.rows import Rows
from treesketch.table.schema import Schema


class CellMap:
    """For the `columns` in which the schemas differ: each fine code's coarse one, in `groups`, and
    its probability given that one, in `shares`.
    """

    def __init__(self, fine: Schema, coarse: Schema) -> None:
        self.fine_sizes, self.coarse_sizes = fine.sizes, coarse.sizes
        self.columns: list[int] = np.flatnonzero(fine.sizes != coarse.sizes).tolist()
        self.groups: dict[int, Ints] = {}
        self.shares: dict[int, Floats] = {}
        for k in self.columns:
            own, other = fine.quantities[k], coarse.quantities[k]
            # A hole that is an outcome is the last code of both.
            groups, masses = np.full(fine.sizes[k], other.size), np.ones(fine.sizes[k])
            groups[own.piece_cells], masses[: own.size] = other.piece_cells, own.cell_masses
            self.groups[k], self.shares[k] = groups, masses / np.bincount(groups, masses)[groups]
        lengths = np.where(fine.sizes != coarse.sizes, fine.sizes, 0)
        self._groups = Ragged(
            starts_of(lengths), Ragged.of_arrays(self.groups.values(), np.int32).values
        )

    def with_shares(self, shares: Mapping[int, Floats]) -> "CellMap":
        """A copy in which some columns have other shares."""
        other = copy.copy(self)
        other.shares = self.shares | dict(shares)
        vars(other).pop("_log_shares", None)
        return other

    @cached_property
    def _log_shares(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(Ragged.of_arrays(self.shares.values()).values)

    def coarsen_codes(self, codes: _core.Codes) -> tuple[_core.Codes, Floats]:
        """The coarse codes, and each row's log-probability of its fine ones given those."""
        if not self.columns:
            return codes, np.zeros(codes.rows)
        return codes.regrouped(self.coarse_sizes, self._groups, self._log_shares)

    def coarsen(self, rows: Rows) -> Rows:
        codes, log_shares = self.coarsen_codes(rows.codes)
        return rows._replace(codes=codes, log_within=rows.scored(log_shares))

    def refine(self, coarse: Rows, fine: Rows, generator: np.random.Generator) -> Rows:
        """`fine` with each hole drawn inside its cell in `coarse`, which has no holes."""
        known, drawn = fine.codes.unpack(), coarse.codes.unpack().astype(np.uint16)
        for k in self.columns:
            groups, codes = self.groups[k], np.arange(self.fine_sizes[k])
            starts = starts_of(np.bincount(groups))
            cumulative = np.cumsum(self.shares[k]) - groups
            drawn[k] = _core.draw_within(
                drawn[k], (starts, cumulative), codes, codes, native_seed(generator)
            )
        filled = np.where(known == self.fine_sizes[:, None], drawn, known)
        return Rows(_core.Codes(self.fine_sizes, filled), reals=coarse.reals)


def finest(schemas: Sequence[Schema]) -> Schema:
    """The schema with every cell boundary that any of these has."""
    first = schemas[0]
    changed: dict[int, Numbers] = {}
    for other in schemas[1:]:
        if other.columns != first.columns:
            raise ValueError("the models differ in their columns; fit them to the same table.")
        if other.labels == first.labels and other.numbers == first.numbers:
            continue
        for k, column in enumerate(first.columns):
            own, theirs = changed.get(k, first.quantities.get(k)), other.quantities.get(k)
            if own and theirs and own.has_pieces_of(theirs):
                cuts = np.diff(own.piece_cells) | np.diff(theirs.piece_cells)
                changed[k] = replace(own, piece_cells=starts_of(cuts))
                agree = first.sizes[k] - first.ordered_sizes[k] == other.sizes[k] - theirs.size
            else:
                agree = (first.labels[k], first.numbers[k]) == (other.labels[k], other.numbers[k])
            if not agree:
                raise ValueError(
                    f"the models differ in the categories or cells of column {column!r}; fit "
                    "them to the same rows, or pass the same categories=."
                )
    return first.with_numbers(changed) if changed else first


def with_fewer_cells(schema: Schema, most: int | Mapping[int, int]) -> Schema:
    """With at most so many cells for each quantity, or for each of some."""
    limits = most if isinstance(most, Mapping) else dict.fromkeys(schema.quantities, most)
    changed = {
        k: numbers.regrouped(coarser_groups(numbers, limits[k]))
        for k, numbers in schema.quantities.items()
        if numbers.size > limits.get(k, numbers.size)
    }
    return schema.with_numbers(changed) if changed else schema


def coarsened(dataset: Dataset, most: int | Mapping[int, int]) -> Dataset:
    """The same rows, with at most so many cells for each quantity, or for each of some."""
    schema = with_fewer_cells(dataset.schema, most)
    if schema is dataset.schema:
        return dataset
    return transformed(dataset, schema, CellMap(dataset.schema, schema).coarsen)
