"""The outlier detector."""

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils import _safe_indexing, check_consistent_length

from treesketch._util.arguments import fit_generator, real_number
from treesketch._util.ragged import Floats, Ints
from treesketch.automatic import fit
from treesketch.sklearn.base import DensityEstimator
from treesketch.sklearn.docstrings import documented
from treesketch.sklearn.misfit import blur_widths, misfits
from treesketch.table import Categories, Continuous, Missing

_HELD_OUT_SHARE = 0.2


@documented
class DensityOutlierDetector(OutlierMixin, DensityEstimator):  # type: ignore[misc]
    """Find the rows whose cells do not fit together, by one joint model of all columns.

    Each cell has a misfit given the rest of its row: for a label its `surprise`, and for a number
    minus its log-density, blurred by half the column's standard deviation. A row's score is minus
    the Euclidean norm of those, in which a hole counts as 0.

    Parameters
    ----------
    contamination : float, default 0.1
        The share of rows that count as outliers, at most 0.5. It sets the threshold, `offset_`.
    novelty : bool, default False
        By default that is a share of the training rows, for finding outliers among them. If True
        it is a share of new rows like them, and a fifth of the rows are held out to measure it.
    {effort}
    {categories}
    {numeric}
    {missing}
    {random_state}
    {threads}

    Examples
    --------
    >>> rows = np.random.default_rng(0).normal(size=(500, 2))
    >>> DensityOutlierDetector().fit(rows).predict([[0, 0], [0, 9]]).tolist()
    [1, -1]
    """

    def __init__(
        self,
        *,
        contamination: float = 0.1,
        novelty: bool = False,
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
        self.contamination = contamination
        self.novelty = novelty

    @documented
    def fit(self, X: Any, y: None = None, sample_weight: Any = None, counts: Any = None) -> Self:
        """Fit the model, and the threshold `offset_`.

        Parameters
        ----------
        {X}
        {ignored}
        {row_weights}

        Returns
        -------
        {self}

        Raises
        ------
        ValueError
            If `contamination` is out of range, or a column cannot be modelled as it stands.
        """
        share = real_number("contamination", self.contamination)
        if not 0 < share <= 0.5:
            raise ValueError(f"contamination is {share}; pass a share above 0, and at most 0.5.")
        rows, keywords = self._checked(X, reset=True), self._fit_keywords(sample_weight, counts)
        check_consistent_length(rows, keywords["weights"], keywords["counts"])
        factors = {
            name: keywords[name] for name in ("weights", "counts") if keywords[name] is not None
        }
        training, judges, weights = rows, rows, np.prod([np.ones(len(rows)), *factors.values()], 0)
        if self.novelty:
            order = fit_generator(keywords["seed"]).permutation(len(rows))
            held, kept = np.split(order, [1 + int(_HELD_OUT_SHARE * len(rows))])
            training, judges = _safe_indexing(rows, kept), _safe_indexing(rows, held)
            keywords |= {name: factor[kept] for name, factor in factors.items()}
            weights = weights[held]
        self.model_ = fit(training, self.effort, **keywords)
        self._widths = blur_widths(self.model_._schema, self.model_._schema.read(training))
        # From the top, so that the threshold is the lowest score of an inlier.
        misfit = np.quantile(
            self._misfit(judges), 1 - share, weights=weights, method="inverted_cdf"
        )
        self.offset_ = -float(misfit)
        return self

    @documented
    def score_samples(self, X: Any) -> Floats:
        """Score how normal each row is.

        Parameters
        ----------
        {X}

        Returns
        -------
        numpy.ndarray
            At most 0, and lower for a stranger row. An unseen label counts as rare.
        """
        return 0.0 - self._misfit(self._checked(X))

    @documented
    def decision_function(self, X: Any) -> Floats:
        """Score each row against the threshold.

        Parameters
        ----------
        {X}

        Returns
        -------
        numpy.ndarray
            `score_samples` minus `offset_`, which is negative for an outlier.
        """
        return self.score_samples(X) - self.offset_

    @documented
    def predict(self, X: Any) -> Ints:
        """Say which rows are outliers.

        Parameters
        ----------
        {X}

        Returns
        -------
        numpy.ndarray
            For each row, -1 if it is an outlier, and otherwise 1.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    def _misfit(self, rows: Any) -> Floats:
        cells = misfits(self.model_, self.model_._schema.read(rows, "X"), self._widths)
        norms: Floats = np.hypot.reduce(np.where(np.isnan(cells), 0.0, cells), axis=0, initial=0.0)
        return norms
