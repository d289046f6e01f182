"""A distribution whose primitives are those of another."""

from abc import abstractmethod
from collections.abc import Mapping

from treesketch._util.ragged import Floats, Ints
from treesketch.model.distribution import Distribution, Statistic
from treesketch.table import Rows


class Delegate(Distribution):
    """Passes every query on to `_inner`, which has the same schema."""

    @property
    @abstractmethod
    def _inner(self) -> Distribution:
        """The same distribution, in the form that answers queries."""

    @property
    def _may_be_zero(self) -> bool:
        return self._inner._may_be_zero

    def _log_prob(self, rows: Rows) -> Floats:
        return self._inner._log_prob(rows)

    def _posteriors(self, rows: Rows, columns: Ints) -> Floats:
        return self._inner._posteriors(rows, columns)

    def _leave_one_out(self, rows: Rows, columns: Ints) -> Floats:
        return self._inner._leave_one_out(rows, columns)

    def _complete(self, rows: Rows, seed: int) -> Rows:
        return self._inner._complete(rows, seed)

    def _fill(self, rows: Rows, columns: Ints) -> Rows:
        return self._inner._fill(rows, columns)

    def _mode(self, row: Rows) -> Rows:
        return self._inner._mode(row)

    def _restricted(
        self, weights: Mapping[int, Floats], ranges: Mapping[int, tuple[float, float]]
    ) -> tuple[Distribution, float]:
        return self._inner._restricted(weights, ranges)

    def _real_summary(
        self, rows: Rows, columns: Ints, statistic: Statistic, q: float = 0.5
    ) -> Floats:
        return self._inner._real_summary(rows, columns, statistic, q)

    def _real_means(self, rows: Rows) -> Floats:
        return self._inner._real_means(rows)
