"""The networks that the default fit and `LatentTree.to_ttns` return."""

from functools import cached_property

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Floats, Ints
from treesketch.latent.model import LatentTree
from treesketch.model import Model
from treesketch.model.delegate import Delegate
from treesketch.model.report import Report
from treesketch.storage import State
from treesketch.table import Rows
from treesketch.ttns.model import TTNS
from treesketch.ttns.table_cores import CoreLayout


class LatentNetwork(Delegate, TTNS):
    """A network with non-negative cores, held as the latent tree that they spell out.

    The cores are mostly zeros, so the tree answers every query, and they are built on request.
    """

    def __init__(
        self, latent: LatentTree, layout: CoreLayout, report: Report | None = None
    ) -> None:
        Model.__init__(self, latent._schema, report)
        self._latent, self._core_layout, self._tree = latent, layout, layout.tree

    @property
    def _inner(self) -> LatentTree:
        return self._latent

    @cached_property
    def _cores(self) -> _core.Tensors:  # type: ignore[override]
        return self._core_layout.cores(self._latent._values)

    @property
    def _parameter_count(self) -> int:
        return self._latent._parameter_count

    @property
    def _ranks(self) -> Ints:
        return self._core_layout.ranks

    def _raw(self, rows: Rows) -> tuple[Floats, Floats]:
        logs = self._log_prob(rows)
        return (logs > -np.inf).astype(np.float64), logs

    def _truncated(self, ranks: Ints, tolerance: float) -> TTNS:
        # Even a rounding error in ℓ2 can be larger than a rare row's whole probability.
        if tolerance or (ranks < self._ranks).any():
            return super()._truncated(ranks, tolerance)
        report = self._truncation_report(self._ranks, np.zeros(self._tree.size), 0.0)
        return LatentNetwork(self._latent, self._core_layout, report)

    def _state(self) -> State:
        chained = np.array([self._core_layout.is_chained], dtype=np.int32)
        kind = np.frombuffer(self._latent._kind.encode(), np.uint8)
        return {**self._latent._state(), "latent_kind": kind, "chained": chained}
