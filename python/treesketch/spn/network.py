"""A network as a few flat arrays: what is computed on, saved and sent to C++."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Mapping, Sequence
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from treesketch import _core
from treesketch._util.ragged import Floats, Ints, starts_of
from treesketch.spn.nodes import (
    REAL,
    Categorical,
    Gaussian,
    Leaf,
    Node,
    Product,
    Sum,
    children_first,
)
from treesketch.table import Rows

#: The arrays of a `Network` that hold all but its parameters.
STRUCTURE_FIELDS = ("kinds", "link_counts", "links", "parameter_counts")


class Kind(IntEnum):
    """What a node is. Saved files and cpp/spn/network.hpp use the same numbers."""

    CATEGORICAL = 0
    GAUSSIAN = 1
    SUM = 2
    PRODUCT = 3


@dataclasses.dataclass(frozen=True, eq=False)
class Network:
    """Nodes numbered so that the root is 0 and parents come before their children.

    A node owns a run of `links` (its children, or a leaf's variables) and a run of
    `parameters` (probabilities, weights, or a mean and then a covariance). Leaves are
    numbered from the left, and a shared node appears once.
    """

    kinds: Ints
    link_counts: Ints
    links: Ints
    parameter_counts: Ints
    parameters: Floats
    _groups: dict[Kind, list[tuple[Ints, Ints]]] = dataclasses.field(
        default_factory=dict, repr=False
    )

    @classmethod
    def from_root(cls, root: Node) -> tuple[Network, list[Node]]:
        """Flatten the nodes under `root`, and list them in the network's order."""
        order = children_first(root)
        nodes = [node for node in reversed(order) if node.children]
        nodes += [node for node in order if not node.children]
        position = {node: index for index, node in enumerate(nodes)}
        kinds, values = zip(*map(_kind_and_parameters, nodes), strict=True)
        links = [
            node.variables if isinstance(node, Leaf) else [position[c] for c in node.children]
            for node in nodes
        ]
        network = cls(
            kinds=np.array(kinds, np.int64),
            link_counts=np.array([len(run) for run in links], np.int64),
            links=np.array([link for run in links for link in run], np.int64),
            parameter_counts=np.array([len(run) for run in values], np.int64),
            parameters=np.concatenate(values),
        )
        return network, nodes

    def to_nodes(self) -> list[Node]:
        """The node objects, in the network's order."""
        nodes: dict[int, Node] = {}
        for index in reversed(range(len(self))):
            kind, links = self.kinds[index], self.links_of(index).tolist()
            values = self.parameters_of(index)
            if kind == Kind.CATEGORICAL:
                nodes[index] = Categorical(links[0], values)
            elif kind == Kind.GAUSSIAN:
                nodes[index] = Gaussian(links, *split_gaussians(values))
            else:
                children = [nodes[link] for link in links]
                nodes[index] = Sum(children, values) if kind == Kind.SUM else Product(children)
        return list(reversed(nodes.values()))

    def with_parameters(self, parameters: Floats) -> Network:
        """The same structure with other parameters."""
        other = copy.copy(self)  # What is cached depends on the structure alone, and is kept.
        vars(other)["parameters"] = parameters
        return other

    def compile(
        self,
        sizes: Ints | None = None,
        ranges: Sequence[tuple[float, float]] = (),
        *,
        complete_rows: bool = False,
    ) -> _core.CompiledSpn:
        """The native form. A part of a larger network needs the `sizes` of the whole.

        `ranges` confines each real variable. With `complete_rows` it is faster, but can only score
        rows that have every categorical cell.
        """
        sizes = self.sizes if sizes is None else sizes
        return _core.CompiledSpn(self._arrays(), sizes, ranges, complete_rows)

    def _arrays(self) -> tuple[Ints, tuple[Ints, Ints], tuple[Ints, Floats]]:
        return (
            self.kinds,
            (self.link_offsets, self.links),
            (self.parameter_offsets, self.parameters),
        )

    def __len__(self) -> int:
        return len(self.kinds)

    @cached_property
    def link_offsets(self) -> Ints:
        """Where each node's links start, then where the last one's end."""
        return starts_of(self.link_counts)

    @cached_property
    def parameter_offsets(self) -> Ints:
        """Where each node's parameters start, then where the last one's end."""
        return starts_of(self.parameter_counts)

    def links_of(self, node: int) -> Ints:
        """The children of an inner node, or the variables of a leaf."""
        return self.links[self.link_offsets[node] : self.link_offsets[node + 1]]

    def parameters_of(self, node: int) -> Floats:
        """One node's run of `parameters`."""
        return self.parameters[self.parameter_offsets[node] : self.parameter_offsets[node + 1]]

    @cached_property
    def leaves(self) -> Ints:
        """The leaves, from the left."""
        return np.flatnonzero(self.kinds < Kind.SUM)

    @cached_property
    def inner_nodes(self) -> list[int]:
        """The sums and products, parents first."""
        return list(np.flatnonzero(self.kinds >= Kind.SUM).tolist())

    @cached_property
    def weight_count(self) -> int:
        """The paper's k."""
        return int(self.parameter_counts[self.kinds == Kind.SUM].sum())

    @cached_property
    def leaf_cells(self) -> tuple[Ints, Ints]:
        """For each variable of each leaf: the variable, and its categories there or `REAL`."""
        in_leaf = np.repeat(self.kinds < Kind.SUM, self.link_counts)
        sizes = np.where(self.kinds == Kind.CATEGORICAL, self.parameter_counts, REAL)
        return self.links[in_leaf], np.repeat(sizes, self.link_counts)[in_leaf]

    @cached_property
    def sizes(self) -> Ints:
        """Each variable's number of categories, or `REAL`."""
        variables, cell_sizes = self.leaf_cells
        sizes = np.full(variables.max() + 1, REAL, np.int64)
        sizes[variables] = cell_sizes
        return sizes

    def groups(self, *kinds: Kind) -> list[tuple[Ints, Ints]]:
        """The nodes of these kinds in batches of one size, so that NumPy can treat each at once.

        With each batch comes a matrix that has one row of positions in `parameters` per node.
        """
        for kind in set(kinds) - self._groups.keys():
            nodes = np.flatnonzero(self.kinds == kind)
            counts = self.parameter_counts[nodes]
            batches = {count: nodes[counts == count] for count in np.unique(counts).tolist()}
            self._groups[kind] = [
                (batch, self.parameter_offsets[batch, None] + np.arange(count))
                for count, batch in batches.items()
            ]
        return [group for kind in kinds for group in self._groups[kind]]

    def variables_of(self, leaves: Ints) -> Ints:
        """One row of variables for each of a batch of equally large leaves."""
        return self.links[self.link_offsets[leaves, None] + np.arange(self.link_counts[leaves[0]])]

    def below(self, top: int) -> tuple[Network, Ints]:
        """The network under one node, and where its parameters lie in this one's."""
        inside = np.arange(len(self)) == top
        for node in self.inner_nodes:
            if inside[node]:
                inside[self.links_of(node)] = True
        links = self.links[np.repeat(inside, self.link_counts)]
        is_child = np.repeat(self.kinds[inside] >= Kind.SUM, self.link_counts[inside])
        links[is_child] = np.cumsum(inside)[links[is_child]] - 1
        positions = np.flatnonzero(np.repeat(inside, self.parameter_counts))
        link_counts, parameter_counts = self.link_counts[inside], self.parameter_counts[inside]
        part = Network(
            self.kinds[inside], link_counts, links, parameter_counts, self.parameters[positions]
        )
        return part, positions

    def path_weights(self) -> Floats:
        """For every node, the chance that a draw passes through it (Definition 19)."""
        return _core.spn_path_weights(self._arrays())

    def reweighted(self, weights: Mapping[int, Floats]) -> tuple[Network, float]:
        """The network times a weight for each category of some variables, normalised again.

        Also returns the log of the normaliser.
        """
        parameters, log_masses = self.parameters.copy(), np.zeros(len(self))
        for leaves, positions in self.groups(Kind.CATEGORICAL):
            own = self.variables_of(leaves)[:, 0]
            variables = np.intersect1d(own, list(weights))
            if len(variables) == 0:
                continue
            chosen = np.isin(own, variables)
            factors = np.array([weights[k] for k in variables.tolist()], np.float64)
            before = parameters[positions[chosen]]
            after = before * factors[np.searchsorted(variables, own[chosen])]
            masses = after.sum(axis=1, keepdims=True)
            # No draw reaches a leaf without mass, so any distribution will do there.
            parameters[positions[chosen]] = np.divide(after, masses, out=before, where=masses > 0)
            with np.errstate(divide="ignore"):
                log_masses[leaves[chosen]] = np.log(masses[:, 0])
        arrays = self.with_parameters(parameters)._arrays()
        parameters, log_total = _core.spn_absorb_leaf_masses(arrays, log_masses)
        return self.with_parameters(parameters), log_total

    def negligible(self, epsilon: float) -> NDArray[np.bool_]:
        """For each leaf, whether its path weight is below ε/(3e)."""
        return self.path_weights()[self.leaves] < epsilon / (3 * len(self.leaves))


def mixture_of(networks: Sequence[Network], weights: Floats) -> Network:
    """A sum over networks that have the same variables. One network alone needs no sum."""
    count = len(networks)
    if count == 1:
        return networks[0]
    roots = np.cumsum([1, *map(len, networks[:-1])])
    links = [
        part.links + root * np.repeat(part.kinds >= Kind.SUM, part.link_counts)
        for part, root in zip(networks, roots, strict=True)
    ]
    return Network(
        np.concatenate([[Kind.SUM], *(part.kinds for part in networks)]),
        np.concatenate([[count], *(part.link_counts for part in networks)]),
        np.concatenate([roots, *links]),
        np.concatenate([[count], *(part.parameter_counts for part in networks)]),
        np.concatenate([weights, *(part.parameters for part in networks)]),
    )


def reals_of(rows: Rows) -> Floats:
    """The real columns as the core takes them, even if there are none."""
    return np.empty((0, rows.size)) if rows.reals is None else rows.reals


def cells_of(rows: Rows, sizes: Ints) -> Floats:
    """A (variables, rows) array of codes and real values, with NaN where missing."""
    cells = rows.codes.unpack().astype(np.float64)
    cells[cells == sizes[:, None]] = np.nan
    cells[sizes == REAL] = reals_of(rows)
    return cells


def split_gaussians(parameters: Floats) -> tuple[Floats, Floats]:
    """Views of the means and covariances that lie along the last axis."""
    dimension = int(parameters.shape[-1] ** 0.5)
    shape = (*parameters.shape[:-1], dimension, dimension)
    return parameters[..., :dimension], parameters[..., dimension:].reshape(shape)


def join_gaussians(means: Floats, covariances: Floats) -> Floats:
    """The inverse of `split_gaussians`."""
    return np.concatenate([means, covariances.reshape(*means.shape[:-1], -1)], axis=-1)


def _kind_and_parameters(node: Node) -> tuple[Kind, Floats]:
    if isinstance(node, Categorical):
        return Kind.CATEGORICAL, node.probabilities
    if isinstance(node, Gaussian):
        return Kind.GAUSSIAN, join_gaussians(node.mean, node.covariance)
    if isinstance(node, Sum):
        return Kind.SUM, node.weights
    return Kind.PRODUCT, np.empty(0)
