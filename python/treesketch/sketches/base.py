"""What every sketch provides. Sketches differ only in the features that they give each edge."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Array, Floats, Ints, Ragged
from treesketch.structure.counting import CountRequest
from treesketch.structure.tree import Tree
from treesketch.table import Dataset, Rows, Schema

Sums = tuple[Floats, ...]


class EdgeMoments(NamedTuple):
    """Second moments of the features below and above each edge. See cpp/solve/whiten.hpp."""

    below: Ints
    above: Ints
    cross: Ragged
    grams: tuple[Ragged, Ragged] | None = None
    #: Added to each variance, in rows, so that a rare indicator cannot look well correlated.
    ridge: float = 10.0


class Sketches(NamedTuple):
    """The output of Algorithm 2: each Z_k, and each Z_{w→k} under w's number.

    Z_k is the stored tensor times exp(log_scales[k]).
    """

    nodes: _core.Tensors
    edges: Ragged
    log_scales: Floats | float = 0.0


Projector = Callable[[_core.BondMaps, Ints], _core.Tensors]


class Features(ABC):
    """A sketch laid on one tree and table."""

    @abstractmethod
    def measure(self, dataset: Dataset) -> tuple[EdgeMoments, Projector]:
        """What whitening needs, and a function from its maps and ranks to the cores."""


class OnePassFeatures(Features):
    """Features whose whole Z_k are summed in one pass, and can be solved at any rank later."""

    @abstractmethod
    def __call__(self, rows: Rows) -> Sums:
        """Algorithm 2 on a block of rows, as arrays that add."""

    def with_edge_counts(self, rows: Rows, edges: CountRequest) -> Sums:
        """`edges(rows)`, for the tree model, and then the sums."""
        return edges(rows), *self(rows)

    @abstractmethod
    def read(self, sums: Sums) -> tuple[Callable[[], Sketches], EdgeMoments, Projector]:
        """The sums as Algorithm 3 takes them, and as whitening does."""

    @abstractmethod
    def _identity(self) -> list[Array]:
        """Arrays that, with the tree and the table, fix the features."""

    def same_as(self, other: "OnePassFeatures") -> bool:
        pairs = zip(self._identity(), other._identity(), strict=True)
        return type(self) is type(other) and all(np.array_equal(*pair) for pair in pairs)

    def measure(self, dataset: Dataset) -> tuple[EdgeMoments, Projector]:
        return self.read(dataset.total(self))[1:]


class Sketch:
    """A choice of the sketch functions S and T."""


class PaperSketch(Sketch, ABC):
    """A sketch of Tang et al., fixed before the data are seen."""

    @abstractmethod
    def _lay_out(
        self, tree: Tree, schema: Schema, generator: np.random.Generator, gram_step: int = 1
    ) -> OnePassFeatures:
        """`gram_step` thins the rows used for the features' own covariances, where they cost."""

    def _variants(self) -> list["PaperSketch"]:
        """The sketches to choose among on held-out rows."""
        return [self]


def divided(tables: Ragged, totals: Floats, schema: Schema) -> Floats:
    """Each column's table over its total, which missing cells can make differ between columns."""
    if not totals.all():
        raise ValueError(
            f"no row has all the cells that the sketch reads at column "
            f"{schema.columns[int(totals.argmin())]!r}. Use a smaller sketch, or the default one."
        )
    return tables.values / np.repeat(totals, tables.lengths)
