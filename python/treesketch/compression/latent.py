"""Messages for latent trees with dense tables."""

import numpy as np

from treesketch.compression.envelope import Envelope
from treesketch.compression.tables import TableTree, read_version_1
from treesketch.latent import LatentTree
from treesketch.latent.layout import Layout
from treesketch.model import Mixture
from treesketch.model.report import Report
from treesketch.storage import State, stored
from treesketch.structure.tree import Tree
from treesketch.table import Schema


def encode(model: LatentTree, epsilon: float) -> Envelope:
    layout = model._layout
    structure = layout.tree.state() | {"states": layout.states.astype(np.int32)}
    return _tables(layout).pack(model, structure, model._values, epsilon)


def decode(envelope: Envelope) -> LatentTree:
    values = _tables(_layout(envelope.schema, envelope.structure)).unpack(envelope)
    return LatentTree._from_state(
        envelope.schema, {**envelope.structure, "tables": values}, Report()
    )


def decode_version_1_mixture(envelope: Envelope) -> Mixture:
    """Its members are all latent trees, and share one payload."""
    schema = envelope.schema
    parents, states = (
        stored(envelope.structure, name, np.int32).reshape(-1, len(schema.columns))
        for name in ("parents", "states")
    )
    structures = [{"parents": a, "states": b} for a, b in zip(parents, states, strict=True)]
    weights, *tables = read_version_1(envelope, [_tables(_layout(schema, s)) for s in structures])
    members = [
        LatentTree._from_state(schema, structure | {"tables": values}, Report())
        for structure, values in zip(structures, tables, strict=True)
    ]
    return Mixture._of(members, weights, Report())


def _layout(schema: Schema, structure: State) -> Layout:
    tree = Tree.of_state(structure, schema.columns)
    states = stored(structure, "states", np.int32, tree.size)
    return Layout(tree, tree.node_sizes(schema.sizes), states)


def _tables(layout: Layout) -> TableTree:
    """A row is the parent's value and state, and every child receives the node's whole outcome."""
    shapes = layout.shapes.reshape(-1, 2, 2).prod(axis=2).tolist()
    return TableTree(layout.tree, shapes, [1] * len(shapes))
