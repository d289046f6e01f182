"""A network as saved arrays, and the checks that they pass before anything uses them."""

from __future__ import annotations

import numpy as np

from treesketch._util.ragged import Array
from treesketch.spn.network import STRUCTURE_FIELDS, Kind, Network, split_gaussians
from treesketch.spn.nodes import MAX_VARIABLES, REAL, check_covariances, check_simplices
from treesketch.storage import State, stored
from treesketch.table import Schema


def variable_sizes(schema: Schema) -> list[int]:
    """Each column's number of categories, or `REAL`."""
    return [REAL if labels is None else len(labels) for labels in schema.labels]


def structure_state(network: Network) -> dict[str, Array]:
    """The arrays that hold everything but the parameters."""
    return {name: getattr(network, name).astype(np.int32) for name in STRUCTURE_FIELDS}


def read_structure(schema: Schema, state: State) -> Network:
    """The inverse of `structure_state`, if it gives a sum-product network over these columns."""
    kinds, link_counts, links, parameter_counts = (
        stored(state, name, np.int32).astype(np.int64) for name in STRUCTURE_FIELDS
    )
    network = Network(kinds, link_counts, links, parameter_counts, np.empty(0))
    _check_counts(network)
    _check_links(network)
    _require(network.sizes.tolist() == variable_sizes(schema), "its leaves do not fit the columns")
    _check_scopes(network)
    return network


def check_parameters(network: Network) -> None:
    """Raise `ValueError` unless every node of a sound structure holds a distribution."""
    parameters = network.parameters
    _require(parameters.shape == (network.parameter_offsets[-1],), "its parameters are miscounted")
    _require(np.isfinite(parameters).all(), "a parameter is not finite")
    for _, positions in network.groups(Kind.CATEGORICAL, Kind.SUM):
        check_simplices("probabilities and weights", parameters[positions])
    for _, positions in network.groups(Kind.GAUSSIAN):
        check_covariances(split_gaussians(parameters[positions])[1])


def _check_counts(network: Network) -> None:
    kinds, links, parameters = network.kinds, network.link_counts, network.parameter_counts
    _require(kinds.size > 0, "it has no nodes")
    _require(kinds.shape == links.shape == parameters.shape, "its lists of nodes differ in length")
    _require(np.isin(kinds, list(Kind)).all(), "a node is of an unknown kind")
    _require(((links > 0) & (links <= network.links.size)).all(), "a node's links are miscounted")
    _require(network.links.shape == (links.sum(),), "its links are miscounted")
    fits = np.choose(
        kinds,
        [
            (links == 1) & (parameters > 0),
            parameters == links * (links + 1),
            parameters == links,
            parameters == 0,
        ],
    )
    _require(fits.all(), "a node has the wrong number of parameters for its kind")


def _check_links(network: Network) -> None:
    owners = np.repeat(np.arange(len(network)), network.link_counts)
    inner = network.kinds[owners] >= Kind.SUM
    children = network.links[inner]
    in_order = (children > owners[inner]) & (children < len(network))
    _require(in_order.all(), "a child does not come after its parent")
    _require(np.bincount(children, minlength=len(network))[1:].all(), "a node has no parent")
    variables, sizes = network.leaf_cells
    _require(0 <= variables.min() <= variables.max() < MAX_VARIABLES, "a variable is out of range")
    _require((network.sizes[variables] == sizes).all(), "a variable has two types")
    rising = (np.diff(variables) > 0) | (np.diff(owners[~inner]) > 0)
    _require(rising.all(), "the variables of a leaf are not in increasing order")


def _check_scopes(network: Network) -> None:
    """Compare scopes by sums of random tags, which keeps time and memory linear.

    If the children of every sum agree and the root holds each variable exactly once,
    then no product can repeat a variable.
    """
    tags = np.random.default_rng().integers(2**64, size=len(network.sizes), dtype=np.uint64)
    in_leaf = np.repeat(network.kinds < Kind.SUM, network.link_counts)
    starts = network.link_offsets[:-1]
    scopes = np.add.reduceat(tags[np.where(in_leaf, network.links, 0)], starts)
    widths = network.link_counts.copy()
    for node in reversed(network.inner_nodes):
        children = network.links_of(node)
        if network.kinds[node] == Kind.SUM:
            same = (scopes[children] == scopes[children[0]]).all()
            _require(same, "the children of a sum differ in scope")
            children = children[:1]
        scopes[node], widths[node] = scopes[children].sum(), widths[children].sum()
        _require(widths[node] <= len(tags), "the children of a product share a variable")
    _require(scopes[0] == tags.sum(), "the root does not hold each variable exactly once")


def _require(condition: bool | np.bool_, fault: str) -> None:
    if not condition:
        raise ValueError(f"the network is not valid: {fault}.")
