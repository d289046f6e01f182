"""Distances between models of any families, and selection among them."""

from treesketch.compare.distance import Distance, total_variation
from treesketch.compare.selection import select

__all__ = ["Distance", "select", "total_variation"]
