"""The most probable completion of a row that has Gaussian columns."""

from __future__ import annotations

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Floats, Ints
from treesketch.model.distribution import Distribution, by_column, repeated, with_codes
from treesketch.model.mode_search import every_completion
from treesketch.spn.network import reals_of
from treesketch.table import Rows

# The search draws this many paths through the network, and climbs from the best few of their modes.
_PATHS, _CLIMBS = 1024, 8
_MOST_STEPS, _LEAST_GAIN = 100, 1e-10


def mode_with_gaussians(model: Distribution, circuit: _core.CompiledSpn, row: Rows) -> Rows:
    """The best completion that the search finds."""
    sizes = row.codes.sizes
    labels = np.flatnonzero(row.codes.unpack()[:, 0] == sizes)
    labels = np.setdiff1d(labels, model._schema.encoder.real_columns)
    starts = repeated(row, _PATHS)
    # Where the missing labels have few combinations, each one gets a path.
    if (codes := every_completion(row.codes.unpack(), sizes, labels)) is not None:
        starts = Rows.joined([starts, with_codes(repeated(row, codes.shape[1]), codes)])
    ends_codes, reals = circuit.complete(starts.codes, reals_of(starts), 0, True)
    ends = Rows(ends_codes, reals=reals)
    best = np.unique(-model._log_prob(ends), return_index=True)[1][:_CLIMBS]
    holes = np.flatnonzero(np.isnan(reals_of(row)[:, 0]))
    peaks = [_climb(model, ends.take(best[[i]]), labels, holes) for i in range(len(best))]
    return max(peaks, key=lambda peak: model._log_prob(peak)[0])


def _climb(model: Distribution, row: Rows, labels: Ints, holes: Ints) -> Rows:
    """Move cells to their modes given the others. `holes` counts among the Gaussian columns."""
    real_columns = np.array(model._schema.encoder.real_columns)[holes]
    for _ in range(_MOST_STEPS):
        chances = by_column(model._leave_one_out(row, labels), row.codes.sizes[labels])
        modes = model._real_summary(row, real_columns, "mode")[0]
        trials = _trials(row, labels, np.array([each.argmax() for each in chances]), holes, modes)
        scores = np.nan_to_num(model._log_prob(trials), nan=-np.inf)
        if not scores.max() > scores[0] + _LEAST_GAIN:
            break
        row = trials.take(scores.argmax(axis=0, keepdims=True))
    return row


def _trials(row: Rows, labels: Ints, new_codes: Ints, holes: Ints, new_reals: Floats) -> Rows:
    """The row itself, then with each change alone, then with all changes."""
    moved = new_codes != row.codes.unpack()[labels, 0]
    labels, new_codes = labels[moved], new_codes[moved]
    trials = repeated(row, len(labels) + len(holes) + 2)
    codes, reals = trials.codes.unpack(), reals_of(trials)
    codes[labels, 1 + np.arange(len(labels))] = codes[labels, -1] = new_codes
    reals[holes, 1 + len(labels) + np.arange(len(holes))] = reals[holes, -1] = new_reals
    return with_codes(trials, codes)
