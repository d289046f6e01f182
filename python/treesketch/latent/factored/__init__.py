"""Latent trees whose tables are products of three small factors, for hundreds of states."""

from treesketch.latent.factored.model import FactoredTree
from treesketch.latent.factored.search import FactoredFit

__all__ = ["FactoredFit", "FactoredTree"]
