"""Pictures of models. They need the extra `treesketch[plot]`.

Each function draws on `ax`, or on a new figure, and returns the axes. `compare` fills and returns
a whole figure.
"""

from treesketch.plot.fit import history, spectra
from treesketch.plot.networks import spn
from treesketch.plot.samples import compare, correlations
from treesketch.plot.trees import tree

__all__ = ["compare", "correlations", "history", "spectra", "spn", "tree"]
