"""The sketch that the data choose."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Floats, Ints, Ragged, starts_of
from treesketch.sketches.base import EdgeMoments, Features, Projector, Sketch
from treesketch.structure.counting import CountRequest, group_sizes
from treesketch.structure.tree import Tree
from treesketch.table import Dataset, Rows, Schema


@dataclass(frozen=True)
class Auto(Sketch):
    """The sketch that carries across each edge the columns whose dependence the tree would miss.

    Naming it gives the signed network. Leaving `sketch` out gives the non-negative one.
    """


class Budget(NamedTuple):
    """How much each side of an edge sees.

    The first columns are read jointly, while they have at most `joint_values` together. Further
    ones enter a linear combination singly, up to `columns` and `features` in all. Whitening is
    cubic in the features, so a column of more `categories` is not seen even at its own edge.
    """

    joint_values: int
    columns: int
    features: int = 128
    categories: int = 512


class AutoFeatures(Features):
    """A constant, the indicators of a few columns' joint values, and those of single columns.

    Each side sees its own end of the edge, and then the ends of the first `pairs` that cross it.
    """

    def __init__(self, tree: Tree, schema: Schema, pairs: Ints, budget: Budget) -> None:
        self._tree, self._sizes = tree, schema.sizes
        below, above = _core.carried_columns(tree.parents, pairs, budget.columns)
        starts = np.append(below[0], below[0][-1] + above[0][1:])
        sides = Ragged(starts, np.append(below[1], above[1]))
        self._groups, cuts = _grouped(sides, schema.sizes, budget)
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


def _grouped(sides: Ragged, sizes: Ints, budget: Budget) -> tuple[Ragged, Ints]:
    """Each side's groups (the empty one, the joint one, singles), and where each side starts."""
    count = len(sides.lengths)
    joint_values, single_values, singles = np.zeros((3, count), dtype=np.int64)
    group = np.zeros(len(sides.values), dtype=np.int64)  # Within its side, and 0 if left out.
    for place in range(sides.lengths.max()):
        side = np.flatnonzero(sides.lengths > place)
        size = sizes[sides.values[sides.starts[side] + place]]
        product, seen = np.maximum(joint_values[side], 1) * size, size <= budget.categories
        joins = seen & ((joint_values[side] == 0) | (product <= budget.joint_values))
        has_room = joint_values[side] + single_values[side] + size <= budget.features
        is_single = seen & ~joins & has_room
        joint_values[side[joins]] = product[joins]
        single_values[side] += size * is_single
        singles[side] += is_single
        group[sides.starts[side] + place] = np.where(is_single, 1 + singles[side], joins)
    cuts = starts_of(1 + (joint_values > 0) + singles)
    numbers = (np.repeat(cuts[:-1], sides.lengths) + group)[group > 0]
    columns = sides.values[group > 0][np.argsort(numbers, kind="stable")]
    return Ragged(starts_of(np.bincount(numbers, minlength=cuts[-1])), columns), cuts
