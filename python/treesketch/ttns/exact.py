"""The sketches that infinitely many rows would give, contracted from a network's cores."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Floats
from treesketch._util.runtime import require_memory
from treesketch.sketches.base import PaperSketch
from treesketch.sketches.marginal import MarginalFeatures
from treesketch.sketches.recursive import Perturbative, Recursive
from treesketch.structure.node_tensors import read_cores, signed_total, split_cores
from treesketch.structure.tree import Tree
from treesketch.table import Schema
from treesketch.ttns.model import TTNS

#: step(v, k) makes the features that k sees of its neighbour v's side from x_v and the features
#: that v sees of its other sides. It has the axes of v's core, and the result is on k's.
Step = Callable[[int, int], Floats]


class NodeSketch(NamedTuple):
    """Z_k, and the sketch core s_k of equation 24, which the root lacks.

    Both have the axes (x_k, one for each child, the parent's).
    """

    node: int
    children: list[int]
    tensor: Floats
    sketch_core: Floats | None


def exact_sketches(
    model: TTNS, tree: Tree, sketch: PaperSketch, generator: np.random.Generator
) -> Iterator[NodeSketch]:
    """Each node's sketch of the normalised tensor, children first. No feature's norm exceeds 1.

    `tree` has the model's edges, and any root.
    """
    left, right = _steps(sketch, tree, model._node_schema, generator)
    cores, parents = _normalised_cores(model), tree.parents.tolist()
    around = [neighbours.tolist() for neighbours in tree.neighbours.split()]
    upwards = [(k, parents[k]) for k in tree.order[:0:-1].tolist()]

    def messages(step: Step, steps_taken: list[tuple[int, int]]) -> dict[tuple[int, int], Floats]:
        """For each (v, k), the features of v's side against the model's bond."""
        sent: dict[tuple[int, int], Floats] = {}
        for v, k in steps_taken:
            seen = mapped(cores[v], [None if w == k else sent[w, v] for w in around[v]])
            others = [0, *(axis for axis, w in enumerate(around[v], 1) if w != k)]
            sent[v, k] = np.tensordot(step(v, k), seen, (others, others))
        return sent

    above = messages(right, upwards + [(parent, k) for k, parent in reversed(upwards)])
    below = above if left is right else messages(left, upwards)
    for k in tree.order[::-1].tolist():
        parent = parents[k]
        tensor = mapped(cores[k], [(above if w == parent else below)[w, k] for w in around[k]])
        children = [w for w in around[k] if w != parent]
        if parent < 0:
            yield NodeSketch(k, children, tensor[..., None], None)
        else:
            axis = 1 + around[k].index(parent)
            tensor, core = (np.moveaxis(part, axis, -1) for part in (tensor, left(k, parent)))
            yield NodeSketch(k, children, tensor, core)


def mapped(core: Floats, maps: list[Floats | None]) -> Floats:
    """The core with each matrix applied to the bond in its place."""
    for axis, matrix in enumerate(maps, 1):
        if matrix is not None:
            core = np.moveaxis(np.tensordot(matrix, core, (1, axis)), 0, axis)
    return core


def slice_norms(core: Floats) -> Floats:
    """For each x, the spectral norm of core[x] with its last axis against the rest."""
    return np.linalg.svdvals(core.reshape(len(core), -1, core.shape[-1]))[:, 0].astype(np.float64)


def _normalised_cores(model: TTNS) -> list[Floats]:
    """With the total divided out node by node, so that no partial sum leaves the float range."""
    sign, logs = signed_total(model._cores, model._tree, model._node_schema.sizes)
    if sign <= 0:
        raise ValueError("model's entries do not have a positive sum; pass a probability tensor.")
    return [core * np.exp(-log) for core, log in zip(model.cores, logs, strict=True)]


def _steps(
    sketch: PaperSketch, tree: Tree, schema: Schema, generator: np.random.Generator
) -> tuple[Step, Step]:
    """The sketch functions S and T in the recursive form of Condition 4."""
    if isinstance(sketch, Recursive):
        left = read_cores(sketch.left_cores, tree, schema, "left_cores")
        right = read_cores(sketch.right_cores, tree, schema, "right_cores")
        return _network_step(left, tree), _network_step(right, tree)
    if isinstance(sketch, Perturbative):
        step = _network_step(sketch._cores(tree, schema, generator), tree)
    else:
        features = sketch._lay_out(tree, schema, generator)
        assert isinstance(features, MarginalFeatures)
        step = _indicator_step(features, tree, schema)
    return step, step


def _network_step(network: _core.Tensors, tree: Tree) -> Step:
    """A network's cores, each divided so that it lengthens no vector. That changes no fit."""
    cores = split_cores(network, tree)

    def step(v: int, k: int) -> Floats:
        axis = 1 + tree.neighbours.at(v).tolist().index(k)
        return cores[v] / (float(slice_norms(np.moveaxis(cores[v], axis, -1)).max()) or 1.0)

    return step


def _indicator_step(features: MarginalFeatures, tree: Tree, schema: Schema) -> Step:
    """Cores that pass on the values of some columns and forget the others."""
    ends = [(k, w) for k, around in enumerate(tree.neighbours.split()) for w in around.tolist()]
    sees = {
        pair: columns.tolist() for pair, columns in zip(ends, features.sides.split(), strict=True)
    }
    sizes = schema.sizes.tolist()

    def step(v: int, k: int) -> Floats:
        around = tree.neighbours.at(v).tolist()
        known = [v, *(column for w in around if w != k for column in sees[v, w])]
        if skipped := set(sees[k, v]) - set(known):
            far, viewer, between = (schema.columns[c] for c in (min(skipped), k, v))
            raise ValueError(
                f"sketch is not recursive (Condition 4): column {viewer!r} sees {far!r}, but "
                f"{between!r}, which lies between them, does not. Add it to that neighborhood."
            )
        axes = [[v], *(sees[k, v] if w == k else sees[v, w] for w in around)]
        shape = [math.prod(sizes[column] for column in axis) for axis in axes]
        require_memory(16.0 * math.prod(shape), "a core of the sketch", "Use a smaller sketch.")
        grid = np.indices([sizes[column] for column in known]).reshape(len(known), -1)
        index = np.zeros((len(axes), grid.shape[1]), dtype=np.int64)
        for joint, axis in zip(index, axes, strict=True):
            for column in axis:
                joint[:] = joint * sizes[column] + grid[known.index(column)]
        core = np.zeros(shape)
        core[tuple(index)] = 1
        return core

    return step
