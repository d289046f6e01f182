"""A chain of real-valued sites, sampled and scored by its transfer matrix."""

import math

import numpy as np
from numpy.typing import ArrayLike

from treesketch._util.arguments import Seed, real_number, sample_generator, whole_number
from treesketch._util.ragged import Floats
from treesketch._util.runtime import require_memory

_POINTS = 2001
# The grid ends where one site's potential alone costs this many nats.
_EDGE_NATS = 86.0
# The narrowest factor must span this many grid steps, or the grid would not stand for the density.
_FEWEST_STEPS = 4


class RealChain:
    """The Ginzburg-Landau chain, made by `ginzburg_landau`.

    Its density is constant within each of 2,001 equal intervals at every site. `sample` and
    `log_prob` are exact for that density.

    Parameters
    ----------
    sites : int
        The length of the chain.
    grid : ndarray
        The intervals' midpoints, evenly spaced.
    potential : ndarray
        The energy of one site at each of them.
    stiffness : float
        A bond's energy is this times the squared difference of its ends.
    """

    def __init__(self, sites: int, grid: Floats, potential: Floats, stiffness: float) -> None:
        self._grid, self._potential, self._stiffness = grid, potential, stiffness
        self._step = float(grid[1] - grid[0])
        self._bond = np.exp(-stiffness * (grid[:, None] - grid) ** 2)
        self._end_bond = np.exp(-stiffness * grid**2)
        # For each site and value: the weight of that site and of all after it.
        self._ahead = np.empty((sites, len(grid)))
        message, self._log_total = self._end_bond, sites * math.log(self._step)
        for ahead in self._ahead[::-1]:
            ahead[:] = message * np.exp(-potential)
            self._log_total += math.log(ahead.max())
            ahead /= ahead.max()
            message = self._bond @ ahead
        self._log_total += math.log(self._end_bond @ self._ahead[0])

    def sample(self, n: int, seed: Seed = None) -> Floats:
        """Draw independent rows.

        Parameters
        ----------
        n : int
            The number of rows.
        seed : int or numpy.random.Generator, optional
            Without one, each call draws afresh.

        Returns
        -------
        ndarray
            Float64, with the shape (n, sites).
        """
        n, generator = whole_number("n", n, 0), sample_generator(seed)
        require_memory(16.0 * n * len(self._ahead), f"n={n} rows", "Draw them in batches.")
        rows = self._step * (generator.random((n, len(self._ahead))) - 0.5)
        bonds, previous = self._end_bond[None], np.zeros(n, dtype=np.int64)
        for site, ahead in enumerate(self._ahead):
            # Cumulative distribution i is shifted to (i, i + 1], so that one search serves all.
            cumulative = np.cumsum(bonds * ahead, axis=1)
            cumulative = cumulative / cumulative[:, -1:] + np.arange(len(bonds))[:, None]
            found = np.searchsorted(cumulative.ravel(), previous + generator.random(n), "right")
            points = np.minimum(found - previous * len(ahead), len(ahead) - 1)
            rows[:, site] += self._grid[points]
            distinct, previous = np.unique(points, return_inverse=True)
            bonds = self._bond[distinct]
        return rows

    def log_prob(self, rows: ArrayLike) -> Floats:
        """Score rows.

        Parameters
        ----------
        rows : array or data frame
            With one column for each site, and no missing cells.

        Returns
        -------
        ndarray
            Each row's log-density in nats; -inf beyond the grid.

        Raises
        ------
        ValueError
            If `rows` has another shape, or a missing cell.
        """
        values, sites = np.atleast_2d(np.asarray(rows, dtype=np.float64)), len(self._ahead)
        if values.shape[1:] != (sites,) or np.isnan(values).any():
            raise ValueError(
                f"rows has the shape {values.shape}; pass {sites} columns, with no missing cell."
            )
        nearest = np.rint((values - self._grid[0]) / self._step)
        points = np.clip(nearest, 0, len(self._grid) - 1).astype(np.int64)
        bonds = np.diff(self._grid[points], prepend=0, append=0)
        energy = self._stiffness * (bonds**2).sum(axis=1) + self._potential[points].sum(axis=1)
        return np.where((points == nearest).all(axis=1), -energy - self._log_total, -np.inf)


def ginzburg_landau(sites: int = 64, beta: float = 0.125, coupling: float = 0.01) -> RealChain:
    """Make the Ginzburg-Landau chain: real sites in a double well, held at zero at both ends.

    The density is exp(−β Σ [λ/2 ((x_i − x_{i−1}) / h)² + (1 − x_i²)² / (4λ)]), with
    h = 1 / (sites + 1).

    Parameters
    ----------
    sites : int, default 64
        The length of the chain.
    beta : float, default 0.125
        The inverse temperature β.
    coupling : float, default 0.01
        The parameter λ, which sets the width of a wall between the two wells.

    Returns
    -------
    RealChain
        An exact sampler and scorer.

    Raises
    ------
    ValueError
        If the bonds or the wells are too narrow for the grid of 2,001 points.

    Examples
    --------
    >>> chain = ginzburg_landau(sites=4)
    >>> chain.log_prob(chain.sample(3, seed=0)).shape
    (3,)
    """
    sites = whole_number("sites", sites, 1)
    beta, coupling = real_number("beta", beta, 0), real_number("coupling", coupling, 0)
    depth, stiffness = beta / (4 * coupling), beta * coupling * (sites + 1) ** 2 / 2
    edge = math.sqrt(1 + math.sqrt(_EDGE_NATS / depth))
    grid = np.linspace(-edge, edge, _POINTS)
    if (2 * max(stiffness, 4 * depth)) ** -0.5 < _FEWEST_STEPS * (grid[1] - grid[0]):
        raise ValueError(
            f"sites={sites}, beta={beta:g} and coupling={coupling:g} make the chain too stiff for "
            f"a grid of {_POINTS} points. Lower sites or beta."
        )
    require_memory(8.0 * sites * _POINTS, f"a chain of {sites} sites", "Use fewer.")
    return RealChain(sites, grid, depth * (1 - grid**2) ** 2, stiffness)
