"""Learn a distribution over many discrete variables, then score, sample and query it."""

import importlib
from types import ModuleType

from treesketch import sketches, spins, spn
from treesketch.compare import Distance, select, total_variation
from treesketch.compression import Message, compress
from treesketch.latent import LatentTree, fit_graphical, fit_latent
from treesketch.model import Mixture, Model, Prediction, load
from treesketch.spn import SPN, fit_spn
from treesketch.structure.chow_liu import chow_liu
from treesketch.table import between
from treesketch.ttns import (
    TTNS,
    RankWarning,
    SampleSize,
    Sketcher,
    fit_ttns,
    inner,
    relative_error,
    sample_size,
)

__all__ = [
    "SPN",
    "TTNS",
    "Distance",
    "LatentTree",
    "Message",
    "Mixture",
    "Model",
    "Prediction",
    "RankWarning",
    "SampleSize",
    "Sketcher",
    "between",
    "chow_liu",
    "compress",
    "fit_graphical",
    "fit_latent",
    "fit_spn",
    "fit_ttns",
    "inner",
    "load",
    "relative_error",
    "sample_size",
    "select",
    "sketches",
    "spins",
    "spn",
    "total_variation",
]


def __getattr__(name: str) -> ModuleType:
    """`plot` and `sklearn` need extras, so they are imported on first use."""
    if name in ("plot", "sklearn"):
        return importlib.import_module(f"treesketch.{name}")
    raise AttributeError(f"module 'treesketch' has no attribute {name!r}")
