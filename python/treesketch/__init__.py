"""Learn a distribution over many discrete variables, then score, sample and query it."""

from treesketch.chow_liu import chow_liu
from treesketch.latent import LatentTree, Mixture, fit_graphical
from treesketch.model import Model, load

__all__ = [
    "LatentTree",
    "Mixture",
    "Model",
    "chow_liu",
    "fit_graphical",
    "load",
]
