"""Messages for tree tensor networks with non-negative cores, which are latent trees in disguise."""

from __future__ import annotations

import dataclasses

import numpy as np

from treesketch._util.ragged import Floats, Ints, Ragged
from treesketch.compression import latent
from treesketch.compression.envelope import Envelope
from treesketch.compression.tables import TableMixture, TableTree
from treesketch.latent import LatentTree
from treesketch.latent.layout import Layout
from treesketch.model.report import Report
from treesketch.storage import stored
from treesketch.structure.tree import Tree
from treesketch.table import Schema
from treesketch.ttns import TTNS
from treesketch.ttns.guard import Guard


def encode(model: TTNS, epsilon: float) -> Envelope:
    schema, tree, guard = model._schema, model._tree, model._guard
    if guard is not None and guard.floor == np.inf:  # The fit fell back on its tree model.
        return latent.encode(
            LatentTree._of(schema, Layout.plain(guard.tree, schema.sizes), guard.tables), epsilon
        )
    for column, core in zip(model.columns, model.cores, strict=True):
        if core.min() < 0:
            raise ValueError(
                f"the core of column {column!r} has the negative entry {core.min():.3g}, and "
                "signed cores have no certificate. Use fit_latent for a non-negative model."
            )
    ranks = model._cores.below
    layout, bond_axes = _layout(schema, tree, ranks)
    tables = _normalised(layout, model.cores, bond_axes)
    slack = 0.0 if guard is None else _guard_effect(guard, tables)
    if slack > epsilon / 2:
        raise ValueError(
            f"this fitted network's guard may move its distribution by {slack:.3g}, which leaves no room "
            f"within epsilon={epsilon}. Raise epsilon, or compress a TTNS made of the bare cores."
        )
    values = Ragged.of_arrays([np.ones(1), *tables]).values
    structure = {"parents": tree.parents, "ranks": ranks}
    envelope = TableMixture([layout]).pack(model, structure, values, epsilon - slack)
    return dataclasses.replace(
        envelope, epsilon=epsilon, bound=min(envelope.bound + slack, epsilon)
    )


def decode(envelope: Envelope) -> TTNS:
    width = len(envelope.schema.columns)
    tree = Tree(stored(envelope.structure, "parents", np.int32, width))
    ranks = stored(envelope.structure, "ranks", np.int32, width)
    layout, bond_axes = _layout(envelope.schema, tree, ranks)
    _, values = TableMixture([layout]).unpack(envelope)
    cores = map(np.moveaxis, layout.split(values), [0] * width, bond_axes)
    state = {"parents": tree.parents, "ranks": ranks, "cores": Ragged.of_arrays(cores).values}
    return TTNS._from_state(envelope.schema, state, Report())


def _layout(schema: Schema, tree: Tree, ranks: Ints) -> tuple[TableTree, list[int]]:
    """Tables with the axes (bond to the parent, x, bonds to the children), and where each core
    keeps that first bond. The root is given one, of length 1, after its others.
    """
    shapes, axes, bond_axes = [], [0] * tree.size, []
    for node, bonds in enumerate(tree.bonds.split()):
        edges = bonds.tolist()
        children = [edge for edge in edges if edge != node]
        shapes.append([int(ranks[node]), int(schema.sizes[node]), *ranks[children].tolist()])
        bond_axes.append(1 + [*edges, node].index(node))
        for axis, child in enumerate(children, start=2):
            axes[child] = axis
    return TableTree(tree, shapes, axes), bond_axes


def _normalised(layout: TableTree, cores: tuple[Floats, ...], bond_axes: list[int]) -> list[Floats]:
    """From the leaves up, each core takes in its children's masses and becomes a conditional distribution.

    Masses are kept as logarithms, since their ratios can leave float64 in a large network.
    """
    tree = layout.tree
    with np.errstate(divide="ignore"):
        tables = [
            np.log(np.moveaxis(core[..., None] if node == tree.root else core, axis, 0))
            for node, (core, axis) in enumerate(zip(cores, bond_axes, strict=True))
        ]
    for node in tree.order[::-1].tolist():
        logs = tables[node].reshape(layout.shapes[node][0], -1)
        peaks = logs.max(axis=1, keepdims=True)
        # A row with no mass is never reached, and becomes uniform.
        rows = np.exp(np.subtract(logs, peaks, out=np.zeros_like(logs), where=peaks > -np.inf))
        totals = rows.sum(axis=1, keepdims=True)
        masses = (peaks + np.log(totals))[:, 0]
        if masses.max() == -np.inf:
            raise ValueError(
                "the cores contract to zero everywhere, so they define no distribution."
            )
        tables[node] = (rows / totals).reshape(layout.shapes[node])
        if node != tree.root:
            tables[tree.parents[node]] += layout.along_parent(node, masses - masses.max())
    return tables


def _guard_effect(guard: Guard, tables: list[Floats]) -> float:
    """A bound on how far the guard moves the distribution: the mass that it can add to each conditional.

    A column's conditional is a mixture of its distributions given each value of the bond above it.
    """
    layout = Layout.plain(guard.tree, guard.sizes)
    effect = 0.0
    for table, floors in zip(tables, layout.split(guard.floor * guard.tables), strict=True):
        distributions = table.reshape(*table.shape[:2], -1).sum(axis=2)
        effect += np.maximum(floors.max(axis=0).ravel() - distributions, 0).sum(axis=1).max()
    return effect
