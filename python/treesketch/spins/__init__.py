"""Physical models with exact samplers and scores: ground truth for studies."""

from treesketch.spins.fields import clock, ising, pairwise
from treesketch.spins.real_chain import RealChain, ginzburg_landau

__all__ = ["RealChain", "clock", "ginzburg_landau", "ising", "pairwise"]
