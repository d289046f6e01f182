"""The start from the sketch: hidden states that carry observed values along the tree.

Two columns that depend on each other more than the model says close a loop. Copying one of them
into the hidden state of every node between them makes the loop exact, and leaves nothing hidden,
so the tables are simply counted. Likelihood training alone does not find long loops.
"""

import math

import numpy as np

from treesketch import _core
from treesketch._util.arguments import native_seed
from treesketch._util.ragged import Array, Ints
from treesketch.latent.copies import Copies
from treesketch.latent.starts import Tables
from treesketch.structure.chow_liu import information_beyond_chance
from treesketch.structure.hidden import resized
from treesketch.structure.missed_pairs import MissedPairs
from treesketch.structure.spanning import strongest_pairs
from treesketch.structure.tree import Tree
from treesketch.table import InMemory, Rows

_PAIRS_PER_NODE = 4
_DRAWS = 2**14, 2**17

#: The log-likelihood, over all rows, that closing a loop should gain, and the loop's two ends.
Loop = tuple[float, int, int]


class CarriedColumns:
    """Which columns each node's hidden state holds."""

    def __init__(self, tree: Tree, sizes: Ints) -> None:
        self._tree = tree
        self._parents: list[int] = tree.parents.tolist()
        self._sizes: list[int] = sizes.tolist()
        self._depths = [0] * tree.size
        for node in tree.order[1:].tolist():
            self._depths[node] = self._depths[self._parents[node]] + 1
        self._states = np.ones(tree.size, dtype=np.int64)
        self._held: list[list[int]] = [[] for _ in range(tree.size)]

    def add_loops(self, loops: list[Loop], most_states: Ints) -> bool:
        """Close the loops that pay best, no two through one node. Returns whether any paid.

        A loop pays if its gain exceeds the number of parameters that it adds.
        """
        spare = (most_states // self._states).tolist()
        parameters = (self._states * [math.comb(size, 2) for size in self._sizes]).tolist()
        offers = []
        for gain, a, b in loops:
            between, ends = self._route(a, b)
            for column in ends:
                hosts = [node for node in between if column not in self._held[node]]
                size = self._sizes[column]
                if hosts and min(map(spare.__getitem__, hosts)) >= size:
                    price = size * sum(map(parameters.__getitem__, hosts)) + 1
                    if gain > price:
                        offers.append((-gain / price, column, hosts))
        taken: set[int] = set()
        for _, column, hosts in sorted(offers):
            if taken.isdisjoint(hosts):
                taken.update(hosts)
                self._states[hosts] *= self._sizes[column]
                for node in hosts:
                    self._held[node].append(column)
        return bool(taken)

    def copies(self) -> Copies:
        return Copies(self._tree, np.array(self._sizes, dtype=np.int32), self._held)

    def _route(self, a: int, b: int) -> tuple[list[int], list[int]]:
        """The nodes between a and b, and the ends to carry: an ancestor, or else either."""
        passed, x, y = [], a, b
        while x != y:
            if self._depths[x] < self._depths[y]:
                x, y = y, x
            x = self._parents[x]
            passed.append(x)
        between = [node for node in dict.fromkeys(passed) if node not in (a, b)]
        return between, [x] if x in (a, b) else [a, b]


def strongest(missed: MissedPairs, mass: float, nodes: int) -> list[Loop]:
    """The loops to close first: the pairs that the automatic sketch would carry."""
    worst = slice(_PAIRS_PER_NODE * nodes)
    gains = (mass * missed.nats[worst]).tolist()
    return [(gain, a, b) for gain, (a, b) in zip(gains, missed.pairs[worst].tolist(), strict=True)]


def unexplained(
    dataset: InMemory, model: Tables, information: Array, generator: np.random.Generator
) -> list[Loop]:
    """The pairs whose mutual information differs most between the rows and the model's samples.

    `dataset` has the columns only, without hidden nodes.
    """
    blank = _core.Codes.all_missing(model.layout.sizes, int(np.clip(4 * dataset.mass, *_DRAWS)))
    samples = Rows(model.engine().complete(blank, native_seed(generator)))
    drawn = InMemory(dataset.schema, resized(samples, len(information)))
    expected = information_beyond_chance(drawn, progress=False)
    # The square root of an information is about a correlation, whose squared error is the loss.
    gaps = np.sqrt(np.maximum(information, 0)) - np.sqrt(np.maximum(expected, 0))
    gaps *= gaps
    np.fill_diagonal(gaps, 0)
    pairs = np.column_stack(strongest_pairs(gaps, _PAIRS_PER_NODE)).tolist()
    gaps /= 1 / dataset.mass + 1 / drawn.mass
    gaps -= 2 * math.log(len(gaps))  # The largest gain expected from noise alone, over all pairs.
    return [(float(gaps[a, b]), a, b) for a, b in pairs if gaps[a, b] > 0]
