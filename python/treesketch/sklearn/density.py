"""The density estimator."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from treesketch._util.ragged import Floats
from treesketch.automatic import fit
from treesketch.latent import fit_graphical, fit_latent
from treesketch.model import Model
from treesketch.sklearn.base import DensityEstimator, seed_of
from treesketch.sklearn.docstrings import documented
from treesketch.spn import fit_spn
from treesketch.table import Categories, Continuous, Missing
from treesketch.ttns import fit_ttns

# Each method's function, and the estimator's parameters that it takes.
_METHODS: dict[str, tuple[Callable[..., Model], tuple[str, ...]]] = {
    "auto": (fit, ("effort",)),
    "latent": (fit_latent, ("tree", "states", "trees")),
    "ttns": (fit_ttns, ("tree", "sketch", "rank")),
    "graphical": (fit_graphical, ("tree", "smoothing")),
    "spn": (fit_spn, ("trees", "smoothing")),
}


@documented
class TreeDensity(DensityMixin, DensityEstimator):  # type: ignore[misc]
    """Estimate the joint distribution of a table's columns.

    Each method takes the parameters that it knows and ignores the others, so one grid can span
    several. The fitted treesketch model is `model_`.

    Parameters
    ----------
    method : {"auto", "latent", "ttns", "graphical", "spn"}, default "auto"
        The function that fits: `fit`, `fit_latent`, `fit_ttns`, `fit_graphical` or `fit_spn`.
        Where `tree`, `states` or `trees` is set, "auto" means "latent".
    {effort}
    tree : networkx graph or list of pairs, optional
        The tree, for "latent", "ttns" and "graphical".
    states : int, optional
        The number of hidden states, for "latent".
    trees : int, optional
        The number of trees, for "latent" and "spn".
    sketch : Sketch, optional
        The sketch, for "ttns".
    rank : int or mapping, optional
        The ranks, for "ttns".
    smoothing : float, optional
        The prior count, for "graphical" and "spn".
    {categories}
    {continuous}
    {missing}
    {random_state}
    {threads}

    Examples
    --------
    >>> rows = np.random.default_rng(0).integers(2, size=(1000, 1)).repeat(3, axis=1)
    >>> round(TreeDensity().fit(rows).score(rows), 1)
    -0.7
    """

    def __init__(
        self,
        method: str = "auto",
        *,
        effort: float = 1,
        tree: Any = None,
        states: int | None = None,
        trees: int | None = None,
        sketch: Any = None,
        rank: Any = None,
        smoothing: float | None = None,
        categories: Categories = None,
        continuous: Continuous = None,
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
        self.method = method
        self.tree = tree
        self.states = states
        self.trees = trees
        self.sketch = sketch
        self.rank = rank
        self.smoothing = smoothing

    @documented
    def fit(self, X: Any, y: None = None, sample_weight: Any = None, counts: Any = None) -> Self:
        """Fit the model.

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
            If `method` is unknown, or a column cannot be modelled as it stands.
        """
        if self.method not in _METHODS:
            raise ValueError(f"method is {self.method!r}; pass one of {list(_METHODS)}.")
        method = "latent" if self.method == "auto" and self._options("latent") else self.method
        self.model_ = _METHODS[method][0](
            self._checked(X, reset=True, streams=True),
            **self._options(method),
            **self._fit_keywords(sample_weight, counts),
        )
        return self

    @documented
    def score_samples(self, X: Any) -> Floats:
        """Score each row. A label that the fit never saw counts as rarer than any that it did.

        Parameters
        ----------
        {X}

        Returns
        -------
        numpy.ndarray
            Each row's log-probability, in nats.
        """
        rows = self._checked(X, streams=True)
        return self.model_.log_prob(rows, unknown="rare")

    @documented
    def score(self, X: Any, y: None = None, sample_weight: Any = None) -> float:
        """Score a table.

        Parameters
        ----------
        {X}
        {ignored}
        sample_weight : array of float, optional
            Each row's relative weight. A row of weight 0 does not count, even if it is impossible.

        Returns
        -------
        float
            The mean log-probability of the rows, in nats.
        """
        scores = self.score_samples(X)
        if sample_weight is None:
            return float(scores.mean())
        weights = np.asarray(sample_weight)
        return float(np.average(np.where(weights == 0, 0.0, scores), weights=weights))

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Any:
        """Draw independent rows.

        Parameters
        ----------
        n_samples : int, default 1
            The number of rows.
        random_state : int or numpy.random.RandomState, optional
            The source of randomness, by default NumPy's global one.

        Returns
        -------
        array or data frame
            The rows, in the kind of table that was fitted.
        """
        check_is_fitted(self)
        return self.model_.sample(n_samples, seed=seed_of(random_state))

    def _options(self, method: str) -> dict[str, Any]:
        """The parameters of a method that are set."""
        names = _METHODS[method][1]
        return {name: value for name in names if (value := getattr(self, name)) is not None}
