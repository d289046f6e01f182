"""`compress`, and the message that it gives."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from treesketch._util.arguments import Seed, fit_generator, real_number
from treesketch._util.ragged import Floats
from treesketch.compression import families, networks
from treesketch.compression.envelope import Envelope
from treesketch.model import Model
from treesketch.storage import NewerFormatError


class Message:
    """A model in a few bits and, for Gaussian leaves, a few of its own draws.

    Parameters
    ----------
    envelope : object
        Supplied by `compress` or `Message.from_bytes`, which are the ways to make a message.
    """

    def __init__(self, envelope: Envelope) -> None:
        self._envelope = envelope

    @property
    def bits(self) -> int:
        """The length of the payload. The columns, the structure and ε are not counted."""
        return sum(part.bits for part in self._envelope.walk())

    @property
    def points(self) -> Floats:
        """The rows that the Gaussian leaves are described by, with labels as their positions."""
        return np.concatenate([networks.points(part) for part in self._envelope.walk()])

    @property
    def epsilon(self) -> float:
        """The total variation that was asked for."""
        return self._envelope.epsilon

    @property
    def bound(self) -> float:
        """The certificate: the decoded model is at most this far from the original."""
        return self._envelope.bound

    def decode(self) -> Model:
        """Make the model from the message alone.

        Returns
        -------
        Model
            Of the original's kind and structure. Every row that was possible is still possible.
        """
        return self._model

    @cached_property
    def _model(self) -> Model:
        return families.decode(self._envelope)

    def to_bytes(self) -> bytes:
        """Write the whole message, header included.

        Returns
        -------
        bytes
            What `Message.from_bytes` reads.
        """
        return self._envelope.to_bytes()

    __bytes__ = to_bytes

    @classmethod
    def from_bytes(cls, data: bytes | bytearray | memoryview) -> Message:
        """Read and check a message. This runs no code from it.

        Parameters
        ----------
        data : bytes
            The result of `to_bytes`, from this release or an earlier one.

        Returns
        -------
        Message
            A message that is known to decode.

        Raises
        ------
        TypeError
            If `data` is not bytes.
        ValueError
            If the message is damaged, or comes from a later release.
        """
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
        return Message.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"Message(kind={self._envelope.kind!r}, bits={self.bits}, bound={self.bound:.3g})"


def compress(model: Model, epsilon: float, data: Any = None, *, seed: Seed = None) -> Message:
    """Make a message that decodes to within a total variation of `epsilon` of a model.

    Parameters
    ----------
    model : Model
        An `SPN`, a `LatentTree`, a `TTNS` with non-negative cores, or a `Mixture` of any of these.
    epsilon : float
        The total variation that rounding may cost, between 0 and 1.
    data : array or data frame, optional
        Rows to describe Gaussian leaves by. Without it each leaf is sampled.
    seed : int or numpy.random.Generator, optional
        The source of those rows' order or of those samples. Without one, the message still repeats.

    Returns
    -------
    Message
        Its `bound` certifies the distance, and is at most `epsilon`.

    Raises
    ------
    TypeError
        If `model` is not a model.
    ValueError
        If a core is signed, `epsilon` is finer than the model's floats, or `data` has too few rows
        for a Gaussian leaf.

    Examples
    --------
    >>> from treesketch.spn import SPN, Categorical
    >>> message = compress(SPN(Categorical(0, [0.5, 0.3, 0.2])), 0.1)
    >>> message.bits, Message.from_bytes(message.to_bytes()).decode().root
    (9, Categorical(0, [0.5, 0.3, 0.2]))
    """
    epsilon = real_number("epsilon", epsilon, 1e-15, 1)
    return Message(families.encode(model, epsilon, data, fit_generator(seed)))
