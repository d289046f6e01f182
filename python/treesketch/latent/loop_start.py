"""The start from the sketch: hidden states that carry observed values along the tree.

Two columns that depend on each other more than the model says close a loop. Copying one of them
into the hidden state of every node between them makes the loop exact, and leaves nothing hidden,
so the tables are simply counted. Likelihood training alone does not find long loops.
"""

import math
from collections.abc import Iterator

import numpy as np

from treesketch import _core
from treesketch._util.arguments import native_seed
from treesketch._util.ragged import Array, Floats, Ints, Ragged
from treesketch.latent.layout import Layout
from treesketch.latent.starts import Tables, backed_off
from treesketch.structure.chow_liu import pair_information
from treesketch.structure.counting import CountRequest, group_sizes
from treesketch.structure.missed_pairs import missed_pairs
from treesketch.structure.tree import Tree
from treesketch.table import InMemory, Rows

_PAIRS_PER_NODE = 4
_DRAWS = 2**14, 2**17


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

    def add_loops(self, pairs: list[tuple[float, int, int]], most_states: Ints) -> bool:
        """Close the loops that pay best, no two through one node. Returns whether any paid.

        A pair comes with the log-likelihood that it promises, which must exceed its new parameters.
        """
        spare = (most_states // self._states).tolist()
        parameters = (self._states * [math.comb(size, 2) for size in self._sizes]).tolist()
        offers = []
        for promise, a, b in pairs:
            between, ends = self._route(a, b)
            for column in ends:
                hosts = [node for node in between if column not in self._held[node]]
                size = self._sizes[column]
                if hosts and min(map(spare.__getitem__, hosts)) >= size:
                    price = size * sum(map(parameters.__getitem__, hosts)) + 1
                    if promise > price:
                        offers.append((-promise / price, column, hosts))
        taken: set[int] = set()
        for _, column, hosts in sorted(offers):
            if taken.isdisjoint(hosts):
                taken.update(hosts)
                self._states[hosts] *= self._sizes[column]
                for node in hosts:
                    self._held[node].append(column)
        return bool(taken)

    def count(self, dataset: InMemory) -> Tables:
        """The model in which every state is the joint value of the columns held."""
        own = [[node, *held] for node, held in enumerate(self._held)]
        above = [[] if parent < 0 else own[parent] for parent in self._parents]
        fresh = [[k for k in a if k not in b] for a, b in zip(own, above, strict=True)]
        nodes = np.arange(len(own))
        groups = Ragged.of_lists(above + fresh)
        counts = CountRequest.of_pairs(groups, nodes, nodes + len(own)).count(dataset)
        heights, widths = group_sizes(groups, dataset.schema.sizes).astype(np.int64).reshape(2, -1)
        distributions = Ragged(counts.starts, backed_off(counts.values, heights, widths))
        parts = zip(distributions.split(), above, fresh, own, strict=True)
        layout = Layout(self._tree, dataset.schema.sizes, self._states.copy())
        return Tables(layout, Ragged.of_arrays(self._table(*part) for part in parts).values)

    def _table(
        self, distributions: Floats, above: list[int], fresh: list[int], own: list[int]
    ) -> Floats:
        """P(own | above), from the distribution of the `fresh` columns, which `above` does not settle."""
        if fresh == own:
            return distributions
        shape = [self._sizes[k] for k in above + fresh]
        height = math.prod(shape[: len(above)])
        width = len(distributions) // height
        values = dict(zip(above + fresh, np.indices(shape).reshape(len(shape), -1), strict=True))
        own_shape = [self._sizes[k] for k in own]
        state = np.ravel_multi_index([values[k] for k in own], own_shape)
        table = np.zeros((height, math.prod(own_shape)))
        table[np.arange(len(distributions)) // width, state] = distributions
        return table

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


def loop_starts(
    dataset: InMemory,
    model: Tables,
    information: Array | None,
    most_states: Ints,
    generator: np.random.Generator,
) -> Iterator[Tables]:
    """From a tree model, ever richer ones, each closing the loops that the last one left open.

    The first has the pairs that the automatic sketch finds. The others need the `information` of
    all pairs.
    """
    tree = model.layout.tree
    carriers = CarriedColumns(tree, dataset.schema.sizes)
    missed = missed_pairs(dataset.schema, dataset.rows, tree)
    worst = slice(_PAIRS_PER_NODE * tree.size)
    promises = (dataset.mass * missed.nats[worst]).tolist()
    pairs = [
        (gain, a, b) for gain, (a, b) in zip(promises, missed.pairs[worst].tolist(), strict=True)
    ]
    while carriers.add_loops(pairs, most_states):
        model = carriers.count(dataset)
        yield model
        pairs = [] if information is None else _unexplained(dataset, model, information, generator)


def _unexplained(
    dataset: InMemory, model: Tables, information: Array, generator: np.random.Generator
) -> list[tuple[float, int, int]]:
    """The pairs whose mutual information differs most between the rows and the model's samples."""
    blank = _core.Codes.all_missing(dataset.schema.sizes, int(np.clip(4 * dataset.mass, *_DRAWS)))
    drawn = InMemory(dataset.schema, Rows(model.engine().complete(blank, native_seed(generator))))
    # The root of an information is about a correlation, whose error adds its square to the loss.
    gaps = np.sqrt(np.abs(information)) - np.sqrt(np.abs(pair_information(drawn, progress=False)))
    gaps *= gaps
    np.fill_diagonal(gaps, 0)
    count = min(_PAIRS_PER_NODE, len(gaps))
    partners = np.argpartition(gaps, -count, axis=1)[:, -count:]
    pairs = {(min(a, b), max(a, b)) for a, line in enumerate(partners.tolist()) for b in line}
    gaps /= 1 / dataset.mass + 1 / drawn.mass
    gaps -= 2 * math.log(len(gaps))  # what the luckiest of all pairs promises by chance
    return [(float(gaps[a, b]), a, b) for a, b in sorted(pairs) if gaps[a, b] > 0]
