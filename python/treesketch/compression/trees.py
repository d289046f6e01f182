"""Messages for latent trees and their mixtures."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from treesketch.compression.counts import read_counts, write_counts
from treesketch.compression.parcel import Parcel
from treesketch.compression.tables import TableMixture, TableTree
from treesketch.latent import LatentTree, Mixture
from treesketch.latent.layout import Layout
from treesketch.model import Model
from treesketch.ragged import Array, Floats
from treesketch.report import Report
from treesketch.storage import stored
from treesketch.tree import Tree


def encode_latent(model: LatentTree | Mixture, epsilon: float) -> Parcel:
    members = model.members if isinstance(model, Mixture) else (model,)
    weights = model.weights if isinstance(model, Mixture) else np.ones(1)
    layouts = [member._layout for member in members]
    structure = {
        "parents": np.concatenate([layout.tree.parents for layout in layouts]),
        "states": np.concatenate([layout.states for layout in layouts]),
    }
    values = np.concatenate([weights, *(member._values for member in members)])
    return _pack(model, structure, _latent_tables(layouts), values, epsilon)


def decode_latent(parcel: Parcel) -> LatentTree | Mixture:
    schema = parcel.schema
    parents, states = (
        stored(parcel.structure, name, np.int32).reshape(-1, len(schema.columns))
        for name in ("parents", "states")
    )
    layouts = [
        Layout(Tree(above), schema.sizes, own) for above, own in zip(parents, states, strict=True)
    ]
    weights, *tables = _unpack(parcel, _latent_tables(layouts))
    members = [
        LatentTree._from_state(
            schema, {"parents": above, "states": own, "tables": values}, Report()
        )
        for above, own, values in zip(parents, states, tables, strict=True)
    ]
    return (
        members[0] if parcel.kind == LatentTree._kind else Mixture._of(members, weights, Report())
    )


def _latent_tables(layouts: list[Layout]) -> TableMixture:
    """A row is the parent's value and state, and every child receives the node's whole outcome."""
    members = []
    for layout in layouts:
        shapes = layout.shapes.reshape(-1, 2, 2).prod(axis=2).tolist()
        members.append(TableTree(layout.tree, shapes, [1] * len(shapes)))
    return TableMixture(members)


def _pack(
    model: Model,
    structure: Mapping[str, Array],
    tables: TableMixture,
    values: Floats,
    epsilon: float,
) -> Parcel:
    counts, resolution, bound = tables.round_within(values, epsilon)
    payload = write_counts(counts, tables.widths)
    bits = 8 * len(payload)
    return Parcel(model._kind, model._schema, structure, epsilon, bound, payload, bits, resolution)


def _unpack(parcel: Parcel, tables: TableMixture) -> list[Floats]:
    # Each entry but a row's last takes a bit or more, which bounds what a header can claim. The
    # rows of one entry are as many as the entries of their parents, or few.
    shapes = [shape for member in tables.members for shape in member.shapes]
    entries = sum(tables.member_sizes)
    if min(map(min, shapes)) < 1 or entries > (16 * len(parcel.payload) + 1) * len(shapes):
        raise ValueError("its payload does not fit its tables")
    return tables.split(
        read_counts(parcel.payload, tables.widths, parcel.resolution) / parcel.resolution
    )
