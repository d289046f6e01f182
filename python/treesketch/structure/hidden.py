"""Hidden nodes. To the core each is one more variable, with a single category."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from treesketch.structure.tree import Tree
from treesketch.table import Dataset, InMemory, Rows, Schema
from treesketch.table.dataset import Total

Result = TypeVar("Result")


def resized(rows: Rows, width: int) -> Rows:
    """The rows with constant variables appended, or the last ones dropped, to make `width`."""
    return (
        rows if len(rows.codes.sizes) == width else rows._replace(codes=rows.codes.resized(width))
    )


def node_schema(schema: Schema, tree: Tree) -> Schema:
    """A schema with one column for each node of `tree`, for counting and for naming nodes."""
    if not tree.hidden:
        return schema
    labels = schema.labels + ((0,),) * len(tree.hidden)
    return Schema(tree.names(schema.columns), labels, "numpy", ("O",) * tree.size)


def over_nodes(dataset: Dataset, tree: Tree) -> Dataset:
    """The dataset with one variable for each node of `tree`."""
    if not tree.hidden:
        return dataset
    if isinstance(dataset, InMemory):
        return InMemory(node_schema(dataset.schema, tree), resized(dataset.rows, tree.size))
    return _OverNodes(dataset, tree)


@dataclass(frozen=True)
class _OverNodes:
    dataset: Dataset
    tree: Tree

    @cached_property
    def schema(self) -> Schema:
        return node_schema(self.dataset.schema, self.tree)

    @property
    def size(self) -> int:
        return self.dataset.size

    @property
    def mass(self) -> float:
        return self.dataset.mass

    def total(self, statistic: Callable[[Rows], Total]) -> Total:
        return self.dataset.total(partial(_on_resized, statistic, self.tree.size))

    def sample(self, size: int, generator: np.random.Generator) -> Rows:
        return resized(self.dataset.sample(size, generator), self.tree.size)


def _on_resized(function: Callable[[Rows], Result], width: int, rows: Rows) -> Result:
    return function(resized(rows, width))
