"""A Born machine on binary columns: p = ψ² for a matrix product state ψ, trained by likelihood.

A sweep goes along the chain and back. At each bond it merges two cores, takes gradient steps on the
negative log-likelihood of all rows, and splits them by an SVD cut to the rank. The other cores stay
orthonormal, so the normalising constant is the merged core's squared norm.
"""

from collections.abc import Callable

import numpy as np

from treesketch._util.ragged import Floats, Ints

STEPS_PER_BOND = 5


class BornMachine:
    def __init__(
        self, bits: Ints, rank: int, rate: float, draw: Callable[[tuple[int, ...]], Floats]
    ) -> None:
        """Starts from cores of rank 2 from `draw(shape)`. `bits` holds rows of 0 and 1."""
        self.rank, self.rate = rank, rate
        distinct, counts = np.unique(bits, axis=0, return_counts=True)
        self.indicators, self.shares = np.eye(2)[distinct.T], counts / counts.sum()
        width = bits.shape[1]
        bonds = [1, *[2] * (width - 1), 1]
        self.cores = [draw((bonds[k], 2, bonds[k + 1])) for k in range(width)]
        # For each row, the product of the cores before column k, and of those after it.
        self.before, self.after = ([np.ones((len(distinct), 1))] * width for _ in range(2))
        for k in reversed(range(width - 1)):
            self._split(k, self._merged(k), rightwards=False)

    def sweep(self) -> None:
        bonds = range(len(self.cores) - 1)
        for order, rightwards in ((bonds, True), (reversed(bonds), False)):
            for k in order:
                self._split(k, self._descended(k), rightwards)

    def engine(self) -> Floats:
        """The probability of every row, with one axis for each column."""
        amplitudes = self.cores[0][0]
        for core in self.cores[1:]:
            amplitudes = np.tensordot(amplitudes, core, 1)
        return amplitudes[..., 0] ** 2

    def _merged(self, k: int) -> Floats:
        merged = np.tensordot(self.cores[k], self.cores[k + 1], 1)
        return merged.reshape(2 * len(merged), -1)

    def _left(self, k: int) -> Floats:
        return _rowwise_kron(self.before[k], self.indicators[k])

    def _right(self, k: int) -> Floats:
        return _rowwise_kron(self.indicators[k + 1], self.after[k + 1])

    def _descended(self, k: int) -> Floats:
        left, right, merged = self._left(k), self._right(k), self._merged(k)
        for _ in range(STEPS_PER_BOND):
            amplitudes = np.einsum("ij,ij->i", left @ merged, right)
            gradient = 2 * (merged - (left.T * (self.shares / amplitudes)) @ right)
            merged = merged - self.rate * gradient
            merged /= np.linalg.norm(merged)
        return merged

    def _split(self, k: int, merged: Floats, rightwards: bool) -> None:
        u, values, vt = np.linalg.svd(merged, full_matrices=False)
        u, values, vt = u[:, : self.rank], values[: self.rank], vt[: self.rank]
        values = values / np.linalg.norm(values)
        if rightwards:
            self.before[k + 1], vt = self._left(k) @ u, values[:, None] * vt
        else:
            self.after[k], u = self._right(k) @ vt.T, u * values
        self.cores[k : k + 2] = u.reshape(-1, 2, len(values)), vt.reshape(len(values), 2, -1)


def _rowwise_kron(a: Floats, b: Floats) -> Floats:
    return (a[:, :, None] * b[:, None, :]).reshape(len(a), -1)
