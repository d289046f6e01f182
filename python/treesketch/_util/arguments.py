"""Checks on plain arguments, with errors that say what to pass instead."""

import math
import numbers

import numpy as np

Seed = int | np.integer | np.random.Generator | None


def whole_number(name: str, value: object, minimum: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} is {value!r}; pass an int of at least {minimum}.")
    if int(value) < minimum:
        raise ValueError(f"{name} is {value}; pass an int of at least {minimum}.")
    return int(value)


def real_number(
    name: str,
    value: object,
    above: float = -math.inf,
    below: float = math.inf,
    *,
    closed: bool = False,
) -> float:
    """A finite number in (above, below), or in [above, below) if `closed`."""
    wanted = f"a finite number in {'[' if closed else '('}{above:g}, {below:g})"
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} is {value!r}; pass {wanted}.")
    number = float(value)
    if not (above < number < below or (closed and number == above)):
        raise ValueError(f"{name} is {value}; pass {wanted}.")
    return number


def fit_generator(seed: Seed) -> np.random.Generator:
    """The randomness of a fit, which repeats when no seed is given."""
    return sample_generator(0 if seed is None else seed)


def sample_generator(seed: Seed) -> np.random.Generator:
    """The randomness of a draw, which is fresh when no seed is given."""
    if seed is None or isinstance(seed, np.random.Generator):
        return np.random.default_rng(seed)
    return np.random.default_rng(whole_number("seed", seed, 0))


def native_seed(generator: np.random.Generator) -> int:
    """A key for the core's counter-based random streams."""
    return int(generator.integers(2**63))
