"""How finely a fit sees its number columns. Every resolution keeps the same held-out rows."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from treesketch import _core
from treesketch.model.fitting import FitInput
from treesketch.structure.chow_liu import learn_tree
from treesketch.table import CellMap, InMemory, Rows, Schema, coarsened
from treesketch.table.binning import MOST_CELLS
from treesketch.table.links import coarse_codes, link_gain

# The numbers of cells that a plain table may have, and the nats that a cell must gain on a link.
_LEVELS, _CELL_COST = (4, 8, 16, 32), 1e-4
# The choice is made on this many rows and neighbouring columns, along a tree of this many cells.
_ROWS, _COLUMNS, _TREE_CELLS = 2**15, 64, 16
# Two columns keep a cell for each value if that gains this many nats a row on their link.
_EXACT_GAIN = 0.15


def fine_cells(fit: FitInput, most: int | Mapping[int, int] = MOST_CELLS) -> FitInput:
    """For tables that are smoothed along the order: at most so many cells for each quantity."""
    dataset = coarsened(fit.dataset, most)
    if dataset is fit.dataset:
        return fit
    valid = fit.valid and CellMap(fit.schema, dataset.schema).coarsen(fit.valid)
    return replace(fit, dataset=dataset, valid=valid)


def plain_cells(fit: FitInput) -> FitInput:
    """For plain tables: the cells with which a Chow-Liu tree best predicts rows left out of it."""
    quantities = fit.schema.quantities
    if all(numbers.size <= _LEVELS[0] for numbers in quantities.values()):
        return fit
    with fit.stopwatch.stage("cells"):
        links = _Links(fit)
        gains = {level: [links.gain(edge, level) for edge in links.edges] for level in _LEVELS}
        cost = _CELL_COST * len(links.edges)
        level = max(_LEVELS, key=lambda each: sum(gains[each]) - cost * each)
        limits = dict.fromkeys(quantities, level)
        for edge, gain in zip(links.edges, gains[level], strict=True):
            exact = [k for k in edge if k in quantities and quantities[k].has_cell_for_each_value]
            if exact and links.gain(edge, level, exact) > gain + _EXACT_GAIN:
                limits |= dict.fromkeys(exact, MOST_CELLS)
        return fine_cells(fit, limits)


def with_reals(fit: FitInput, positions: Collection[int]) -> FitInput:
    """With these columns of plain numbers as raw reals, for Gaussian leaves."""
    if not positions:
        return fit
    assert fit.encoded is not None
    labels = list(fit.schema.labels)
    for k in positions:
        labels[k] = None
    dataset, valid = fit.encoded(replace(fit.schema, labels=tuple(labels)))
    return replace(fit, dataset=dataset, valid=valid)


class _Links:
    """The edges of a Chow-Liu tree that touch a quantity, and what each gains at any resolution."""

    def __init__(self, fit: FitInput) -> None:
        schema = fit.schema
        middle = list(schema.quantities)[len(schema.quantities) // 2]
        first = max(min(middle - _COLUMNS // 2, len(schema.columns) - _COLUMNS), 0)
        columns = range(len(schema.columns))[first : first + _COLUMNS]
        rows = fit.split.training.sample(_ROWS, np.random.default_rng(0))
        cells, self._counts = rows.codes.unpack(), rows.counts
        self._coarse = cache(lambda k, most: coarse_codes(schema, k, cells[k], most))
        codes, sizes = zip(*(self._coarse(k, _TREE_CELLS) for k in columns), strict=True)
        window = Rows(_core.Codes(np.array(sizes), np.array(codes)), rows.weights)
        tree = learn_tree(InMemory(Schema.of_sizes(sizes), window), progress=False)
        pairs = first + np.stack([tree.parents[tree.children], tree.children], axis=1)
        self.edges = [(a, b) for a, b in pairs.tolist() if {a, b} & schema.quantities.keys()]

    def gain(self, edge: tuple[int, int], level: int, exact: Collection[int] = ()) -> float:
        first, second = (self._coarse(k, MOST_CELLS if k in exact else level) for k in edge)
        return link_gain(first, second, self._counts).mean
