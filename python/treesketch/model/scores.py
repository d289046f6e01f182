"""How likely rows are, and how surprising their cells."""

from collections.abc import Iterator

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Floats, Ints
from treesketch.model.distribution import Distribution, by_column, pieces
from treesketch.table import Rows
from treesketch.table.source import Source

# An unseen label gets this share of the chance of the rarest seen one.
_UNSEEN_SHARE = 0.5


def log_prob(model: Distribution, rows: Rows) -> Floats:
    """The score of the rows' values: of their cells, within those, and of any rare labels."""
    scores = rows.scored(model._log_prob(rows))
    for _, picked, log_chances in _unseen_labels(model, rows):
        scores[picked] += log_chances
    return scores


def surprise(model: Distribution, source: Source, rows: Rows) -> Floats:
    """For each column and row, -log of the chance of a value no likelier than the cell's."""
    schema = model._schema
    discrete = model._discrete_positions()
    surprises = np.empty((len(schema.columns), rows.size))
    ends = np.zeros(len(schema.columns), dtype=np.int64)
    ends[discrete] = schema.sizes[discrete].cumsum()
    numbers = [k for k, found in enumerate(schema.numbers) if found and schema.labels[k]]
    for where, piece in pieces(rows, schema.sizes.sum()):
        distributions = model._leave_one_out(piece, discrete)
        distributions[:, ends[schema.columns_with_holes] - 1] = 0  # Only values are compared.
        surprises[discrete, where] = _core.surprises(piece.codes, discrete, distributions)
        for k in numbers:
            own = distributions[:, ends[k] - schema.sizes[k] : ends[k]]
            with np.errstate(invalid="ignore"):  # The other cells may be impossible.
                chances = schema.chance_no_likelier(k, source.take(where), own)
            surprises[k, where] = np.where(chances > 1 - 1e-12, 0.0, -np.log(chances))
    if reals := schema.encoder.real_columns:
        surprises[reals] = model._real_summary(rows, np.array(reals), "surprise").T
    for k, picked, log_chances in _unseen_labels(model, rows):
        surprises[k, picked] = -log_chances
    if schema.columns_with_holes:
        surprises[schema.holes(source)] = np.nan
    return surprises


def _unseen_labels(model: Distribution, rows: Rows) -> Iterator[tuple[int, Ints, Floats]]:
    """Each column with labels that count as rare, their rows, and their log-chances."""
    if rows.unseen is None:
        return
    columns = np.flatnonzero(rows.unseen.any(axis=1))
    affected = np.flatnonzero(rows.unseen.any(axis=0))
    sizes = model._schema.sizes[columns]
    for where, piece in pieces(rows.take(affected), sizes.sum()):
        parts = by_column(model._posteriors(piece, columns), sizes)
        for k, distributions in zip(columns.tolist(), parts, strict=True):
            is_unseen = rows.unseen[k, affected[where]]
            chances = distributions[is_unseen]
            rarest = chances.min(axis=1, where=chances > 0, initial=1.0)
            yield k, affected[where][is_unseen], np.log(rarest) + np.log(_UNSEEN_SHARE)
