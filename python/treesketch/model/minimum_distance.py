"""The minimum-distance choice among models (behind Theorem 16 of Aden-Ali and Ashtiani)."""

import numpy as np

from treesketch._util.ragged import Floats
from treesketch._util.runtime import require_memory
from treesketch.model.aligned import AlignedModels, CommonRows
from treesketch.table import Rows

_MOST_ENUMERATED_SCORES = 2**22


def nearest_candidate(
    space: AlignedModels, data: Rows | CommonRows, samples: int, generator: np.random.Generator
) -> int:
    """The index of the model whose largest gap on its Scheffé sets is smallest."""
    common = data if isinstance(data, CommonRows) else CommonRows(data, {})
    rows = common.rows
    if rows.size == 0 or rows.codes.any_missing:
        raise ValueError("data must have rows, and no missing cells; drop the incomplete rows.")
    count = len(space.models)
    enumerated = space.size * count <= _MOST_ENUMERATED_SCORES
    if enumerated:
        frequencies = np.bincount(space.numbers_of(rows), minlength=int(space.size)) / rows.size
        logs = _scores(space, space.rows_numbered(0, int(space.size)))
    else:
        require_memory(
            17.0 * count * (rows.size + samples), "the candidates' scores", "Use fewer rows."
        )
        frequencies, logs = np.full(rows.size, 1 / rows.size), _scores(space, common)
    gaps = np.empty(count)
    for index in range(count):
        sets = _scheffe_sets(logs, index)
        if enumerated:
            masses = sets @ np.exp(logs[index])
        else:
            draws = space.sample(index, samples, generator)
            masses = _scheffe_sets(_scores(space, draws), index).mean(axis=1)
        gaps[index] = np.abs(masses - sets @ frequencies).max(initial=0)
    return int(gaps.argmin())


def _scores(space: AlignedModels, rows: CommonRows) -> Floats:
    return np.array([space.log_prob(index, rows) for index in range(len(space.models))])


def _scheffe_sets(logs: Floats, index: int) -> Floats:
    """For each pair i < j that includes `index`, the indicator of the rows where f_i > f_j."""
    own = logs[index]
    return np.concatenate([logs[:index] > own, own > logs[index + 1 :]], dtype=np.float64)
