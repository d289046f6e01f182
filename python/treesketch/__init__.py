"""Learn a distribution over many discrete variables, then score, sample and query it."""

from treesketch.chow_liu import chow_liu
from treesketch.model import Model, load

__all__ = [
    "Model",
    "chow_liu",
    "load",
]
