"""Which scheme each kind of model gets, and the messages of models that are made of others."""

from collections.abc import Callable
from typing import Any

import numpy as np

from treesketch.compression import factored, latent, networks, tensors
from treesketch.compression.envelope import Envelope
from treesketch.latent import LatentTree
from treesketch.latent.factored import FactoredTree
from treesketch.model import Mixture, Model
from treesketch.model.report import Report
from treesketch.spn import SPN
from treesketch.storage import NewerFormatError, stored
from treesketch.ttns import TTNS
from treesketch.ttns.latent_network import LatentNetwork


def encode(model: Model, epsilon: float, data: Any, generator: np.random.Generator) -> Envelope:
    match model:
        case SPN():
            return networks.encode(model, epsilon, data, generator)
        case FactoredTree():
            return factored.encode(model, epsilon)
        case LatentTree():
            return latent.encode(model, epsilon)
        case LatentNetwork():
            tree = encode(model._latent, epsilon, data, generator)
            structure = {"chained": np.array([model._core_layout.is_chained], np.int32)}
            return Envelope(
                model._kind, model._schema, structure, epsilon, tree.bound, members=(tree,)
            )
        case TTNS():
            return tensors.encode(model, epsilon)
        case Mixture():
            members = tuple(encode(member, epsilon, data, generator) for member in model.members)
            return _mixture_envelope(model, epsilon, members)
    raise TypeError(
        f"model is a {type(model).__name__}; pass an SPN, a LatentTree, a Mixture or a TTNS."
    )


def decode(envelope: Envelope) -> Model:
    if envelope.kind not in _DECODERS:
        raise NewerFormatError(f"its kind of model, {envelope.kind!r}, is unknown here")
    return _DECODERS[envelope.kind](envelope)


def _mixture_envelope(model: Mixture, epsilon: float, members: tuple[Envelope, ...]) -> Envelope:
    """The weights are few and go unrounded, so the distance is at most the members' mean."""
    bound = min(float(model.weights @ [member.bound for member in members]), epsilon)
    payload = model.weights.astype("<f8").tobytes()
    return Envelope(
        model._kind, model._schema, {}, epsilon, bound, payload, 8 * len(payload), members=members
    )


def _decode_mixture(envelope: Envelope) -> Mixture:
    if envelope.version == 1:
        return latent.decode_version_1_mixture(envelope)
    weights = np.frombuffer(envelope.payload, "<f8").astype(np.float64)
    return Mixture._of(map(decode, envelope.members), weights, Report())


def _decode_network(envelope: Envelope) -> TTNS:
    if not envelope.members:
        return tensors.decode(envelope)
    (tree,) = map(decode, envelope.members)
    if not isinstance(tree, LatentTree):
        raise ValueError("its cores are not those of a latent tree")
    (is_chained,) = stored(envelope.structure, "chained", np.int32, 1)
    return TTNS._of_latent_tree(tree, is_chained=bool(is_chained))


_DECODERS: dict[str, Callable[[Envelope], Model]] = {
    SPN._kind: networks.decode,
    FactoredTree._kind: factored.decode,
    LatentTree._kind: latent.decode,
    TTNS._kind: _decode_network,
    Mixture._kind: _decode_mixture,
}
