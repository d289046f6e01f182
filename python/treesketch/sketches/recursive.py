"""Sketch functions that are tensor networks themselves (Tang et al., sections 5.2 and 6.4)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from treesketch import _core
from treesketch._util.arguments import real_number, whole_number
from treesketch._util.ragged import Array, Floats, Ragged, starts_of
from treesketch.sketches.base import (
    EdgeMoments,
    OnePassFeatures,
    PaperSketch,
    Projector,
    Sketches,
    Sums,
    divided,
)
from treesketch.structure.node_tensors import read_cores, require_room, split_cores
from treesketch.structure.tree import Tree
from treesketch.table import Rows, Schema

# Tiny, because distant columns move a message by orders of magnitude less than near ones.
_RIDGE = 1e-3
_EPSILONS = (0.05, 0.3, 2.0, 12.0)


@dataclass(frozen=True, eq=False, repr=False)
class Recursive(PaperSketch):
    """The sketch whose S and T are the subgraph functions of two networks (Condition 4).

    Parameters
    ----------
    left_cores, right_cores : list or mapping of arrays
        The cores of S and of T on the fitted tree, as a `TTNS` takes them.
    """

    left_cores: Sequence[Any] | Mapping[Any, Any]
    right_cores: Sequence[Any] | Mapping[Any, Any]

    def __repr__(self) -> str:
        return "Recursive(...)"

    def _lay_out(
        self, tree: Tree, schema: Schema, generator: np.random.Generator, gram_step: int = 1
    ) -> "RecursiveFeatures":
        left = right = read_cores(self.left_cores, tree, schema, "left_cores")
        if self.right_cores is not self.left_cores:
            right = read_cores(self.right_cores, tree, schema, "right_cores")
        return RecursiveFeatures(tree, schema, left, right, gram_step, keeps_scale=True)


@dataclass(frozen=True)
class Perturbative(PaperSketch):
    """The sketch by one random network, with cores 1 + epsilon * uniform noise (equation 36).

    Each core is divided by a constant that keeps the sketches of order 1, which changes no model,
    and `threshold` applies to those. The noise follows the fit's `seed`.

    Parameters
    ----------
    size : int, default 20
        The random network's rank.
    epsilon : float or "auto", default 0.05
        The size of the noise. With "auto" it is chosen on held-out rows.
    """

    size: int = 20
    epsilon: float | Literal["auto"] = 0.05

    def __post_init__(self) -> None:
        whole_number("size", self.size, 1)
        if self.epsilon != "auto":
            real_number("epsilon", self.epsilon, above=0)

    def _variants(self) -> list[PaperSketch]:
        if self.epsilon == "auto":
            return [replace(self, epsilon=epsilon) for epsilon in _EPSILONS]
        return [self]

    def _cores(self, tree: Tree, schema: Schema, generator: np.random.Generator) -> _core.Tensors:
        if self.epsilon == "auto":
            raise ValueError("epsilon is 'auto', which needs held-out rows; pass a number here.")
        ranks = np.full(tree.size, self.size, dtype=np.float64)
        require_room(tree, schema, ranks[tree.bonds.values] + 1, "the sketch")
        entries = int((schema.sizes * float(self.size) ** tree.neighbours.lengths).sum())
        values = 1 + float(self.epsilon) * generator.random(entries)
        sizes = np.where(tree.parents < 0, 1, self.size)
        return _core.Tensors(tree.parents, schema.sizes, sizes, sizes, values)

    def _lay_out(
        self, tree: Tree, schema: Schema, generator: np.random.Generator, gram_step: int = 1
    ) -> "RecursiveFeatures":
        cores = self._cores(tree, schema, generator)
        return RecursiveFeatures(tree, schema, cores, cores, gram_step, keeps_scale=False)


class RecursiveFeatures(OnePassFeatures):
    """The messages of the sketch networks, after a constant feature that whitening needs.

    A missing cell passes on the mean of its core's slices. That is still a sketch function, so the
    fit is unbiased if cells go missing independently of the data and of one another.
    """

    def __init__(
        self,
        tree: Tree,
        schema: Schema,
        left: _core.Tensors,
        right: _core.Tensors,
        gram_step: int,
        *,
        keeps_scale: bool,
    ) -> None:
        self._tree, self._schema, self._gram_step = tree, schema, gram_step
        edges = tree.bonds.values
        looks_up = edges != tree.neighbours.values
        require_room(
            tree,
            schema,
            np.where(looks_up, right.below[edges], left.below[edges]) + 1,
            "the sketch",
        )
        self._left, left_logs = _extended(left, tree, schema)
        self._right, right_logs = (
            (self._left, left_logs) if right is left else _extended(right, tree, schema)
        )
        within = tree.subtree_sums(left_logs) - left_logs
        beyond = right_logs.sum() - tree.subtree_sums(right_logs)
        self._log_scales = within + beyond if keeps_scale else 0.0

    def __call__(self, rows: Rows) -> Sums:
        step = self._gram_step if rows.weights is None else 1
        return _core.sketch_recursively(rows.codes, rows.weights, self._left, self._right, step)

    def read(self, sums: Sums) -> tuple[Callable[[], Sketches], EdgeMoments, Projector]:
        nodes, cross = self._normalised(sums[0])
        root, below, above = self._tree.root, self._left.below, self._right.below
        grams = (
            Ragged(starts_of(below**2), sums[1].copy()),
            Ragged(starts_of(above**2), sums[2].copy()),
        )
        grams[0].at(root)[:] = grams[1].at(root)[:] = 1

        def without_constant() -> Sketches:
            edges = Ragged.of_arrays(
                matrix if k == root else matrix.reshape(below[k], above[k])[1:, 1:]
                for k, matrix in enumerate(cross.split())
            )
            return Sketches(nodes.slice(1, below - 1, above - 1), edges, self._log_scales)

        moments = EdgeMoments(below, above, cross, grams, _RIDGE)
        return without_constant, moments, lambda maps, _: nodes.project(maps)

    def _identity(self) -> list[Array]:
        return [self._left.below, self._left.entries[1], self._right.below, self._right.entries[1]]

    def _normalised(self, sums: Floats) -> tuple[_core.Tensors, Ragged]:
        """Each Z_k over the rows that have x_k, and each Z_{w→k} from Z_w by equation 25."""
        if not np.isfinite(sums).all():
            raise ValueError("the sketch overflows on these rows. Use cores closer to constant.")
        tree, sizes = self._tree, self._schema.sizes
        below, above = self._left.below, self._right.below
        summed = split_cores(_core.Tensors(tree.parents, sizes + 1, below, above, sums), tree)
        edges = []
        for k, (node, core) in enumerate(zip(summed, split_cores(self._left, tree), strict=True)):
            others = [0, *(1 + np.flatnonzero(tree.bonds.at(k) != k))]
            edge = np.ones(1) if k == tree.root else np.tensordot(core, node, (others, others))
            edges.append(edge / edge.flat[0])
        observed = Ragged.of_arrays(node[:-1] for node in summed)
        totals = np.array([node[:-1].reshape(len(node) - 1, -1)[:, 0].sum() for node in summed])
        values = divided(observed, totals, self._schema)
        return _core.Tensors(tree.parents, sizes, below, above, values), Ragged.of_arrays(edges)


def _extended(cores: _core.Tensors, tree: Tree, schema: Schema) -> tuple[_core.Tensors, Floats]:
    """The cores with a constant channel and a slice for missing cells, and the log taken from each.

    They are scaled so that messages keep a mean square near 1, which 100,000 nodes would not.
    """
    growth = _core.inner(cores, cores)[1]
    if not np.isfinite(growth).all():
        raise ValueError("the sketch cores contract to zero. Use cores that do not.")
    logs = (growth - np.log(schema.sizes)) / 2
    extended = []
    for core, log in zip(split_cores(cores, tree), logs, strict=True):
        wider = np.zeros(np.add(core.shape, 1))
        bonds = core.ndim - 1
        inside = wider[(slice(None), *[slice(1, None)] * bonds)]
        inside[:-1] = core * np.exp(-log)
        inside[-1] = inside[:-1].mean(axis=0)
        wider.reshape(len(wider), -1)[:, 0] = 1
        extended.append(wider)
    ranks = cores.below + (tree.parents >= 0)
    flat = Ragged.of_arrays(extended).values
    return _core.Tensors(tree.parents, schema.sizes + 1, ranks, ranks, flat), logs
