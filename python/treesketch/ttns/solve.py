"""From summed sketches to cores: by the paper's algorithm, or by whitening."""

import inspect
import traceback
import warnings
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from treesketch import _core
from treesketch._util.edge_map import EdgeMap
from treesketch._util.ragged import Floats, Ints, Ragged
from treesketch.sketches.base import EdgeMoments, Projector, Sketches
from treesketch.structure.tree import Tree
from treesketch.table import Schema
from treesketch.table.labels import listed

#: Canonical correlations are kept above this many times the noise, where nothing is held out.
DEFAULT_MARGIN = 1.4


class RankWarning(UserWarning):
    """A rank was asked for that the data cannot tell from noise."""


class Solution(NamedTuple):
    """Cores, and for each edge the spectrum that its rank was cut from."""

    cores: _core.Tensors
    spectra: Ragged
    noise: Floats | None = None

    def cut(self, margin: float) -> "Solution":
        """A whitened solution with only the correlations above `margin` times the noise."""
        assert self.noise is not None
        ranks = np.minimum(count_above(self.spectra, margin * self.noise), self.cores.below)
        return self._replace(cores=self.cores.slice(0, ranks, ranks))

    def findings(self, tree: Tree, schema: Schema) -> dict[str, Any]:
        (starts, values), ranks = self.spectra, self.cores.below
        with np.errstate(divide="ignore"):
            conditioning = values[starts[:-1]] / values[starts[:-1] + ranks - 1]
        return edge_findings(
            tree,
            schema,
            ranks=ranks.tolist(),
            spectra=self.spectra.split(),
            conditioning=conditioning.tolist(),
        )


def edge_findings(tree: Tree, schema: Schema, **findings: list[Any]) -> dict[str, Any]:
    """Report entries by edge, from lists that have a value for each node's edge to its parent."""
    edges, root = tree.edges(schema.columns), tree.root
    return {
        name: EdgeMap(zip(edges, values[:root] + values[root + 1 :], strict=True))
        for name, values in findings.items()
    }


def count_above(spectra: Ragged, levels: Floats) -> Ints:
    """How many of each edge's values exceed its level; at least 1."""
    above = spectra.values > np.repeat(levels, spectra.lengths)
    counts: Ints = np.maximum(1, np.add.reduceat(above, spectra.starts[:-1], dtype=np.int32))
    return counts


def solve_as_published(sketches: Sketches, ranks: Ints, threshold: float | None) -> Solution:
    """Algorithm 3 forms the systems (equations 13 and 17), and equation 21 then gives the cores."""
    with np.errstate(over="ignore"):
        levels = threshold * np.exp(-sketches.log_scales) if threshold else 0.0
    maps, _, spectra = _core.form_systems(
        sketches.nodes, sketches.edges, ranks, np.broadcast_to(levels, len(ranks))
    )
    return Solution(sketches.nodes.project(maps), Ragged(*spectra))


def solve_whitened(
    moments: EdgeMoments, project: Projector, rows: float, caps: Ints, margin: float
) -> Solution:
    """Keep each edge's significant canonical correlations, in whose basis A_k is the identity."""
    (maps, ranks, spectra), noise = _core.whiten(*moments, caps, rows, margin)
    return Solution(project(maps, ranks), Ragged(*spectra), noise)


def correlations(moments: EdgeMoments, rows: float) -> tuple[Ragged, Floats]:
    """Each edge's canonical correlations, after a 1 for the constant, and their noise level."""
    (_, _, spectra), noise = _core.whiten(*moments, np.ones(len(moments.below)), rows, 0.0)
    return Ragged(*spectra), noise


def warn_of_unsupported(
    ranks: Ints, moments: EdgeMoments, rows: float, tree: Tree, schema: Schema
) -> None:
    supported = count_above(*correlations(moments, rows))
    excess = np.flatnonzero((ranks > supported)[tree.children]).tolist()
    if excess:
        names = tree.edges(schema.columns)
        first = tree.children[excess[0]]
        warnings.warn(
            f"the data cannot support the rank on the edges {listed([names[i] for i in excess])}: "
            f"the first has rank {ranks[first]} and {supported[first]} above the noise. "
            "It is fitted as asked, and its error may be large. Lower rank=, or leave it out.",
            RankWarning,
            stacklevel=_frames_to_caller(),
        )


def _frames_to_caller() -> int:
    """The `stacklevel` of the user's own line, which lies at another depth for each kind of fit."""
    modules = (
        frame.f_globals.get("__name__", "")
        for frame, _ in traceback.walk_stack(inspect.currentframe())
    )
    return len(list(takewhile(lambda name: name.startswith("treesketch."), modules)))
