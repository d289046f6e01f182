"""Rounding a tree of conditional tables, and certifying the result.

The square roots of the probabilities are rounded to one grid, which spreads the Hellinger distance
evenly over the entries. Level 0 is kept for exact zeros, so the same rows stay possible.

Each row of a table is a sum over products of the children's rows, so such a tree is a sum-product
network with shared nodes. Its certificate runs on a vector for each table, and nothing is unrolled.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treesketch._util.ragged import Floats, Ints, Ragged, starts_of
from treesketch.compression.envelope import Envelope
from treesketch.compression.integers import MOST_BITS, read_integers, require_room, write_integers
from treesketch.model import Model
from treesketch.spn.overlap import NO_GAP, Gap, mixture_gap, product_gap
from treesketch.storage import State
from treesketch.structure.tree import Tree

# The search for a resolution ends when it is known to within this factor.
_RESOLUTION_SLACK = 1.1


@dataclass(frozen=True)
class TableTree:
    """Node k's table has the shape `shapes[k]`, and is conditional on its first axis.

    That first axis is the axis `axes[k]` of its parent's table. The root's has length 1.
    """

    tree: Tree
    shapes: Sequence[Sequence[int]]
    axes: Sequence[int]

    @cached_property
    def sizes(self) -> list[int]:
        """The number of entries in each table."""
        return [math.prod(shape) for shape in self.shapes]

    @cached_property
    def widths(self) -> Ints:
        """The length of each row of each table."""
        heights = [shape[0] for shape in self.shapes]
        return np.repeat(np.floor_divide(self.sizes, heights), heights)

    def split(self, values: Floats) -> list[Floats]:
        """The tables, from their entries end to end."""
        tables = Ragged(starts_of(self.sizes), values).split()
        return [table.reshape(shape) for table, shape in zip(tables, self.shapes, strict=True)]

    def along_parent(self, node: int, vector: Floats) -> Floats:
        """A vector over a node's first axis, shaped to broadcast against its parent's table."""
        trailing = len(self.shapes[self.tree.parents[node]]) - 1 - self.axes[node]
        return vector.reshape((-1,) + (1,) * trailing)

    def certify(self, values: Floats, other_values: Floats) -> float:
        """An upper bound on the total variation between two settings of the entries."""
        tables, other_tables = self.split(values), self.split(other_values)
        waiting: dict[int, list[Gap]] = {}
        for node in self.tree.order[::-1].tolist():
            height, *outcomes = self.shapes[node]
            below = NO_GAP
            if children := waiting.pop(node, None):
                factors = np.empty((2, len(children), *outcomes))
                for index, child in enumerate(children):
                    factors[0, index], factors[1, index] = child
                below = product_gap(Gap(*factors.reshape(2, len(children), -1)))
            rows = tables[node].reshape(height, -1), other_tables[node].reshape(height, -1)
            gap = mixture_gap(*rows, below)
            if node != self.tree.root:
                spread = Gap(*(self.along_parent(node, vector) for vector in gap))
                waiting.setdefault(int(self.tree.parents[node]), []).append(spread)
        return abs(float(gap.variation[0]))

    def pack(self, model: Model, structure: State, values: Floats, epsilon: float) -> Envelope:
        """The message for a model whose entries are `values`."""
        levels, resolution, bound = self._round_within(values, epsilon)
        payload = write_integers(levels)
        bits = 8 * len(payload)
        return Envelope(
            model._kind, model._schema, structure, epsilon, bound, payload, bits, resolution
        )

    def unpack(self, envelope: Envelope) -> Floats:
        """The entries, as the message has them."""
        if envelope.version == 1:
            return read_version_1(envelope, [self])[1]
        if min(map(min, self.shapes)) < 1:
            raise ValueError("one of its tables is empty")
        return self._probabilities(read_integers(envelope.payload, sum(self.sizes)))

    def _probabilities(self, levels: Ints) -> Floats:
        """Level c stands for the square roots between c - 1 and c, and decodes to the middle."""
        masses = np.maximum(levels - 0.5, 0) ** 2
        totals = np.add.reduceat(masses, starts_of(self.widths)[:-1])
        if not totals.all():
            raise ValueError("a row of one of its tables is all zeros")
        probabilities: Floats = masses / np.repeat(totals, self.widths)
        return probabilities

    def _round_within(self, values: Floats, epsilon: float) -> tuple[Ints, int, float]:
        """Levels, their resolution and their certificate, on about the coarsest grid that will do.

        The certificate falls roughly as 1 / resolution, which guides each next try. The first
        takes rounding errors to be uniform, so that each outcome adds 1 / (12 resolution²) to its
        square.
        """
        roots, outcomes = np.sqrt(values), sum(math.prod(shape[1:]) for shape in self.shapes)
        failing, resolution = 0, math.ceil(math.sqrt(outcomes / 12) / epsilon)
        best: tuple[Ints, int, float] | None = None
        while True:
            if resolution.bit_length() >= MOST_BITS:
                raise ValueError("epsilon is too small for float64 tables; choose a larger one.")
            levels = np.ceil(roots * resolution).astype(np.int64)
            bound = self.certify(values, self._probabilities(levels))
            if bound <= epsilon:
                best = levels, resolution, bound
            else:
                failing = resolution
            guess = resolution * bound / epsilon * math.sqrt(_RESOLUTION_SLACK)
            if best is None:
                resolution = math.ceil(guess)
                continue
            passing = best[1]
            if best[2] * _RESOLUTION_SLACK >= epsilon or passing <= failing * _RESOLUTION_SLACK + 1:
                return best
            margin = max(1, (passing - failing) // 8)
            resolution = int(np.clip(guess, failing + margin, passing - margin))


def read_version_1(envelope: Envelope, trees: Sequence[TableTree]) -> list[Floats]:
    """The trees' weights, and then each one's entries, from a message of the first format.

    There each row is in counts that sum to the resolution, and its last count is left out.
    """
    shapes = [shape for tree in trees for shape in tree.shapes]
    sizes = [len(trees), *(sum(tree.sizes) for tree in trees)]
    if min(map(min, shapes)) < 1 or not 0 < envelope.resolution < 2**MOST_BITS:
        raise ValueError("one of its tables is empty, or its resolution is out of range")
    # Half of each row is sent, or else a table has no more rows than its parent has entries.
    require_room(envelope.payload, sum(sizes) / (2 * len(shapes)) - 1 / 2)
    widths = np.concatenate([[len(trees)], *(tree.widths for tree in trees)])
    sent = read_integers(envelope.payload, sum(sizes) - len(widths))
    starts, counts = starts_of(widths), np.insert(sent, starts_of(widths - 1)[1:], 0)
    counts[starts[1:] - 1] = envelope.resolution - np.add.reduceat(counts, starts[:-1], dtype=float)
    if counts.min() < 0:
        raise ValueError("the probabilities in one of its rows sum to more than 1")
    return Ragged(starts_of(sizes), counts / envelope.resolution).split()
