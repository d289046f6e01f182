"""The classifier and the regressor, which model the target as one more column."""

from collections.abc import Mapping
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from treesketch._util.arguments import real_number
from treesketch._util.ragged import Array, Floats
from treesketch.automatic import fit
from treesketch.model.prediction import Prediction
from treesketch.sklearn.base import DensityEstimator, is_frame
from treesketch.sklearn.docstrings import documented
from treesketch.table import Column


class _Supervised(DensityEstimator):
    """The target is the last column of `model_`."""

    def _target(self, y: Any, dtype: type | None) -> Array:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        values = check_array(y, ensure_2d=False, dtype=dtype, input_name="y", estimator=self)
        target: Array = column_or_1d(values, warn=True)
        return target

    def _fit(self, X: Any, y: Array, classes: int | None, keywords: dict[str, Any]) -> Self:
        """`y` holds the codes of so many `classes`, or else numbers."""
        table, (*features, target) = _with_target(X, y)
        categories, continuous = self.categories, self.continuous
        if categories is not None and not isinstance(categories, Mapping):
            categories = dict.fromkeys(features, range(categories))
        if classes is not None:
            categories = {**(categories or {}), target: range(classes)}
        elif continuous is not True:
            continuous = [
                *([] if continuous is None or continuous is False else continuous),
                target,
            ]
        keywords |= {"categories": categories, "continuous": continuous}
        self.model_ = fit(table, self.effort, **keywords)
        return self

    def _prediction(self, X: Any) -> Prediction:
        rows = self._checked(X)
        return self.model_.predict(self.model_.columns[-1], rows, unknown="rare")


@documented
class DensityClassifier(ClassifierMixin, _Supervised):  # type: ignore[misc]
    """Predict a class from one joint model of the features and the class.

    Parameters
    ----------
    {effort}
    {categories}
    {numeric}
    {missing}
    {random_state}
    {threads}

    Examples
    --------
    >>> X, y = [["sun", 25], ["snow", -5]] * 50, ["swim", "ski"] * 50
    >>> DensityClassifier().fit(X, y).predict([["snow", None]]).tolist()
    ['ski']
    """

    @documented
    def fit(self, X: Any, y: Any, sample_weight: Any = None, counts: Any = None) -> Self:
        """Fit the model. Its last column is each row's position in `classes_`.

        Parameters
        ----------
        {X}
        y : array
            Each row's class.
        {row_weights}

        Returns
        -------
        {self}
        """
        rows, target = self._checked(X, reset=True), self._target(y, None)
        check_classification_targets(target)
        self.classes_, codes = np.unique(target, return_inverse=True)
        return self._fit(rows, codes, len(self.classes_), self._fit_keywords(sample_weight, counts))

    @documented
    def predict_proba(self, X: Any) -> Floats:
        """Compute each class's probability, given each row's known cells.

        Parameters
        ----------
        {X}

        Returns
        -------
        numpy.ndarray
            A (rows, classes) array, in the order of `classes_`.
        """
        return self._prediction(X).probabilities

    @documented
    def predict(self, X: Any) -> Array:
        """Find each row's most probable class.

        Parameters
        ----------
        {X}

        Returns
        -------
        numpy.ndarray
            One of `classes_` for each row.
        """
        best = self.predict_proba(X).argmax(axis=1)
        classes: Array = self.classes_[best]
        return classes


@documented
class DensityRegressor(RegressorMixin, _Supervised):  # type: ignore[misc]
    """Predict a number, and an interval for it, from one joint model of the features and target.

    Parameters
    ----------
    {effort}
    {categories}
    {numeric}
    {missing}
    {random_state}
    {threads}

    Examples
    --------
    >>> X = np.random.default_rng(0).random((2000, 1))
    >>> DensityRegressor().fit(X, 10 * X[:, 0]).predict([[0.3]]).round().tolist()
    [3.0]
    """

    @documented
    def fit(self, X: Any, y: Any, sample_weight: Any = None, counts: Any = None) -> Self:
        """Fit the model. Its last column is the target.

        Parameters
        ----------
        {X}
        y : array of numbers
            Each row's target.
        {row_weights}

        Returns
        -------
        {self}
        """
        rows, target = self._checked(X, reset=True), self._target(y, np.float64)
        return self._fit(rows, target, None, self._fit_keywords(sample_weight, counts))

    @documented
    def predict(self, X: Any, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """Compute the target's mean, given each row's known cells.

        Parameters
        ----------
        {X}
        return_std : bool, default False
            Whether to return the standard deviations too.

        Returns
        -------
        numpy.ndarray or tuple of two
            Each row's mean, and its standard deviation if that was asked for.
        """
        prediction = self._prediction(X)
        return (prediction.mean, prediction.std) if return_std else prediction.mean

    @documented
    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """Compute a central interval for each row's target.

        Parameters
        ----------
        {X}
        coverage : float, default 0.9
            The probability that the target lies in the interval, ends included.

        Returns
        -------
        numpy.ndarray
            A (rows, 2) array of the low and the high ends.

        Raises
        ------
        ValueError
            If `coverage` is not between 0 and 1.
        """
        tail = (1 - real_number("coverage", coverage, 0, 1)) / 2
        return self._prediction(X).quantile([tail, 1 - tail]).astype(np.float64)


def _with_target(X: Any, y: Array) -> tuple[Any, list[Column]]:
    """The table with `y` as its last column, and the names of all its columns."""
    check_consistent_length(X, y)
    if not is_frame(X):
        cells = X if X.dtype.kind in "biuf" else X.astype(object)
        stack = np.ma.column_stack if np.ma.isMaskedArray(X) else np.column_stack
        return stack([cells, y]), list(range(X.shape[1] + 1))
    frame, name = nw.from_native(X, eager_only=True), "target"
    while name in frame.columns:
        name += "_"
    frame = frame.with_columns(nw.new_series(name, y, backend=frame.implementation))
    return frame.to_native(), list(frame.columns)
