"""From compression to learning (Theorem 16), and the rows that it takes (Theorems 3 and 5)."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from treesketch._util.arguments import Seed, fit_generator, real_number, whole_number
from treesketch._util.ragged import Floats
from treesketch.model.aligned import AlignedModels
from treesketch.model.minimum_distance import nearest_candidate
from treesketch.spn.codecs import simplex
from treesketch.spn.codecs.network import NetworkCodec, exact_fraction
from treesketch.spn.model import SPN, network_of
from treesketch.spn.network import Kind
from treesketch.spn.reading import fitting_structure

# Selection compares every pair. Any Gaussian leaf has more messages than this, whatever ε.
_MOST_CANDIDATES = 50_000
_MASS_SAMPLES = 20_000


class SampleSize(NamedTuple):
    """How many rows learn a structure to a total variation of ε.

    Attributes
    ----------
    rate : float
        The order of the theorems, without logarithms: (ed² + k)/ε² for Gaussian leaves and
        (ed + k)/ε² for categorical ones.
    rows : int
        Enough, with probability 1 - δ, for the learner that tries every message.
    """

    rate: float
    rows: int


def sample_size(structure: SPN, epsilon: float, delta: float) -> SampleSize:
    """The theorems' rate, and an explicit count.

    For Gaussian leaves the count relies on a batch of points encoding a leaf two times in three,
    which is measured and not proved.

    Parameters
    ----------
    structure : SPN
        The network to learn. Its parameters are ignored.
    epsilon : float
        The total variation to reach, between 0 and 1.
    delta : float
        The chance of failure that is allowed, between 0 and 1.

    Returns
    -------
    SampleSize
        The rate and the count.

    Raises
    ------
    TypeError
        If `structure` is not an `SPN`.
    ValueError
        If `epsilon` or `delta` is out of range.
    """
    network = network_of("structure", structure)
    accuracy, delta = exact_fraction("epsilon", epsilon), real_number("delta", delta, 0, 1)
    codec = NetworkCodec(network, accuracy / 6)
    bits, points = codec.longest_message()
    encoder_rows = _encoder_rows(codec, delta)
    log_messages = bits * math.log(2) + points * math.log(max(1, encoder_rows))
    selection_rows = math.ceil(8 * (2 * log_messages + math.log(2 / delta)) / accuracy**2)
    is_gaussian = network.kinds == Kind.GAUSSIAN
    parameters = np.where(is_gaussian, network.link_counts**2, network.parameter_counts).sum()
    return SampleSize(float(int(parameters) / accuracy**2), encoder_rows + selection_rows)


def learn_by_compression(
    structure: SPN, data: Any, epsilon: float, *, max_candidates: int = 2000, seed: Seed = None
) -> SPN:
    """Decode every message that the encoder could send at ε/6, and select among the results.

    This is the learner of the proof, and only tiny categorical networks have few enough messages.
    `fit_spn` is the practical learner.

    Parameters
    ----------
    structure : SPN
        The network to learn. Its parameters are ignored.
    data : array or data frame
        The table, with one column for each variable.
    epsilon : float
        The total variation to reach, between 0 and 1.
    max_candidates : int, default 2000
        The most messages to try.
    seed : int or numpy.random.Generator, optional
        The source of randomness, where masses must be estimated by sampling.

    Returns
    -------
    SPN
        The candidate at the least distance from the data.

    Raises
    ------
    TypeError
        If `structure` is not an `SPN`.
    ValueError
        If there are more than `max_candidates` messages, or `data` does not fit
        `structure`.
    """
    network = network_of("structure", structure)
    codec = NetworkCodec(network, exact_fraction("epsilon", epsilon) / 6)
    limit = min(whole_number("max_candidates", max_candidates, 1), _MOST_CANDIDATES)
    generator = fit_generator(seed)
    _check_count(codec, limit)
    with fitting_structure(data, structure) as fit:
        dataset = fit.dataset
    candidates = [
        SPN._of_network(network.with_parameters(np.concatenate(choice)), dataset.schema)
        for choice in itertools.product(*(_decodings(codec, node) for node in codec.nodes))
    ]
    space = AlignedModels({str(index): model for index, model in enumerate(candidates)})
    rows = dataset.sample(dataset.size, generator)
    return candidates[nearest_candidate(space, rows, _MASS_SAMPLES, generator)]


def _encoder_rows(codec: NetworkCodec, delta: float) -> int:
    """Theorem 17's m, repeated until encoding fails with probability below δ/2."""
    network = codec.structure
    dimensions = network.link_counts[network.kinds == Kind.GAUSSIAN]
    if dimensions.size == 0:
        return 0
    leaves = len(network.leaves)
    once = 48 * (int(dimensions.max()) + 1) * leaves * math.log(6 * leaves) / codec.epsilon
    return math.ceil(math.log(2 / delta, 3)) * math.ceil(once)


def _net(codec: NetworkCodec, node: int) -> tuple[int, int]:
    """A lone leaf shares its ε with nothing."""
    size, resolution = codec.net(node)
    lone = len(codec.structure) == 1
    return size, simplex.resolution_for(size, codec.epsilon) if lone else resolution


def _may_be_left_out(codec: NetworkCodec, node: int) -> bool:
    return bool(codec.structure.weight_count and codec.structure.kinds[node] < Kind.SUM)


def _decodings(codec: NetworkCodec, node: int) -> list[Floats]:
    size, resolution = _net(codec, node)
    positions = range(simplex.net_size(size, resolution))
    distributions = [
        np.divide(simplex.unrank(at, size, resolution), resolution) for at in positions
    ]
    return distributions + [codec.default_leaf(node)] * _may_be_left_out(codec, node)


def _check_count(codec: NetworkCodec, limit: int) -> None:
    encoder_rows = _encoder_rows(codec, delta=2 / 3)
    choices: Counter[int] = Counter()
    for node in codec.nodes:
        if codec.structure.kinds[node] == Kind.GAUSSIAN:
            scheme = codec.gaussian(node)
            own = encoder_rows**scheme.point_count * scheme.base**scheme.digit_count
        else:
            own = simplex.net_size(*_net(codec, node))
        choices[own + _may_be_left_out(codec, node)] += 1
    digits = sum(nodes * math.log10(own) for own, nodes in choices.items())
    count = math.prod(own**nodes for own, nodes in choices.items()) if digits < 15 else None
    if count is None or count > limit:
        raise ValueError(
            f"this structure has {count or f'about 10^{digits:.0f}'} candidates at that epsilon, "
            f"and the limit is {limit}. Raise epsilon or max_candidates (up to "
            f"{_MOST_CANDIDATES}), or use fit_spn."
        )
