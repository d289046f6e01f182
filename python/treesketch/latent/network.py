"""A latent tree as the cores of a tree tensor network."""

import math

import numpy as np

from treesketch._util.ragged import Floats
from treesketch._util.runtime import require_memory
from treesketch.latent.layout import Layout
from treesketch.table import Column

_MOST_AXES = 62  # NumPy's limit, less the two for a node's own state


def network_cores(layout: Layout, values: Floats, columns: tuple[Column, ...]) -> list[Floats]:
    """Each bond carries the state (x, h) of its narrower end, and the other end holds the table."""
    tree = layout.tree
    heights, widths = layout.shapes[:, :2].prod(axis=1), layout.shapes[:, 2:].prod(axis=1)
    ranks = np.minimum(heights, widths).astype(np.float64)
    bonds = [edges.tolist() for edges in tree.bonds.split()]
    entries = [
        width * math.prod(ranks[edges]) if len(edges) <= _MOST_AXES else math.inf
        for width, edges in zip(widths.tolist(), bonds, strict=True)
    ]
    largest = int(np.argmax(entries))
    require_memory(
        32 * sum(entries),
        f"the network, whose largest core is column {columns[largest]!r} with "
        f"{len(bonds[largest])} neighbours,",
        "Fit on chow_liu(data, max_degree=3), or with fewer states.",
    )
    tables = [table.reshape(h, -1) for table, h in zip(layout.split(values), heights, strict=True)]

    def factor(node: int, edge: int) -> Floats:
        """From the node's state to the bond's index."""
        if (node == edge) == (widths[edge] <= heights[edge]):
            return np.eye(widths[node])
        return tables[edge].T if node == edge else tables[edge]

    cores = []
    for node, edges in enumerate(bonds):
        core = tables[node][0] if node == tree.root else np.ones(widths[node])
        for edge in edges:
            core = core[..., None] * np.expand_dims(factor(node, edge), tuple(range(1, core.ndim)))
        cores.append(core.reshape(layout.sizes[node], -1, *core.shape[1:]).sum(axis=1))
    return cores
