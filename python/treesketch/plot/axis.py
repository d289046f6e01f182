"""One column along an axis: where its values go, how they are binned, and the ticks."""

from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import FuncFormatter, MaxNLocator

from treesketch._util.ragged import Floats
from treesketch.plot.canvas import SLANTED, plain_text, short
from treesketch.plot.observed import UNSEEN, Observed, is_number
from treesketch.table.units import NANOSECONDS

_MOST_LABELS = 11
_BINS = 30
# The share of each tail that is drawn at the edge, so that a wild cell does not flatten the rest.
_TAIL = 0.005


class ColumnAxis:
    """`real` and `drawn` hold each row's place on the axis, with NaN for a hole.

    Labels are at 0, 1, 2…, with the rare ones together at the last place.
    """

    def __init__(self, k: int, real: Observed, drawn: Observed) -> None:
        schema, numbers = real.schema, real.schema.numbers[k]
        self.name, self.is_number = short(schema.columns[k]), is_number(schema, k)
        self._family = numbers.unit.family if numbers else "number"
        self._is_whole = self._family == "number" and numbers is not None and numbers.is_whole
        self._step = 1.0
        values = np.concatenate([real.values(k), drawn.values(k)])
        known = ~np.isnan(values)
        if self.is_number:
            self._step = float(numbers.step * numbers.unit.tick) if numbers else 0.0
            self._step /= 1 if self._family == "number" else NANOSECONDS["D"]
            values, self.edges = _binned_numbers(values, self._step)
        else:
            values[known], self._ticks = _placed_labels(values[known], schema.labels[k] or ())
            self.edges = np.arange(-0.5, len(self._ticks))
        self.real, self.drawn = np.split(values, [real.source.size])

    def shares(self, places: Floats) -> Floats:
        """The share of the known cells in each bin."""
        known = places[~np.isnan(places)]
        return np.asarray(np.histogram(known, self.edges)[0] / max(len(known), 1))

    @property
    def mismatch(self) -> float:
        return float(np.abs(self.shares(self.real) - self.shares(self.drawn)).sum())

    def spread(self, places: Floats, generator: np.random.Generator) -> Floats:
        """Places for a scatter plot, in which rows with one value must not cover one another."""
        return places + self._step * generator.uniform(-0.35, 0.35, len(places))

    def mark(self, ax: Axes, which: Literal["x", "y"]) -> None:
        """Give one axis this column's name, range and ticks."""
        axis = ax.xaxis if which == "x" else ax.yaxis
        axis.set_label_text(self.name, **plain_text(9))
        margin = 0.02 * np.ptp(self.edges)
        ax.set(**{f"{which}lim": (self.edges[0] - margin, self.edges[-1] + margin)})
        ax.tick_params(which, labelsize=7)
        if not self.is_number:
            is_slanted = which == "x" and max(map(len, self._ticks)) * len(self._ticks) > 30
            slant = SLANTED if is_slanted else {}
            axis.set_ticks(range(len(self._ticks)), self._ticks, **slant, **plain_text(7))
        elif self._family == "date":
            locator = AutoDateLocator(minticks=2, maxticks=6)  # type: ignore[no-untyped-call]
            axis.set_major_locator(locator)
            axis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        else:
            axis.set_major_locator(MaxNLocator(4, integer=self._is_whole))
            if self._family != "number":
                axis.set_major_formatter(FuncFormatter(lambda days, _: f"{24 * days:g} h"))


def _binned_numbers(values: Floats, step: float) -> tuple[Floats, Floats]:
    """The values with their tails pulled in, and bins that each hold a whole number of steps."""
    known = values[~np.isnan(values)]
    low, high = np.quantile(known, [_TAIL, 1 - _TAIL], method="nearest") if known.size else (0, 0)
    width = (high - low) / _BINS or step or 1.0
    width = step * np.ceil(width / step) if step else width
    start = low - (step or width) / 2
    return values.clip(low, high), start + width * np.arange(int((high - start) / width) + 2)


def _placed_labels(codes: Floats, labels: tuple[object, ...]) -> tuple[Floats, list[str]]:
    """Each code's place, and the name of each place. The commonest labels keep their order."""
    present, at, counts = np.unique(codes.astype(int), return_inverse=True, return_counts=True)
    order = np.argsort(np.where(present == UNSEEN, 0, -counts), kind="stable")
    kept = np.sort(order[: min(_MOST_LABELS, np.count_nonzero(present != UNSEEN))])
    places = np.full(len(present), float(len(kept)))
    places[kept] = np.arange(len(kept))
    names = [short(labels[code], 14) for code in present[kept].tolist()]
    return places[at], names + ["(others)"] * (len(kept) < max(len(present), 1))
