"""Where a factored tree gets hidden variables, and how many states each has."""

import math

import numpy as np

from treesketch._util.ragged import Floats, Ints
from treesketch.latent.factored.shape import FactoredShape
from treesketch.structure.tree import Tree

# A subtree with the entropy S has about e^S likely values, and gets this many states for each.
_STATES_PER_VALUE = 16
STATE_STEP = 16  # The core pads to a multiple of this, so fewer states would cost the same.
# The nats of columns that share a hidden variable: within this range, enough to make this many.
_GRAIN, _VARIABLES = (0.4, 2.5), 25
_COARSE = 2.5  # A coarse tree has this many times more.
_MOST_LINK_ENTRIES = 2**22


def design(
    tree: Tree, sizes: Ints, entropies: Floats, most_states: int, *, is_coarse: bool
) -> FactoredShape:
    """Columns share their parent's hidden variable until they add up to a few nats.

    A transition costs states², and is noise where there is little left for it to tell. So nearly
    determined columns, such as linked SNPs or blank pixels, go in large groups.
    """
    grain = np.clip(entropies.sum() / _VARIABLES, *_GRAIN) * (_COARSE if is_coarse else 1)
    sizes, parents = tree.node_sizes(sizes), tree.parents.tolist()
    entropies = np.append(entropies, np.zeros(len(tree.hidden)))
    gathered, is_parent = entropies.tolist(), [False] * tree.size
    has_own = np.ones(tree.size, bool)
    for node in tree.order[:0:-1].tolist():
        has_own[node] = owns = is_parent[node] and gathered[node] >= grain
        # Two hidden variables are enough for their parent to need one too.
        gathered[parents[node]] += grain / 2 if owns else gathered[node]
        is_parent[parents[node]] = True
    values = np.exp(np.minimum(tree.subtree_sums(entropies), math.log(most_states)))
    useful = np.ceil(_STATES_PER_VALUE * values / STATE_STEP).astype(np.int64) * STATE_STEP
    above = np.where(tree.parents < 0, 1, sizes[tree.parents]).astype(np.int64)
    is_linked = (above > 1) & (sizes > 1) & (above * sizes <= _MOST_LINK_ENTRIES)
    return FactoredShape(tree, sizes, np.minimum(useful, most_states) * has_own, is_linked)
