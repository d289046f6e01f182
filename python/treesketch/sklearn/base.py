"""What the estimators share: their parameters, input checks and the call to a fit."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from treesketch._util.arguments import Seed
from treesketch.model import Model
from treesketch.table import Categories, Continuous, Missing
from treesketch.table.source import is_dask


class DensityEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator that fits one treesketch model, `model_`, and asks it questions."""

    model_: Model

    def __init__(
        self,
        *,
        effort: float = 1,
        categories: Categories = None,
        continuous: Continuous = True,
        missing: Missing = "unobserved",
        random_state: Any = None,
        threads: int | None = None,
    ) -> None:
        self.effort = effort
        self.categories = categories
        self.continuous = continuous
        self.missing = missing
        self.random_state = random_state
        self.threads = threads

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags

    def _fit_keywords(self, sample_weight: Any, counts: Any) -> dict[str, Any]:
        """The keywords that every fit takes. With no `random_state`, a fit still repeats."""
        return {
            "categories": self.categories,
            "continuous": self.continuous,
            "missing": self.missing,
            "weights": as_vector(sample_weight),
            "counts": as_vector(counts),
            "seed": None if self.random_state is None else seed_of(self.random_state),
            "threads": self.threads,
        }

    def _checked(self, X: Any, *, reset: bool = False, streams: bool = False) -> Any:
        """scikit-learn's checks, without its conversions: they would lose each column's type.

        A Dask table is brought into memory, unless the caller `streams` it.
        """
        if not reset:
            check_is_fitted(self)
        if is_dask(X) and not streams:
            X = X.compute()
        if not is_frame(X) and not is_dask(X):
            X = np.array(X, dtype=object) if _has_text(X) else X
            array = check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
            X = X if np.ma.isMaskedArray(X) else array
        # A Dask frame's empty prototype has its names, and needs no pass over the rows.
        header = X._meta if is_dask(X) and is_frame(X._meta) else X
        validate_data(self, header, reset=reset, skip_check_array=True)
        return X


def is_frame(X: Any) -> bool:
    return bool(nw.dependencies.is_into_dataframe(X))


def as_vector(values: Any) -> Any:
    """One number for each row, as an array, unless Dask is to keep them with their rows."""
    return values if values is None or is_dask(values) else np.asarray(values)


def seed_of(random_state: Any) -> Seed:
    """As scikit-learn reads a `random_state`: None stands for NumPy's global generator."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31))
    seed: Seed = random_state
    return seed


def _has_text(X: Any) -> bool:
    """Whether NumPy would turn the numbers of nested lists into strings."""
    return isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US"
