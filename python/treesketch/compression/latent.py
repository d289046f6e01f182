"""Messages for latent trees and their mixtures."""

from __future__ import annotations

import numpy as np

from treesketch.compression.envelope import Envelope
from treesketch.compression.tables import TableMixture, TableTree
from treesketch.latent import LatentTree
from treesketch.latent.layout import Layout
from treesketch.model import Mixture
from treesketch.model.report import Report
from treesketch.storage import stored
from treesketch.structure.tree import Tree


def encode(model: LatentTree | Mixture, epsilon: float) -> Envelope:
    members = model.members if isinstance(model, Mixture) else (model,)
    weights = model.weights if isinstance(model, Mixture) else np.ones(1)
    layouts = [member._layout for member in members]
    structure = {
        "parents": np.concatenate([layout.tree.parents for layout in layouts]),
        "states": np.concatenate([layout.states for layout in layouts], dtype=np.int32),
    }
    values = np.concatenate([weights, *(member._values for member in members)])
    return _latent_tables(layouts).pack(model, structure, values, epsilon)


def decode(envelope: Envelope) -> LatentTree | Mixture:
    schema = envelope.schema
    parents, states = (
        stored(envelope.structure, name, np.int32).reshape(-1, len(schema.columns))
        for name in ("parents", "states")
    )
    layouts = [
        Layout(Tree(above), schema.sizes, own) for above, own in zip(parents, states, strict=True)
    ]
    weights, *tables = _latent_tables(layouts).unpack(envelope)
    members = [
        LatentTree._from_state(
            schema, {"parents": above, "states": own, "tables": values}, Report()
        )
        for above, own, values in zip(parents, states, tables, strict=True)
    ]
    return (
        members[0] if envelope.kind == LatentTree._kind else Mixture._of(members, weights, Report())
    )


def _latent_tables(layouts: list[Layout]) -> TableMixture:
    """A row is the parent's value and state, and every child receives the node's whole outcome."""
    members = []
    for layout in layouts:
        shapes = layout.shapes.reshape(-1, 2, 2).prod(axis=2).tolist()
        members.append(TableTree(layout.tree, shapes, [1] * len(shapes)))
    return TableMixture(members)
