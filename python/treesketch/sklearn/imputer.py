"""The transformer that fills missing cells."""

from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from treesketch.automatic import fit
from treesketch.sklearn.base import DensityEstimator, seed_of
from treesketch.sklearn.docstrings import documented
from treesketch.table import Categories, Continuous, Missing


@documented
class DensityImputer(OneToOneFeatureMixin, TransformerMixin, DensityEstimator):  # type: ignore[misc]
    """Fill missing cells from one joint model of all columns.

    Parameters
    ----------
    draw : bool, default False
        By default a label is filled with its mode, and a number with its mean. If True, each row's
        holes are one joint draw, for multiple imputation.
    {effort}
    {categories}
    {numeric}
    {missing}
    {random_state}
    {threads}

    Examples
    --------
    >>> rows = [["sun", 25], ["snow", -5]] * 50
    >>> DensityImputer().fit(rows).transform([[None, -5]]).tolist()
    [['snow', -5]]
    """

    def __init__(
        self,
        *,
        draw: bool = False,
        effort: float = 1,
        categories: Categories = None,
        continuous: Continuous = True,
        missing: Missing = "unobserved",
        random_state: Any = None,
        threads: int | None = None,
    ) -> None:
        super().__init__(
            effort=effort,
            categories=categories,
            continuous=continuous,
            missing=missing,
            random_state=random_state,
            threads=threads,
        )
        self.draw = draw

    @documented
    def fit(self, X: Any, y: None = None, sample_weight: Any = None, counts: Any = None) -> Self:
        """Fit the model to the known cells.

        Parameters
        ----------
        {X}
        {ignored}
        {row_weights}

        Returns
        -------
        {self}
        """
        rows = self._checked(X, reset=True, streams=True)
        self.model_ = fit(rows, self.effort, **self._fit_keywords(sample_weight, counts))
        return self

    @documented
    def transform(self, X: Any) -> Any:
        """Fill the holes. Known cells never change, even labels that the fit never saw.

        Parameters
        ----------
        {X}

        Returns
        -------
        array or data frame
            A filled copy of `X`. After a fit to a frame, a frame keeps its kind and dtypes.
        """
        rows, seed = self._checked(X), seed_of(self.random_state) if self.draw else None
        filled = self.model_.impute(rows, self.draw, seed, unknown="missing")
        return np.asarray(filled) if self.model_._schema.kind == "numpy" else filled

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
