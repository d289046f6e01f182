"""The scheme for a whole network (Theorem 17, and Lemma 20 where no leaf is negligible).

Rounded weights, encoded leaves and leaves that are left out each cost at most ε/3.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import numpy as np

from treesketch._util.arguments import real_number
from treesketch._util.ragged import Floats
from treesketch.spn.codecs import simplex
from treesketch.spn.codecs.bits import BitReader, BitWriter, bits_for
from treesketch.spn.codecs.gaussian import GaussianCodec
from treesketch.spn.network import Kind, Network, join_gaussians

Batches = Callable[[int], Iterable[Floats]]
"""Gives, for a Gaussian leaf, successive batches of d + 1 rows drawn from it."""


def exact_fraction(name: str, value: float) -> Fraction:
    """A tolerance between 0 and 1 as the decimal that was typed, so that 0.1 is one tenth."""
    return Fraction(str(real_number(name, value, 1e-15, 1)))


@dataclass(frozen=True)
class Encoding:
    """What the encoder sends. The structure and ε are known to both sides."""

    payload: bytes
    bits: int
    cells: Floats
    """The chosen points' coordinates, leaf after leaf, within each leaf's own variables."""


class NetworkCodec:
    """The encoder and decoder for one structure and one ε."""

    def __init__(self, structure: Network, epsilon: Fraction) -> None:
        self.structure = structure
        self.epsilon = epsilon
        leaf_epsilon = epsilon / (3 * len(structure.sizes))
        self._weight_resolution = math.ceil(3 * structure.weight_count / (2 * epsilon))
        self._leaf_resolution = cache(lambda size: simplex.resolution_for(size, leaf_epsilon))
        self._gaussian_codec = cache(lambda size: GaussianCodec(size, float(leaf_epsilon)))
        self._kinds: list[int] = structure.kinds.tolist()
        self._offsets: list[int] = structure.parameter_offsets.tolist()
        self.nodes: list[int] = np.flatnonzero(structure.kinds != Kind.PRODUCT).tolist()

    def net(self, node: int) -> tuple[int, int]:
        """The size and resolution of the net that a sum or a categorical leaf is rounded to."""
        size = self._offsets[node + 1] - self._offsets[node]
        is_sum = self._kinds[node] == Kind.SUM
        return size, self._weight_resolution if is_sum else self._leaf_resolution(size)

    def gaussian(self, node: int) -> GaussianCodec:
        """The scheme for a Gaussian leaf."""
        return self._gaussian_codec(int(self.structure.link_counts[node]))

    def longest_message(self) -> tuple[int, int]:
        """The most bits and points that a message holds: the paper's t and τ."""
        bits, points = len(self.structure.leaves), 0
        for node in self.nodes:
            if self._kinds[node] == Kind.GAUSSIAN:
                bits += self.gaussian(node).bits
                points += self.gaussian(node).point_count
            else:
                bits += bits_for(simplex.net_size(*self.net(node)))
        return bits, points

    def default_leaf(self, node: int) -> Floats:
        """What a negligible leaf decodes to: a uniform or a standard normal distribution."""
        if self._kinds[node] == Kind.GAUSSIAN:
            dimension = self.gaussian(node).dimension
            return join_gaussians(np.zeros(dimension), np.eye(dimension))
        size, _ = self.net(node)
        return np.full(size, 1 / size)

    def encode(self, network: Network, batches: Batches) -> Encoding:
        """Write the nodes in the network's order, with one flag before each leaf."""
        counts = np.zeros(len(network.parameters), np.int64)
        for nodes, positions in network.groups(Kind.SUM, Kind.CATEGORICAL):
            _, resolution = self.net(nodes[0])
            counts[positions] = simplex.quantise(network.parameters[positions], resolution)
        negligible = set(network.leaves[network.negligible(float(self.epsilon))].tolist())
        writer, cells = BitWriter(), [np.empty(0)]
        for node in self.nodes:
            if self._kinds[node] != Kind.SUM:
                writer.write(int(node not in negligible), 2)
            if node in negligible:
                continue
            if self._kinds[node] == Kind.GAUSSIAN:
                cells.append(self._write_gaussian(network, node, batches(node), writer).ravel())
            else:
                own = counts[self._offsets[node] : self._offsets[node + 1]].tolist()
                writer.write(simplex.rank(own), simplex.net_size(*self.net(node)))
        return Encoding(writer.to_bytes(), writer.length, np.concatenate(cells))

    def decode(self, encoding: Encoding) -> tuple[Network, list[int]]:
        """The network that a message describes, and the Gaussian leaves that used points."""
        reader = BitReader(encoding.payload, encoding.bits)
        parameters = np.empty(self._offsets[-1])
        cells = encoding.cells
        anchored = []
        for node in self.nodes:
            own = parameters[self._offsets[node] : self._offsets[node + 1]]
            if self._kinds[node] != Kind.SUM and not reader.read(2):
                own[:] = self.default_leaf(node)
            elif self._kinds[node] == Kind.GAUSSIAN:
                own[:], cells = self._read_gaussian(node, cells, reader)
                anchored.append(node)
            else:
                size, resolution = self.net(node)
                position = reader.read(simplex.net_size(size, resolution))
                own[:] = [
                    count / resolution for count in simplex.unrank(position, size, resolution)
                ]
        if reader.remaining or cells.size:
            raise ValueError("it is longer than its structure needs")
        return self.structure.with_parameters(parameters), anchored

    def _write_gaussian(
        self, network: Network, node: int, batches: Iterable[Floats], writer: BitWriter
    ) -> Floats:
        codec = self.gaussian(node)
        for points in batches:
            if digits := codec.encode(network.parameters_of(node), points):
                for digit in digits:
                    writer.write(digit, codec.base)
                return points
        raise ValueError(
            f"leaf f{np.searchsorted(network.leaves, node) + 1} ran out of rows before any "
            f"{codec.point_count} of them could encode it. Give more rows as data= or leave it "
            "out; failing that, raise epsilon, since float64 may be too coarse for this leaf."
        )

    def _read_gaussian(self, node: int, cells: Floats, reader: BitReader) -> tuple[Floats, Floats]:
        codec = self.gaussian(node)
        needed = codec.point_count * codec.dimension
        if cells.size < needed:
            raise ValueError("it holds too few points")
        digits = [reader.read(codec.base) for _ in range(codec.digit_count)]
        parameters = codec.decode(cells[:needed].reshape(codec.point_count, -1), digits)
        if parameters is None:
            raise ValueError("it describes a Gaussian whose covariance is singular")
        return parameters, cells[needed:]
