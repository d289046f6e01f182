"""Learn a distribution over many discrete variables, then score, sample and query it."""

from treesketch import spn
from treesketch.chow_liu import chow_liu
from treesketch.latent import LatentTree, Mixture, fit_graphical, fit_latent
from treesketch.model import Model, load
from treesketch.spn import SPN, fit_spn

__all__ = [
    "SPN",
    "LatentTree",
    "Mixture",
    "Model",
    "chow_liu",
    "fit_graphical",
    "fit_latent",
    "fit_spn",
    "load",
    "spn",
]
