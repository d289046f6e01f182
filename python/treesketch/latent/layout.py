"""Where the tables of a latent tree lie in one flat array."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treesketch._util.ragged import Array, Floats, Ints, Ragged, starts_of
from treesketch.structure.tree import Tree
from treesketch.structure.tree_model import parent_sizes

_ROW_SUM_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Layout:
    """Node k's table is P(x_k, h_k | x_parent, h_parent), and the tables follow in node order."""

    tree: Tree
    sizes: Ints
    states: Ints

    @classmethod
    def plain(cls, tree: Tree, sizes: Ints) -> "Layout":
        """Without hidden states."""
        return cls(tree, sizes, np.ones(tree.size, dtype=np.int32))

    @property
    def native(self) -> tuple[Ints, Ints, Ints]:
        """The first arguments of the core's classes."""
        return self.tree.parents, self.sizes, self.states

    @cached_property
    def shapes(self) -> Ints:
        """A row (n_parent, H_parent, n, H) for each node; the root's starts with 1, 1."""
        above = [parent_sizes(self.tree, own) for own in (self.sizes, self.states)]
        return np.stack([*above, self.sizes, self.states], axis=1).astype(np.int64)

    @property
    def entries(self) -> float:
        """As a float, which cannot wrap around."""
        return float(self.shapes.prod(axis=1, dtype=np.float64).sum())

    @cached_property
    def starts(self) -> Ints:
        return starts_of(self.shapes.prod(axis=1))

    def cells_of(self, nodes: Ints) -> Ints:
        """A row of positions for each of `nodes`, whose tables are of one size."""
        return self.starts[nodes, None] + np.arange(self.shapes[nodes[0]].prod())

    def widened(self, states: Ints) -> "Layout":
        """With each node's states multiplied up to at most `states`.

        A leaf's stay as they are, since no child reads them.
        """
        is_parent = np.bincount(self.tree.parents + 1, minlength=self.tree.size + 1)[1:] > 0
        copies = np.where(is_parent, np.maximum(states // self.states, 1), 1)
        return Layout(self.tree, self.sizes, self.states * copies)

    def split(self, values: Floats) -> list[Floats]:
        """Views of each node's table."""
        tables = Ragged(self.starts, values).split()
        return [t.reshape(shape) for t, shape in zip(tables, self.shapes.tolist(), strict=True)]

    def check(self, values: Array, columns: tuple[object, ...]) -> None:
        """Raise ValueError unless every row of every table is a probability distribution."""
        if self.states.min() < 1 or len(values) != self.entries:
            raise ValueError("the tables do not match the numbers of categories and states.")
        heights, widths = self.shapes[:, :2].prod(axis=1), self.shapes[:, 2:].prod(axis=1)
        rows = starts_of(np.repeat(widths, heights))[:-1]
        with np.errstate(invalid="ignore", over="ignore"):
            sums = np.add.reduceat(values, rows)
        sound = (np.abs(sums - 1) <= _ROW_SUM_TOLERANCE) & (np.minimum.reduceat(values, rows) >= 0)
        if not sound.all():
            column = columns[np.repeat(np.arange(self.tree.size), heights)[sound.argmin()]]
            raise ValueError(
                f"the table of column {column!r} is not a conditional distribution: its "
                "entries must be non-negative, and sum to 1 over the last two axes."
            )
