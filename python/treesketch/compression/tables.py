"""Trees of conditional tables, and mixtures of them, as one kind of thing to round and certify.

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
from treesketch.compression.counts import quantise_rows, read_counts, write_counts
from treesketch.compression.envelope import Envelope
from treesketch.model import Model
from treesketch.spn.overlap import NO_GAP, Gap, mixture_gap, product_gap
from treesketch.storage import State
from treesketch.structure.tree import Tree

# The search for a resolution ends when it is known to within this factor.
_RESOLUTION_SLACK = 1.1


@dataclass(frozen=True)
class TableTree:
    """Node k's table has the shape `shapes[k]`, and is a distribution on its other axes given the first.

    That first axis is the axis `axes[k]` of its parent's table. The root's has length 1.
    """

    tree: Tree
    shapes: Sequence[Sequence[int]]
    axes: Sequence[int]

    def split(self, values: Floats) -> list[Floats]:
        """The tables, from their entries end to end."""
        tables = Ragged(starts_of([math.prod(shape) for shape in self.shapes]), values).split()
        return [table.reshape(shape) for table, shape in zip(tables, self.shapes, strict=True)]

    def along_parent(self, node: int, vector: Floats) -> Floats:
        """A vector over a node's first axis, shaped to broadcast against its parent's table."""
        trailing = len(self.shapes[self.tree.parents[node]]) - 1 - self.axes[node]
        return vector.reshape((-1,) + (1,) * trailing)

    def gap(self, values: Floats, other_values: Floats) -> Gap:
        """Bounds on the distance between two distributions, hidden indices and all."""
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
        return gap


@dataclass(frozen=True)
class TableMixture:
    """Its entries are the weights, then each member's tables. A lone tree has the weight 1."""

    members: Sequence[TableTree]

    @cached_property
    def member_sizes(self) -> list[int]:
        return [sum(map(math.prod, member.shapes)) for member in self.members]

    @cached_property
    def widths(self) -> Ints:
        """The length of each row, the weights being the first."""
        shapes = [(1, len(self.members)), *(s for member in self.members for s in member.shapes)]
        return np.repeat([math.prod(shape[1:]) for shape in shapes], [shape[0] for shape in shapes])

    def split(self, values: Floats) -> list[Floats]:
        """The weights, then each member's entries."""
        return Ragged(starts_of([len(self.members), *self.member_sizes]), values).split()

    def certify(self, values: Floats, other_values: Floats) -> float:
        """An upper bound on the total variation between two settings of the entries."""
        (weights, *own), (other_weights, *others) = self.split(values), self.split(other_values)
        gaps = [member.gap(*pair) for member, *pair in zip(self.members, own, others, strict=True)]
        members = Gap(*np.concatenate(gaps, axis=1))
        return float(mixture_gap(weights, other_weights, members).variation)

    def pack(self, model: Model, structure: State, values: Floats, epsilon: float) -> Envelope:
        """The message for a model whose entries are `values`."""
        counts, resolution, bound = self._round_within(values, epsilon)
        payload = write_counts(counts, self.widths)
        bits = 8 * len(payload)
        return Envelope(
            model._kind, model._schema, structure, epsilon, bound, payload, bits, resolution
        )

    def unpack(self, envelope: Envelope) -> list[Floats]:
        """The weights and each member's entries, as the message has them."""
        # Each entry but a row's last takes a bit or more, and a table has no more rows than its
        # parent has entries. That bounds the memory which a damaged header can ask for.
        shapes = [shape for member in self.members for shape in member.shapes]
        most = (16 * len(envelope.payload) + 1) * len(shapes)
        if min(map(min, shapes)) < 1 or sum(self.member_sizes) > most:
            raise ValueError("its payload does not fit its tables")
        counts = read_counts(envelope.payload, self.widths, envelope.resolution)
        return self.split(counts / envelope.resolution)

    def _round_within(self, values: Floats, epsilon: float) -> tuple[Ints, int, float]:
        """Counts, their resolution and their certificate, for about the coarsest net that will do.

        The certificate falls roughly as 1 / resolution, which guides each next try.
        """
        failing, resolution = 0, math.ceil(self.widths.max() / epsilon)
        best: tuple[Ints, int, float] | None = None
        while True:
            counts = quantise_rows(values, self.widths, resolution)
            bound = self.certify(values, counts / resolution)
            if bound <= epsilon:
                best = counts, resolution, bound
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
