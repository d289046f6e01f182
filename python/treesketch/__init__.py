"""Learn the joint distribution of a table, then score, sample and query it."""

import importlib
from typing import Any

from treesketch import sketches, spins, spn
from treesketch.automatic import fit
from treesketch.compare import Distance, select, total_variation
from treesketch.compression import Message, compress
from treesketch.latent import LatentTree, fit_graphical, fit_latent
from treesketch.model import Mixture, Model, Prediction, load
from treesketch.spn import SPN, fit_spn
from treesketch.structure.chow_liu import chow_liu
from treesketch.structure.hierarchy import grid_tree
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
    "fit",
    "fit_graphical",
    "fit_latent",
    "fit_spn",
    "fit_ttns",
    "grid_tree",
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


def __getattr__(name: str) -> Any:
    """`plot` and `sklearn` need extras, and the version is slow to find, so they wait for a use."""
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    if name in ("plot", "sklearn"):
        return importlib.import_module(f"treesketch.{name}")
    raise AttributeError(f"module 'treesketch' has no attribute {name!r}")
