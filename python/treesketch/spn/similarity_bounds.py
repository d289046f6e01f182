"""How near two networks of one structure are (Definitions 10 and 11, Lemma 21)."""

import numpy as np

from treesketch.spn.alignment import align, certify, leaf_gaps
from treesketch.spn.model import SPN, network_of
from treesketch.spn.network import Kind, Network


def same_structure(a: SPN, b: SPN) -> bool:
    """Whether two networks differ only in their parameters.

    Parameters
    ----------
    a, b : SPN
        Any two networks.

    Returns
    -------
    bool
        True if the node kinds, the order of children, the scopes and the leaf families
        agree.

    Raises
    ------
    TypeError
        If `a` or `b` is not an `SPN`.
    """
    return align(network_of("a", a), network_of("b", b)) is not None


def similarity(a: SPN, b: SPN) -> tuple[float, float]:
    """The (ε, α) for which two networks are similar (Definition 11).

    Parameters
    ----------
    a, b : SPN
        Two networks of one structure, on the same columns and labels.

    Returns
    -------
    tuple of float
        The largest total variation between two leaves, which for Gaussians is an upper
        bound, and the largest difference between two mixing weights.

    Raises
    ------
    TypeError
        If `a` or `b` is not an `SPN`.
    ValueError
        If they differ in structure, columns or labels.
    """
    return _similarity(*_aligned(a, b))


def similarity_bound(a: SPN, b: SPN) -> float:
    """Lemma 21's bound on the total variation between two networks.

    Parameters
    ----------
    a, b : SPN
        Two networks of one structure, on the same columns and labels.

    Returns
    -------
    float
        The bound nε + kα/2, with ε and α from `similarity`.

    Raises
    ------
    TypeError
        If `a` or `b` is not an `SPN`.
    ValueError
        If they differ in structure, columns or labels.
    """
    first, second = _aligned(a, b)
    epsilon, alpha = _similarity(first, second)
    return a.n * epsilon + first.weight_count * alpha / 2


def certificate(a: SPN, b: SPN) -> float:
    """A tighter bound on the total variation between two networks, from one sweep.

    Parameters
    ----------
    a, b : SPN
        Two networks of one structure, on the same columns and labels.

    Returns
    -------
    float
        An upper bound that is never above `similarity_bound`.

    Raises
    ------
    TypeError
        If `a` or `b` is not an `SPN`.
    ValueError
        If they differ in structure, columns or labels.
    """
    return certify(*_aligned(a, b))


def _similarity(first: Network, second: Network) -> tuple[float, float]:
    is_weight = np.repeat(first.kinds == Kind.SUM, first.parameter_counts)
    changes = np.abs(first.parameters[is_weight] - second.parameters[is_weight])
    return float(leaf_gaps(first, second).variation.max()), float(changes.max(initial=0))


def _aligned(a: SPN, b: SPN) -> tuple[Network, Network]:
    networks = align(network_of("a", a), network_of("b", b))
    if networks is None:
        raise ValueError(
            "a and b differ in structure; compare them with treesketch.total_variation."
        )
    if (a.columns, a.categories) != (b.columns, b.categories):
        raise ValueError(
            "a and b differ in their columns or labels. Compare SPN(a.root) with SPN(b.root) to "
            "match those by position, or use treesketch.total_variation to match them by name."
        )
    return networks
