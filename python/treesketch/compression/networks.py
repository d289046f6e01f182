"""Messages for sum-product networks, by the paper's scheme in spn/codecs.

This adds the source of each Gaussian leaf's points, and keeps rare categories possible.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from treesketch._util.arguments import native_seed
from treesketch._util.ragged import Floats, Ints, Ragged
from treesketch._util.runtime import require_memory
from treesketch.compression.envelope import Envelope
from treesketch.spn import SPN
from treesketch.spn.alignment import certify
from treesketch.spn.codecs.network import Encoding, NetworkCodec, exact_fraction
from treesketch.spn.network import Kind, Network, cells_of, reals_of, split_gaussians
from treesketch.spn.state import read_structure, structure_state
from treesketch.storage import State

_MOST_BATCHES = 100
# A node's zeros together get at most this share of one rounding step. Over a whole network that
# is under ε/16, and rounding the weights uses only half of its ε/3.
_SHARE_FOR_ZEROS = 1 / 16


def encode(model: SPN, epsilon: float, data: Any, generator: np.random.Generator) -> Envelope:
    network = model._network
    codec = NetworkCodec(network, exact_fraction("epsilon", epsilon))
    source = (
        _DrawnPoints(network, generator) if data is None else _RoutedPoints(model, data, generator)
    )
    encoding = codec.encode(network, source.batches)
    decoded = codec.decode(encoding)[0]
    structure = _recoded_links(structure_state(network), lambda run: np.diff(run, prepend=0))
    lost = (decoded.parameters == 0) & (network.parameters > 0)
    if any(lost[positions].any() for _, positions in network.groups(Kind.SUM, Kind.CATEGORICAL)):
        decoded, structure = (
            _without_zeros(decoded, codec),
            {**structure, "lifted": np.ones(1, int)},
        )
    bound = certify(network, decoded)
    if bound > epsilon:
        raise ValueError(
            f"epsilon is {epsilon}, but rounding in float64 leaves this network {bound:.3g} away; "
            "choose a larger one."
        )
    return Envelope(
        kind=model._kind,
        schema=model._schema,
        structure=structure,
        epsilon=epsilon,
        bound=bound,
        payload=encoding.payload,
        bits=encoding.bits,
        cells=encoding.cells,
        rows=source.whole_rows().ravel(),
    )


def decode(envelope: Envelope) -> SPN:
    return SPN._of_network(_decode(envelope)[0], envelope.schema)


def points(envelope: Envelope) -> Floats:
    """One row for each point. One that was drawn for a leaf is NaN outside the leaf's scope."""
    width = len(envelope.schema.columns)
    if envelope.rows.size or not envelope.cells.size:
        return envelope.rows.reshape(-1, width).copy()
    network, leaves = _decode(envelope)
    scopes = [
        network.links_of(leaf) for leaf in leaves for _ in range(network.link_counts[leaf] + 1)
    ]
    require_memory(8.0 * len(scopes) * width, "the points", "Decoding does not need them as rows.")
    rows = np.full((len(scopes), width), np.nan)
    owners = np.repeat(np.arange(len(scopes)), [len(scope) for scope in scopes])
    rows[owners, np.concatenate(scopes)] = envelope.cells
    return rows


def _decode(envelope: Envelope) -> tuple[Network, list[int]]:
    structure = read_structure(envelope.schema, _recoded_links(envelope.structure, np.cumsum))
    require_memory(8.0 * structure.parameter_offsets[-1], "its parameters", "")
    codec = NetworkCodec(structure, exact_fraction("epsilon", envelope.epsilon))
    network, leaves = codec.decode(Encoding(envelope.payload, envelope.bits, envelope.cells))
    return _without_zeros(network, codec) if "lifted" in envelope.structure else network, leaves


def _without_zeros(network: Network, codec: NetworkCodec) -> Network:
    """The decoded network, with a little mass for each weight or probability that is zero."""
    parameters = network.parameters.copy()
    for nodes, positions in network.groups(Kind.SUM, Kind.CATEGORICAL):
        size, resolution = codec.net(nodes[0])
        lifted = np.maximum(parameters[positions], _SHARE_FOR_ZEROS / (size * resolution))
        parameters[positions] = lifted / lifted.sum(axis=1, keepdims=True)
    return network.with_parameters(parameters)


def _recoded_links(structure: State, recode: Callable[[Ints], Ints]) -> State:
    """Children and variables each mostly count up, so a header holds their differences."""
    counts, links = structure["link_counts"], structure["links"].copy()
    if counts.sum() != len(links):
        raise ValueError("its links are miscounted")
    is_child = np.repeat(structure["kinds"] >= Kind.SUM, counts)
    for part in is_child, ~is_child:
        links[part] = recode(links[part])
    return {**structure, "links": links}


class _DrawnPoints:
    """Without data, each leaf is sampled directly."""

    def __init__(self, network: Network, generator: np.random.Generator) -> None:
        self._network, self._generator = network, generator

    def batches(self, leaf: int) -> Iterator[Floats]:
        mean, covariance = split_gaussians(self._network.parameters_of(leaf))
        root = np.linalg.cholesky(covariance)
        for _ in range(_MOST_BATCHES):
            yield mean + self._generator.standard_normal((len(mean) + 1, len(mean))) @ root.T

    def whole_rows(self) -> Floats:
        return np.empty(0)


class _RoutedPoints:
    """Rows from the model, sent down by their posteriors, reach each leaf as draws from it."""

    def __init__(self, model: SPN, data: Any, generator: np.random.Generator) -> None:
        self._network, self._generator = model._network, generator
        rows = model._schema.encode(model._schema.read(data, "data"))
        self._cells = cells_of(rows, self._network.sizes)
        leaves = np.flatnonzero(self._network.kinds == Kind.GAUSSIAN)
        routed = model._circuit.route(rows.codes, reals_of(rows), native_seed(generator), leaves)
        self._arrivals = dict(zip(leaves.tolist(), Ragged(*routed).split(), strict=True))
        self._last_batch: dict[int, Ints] = {}

    def batches(self, leaf: int) -> Iterator[Floats]:
        # Shuffled, because neighbours in a sorted table are too close to span a frame.
        members = self._generator.permutation(self._arrivals[leaf])
        cells = self._cells[np.ix_(self._network.links_of(leaf), members)].T
        complete = np.flatnonzero(~np.isnan(cells).any(axis=1))
        size = cells.shape[1] + 1
        for batch in complete[: len(complete) // size * size].reshape(-1, size):
            self._last_batch[leaf] = members[batch]
            yield cells[batch]

    def whole_rows(self) -> Floats:
        """The rows that the encoder kept: for each leaf, the last batch that it asked for."""
        chosen = np.concatenate([np.empty(0, np.int64), *self._last_batch.values()])
        rows: Floats = self._cells[:, chosen].T
        return rows
