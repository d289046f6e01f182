"""Careful NumPy versions of the library's jobs, on trees given as parent arrays."""

import numpy as np

from treesketch._util.ragged import Array, Floats, Ints

_BLOCK = 16_384


def gram_matrix(rows: Array, categories: int, weights: Floats | None = None) -> Array:
    """All pair counts by float32 BLAS: the bulk of Chow-Liu, without its information or tree."""
    width = rows.shape[1] * (categories - 1)
    total = np.zeros((width, width), np.float32)
    for start in range(0, len(rows), _BLOCK):
        block = rows[start : start + _BLOCK]
        if categories > 2:
            block = (block[:, :, None] == np.arange(1, categories, dtype=rows.dtype)).reshape(
                len(block), -1
            )
        block = block.astype(np.float32)
        if weights is not None:
            block *= np.sqrt(weights[start : start + _BLOCK, None], dtype=np.float32)
        total += block.T @ block
    return total


def markov_counts(
    rows: Array, neighbours: list[list[int]], categories: int, weights: Floats | None = None
) -> list[Array]:
    """Each node's table with its neighbours by `bincount`: a Markov fit without its solve."""
    tables = [np.zeros(categories ** (len(near) + 1)) for near in neighbours]
    dtype = np.min_scalar_type(max(map(len, tables)) - 1)
    for start in range(0, len(rows), _BLOCK):
        columns = np.ascontiguousarray(rows[start : start + _BLOCK].T, dtype=dtype)
        each = None if weights is None else weights[start : start + _BLOCK]
        for k, (near, table) in enumerate(zip(neighbours, tables, strict=True)):
            joint = columns[k].copy()
            for other in near:
                joint *= categories
                joint += columns[other]
            table += np.bincount(joint, each, len(table))
    return tables


def perturbative_sums(rows: Array, size: int, epsilon: float = 0.05) -> Floats:
    """The Z_k of a perturbative sketch of binary rows on a path, by float64 BLAS."""
    width = rows.shape[1]
    cores = (1 + epsilon * np.random.default_rng(0).random((width, 2, size, size))) / size
    sums = np.zeros((width, 2, size, size))
    for start in range(0, len(rows), 2048):
        columns = np.ascontiguousarray(rows[start : start + 2048].T)
        groups = [(np.flatnonzero(column == 0), np.flatnonzero(column)) for column in columns]
        below = np.ones((width, columns.shape[1], size))
        for k in range(width - 1, 0, -1):
            for value, group in enumerate(groups[k]):
                below[k - 1][group] = below[k].take(group, axis=0) @ cores[k, value].T
        above = np.ones_like(below[0])
        for k in range(width):
            for value, group in enumerate(groups[k]):
                arriving = above.take(group, axis=0)
                sums[k, value] += arriving.T @ below[k].take(group, axis=0)
                above[group] = arriving @ cores[k, value]
    return sums


def tree_log_prob(rows: Array, parents: Ints, tables: Floats) -> Floats:
    """`tables[k, parent's value, value]`; the root's rows are all alike."""
    categories = tables.shape[1]
    logs = np.log(tables).reshape(len(tables), -1)
    total = np.zeros(len(rows))
    for start in range(0, len(rows), _BLOCK):
        columns = np.ascontiguousarray(
            rows[start : start + _BLOCK].T, np.min_scalar_type(categories**2)
        )
        part = total[start : start + _BLOCK]
        for k, parent in enumerate(parents.tolist()):
            part += logs[k].take(columns[parent] * categories + columns[k])
    return total


def tree_log_prob_with_holes(rows: Array, parents: Ints, tables: Floats) -> Floats:
    """As above, with NaN summed out. Every parent must come before its children."""
    values = np.arange(tables.shape[1], dtype=rows.dtype)[:, None]
    total = np.zeros(len(rows))
    for start in range(0, len(rows), 4096):
        columns = np.ascontiguousarray(rows[start : start + 4096].T)[:, None]
        beliefs = ((columns == values) | np.isnan(columns)).astype(np.float64)
        for k in range(len(parents) - 1, 0, -1):
            beliefs[parents[k]] *= tables[k] @ beliefs[k]
        total[start : start + 4096] = np.log(tables[0, 0] @ beliefs[0])
    return total


def tree_sample(count: int, parents: Ints, tables: Floats, seed: int = 0) -> Array:
    """Column by column. Every parent must come before its children."""
    generator = np.random.default_rng(seed)
    bounds = np.ascontiguousarray(tables.cumsum(axis=2).transpose(0, 2, 1)[:, :-1], np.float32)
    columns = np.zeros((len(parents), count), np.uint8)
    for k, parent in enumerate(parents.tolist()):
        points = generator.random(count, np.float32)
        for bound in bounds[k]:
            columns[k] += points >= bound.take(columns[parent])
    return columns.T
