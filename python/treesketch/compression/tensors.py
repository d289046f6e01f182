"""Messages for tree tensor networks with non-negative cores, which normalise to tables."""

import dataclasses

import numpy as np

from treesketch._util.ragged import Floats, Ints, Ragged
from treesketch.compression.envelope import Envelope
from treesketch.compression.tables import TableTree
from treesketch.latent.layout import Layout
from treesketch.model.report import Report
from treesketch.storage import stored
from treesketch.structure.tree import Tree
from treesketch.table import Schema
from treesketch.ttns import TTNS
from treesketch.ttns.guard import Guard

_TINY = np.finfo(np.float64).tiny


def encode(model: TTNS, epsilon: float) -> Envelope:
    schema, tree, guard = model._schema, model._tree, model._guard
    for node, core in zip(tree.names(model.columns), model.cores, strict=True):
        if core.min() < 0:
            raise ValueError(
                f"the core of column {node!r} has the negative entry {core.min():.3g}, and signed "
                "cores have no certificate. Use the default fit_ttns, whose cores are non-negative."
            )
    layout, bond_axes = _layout(schema, tree, model._ranks)
    tables = _normalised(layout, model.cores, bond_axes)
    values, slack = Ragged.of_arrays(tables).values, 0.0
    if guard is not None:  # It makes every row possible, whatever zeros the cores have.
        values, slack = np.maximum(values, _TINY), _guard_effect(guard, tables)
    if slack > epsilon / 2:
        raise ValueError(
            f"this network's guard may move its distribution by {slack:.3g}, which leaves no room "
            f"within epsilon={epsilon}. Raise epsilon, or compress a TTNS made of the bare cores."
        )
    envelope = layout.pack(model, tree.state() | {"ranks": model._ranks}, values, epsilon - slack)
    return dataclasses.replace(
        envelope, epsilon=epsilon, bound=min(envelope.bound + slack, epsilon)
    )


def decode(envelope: Envelope) -> TTNS:
    schema, structure = envelope.schema, envelope.structure
    tree = Tree.of_state(structure, schema.columns)
    layout, bond_axes = _layout(schema, tree, stored(structure, "ranks", np.int32, tree.size))
    cores = map(np.moveaxis, layout.split(layout.unpack(envelope)), [0] * tree.size, bond_axes)
    return TTNS._from_state(
        schema, {**structure, "cores": Ragged.of_arrays(cores).values}, Report()
    )


def _layout(schema: Schema, tree: Tree, ranks: Ints) -> tuple[TableTree, list[int]]:
    """Tables with the axes (bond to the parent, x, bonds to the children).

    Also returns where each core keeps that first bond. The root is given one, of length 1, after
    its others.
    """
    sizes = tree.node_sizes(schema.sizes)
    shapes, axes, bond_axes = [], [0] * tree.size, []
    for node, bonds in enumerate(tree.bonds.split()):
        edges = bonds.tolist()
        children = [edge for edge in edges if edge != node]
        shapes.append([int(ranks[node]), int(sizes[node]), *ranks[children].tolist()])
        bond_axes.append(1 + [*edges, node].index(node))
        for axis, child in enumerate(children, start=2):
            axes[child] = axis
    return TableTree(tree, shapes, axes), bond_axes


def _normalised(layout: TableTree, cores: tuple[Floats, ...], bond_axes: list[int]) -> list[Floats]:
    """From the leaves up, each core absorbs its children's masses and becomes a conditional.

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
        tables[node] = np.maximum(rows / totals, _TINY * (logs > -np.inf))
        tables[node] = tables[node].reshape(layout.shapes[node])
        if node != tree.root:
            tables[tree.parents[node]] += layout.along_parent(node, masses - masses.max())
    return tables


def _guard_effect(guard: Guard, tables: list[Floats]) -> float:
    """A bound on how far the guard moves the distribution: the mass it can add to conditionals.

    A column's conditional is a mixture of its distributions given each value of the bond above.
    """
    layout = Layout.plain(guard.tree, guard.sizes)
    effect = 0.0
    for table, floors in zip(tables, layout.split(guard.floor * guard.tables), strict=True):
        distributions = table.reshape(*table.shape[:2], -1).sum(axis=2)
        effect += np.maximum(floors.max(axis=0).ravel() - distributions, 0).sum(axis=1).max()
    return effect
