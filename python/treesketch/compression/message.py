"""`compress`, and the message that it gives."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

from treesketch._util.arguments import Seed, fit_generator, real_number
from treesketch._util.ragged import Floats
from treesketch.compression import latent, networks, tensors
from treesketch.compression.envelope import Envelope
from treesketch.latent import LatentTree
from treesketch.model import Mixture, Model
from treesketch.spn import SPN
from treesketch.storage import NewerFormatError
from treesketch.ttns import TTNS

_DECODERS: dict[str, Callable[[Envelope], Model]] = {
    SPN._kind: networks.decode,
    LatentTree._kind: latent.decode,
    Mixture._kind: latent.decode,
    TTNS._kind: tensors.decode,
}


class Message:
    """A model in a few bits and, for Gaussian leaves, a few of its own draws."""

    def __init__(self, envelope: Envelope) -> None:
        self._envelope = envelope

    @property
    def bits(self) -> int:
        """The length of the payload. The columns, the structure and ε are not counted."""
        return self._envelope.bits

    @property
    def points(self) -> Floats:
        """The rows that the Gaussian leaves are described by, with labels as their positions."""
        return networks.points(self._envelope)

    @property
    def epsilon(self) -> float:
        """The total variation that was asked for."""
        return self._envelope.epsilon

    @property
    def bound(self) -> float:
        """The certificate: the decoded model is at most this far from the original."""
        return self._envelope.bound

    def decode(self) -> Model:
        """A model of the original's kind and structure, made from the message alone.

        A `TTNS` whose fit ended at the tree model comes back as that `LatentTree`. A rare category
        may have been rounded to zero, so that `log_prob` is -inf for its rows.
        """
        return self._model

    @cached_property
    def _model(self) -> Model:
        if self._envelope.kind not in _DECODERS:
            raise NewerFormatError(f"its kind of model, {self._envelope.kind!r}, is unknown here")
        return _DECODERS[self._envelope.kind](self._envelope)

    def to_bytes(self) -> bytes:
        """The whole message, header included, for `Message.from_bytes`."""
        return self._envelope.to_bytes()

    __bytes__ = to_bytes

    @classmethod
    def from_bytes(cls, data: bytes | bytearray | memoryview) -> Message:
        """Read and check a message. This runs no code from it."""
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(f"data is a {type(data).__name__}; pass the bytes from to_bytes().")
        try:
            message = cls(Envelope.from_bytes(bytes(data)))
            message.decode()
        except NewerFormatError as error:
            raise ValueError(
                f"cannot read the message: {error}. It is damaged, or from a later treesketch."
            ) from None
        except ImportError:
            raise
        except Exception as error:  # Damage surfaces as many kinds, from zlib's to JSON's.
            raise ValueError(
                f"cannot read the message: it is damaged or is not one ({error}). Send it again."
            ) from error
        return message

    def __reduce__(self) -> tuple[Any, ...]:
        return Message, (self._envelope,)

    def __repr__(self) -> str:
        return f"Message(kind={self._envelope.kind!r}, bits={self.bits}, bound={self.bound:.3g})"


def compress(model: Model, epsilon: float, data: Any = None, *, seed: Seed = None) -> Message:
    """A message that decodes to within a total variation of `epsilon` of the model.

    `model` is an `SPN`, a `LatentTree`, a `Mixture` or a `TTNS` with non-negative cores. Gaussian
    leaves are described by rows of `data` or, without it, by draws made from `seed`.

    >>> from treesketch.spn import Categorical
    >>> message = compress(SPN(Categorical(0, [0.5, 0.3, 0.2])), 0.1)
    >>> message.bits, Message.from_bytes(message.to_bytes()).decode().root
    (9, Categorical(0, [0.5, 0.3, 0.2]))
    """
    epsilon, generator = real_number("epsilon", epsilon, 1e-15, 1), fit_generator(seed)
    if isinstance(model, SPN):
        return Message(networks.encode(model, epsilon, data, generator))
    if isinstance(model, LatentTree | Mixture):
        return Message(latent.encode(model, epsilon))
    if isinstance(model, TTNS):
        return Message(tensors.encode(model, epsilon))
    raise TypeError(
        f"model is a {type(model).__name__}; pass an SPN, a LatentTree, a Mixture or a TTNS."
    )
