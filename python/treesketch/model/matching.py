"""One column that several models describe differently, matched by its codes or by its values."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from treesketch._util.ragged import Array, Floats, Ints
from treesketch.table import CellMap, Column, Labels, Numbers, Schema, finest
from treesketch.table.encoding import number_part
from treesketch.table.parts import Part
from treesketch.table.units import HOLE, PLAIN


@dataclass(frozen=True)
class ByCodes:
    """Common codes: every label that any model has, or the finest of their nested cells."""

    labels: Labels
    numbers: Numbers | None
    #: For each model, its own code for each common one.
    groups: Sequence[Ints]
    #: For each model, each common code's probability given its own. A label that it lacks has 0.
    shares: Sequence[Floats]

    def draw(self, index: int, own: Ints, generator: np.random.Generator) -> Ints:
        """Common codes for a model's own."""
        possible = np.flatnonzero(self.shares[index])
        order = possible[np.argsort(self.groups[index][possible], kind="stable")]
        # The shares of each own code sum to 1, so code c covers the stretch from c to c + 1.
        ends = np.cumsum(self.shares[index][order])
        return order.take(np.searchsorted(ends, own + generator.random(len(own))), mode="clip")

    def encode(self, index: int, codes: Ints) -> tuple[Ints, Floats]:
        """A model's own codes, and what the common ones add to its scores."""
        with np.errstate(divide="ignore"):
            return self.groups[index][codes], np.log(self.shares[index])[codes]


@dataclass(frozen=True)
class ByValues:
    """Numbers in unrelated cells, or in cells and Gaussian leaves, where `numbers` has None."""

    name: Column
    numbers: Sequence[Numbers | None]
    #: For each model, whether a hole is an outcome.
    has_holes: Sequence[bool]

    def draw(self, index: int, cells: Ints, generator: np.random.Generator) -> Part:
        """Values within a model's cells. A density is uniform between one step and the next."""
        numbers = self.numbers[index]
        assert numbers is not None
        is_hole = cells == numbers.size
        part = numbers.part(numbers.within.draw(np.where(is_hole, 0, cells), generator))
        if numbers.step and not numbers.is_whole:
            reach = float(numbers.step * numbers.unit.tick) / 2
            part = Part(_floats(part) + generator.uniform(-reach, reach, len(cells)))
        if part.values.dtype.kind == "f":
            return part._replace(values=np.where(is_hole, np.nan, part.values))
        return Part(np.where(is_hole, HOLE, part.values), unit=part.unit or PLAIN)

    def encode(self, index: int, values: Part) -> tuple[Array, Floats]:
        """A model's own codes, or its reals, and what the values add to its scores."""
        numbers, is_hole = self.numbers[index], values.holes()
        own: Array
        if numbers is None:
            own, terms = np.nan_to_num(_floats(values)), np.zeros(len(is_hole))
        else:
            own, terms = numbers.encode(number_part(self.name, values, numbers.grid.input_unit))
        if not self.has_holes[index]:
            own[is_hole], terms[is_hole] = 0, -np.inf
        # A density counts for nothing at a value to which another model gives a probability.
        if len(self._atoms(index)) < len(every := self._atoms(*range(len(self.numbers)))):
            terms[np.isin(_floats(values), np.setdiff1d(every, self._atoms(index)))] = -np.inf
        return own, terms

    def _atoms(self, *indices: int) -> Floats:
        """The single values that have a probability in these models, of a column with no step."""
        found = [self.numbers[index] for index in indices]
        atoms = [own.starts[own.starts == own.ends] for own in found if own and not own.step]
        return np.unique(np.concatenate([np.empty(0), *atoms]))


def match(name: Column, columns: Sequence[Schema]) -> ByCodes | ByValues:
    """How to match one column, given as a schema of that column alone for each model."""
    if not any(map(_has_cells, columns)) and all(column.labels[0] for column in columns):
        return _by_labels([column.labels[0] or () for column in columns])
    with contextlib.suppress(ValueError):
        return _by_nested_cells(finest(columns), columns)
    numbers = [column.numbers_at(0) if column.labels[0] else None for column in columns]
    kinds = {_kind(column, own) for column, own in zip(columns, numbers, strict=True)}
    if len(kinds) > 1:
        first, second, *_ = sorted(kinds, reverse=True)
        raise ValueError(
            f"column {name!r} is {first} in one model and {second} in another. Fit them with the "
            "same continuous= and categories=, on columns of the same dtype."
        )
    return ByValues(name, numbers, [bool(column.columns_with_holes) for column in columns])


def _floats(values: Part) -> Floats:
    """Plain numbers or decimals, with NaN in the holes."""
    return values.as_numbers(PLAIN).as_floats()


def _has_cells(column: Schema) -> bool:
    numbers = column.numbers[0]
    return numbers is not None and numbers.kind != "labels"


def _kind(column: Schema, numbers: Numbers | None) -> str:
    if numbers is None:
        return "made of labels" if column.labels[0] else "real-valued"
    if numbers.unit.family != "number":
        return f"made of {numbers.unit.family}s"
    return "made of whole numbers" if numbers.is_whole else "real-valued"


def _by_labels(own_labels: Sequence[Labels]) -> ByCodes:
    distinct = dict.fromkeys(label for labels in own_labels for label in labels)
    common = tuple(sorted(distinct, key=lambda label: label is None))  # A hole comes last.
    codes = []
    for labels in own_labels:
        code_of = {label: code for code, label in enumerate(labels)}
        codes.append(np.array([code_of.get(label, -1) for label in common]))
    return ByCodes(
        common, None, [own.clip(0) for own in codes], [np.where(own < 0, 0.0, 1.0) for own in codes]
    )


def _by_nested_cells(common: Schema, columns: Sequence[Schema]) -> ByCodes:
    maps, size = [CellMap(common, column) for column in columns], common.sizes[0]
    groups = [cells.groups.get(0, np.arange(size)) for cells in maps]
    shares = [cells.shares.get(0, np.ones(size)) for cells in maps]
    return ByCodes(common.labels[0] or (), common.numbers[0], groups, shares)
