"""Tree tensor networks, fitted by sketching."""

from treesketch.ttns.algebra import inner, relative_error
from treesketch.ttns.bounds import SampleSize, sample_size
from treesketch.ttns.fit import fit_ttns
from treesketch.ttns.model import TTNS
from treesketch.ttns.sketcher import Sketcher
from treesketch.ttns.solve import RankWarning

__all__ = [
    "TTNS",
    "RankWarning",
    "SampleSize",
    "Sketcher",
    "fit_ttns",
    "inner",
    "relative_error",
    "sample_size",
]
