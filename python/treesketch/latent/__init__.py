"""Non-negative trees: a hidden state beside each column, and mixtures of such trees."""

from treesketch.latent.fit import fit_latent
from treesketch.latent.graphical import fit_graphical
from treesketch.latent.model import LatentTree

__all__ = ["LatentTree", "fit_graphical", "fit_latent"]
