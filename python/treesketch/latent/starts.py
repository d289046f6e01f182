"""Models for EM to start from."""

from typing import NamedTuple

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Floats, Ints, starts_of
from treesketch.latent.layout import Layout
from treesketch.structure.tree import Tree
from treesketch.structure.tree_model import edge_counts, parent_sizes
from treesketch.table import Dataset

_STAY = 0.9
_NOISE = 0.15
_LENT_COUNTS = 2.0 ** np.arange(14)


class Tables(NamedTuple):
    layout: Layout
    values: Floats

    def engine(self) -> _core.LatentEngine:
        return _core.LatentEngine(*self.layout.native, self.values)


def backed_off(counts: Floats, heights: Ints, widths: Ints) -> Floats:
    """Conditional distributions from consecutive tables of counts.

    A table's rows lean on its `pooled` distribution with the number of counts that best predicts each count
    from the others. That stays sound with hundreds of categories, where adding one would not.
    """
    fallback = pooled(counts, heights, widths)
    row_widths = np.repeat(widths, heights)
    totals = np.repeat(np.add.reduceat(counts, starts_of(row_widths)[:-1]), row_widths)
    table = np.repeat(np.arange(len(widths)), heights * widths)
    seen = np.flatnonzero(counts)
    own = np.minimum(counts[seen], 1.0)
    others, rest, share = counts[seen] - own, totals[seen] - own, fallback[seen]
    scores = [
        np.bincount(
            table[seen], counts[seen] * np.log((others + lent * share) / (rest + lent)), len(widths)
        )
        for lent in _LENT_COUNTS
    ]
    lent = _LENT_COUNTS[np.argmax(scores, axis=0)][table]
    distributions: Floats = (counts + lent * fallback) / (totals + lent)
    return distributions


def pooled(counts: Floats, heights: Ints, widths: Ints) -> Floats:
    """Consecutive tables of counts, with every row replaced by the smoothed distribution of their sum."""
    row_widths = np.repeat(widths, heights)
    shifts = np.repeat(starts_of(widths)[:-1], heights) - starts_of(row_widths)[:-1]
    outcome = np.arange(len(counts)) + np.repeat(shifts, row_widths)
    seen = np.bincount(outcome, counts) + 0.5
    distributions: Floats = seen / np.repeat(np.add.reduceat(seen, starts_of(widths)[:-1]), widths)
    return distributions[outcome]


def tree_start(dataset: Dataset, tree: Tree, *, independent: bool = False) -> Tables:
    """The tree model, or with `independent` the one whose columns ignore their parents."""
    sizes = dataset.schema.sizes
    estimate = pooled if independent else backed_off
    distributions = estimate(edge_counts(dataset, tree).values, parent_sizes(tree, sizes), sizes)
    return Tables(Layout.plain(tree, sizes), distributions)


def sticky_start(start: Tables, states: Ints, generator: np.random.Generator) -> Tables:
    """Split each node's states into copies, up to `states` in all, that differ by a little noise.

    A node most often takes the copy that its parent took, so the copies begin as the clusters of a
    mixture, and EM then adapts them along the tree.
    """
    before = start.layout
    after = before.widened(states)
    copies = after.states // before.states
    kinds = np.column_stack([before.shapes, parent_sizes(before.tree, copies), copies])
    kinds, kind_of = np.unique(kinds, axis=0, return_inverse=True)
    values = np.empty(after.starts[-1])
    for kind, (*shape, above, own) in enumerate(kinds.tolist()):
        nodes = np.flatnonzero(kind_of.ravel() == kind)
        tables = start.values[before.cells_of(nodes)].reshape(len(nodes), *shape)
        values[after.cells_of(nodes)] = _split(tables, above, own, generator)
    return Tables(after, values)


def _split(tables: Floats, above: int, own: int, generator: np.random.Generator) -> Floats:
    """Stacked tables, with `above` copies of the parent's states and `own` of their own."""
    count, parent_size, parent_states, size, states = tables.shape
    shared = min(above, own)
    same = np.arange(above)[:, None] % shared == np.arange(own) % shared
    moves = _STAY * same / same.sum(axis=1, keepdims=True) + (1 - _STAY) / own
    # A node without copies of its own shows the difference between its parent's.
    noise = generator.lognormal(0, _NOISE, (count, above if own == 1 else 1, size, own))
    factors = (noise * moves[:, None, :]).reshape(count, 1, 1, above, size, 1, own)
    split = tables.reshape(count, parent_size, parent_states, 1, size, states, 1) * factors
    distributions: Floats = split.reshape(count, -1, size * states * own)
    distributions /= distributions.sum(axis=2, keepdims=True)
    return distributions.reshape(count, -1)
