"""Hidden nodes. To the core each is one more variable, with a single category."""

from functools import partial

from treesketch.structure.tree import Tree
from treesketch.table import Dataset, Rows, Schema, transformed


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
    return transformed(
        dataset, node_schema(dataset.schema, tree), partial(resized, width=tree.size)
    )
