"""Joint distributions of a few columns, and the information between two."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Floats, Ragged
from treesketch._util.runtime import require_memory
from treesketch.model.distribution import Distribution, repeated, with_codes
from treesketch.model.gaussian_cells import equal_mass_edges, masses_between
from treesketch.table import Rows

# Rows are built this many codes at a time.
_CODES_AT_ONCE = 2**22


def joint(model: Distribution, row: Rows, columns: list[int]) -> Floats:
    """The distribution of `columns` given one possible row, with an axis for each."""
    shape = model._schema.sizes[columns].tolist()
    cells = math.prod(map(float, shape))
    require_memory(32 * cells, f"a marginal of {len(shape)} columns", "Ask for fewer.")
    if not columns:
        return np.ones(())
    # The chain rule, with the largest column last. Scoring each cell instead would subtract
    # log-densities, which lose every digit when a given number is far out.
    last = int(np.lexsort((columns, shape))[-1])
    others = columns[:last] + columns[last + 1 :]
    of_others = joint(model, row, others)
    asked = np.array([columns[last]])
    of_last = np.concatenate([model._posteriors(rows, asked) for rows in _all_values(row, others)])
    product: Floats = of_others[..., None] * np.nan_to_num(of_last).reshape(*of_others.shape, -1)
    return np.moveaxis(product, -1, last)


def _all_values(row: Rows, columns: list[int]) -> Iterator[Rows]:
    """Copies of the row with every combination of values in the holes of `columns`, in pieces."""
    sizes, known = row.codes.sizes, row.codes.unpack()
    count, step = math.prod(sizes[columns].tolist()), max(64, _CODES_AT_ONCE // len(sizes))
    for start in range(0, count, step):
        numbers = np.arange(start, min(start + step, count))
        codes = np.repeat(known, len(numbers), axis=1)
        if columns:
            is_hole = known[columns] == sizes[columns, None]
            values = np.unravel_index(numbers, sizes[columns])
            codes[columns] = np.where(is_hole, values, known[columns])
        yield with_codes(repeated(row, len(numbers)), codes)


def mutual_information(model: Distribution, a: int, b: int) -> float:
    """Between the columns at two positions, in nats."""
    labels, blank = model._schema.labels, model._schema.blank(1)
    if a == b and labels[a] is None:
        return math.inf
    if a == b:
        table = np.diag(joint(model, blank, [a]))
    elif labels[a] is None or labels[b] is None:
        table = _joint_with_gaussian(model, *((a, b) if labels[a] is None else (b, a)))
    else:
        table = joint(model, blank, [a, b])
    return float(_core.table_information(Ragged.of_arrays([table]), np.array([len(table)]))[0])


def _joint_with_gaussian(model: Distribution, gaussian: int, other: int) -> Floats:
    blank = model._schema.blank(1)
    edges = equal_mass_edges(model, other) if model._schema.labels[other] is None else None
    table = []
    for low, high in pairwise(equal_mass_edges(model, gaussian).tolist()):
        given, log_probability = model._restricted({}, {gaussian: (low, high)})
        if edges is None:
            distribution = given._posteriors(blank, np.array([other]))
        else:
            distribution = masses_between(given, blank, other, edges)
        table.append(math.exp(log_probability) * distribution[0])
    return np.array(table)
