"""The sketch that the data choose."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Floats, Ints, Ragged, starts_of
from treesketch.sketches.base import EdgeMoments, Features, Projector, Sketch
from treesketch.structure.counting import CountRequest, group_sizes
from treesketch.structure.missed_pairs import MissedPairs
from treesketch.structure.tree import Tree
from treesketch.table import Dataset, Rows, Schema


@dataclass(frozen=True)
class Auto(Sketch):
    """Carries across each edge the columns whose dependence the tree alone would miss."""


class Budget(NamedTuple):
    """How much each side of an edge sees.

    The first columns are read jointly, while they have at most `joint_values` together. Further
    ones enter a linear combination singly, up to `columns` in all.
    """

    joint_values: int
    columns: int


_MOST_FEATURES = 128
# Whitening is cubic in the features, so an edge does without an end that has more categories.
_MOST_CATEGORIES = 512


class AutoFeatures(Features):
    """A constant, the indicators of a few columns' joint values, and those of single columns."""

    def __init__(self, tree: Tree, schema: Schema, missed: MissedPairs, budget: Budget) -> None:
        self._tree, self._sizes = tree, schema.sizes
        sizes = schema.sizes.tolist()
        below, above = missed.carried(tree, budget.columns)
        sides = [
            _groups(columns.tolist(), sizes, budget.joint_values)
            for columns in below.split() + above.split()
        ]
        self._groups = Ragged.of_lists([group for side in sides for group in side])
        cuts = starts_of([len(side) for side in sides])
        ranges = np.stack([cuts[:-1], cuts[1:]], axis=1)
        self._below, self._above = ranges[: tree.size], ranges[tree.size :]
        features = np.diff(starts_of(group_sizes(self._groups, schema.sizes))[cuts])
        self._counts = features[: tree.size], features[tree.size :]

    def measure(self, dataset: Dataset) -> tuple[EdgeMoments, Projector]:
        below, above = self._below, self._above
        ranges = np.block([[below, above], [below, below], [above, above]])
        starts, values = CountRequest(self._groups, ranges).count(dataset)
        width = self._tree.size
        cross, below_gram, above_gram = (
            Ragged(starts[i : i + width + 1] - starts[i], values[starts[i] : starts[i + width]])
            for i in (0, width, 2 * width)
        )

        def project(maps: _core.BondMaps, ranks: Ints) -> _core.Tensors:
            sums = dataset.total(partial(self._projected, maps))
            return _core.Tensors(self._tree.parents, self._sizes, ranks, ranks, sums / dataset.mass)

        return EdgeMoments(*self._counts, cross, (below_gram, above_gram)), project

    def _projected(self, maps: _core.BondMaps, rows: Rows) -> Floats:
        sides = np.hstack([self._below, self._above])
        return _core.sketch_projected(
            rows.codes, rows.weights, self._tree.parents, self._groups, sides, maps
        )


def _groups(columns: list[int], sizes: list[int], joint_values: int) -> list[list[int]]:
    columns = [column for column in columns if sizes[column] <= _MOST_CATEGORIES]
    joint = columns[:1]
    values = sizes[joint[0]] if joint else 1
    singles = []
    features = 0
    for column in columns[1:]:
        if values * sizes[column] <= joint_values:
            joint.append(column)
            values *= sizes[column]
        elif values + features + sizes[column] <= _MOST_FEATURES:
            singles.append([column])
            features += sizes[column]
    return [[], joint, *singles] if joint else [[]]
