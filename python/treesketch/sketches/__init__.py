"""The sketch functions that `fit_ttns` can use."""

from treesketch.sketches.auto import Auto
from treesketch.sketches.base import Sketch
from treesketch.sketches.marginal import Markov, Neighborhoods
from treesketch.sketches.recursive import Perturbative, Recursive

__all__ = ["Auto", "Markov", "Neighborhoods", "Perturbative", "Recursive", "Sketch"]
