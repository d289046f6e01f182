"""Number columns in cells, presented as raw reals, so that they can be mixed with Gaussian ones."""

from collections.abc import Mapping

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Floats, Ints
from treesketch.model.distribution import Distribution, Statistic, by_column, peak_weights, pieces
from treesketch.table import Numbers, Rows, Schema, between
from treesketch.table.parts import Part
from treesketch.table.within import Within

Ranges = Mapping[int, tuple[float, float]]


def with_reals_of(schema: Schema, inner: Distribution) -> Distribution:
    """The same distribution over values, on a schema in which more columns are real."""
    same = schema.encoder.real_columns == inner._schema.encoder.real_columns
    return inner if same else AsReals(schema, inner, {})


def has_density(numbers: Numbers | None) -> bool:
    """Whether a column's scores are all densities of plain numbers, as a Gaussian's are."""
    if numbers is None or numbers.kind != "quantity" or numbers.unit.kind != "number":
        return False
    return not numbers.is_whole and bool(numbers.step or (numbers.starts < numbers.ends).all())


class AsReals(Distribution):
    """`inner` has cells for some real columns of `schema`, and is already confined to `ranges`."""

    def __init__(self, schema: Schema, inner: Distribution, ranges: Ranges) -> None:
        self._schema, self._inner, self._ranges = schema, inner, ranges
        own, reals = inner._schema, schema.encoder.real_columns
        self._place = {k: place for place, k in enumerate(reals)}
        self._gaussian_places = [self._place[k] for k in own.encoder.real_columns]
        self._numbers = {k: own.quantities[k] for k in reals if own.labels[k] is not None}
        self._within: dict[int, Within] = {
            k: (k in ranges and own.condition(k, between(*ranges[k])).within) or numbers.within
            for k, numbers in self._numbers.items()
        }

    def _in_cells(self, rows: Rows) -> Rows:
        """The rows as `inner` reads them, with their scores within cells."""
        reals, codes = np.asarray(rows.reals), rows.codes.unpack().astype(np.uint16)
        log_within = np.zeros(rows.size)
        for k, numbers in self._numbers.items():
            values = reals[self._place[k]]
            codes[k], scores = numbers.encode(Part(values))
            if k in self._ranges:
                shares, (low, high) = np.append(self._within[k].weights, 1.0), self._ranges[k]
                scores = scores - np.log(np.where(shares > 0, shares, 1.0))[codes[k]]
                scores[(values < low) | (values > high)] = -np.inf
            log_within += np.where(np.isnan(values), 0.0, scores)
        gaussian = reals[self._gaussian_places] if self._gaussian_places else None
        cells = _core.Codes(self._inner._schema.sizes, codes)
        return Rows(cells, reals=gaussian, log_within=log_within)

    def _completed(self, rows: Rows, cells: Rows, generator: np.random.Generator | None) -> Rows:
        """`rows` filled from `cells`. Values are drawn in them, or else are their likeliest."""
        codes, fills = cells.codes.unpack(), np.empty_like(rows.reals)
        if self._gaussian_places:
            fills[self._gaussian_places] = cells.reals
        for k, within in self._within.items():
            # An impossible row may be in a cell that has nothing to draw.
            own = np.where(within.weights[codes[k]] > 0, codes[k], within.cells[0])
            positions = within.draw(own, generator) if generator else within.peaks[0][own]
            fills[self._place[k]], codes[k] = self._numbers[k].part(positions).values, 0
        known = np.asarray(rows.reals)
        reals = np.where(np.isnan(known), fills, known)
        return Rows(_core.Codes(self._schema.sizes, codes), reals=reals)

    def _log_prob(self, rows: Rows) -> Floats:
        cells = self._in_cells(rows)
        return cells.scored(self._inner._log_prob(cells))

    def _posteriors(self, rows: Rows, columns: Ints) -> Floats:
        return self._inner._posteriors(self._in_cells(rows), columns)

    def _leave_one_out(self, rows: Rows, columns: Ints) -> Floats:
        return self._inner._leave_one_out(self._in_cells(rows), columns)

    def _complete(self, rows: Rows, seed: int) -> Rows:
        drawn = self._inner._complete(self._in_cells(rows), seed)
        return self._completed(rows, drawn, np.random.default_rng([seed, 1]))

    def _fill(self, rows: Rows, columns: Ints) -> Rows:
        codes = rows.codes.unpack()
        codes[columns] = self._inner._fill(self._in_cells(rows), columns).codes.unpack()[columns]
        return rows._replace(codes=_core.Codes(self._schema.sizes, codes))

    def _mode(self, row: Rows) -> Rows:
        weights = {
            k: peak_weights(numbers, self._within[k]) for k, numbers in self._numbers.items()
        }
        peaked, _ = self._inner._restricted(weights, {})
        return self._completed(row, peaked._mode(self._in_cells(row)), None)

    def _restricted(
        self, weights: Mapping[int, Floats], ranges: Ranges
    ) -> tuple[Distribution, float]:
        weights, narrowed = dict(weights), dict(self._ranges)
        for k in ranges.keys() & self._numbers.keys():
            old, (low, high) = self._within[k].weights, narrowed.get(k, ranges[k])
            narrowed[k] = max(low, ranges[k][0]), min(high, ranges[k][1])
            new = self._inner._schema.condition(k, between(low, high), between(*ranges[k])).weights
            weights[k] = new / np.where(old > 0, old, 1.0)
        gaussian = {k: ends for k, ends in ranges.items() if k not in self._numbers}
        inner, log_probability = self._inner._restricted(weights, gaussian)
        if log_probability == -np.inf:
            return self, -np.inf
        return AsReals(self._schema, inner, narrowed), log_probability

    def _real_summary(
        self, rows: Rows, columns: Ints, statistic: Statistic, q: float = 0.5
    ) -> Floats:
        cells, summary = self._in_cells(rows), np.empty((rows.size, len(columns)))
        has_cells = np.isin(columns, list(self._numbers))
        if not has_cells.all():
            summary[:, ~has_cells] = self._inner._real_summary(
                cells, columns[~has_cells], statistic, q
            )
        sizes = self._inner._schema.sizes[columns[has_cells]]
        for where, piece in pieces(cells, 4 * sizes.sum()) if has_cells.any() else ():
            parts = by_column(self._inner._leave_one_out(piece, columns[has_cells]), sizes)
            for i, chances in zip(np.flatnonzero(has_cells), parts, strict=True):
                values = np.asarray(rows.reals)[self._place[columns[i]], where]
                with np.errstate(invalid="ignore", divide="ignore"):  # For impossible rows.
                    summary[where, i] = self._statistic(columns[i], chances, values, statistic, q)
        return summary

    def _statistic(
        self, column: int, chances: Floats, values: Floats, statistic: Statistic, q: float
    ) -> Floats:
        numbers, within = self._numbers[column], self._within[column]
        if statistic == "surprise":
            return -np.log(numbers.chance_no_likelier(Part(values), chances))
        if statistic == "quantile":
            return numbers.quantile(chances, q, within)
        if statistic != "cdf":
            return np.asarray(getattr(numbers, statistic)(chances, within))
        # A value on a step stands for the half step on either side of it.
        margin = 0.5 if numbers.step else 0.0
        lows, highs = (
            numbers.part(ends).values for ends in (within.lows - margin, within.highs + margin)
        )
        passed = np.clip((values[:, None] - lows) / np.maximum(highs - lows, 1e-300), 0, 1)
        masses = chances[:, within.cells] * (within.shares / within.weights[within.cells])
        return np.asarray((masses * passed).sum(axis=1))
