"""Pictures of models. They need the extra `treesketch[plot]`.

Each function draws on `ax`, or on a new figure, and returns the axes.
"""

from treesketch.plot.fit import correlations, history, spectra
from treesketch.plot.networks import spn
from treesketch.plot.trees import tree

__all__ = ["correlations", "history", "spectra", "spn", "tree"]
