"""How badly each cell fits the rest of its row, on a scale that suits a search for outliers.

A density is a poor guide there: it rewards a frequent value and a narrow mode, however odd the row.
So each number's distribution, given the row's other cells, is blurred by half the column's spread.
"""

import numpy as np

from treesketch._util.ragged import Floats
from treesketch.model import Model, scores
from treesketch.model.distribution import by_column, pieces
from treesketch.table import Numbers, Schema
from treesketch.table.parts import Part
from treesketch.table.positions import moved
from treesketch.table.source import Source

# In standard deviations. Less sees finer rules between columns, and more noise.
_BLUR = 0.5
# The share of each tail that is pulled in first, so that a wild cell does not widen the blur.
_CLIPPED = 0.005


def blur_widths(schema: Schema, source: Source) -> dict[int, float]:
    """For each number column, the blur's standard deviation."""
    widths = {}
    for k in [*_in_cells(schema), *schema.encoder.real_columns]:
        values = _floats(schema.numbers[k], source.part(k))
        known = values[~np.isnan(values)]
        clipped = known.clip(*np.quantile(known, [_CLIPPED, 1 - _CLIPPED], method="nearest"))
        widths[k] = _BLUR * float(clipped.std() or known.std() or 1.0)
    return widths


def misfits(model: Model, source: Source, widths: dict[int, float]) -> Floats:
    """A (columns, rows) array in nats, with NaN for a hole. A label has its `surprise`."""
    schema = model._schema
    rows = schema.encode(source, "rare")
    has_labels = len(widths) < len(schema.columns)
    cells = (
        scores.surprise(model, source, rows) if has_labels else np.empty((len(widths), rows.size))
    )
    values = {k: _floats(schema.numbers[k], source.part(k)) for k in widths}
    if moments := {k: _cell_moments(numbers) for k, numbers in _in_cells(schema).items()}:
        columns = np.array(list(moments))
        for where, piece in pieces(rows, schema.sizes[columns].sum()):
            parts = by_column(model._leave_one_out(piece, columns), schema.sizes[columns])
            for (k, (means, stds)), chances in zip(moments.items(), parts, strict=True):
                own = chances[:, : len(means)]  # Without a hole that is an outcome.
                cells[k, where] = _blurred(values[k][where], own, means, stds, widths[k])
    for k in schema.encoder.real_columns:
        means, stds = (model._real_summary(rows, np.array([k]), name) for name in ("mean", "std"))
        cells[k] = _blurred(values[k], np.ones_like(means), means, stds, widths[k])
    return cells


def _in_cells(schema: Schema) -> dict[int, Numbers]:
    """The number columns that are neither Gaussian nor fitted as labels."""
    pairs = enumerate(zip(schema.numbers, schema.labels, strict=True))
    return {k: own for k, (own, labels) in pairs if labels and own and own.kind != "labels"}


def _blurred(values: Floats, chances: Floats, means: Floats, stds: Floats, width: float) -> Floats:
    """-log of each value's density, per `width`, under a blurred mixture of Gaussians."""
    variances = 1 + (stds / width) ** 2
    distances = np.clip((values[:, None] - means) / width, -1e100, 1e100)
    with np.errstate(divide="ignore"):
        logs = np.log(chances) - (distances**2 / variances + np.log(variances)) / 2
    peaks = logs.max(axis=1)
    return np.asarray(-peaks - np.log(np.exp(logs - peaks[:, None]).sum(axis=1)))


def _cell_moments(numbers: Numbers) -> tuple[Floats, Floats]:
    """Each cell's mean and standard deviation, in the unit of `_floats`."""
    offsets, variances = numbers.within.moments
    means = _floats(numbers, numbers.part(moved(numbers.within.centre, offsets)))
    return means, np.sqrt(variances) * (numbers.step or 1) / numbers.grid.scale


def _floats(numbers: Numbers | None, part: Part) -> Floats:
    return part.as_numbers(numbers.grid.input_unit if numbers else None).as_floats()
