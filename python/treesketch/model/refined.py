"""A distribution on finer cells than its own, so that it can be mixed with one that has them."""

from collections.abc import Mapping

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Floats, Ints, starts_of
from treesketch.model.distribution import Distribution, Statistic, by_column
from treesketch.table import CellMap, Rows, Schema


def on_cells_of(schema: Schema, coarse: Distribution) -> Distribution:
    """The same distribution over values, on a schema that splits some of its cells."""
    cells = CellMap(schema, coarse._schema)
    return Refined(schema, coarse, cells) if cells.columns else coarse


class Refined(Distribution):
    """Given its coarse cell, each fine cell is independent of all else."""

    def __init__(self, schema: Schema, coarse: Distribution, cells: CellMap) -> None:
        self._schema, self._coarse, self._cells = schema, coarse, cells

    @property
    def _may_be_zero(self) -> bool:
        return self._coarse._may_be_zero or not all(map(np.all, self._cells.shares.values()))

    def _coarsened(self, rows: Rows) -> Rows:
        return rows._replace(codes=self._cells.coarsen_codes(rows.codes)[0])

    def _log_prob(self, rows: Rows) -> Floats:
        codes, log_shares = self._cells.coarsen_codes(rows.codes)
        return self._coarse._log_prob(rows._replace(codes=codes)) + log_shares

    def _split(self, distributions: Floats, columns: Ints) -> Floats:
        """Distributions over coarse cells, side by side, as those over the fine ones."""
        sizes = self._coarse._schema.sizes[columns]
        sources, shares = [np.empty(0, np.int64)], [np.empty(0)]
        for k, start, size in zip(columns.tolist(), starts_of(sizes)[:-1], sizes, strict=True):
            sources.append(start + self._cells.groups.get(k, np.arange(size)))
            shares.append(self._cells.shares.get(k, np.ones(size)))
        return distributions.take(np.concatenate(sources), axis=1) * np.concatenate(shares)

    def _posteriors(self, rows: Rows, columns: Ints) -> Floats:
        result = self._split(self._coarse._posteriors(self._coarsened(rows), columns), columns)
        sizes, codes = self._schema.sizes[columns], rows.codes.unpack()
        for k, part in zip(columns.tolist(), by_column(result, sizes), strict=True):
            if k in self._cells.groups:
                known = np.flatnonzero(codes[k] < part.shape[1])
                totals, part[known] = part[known].sum(axis=1), 0
                part[known, codes[k, known]] = totals
        return result

    def _leave_one_out(self, rows: Rows, columns: Ints) -> Floats:
        return self._split(self._coarse._leave_one_out(self._coarsened(rows), columns), columns)

    def _complete(self, rows: Rows, seed: int) -> Rows:
        drawn = self._coarse._complete(self._coarsened(rows), seed)
        return self._cells.refine(drawn, rows, np.random.default_rng(seed))

    def _fill(self, rows: Rows, columns: Ints) -> Rows:
        return self._in_likeliest_cells(self._coarse._fill(self._coarsened(rows), columns), rows)

    def _mode(self, row: Rows) -> Rows:
        largest = {k: self._cells.shares[k][self._likeliest(k)] for k in self._cells.columns}
        peaked, _ = self._coarse._restricted(largest, {})
        return self._in_likeliest_cells(peaked._mode(self._coarsened(row)), row)

    def _likeliest(self, column: int) -> Ints:
        """The fine cell with the largest share of each coarse one."""
        groups = self._cells.groups[column]
        return np.lexsort((-self._cells.shares[column], groups))[
            starts_of(np.bincount(groups))[:-1]
        ]

    def _in_likeliest_cells(self, filled: Rows, rows: Rows) -> Rows:
        """The rows, with each hole that has a coarse cell in `filled` at its likeliest part."""
        sizes, codes = self._schema.sizes, rows.codes.unpack()
        fills = filled.codes.unpack().astype(np.uint16)
        for k in self._cells.columns:
            fills[k] = np.append(self._likeliest(k), sizes[k])[fills[k]]
        return Rows(
            _core.Codes(sizes, np.where(codes == sizes[:, None], fills, codes)), reals=filled.reals
        )

    def _real_summary(
        self, rows: Rows, columns: Ints, statistic: Statistic, q: float = 0.5
    ) -> Floats:
        return self._coarse._real_summary(self._coarsened(rows), columns, statistic, q)

    def _restricted(
        self, weights: Mapping[int, Floats], ranges: Mapping[int, tuple[float, float]]
    ) -> tuple[Distribution, float]:
        coarse_weights, shares = dict(weights), {}
        for k in weights.keys() & self._cells.groups.keys():
            groups, old = self._cells.groups[k], self._cells.shares[k]
            coarse_weights[k] = np.bincount(groups, old * weights[k]).astype(np.float64)
            totals = coarse_weights[k][groups]
            shares[k] = np.divide(old * weights[k], totals, out=old.copy(), where=totals > 0)
        coarse, log_probability = self._coarse._restricted(coarse_weights, ranges)
        return Refined(self._schema, coarse, self._cells.with_shares(shares)), log_probability
