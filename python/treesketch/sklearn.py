"""The scikit-learn estimator. It needs the extra `treesketch[sklearn]`."""

from collections.abc import Callable
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from treesketch._util.arguments import Seed
from treesketch._util.ragged import Floats
from treesketch.latent import fit_graphical, fit_latent
from treesketch.model import Model
from treesketch.spn import fit_spn
from treesketch.table import Categories
from treesketch.ttns import fit_ttns

__all__ = ["TreeDensity"]

# Each method's function, and the estimator's parameters that it takes.
_METHODS: dict[str, tuple[Callable[..., Model], tuple[str, ...]]] = {
    "latent": (fit_latent, ("tree", "states", "trees")),
    "ttns": (fit_ttns, ("tree", "sketch", "rank")),
    "graphical": (fit_graphical, ("tree", "smoothing")),
    "spn": (fit_spn, ("trees", "smoothing")),
}


class TreeDensity(DensityMixin, BaseEstimator):  # type: ignore[misc]
    """A density estimator for tables of labels. The fitted treesketch model is `model_`.

    `method` picks `fit_latent`, `fit_ttns`, `fit_graphical` or `fit_spn`. That function gets the
    parameters that it knows and that are not None, so one grid can span several methods.

    A label that was not in the training rows is scored as a missing cell, so that a rare one does
    not fail a fold. Pass `categories` to have it scored as the unlikely label that it is.

    >>> rows = np.random.default_rng(0).integers(2, size=(1000, 1)).repeat(3, axis=1)
    >>> round(TreeDensity("graphical").fit(rows).score(rows), 1)
    -0.7
    """

    def __init__(
        self,
        method: str = "latent",
        *,
        tree: Any = None,
        states: int | None = None,
        trees: int | None = None,
        sketch: Any = None,
        rank: Any = None,
        smoothing: float | None = None,
        categories: Categories = None,
        random_state: Any = None,
        threads: int | None = None,
    ) -> None:
        self.method = method
        self.tree = tree
        self.states = states
        self.trees = trees
        self.sketch = sketch
        self.rank = rank
        self.smoothing = smoothing
        self.categories = categories
        self.random_state = random_state
        self.threads = threads

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Whole numbers in `sample_weight` repeat their rows; any others are relative weights."""
        if self.method not in _METHODS:
            raise ValueError(f"method is {self.method!r}; pass one of {list(_METHODS)}.")
        function, names = _METHODS[self.method]
        options = {name: value for name in names if (value := getattr(self, name)) is not None}
        if sample_weight is not None:
            given = np.asarray(sample_weight, dtype=np.float64)
            options["counts" if np.array_equal(given, given.round()) else "weights"] = given
        self.model_ = function(
            self._checked(X, reset=True),
            categories=self.categories,
            seed=_seed(self.random_state),
            threads=self.threads,
            **options,
        )
        return self

    def score_samples(self, X: Any) -> Floats:
        """The log-probability of each row, in nats."""
        check_is_fitted(self)
        return self.model_.log_prob(self._checked(X, reset=False), unknown="missing")

    def score(self, X: Any, y: None = None, sample_weight: Any = None) -> float:
        """The mean log-probability of the rows, in nats."""
        return float(np.average(self.score_samples(X), weights=sample_weight))

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Any:
        """Independent rows, in the kind of table that was fitted."""
        check_is_fitted(self)
        return self.model_.sample(n_samples, seed=_seed(random_state))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags

    def _checked(self, X: Any, *, reset: bool) -> Any:
        """scikit-learn's checks, without its conversions: they would lose each column's type."""
        is_frame = isinstance(nw.from_native(X, pass_through=True), nw.DataFrame)
        if not is_frame and not hasattr(X, "__dask_graph__"):
            array = check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
            X = X if isinstance(X, np.ndarray | list) else array
        return validate_data(self, X, reset=reset, skip_check_array=True)


def _seed(random_state: Any) -> Seed:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    seed: Seed = random_state
    return seed
