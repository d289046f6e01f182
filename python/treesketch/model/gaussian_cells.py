"""Cells for a Gaussian column, which has none of its own, where an answer needs some."""

import numpy as np

from treesketch._util.ragged import Floats
from treesketch.model.distribution import Distribution, pieces, with_values
from treesketch.table import Rows

_CELLS = 64


def equal_mass_edges(model: Distribution, column: int) -> Floats:
    """The edges of cells that are equally likely, from -inf to inf."""
    blank, columns = model._schema.blank(1), np.array([column])
    inner = [model._real_summary(blank, columns, "quantile", i / _CELLS) for i in range(1, _CELLS)]
    return np.concatenate([[-np.inf], np.ravel(inner), [np.inf]])


def masses_between(model: Distribution, rows: Rows, column: int, edges: Floats) -> Floats:
    """The chance that the column lies between each two edges, given each row's other cells."""
    below = np.tile(1.0 * (edges > 0), (rows.size, 1))  # This is right at infinite edges.
    finite = np.flatnonzero(np.isfinite(edges))
    for where, piece in pieces(rows, len(edges) * len(model._schema.columns)):
        copies = piece.take(np.repeat(np.arange(piece.size), len(finite)))
        at_edges = with_values(model._schema, copies, column, np.tile(edges[finite], piece.size))
        shares = model._real_summary(at_edges, np.array([column]), "cdf")
        below[where, finite] = shares.reshape(piece.size, len(finite))
    masses: Floats = np.maximum(np.diff(below), 0.0)
    return masses
