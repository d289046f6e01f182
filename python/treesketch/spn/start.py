"""Where EM starts on a given structure.

A start is made from the top: each sum clusters the rows that reach it. One bad clustering spoils
all that lies below it, and a deep tree has too many for any restart to get them all right. So the
sums are revisited level by level, each restarted alone on its own rows.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import cycle, islice

import numpy as np

from treesketch._util.arguments import native_seed
from treesketch._util.ragged import Floats, Ints, Ragged
from treesketch.spn.clustering import RESTART_ORDER, RowsAtSum, by_distance
from treesketch.spn.em import run_em, unfitted
from treesketch.spn.network import Kind, Network, cells_of, join_gaussians, reals_of
from treesketch.spn.nodes import members_of
from treesketch.spn.smoothing import DEFAULT_ROWS, Smoothing, variance_floors
from treesketch.table import InMemory, Rows, Schema

Clustering = Callable[[RowsAtSum, np.random.Generator], Ints]

_TRIAL_PASSES = 10
_TRIAL_ROWS = 4096
_MOST_CLUSTERED_VARIABLES = 64
# Restarts below the root stop once they have covered this many nodes, or this many levels.
_REVISITED_NODES = 5000
_REVISITED_LEVELS = 12


class Starter:
    """Makes starts for networks, and for their parts, from a sample of unweighted rows."""

    def __init__(
        self,
        schema: Schema,
        sizes: Ints,
        rows: Rows,
        prior_rows: float | None,
        generator: np.random.Generator,
    ) -> None:
        self.schema, self.sizes, self.rows = schema, sizes, rows
        self.prior_rows, self.generator = prior_rows, generator
        self.floors = variance_floors(sizes, rows)
        self.cells = cells_of(rows, sizes)
        self.frequencies = Ragged.of_arrays(
            _frequencies(cells[~np.isnan(cells)], size) if size else ()
            for cells, size in zip(self.cells, sizes.tolist(), strict=True)
        )

    def smoothing(self, network: Network) -> Smoothing:
        """Towards uniform weights and the variances that the network has now.

        Categorical leaves go towards their column's frequencies by default, else towards uniform.
        """
        counts = network.parameter_counts
        is_gaussian = np.repeat(network.kinds == Kind.GAUSSIAN, counts)
        priors = np.where(is_gaussian, network.parameters, 1 / np.repeat(counts, counts))
        if self.prior_rows is not None:
            return Smoothing(self.prior_rows, priors, self.floors)
        starts, frequencies = self.frequencies
        for leaves, positions in network.groups(Kind.CATEGORICAL):
            own = starts[network.variables_of(leaves)] + np.arange(positions.shape[1])
            priors[positions] = frequencies[own]
        return Smoothing(DEFAULT_ROWS, priors, self.floors, learns_correlations=True)

    def best_start(self, structure: Network, restarts: int) -> Network:
        """Parameters for the structure, that ignore the ones it came with."""
        everything = np.arange(self.rows.size)
        if not (structure.kinds == Kind.SUM).any():
            return self._from_the_top(structure, everything, by_distance)
        network = self._best_of(structure, everything, restarts, keep=False)
        for sums in _levels_to_revisit(structure):
            circuit = network.compile()
            seed = native_seed(self.generator)
            routed = Ragged(*circuit.route(self.rows.codes, reals_of(self.rows), seed, sums))
            parameters = network.parameters.copy()
            for node, members in zip(sums.tolist(), routed.split(), strict=True):
                if len(members):
                    part, positions = network.below(node)
                    parameters[positions] = self._best_of(part, members, restarts).parameters
            network, _ = self._trial(network.with_parameters(parameters), self.rows)
        return network

    def _best_of(
        self, network: Network, members: Ints, restarts: int, keep: bool = True
    ) -> Network:
        """The likeliest of several fresh starts and, if `keep`, of the network as it is."""
        if len(members) > (most := max(_TRIAL_ROWS, 8 * len(network.parameters))):
            members = self.generator.choice(members, most, replace=False)
        rows = self.rows.take(members)
        starts = [network] * keep + [
            self._from_the_top(network, members, clustering)
            for clustering in islice(cycle(RESTART_ORDER), restarts)
        ]
        return max((self._trial(start, rows) for start in starts), key=lambda trial: trial[1])[0]

    def _trial(self, network: Network, rows: Rows) -> tuple[Network, float]:
        dataset, smoothing = InMemory(self.schema, rows), self.smoothing(network)
        passes = range(_TRIAL_PASSES)
        fitted = run_em(unfitted(network), self.sizes, dataset, smoothing, passes, tolerance=0.1)
        return fitted.network, fitted.scores[-1]

    def _from_the_top(self, network: Network, members: Ints, clustering: Clustering) -> Network:
        scopes = _scopes(network)
        arrivals: dict[int, list[Ints]] = defaultdict(list, {0: [members]})
        runs = []
        for node, kind in enumerate(network.kinds.tolist()):
            parts, links = arrivals.pop(node), network.links_of(node)
            own = parts[0] if len(parts) == 1 else np.unique(np.concatenate(parts))
            if kind < Kind.SUM:
                runs.append(self._leaf(links, own))
                continue
            shares = [own] * len(links)
            if kind == Kind.SUM:
                if len(links) > 1:
                    shares = self._divide_rows(*_factors(network, scopes, node), own, clustering)
                counts = np.array([len(share) for share in shares])
                runs.append(counts / counts.sum())
            for child, share in zip(links.tolist(), shares, strict=True):
                arrivals[child].append(share)
        return network.with_parameters(np.concatenate(runs))

    def _divide_rows(
        self, variables: Ints, factors: Ints, members: Ints, clustering: Clustering
    ) -> list[Ints]:
        """The rows of each child. A child that would have none borrows some."""
        count = len(factors)
        group = RowsAtSum(self.cells[np.ix_(variables, members)], self.sizes[variables], factors)
        clusters = clustering(group, self.generator)
        shares = [members[clusters == child] for child in range(count)]
        borrowed = len(members) // count + 1
        return [s if len(s) else self.generator.choice(members, borrowed) for s in shares]

    def _leaf(self, variables: Ints, members: Ints) -> Floats:
        columns = [cells[~np.isnan(cells)] for cells in self.cells[np.ix_(variables, members)]]
        if size := self.sizes[variables[0]]:
            # A flattened start lets EM move rows that the clustering placed wrongly.
            flattened: Floats = 0.9 * _frequencies(columns[0], size) + 0.1 / size
            return flattened
        means, variances = np.zeros(len(columns)), self.floors[variables]
        for index, cells in enumerate(columns):
            wider = cells if len(cells) > 2 else np.nan_to_num(self.cells[variables[index]])
            means[index] = (cells if len(cells) else wider).mean()
            variances[index] += wider.var()
        return join_gaussians(means, np.diag(variances))


def _frequencies(codes: Floats, size: int) -> Floats:
    """With one more row spread evenly, so that none is zero."""
    return (np.bincount(codes.astype(np.int64), minlength=size) + 1 / size) / (len(codes) + 1)


def _scopes(network: Network) -> list[int]:
    """Each node's variables, as a bit set."""
    scopes = [0] * len(network)
    for node in reversed(range(len(network))):
        is_leaf = network.kinds[node] < Kind.SUM
        for link in network.links_of(node).tolist():
            scopes[node] |= 1 << link if is_leaf else scopes[link]
    return scopes


def _factors(network: Network, scopes: list[int], node: int) -> tuple[Ints, Ints]:
    """Some of a sum's variables, and for each child the first of them in each one's factor."""
    scope = members_of(scopes[node])
    variables = scope[:: -(-len(scope) // _MOST_CLUSTERED_VARIABLES)]
    chosen = sum(1 << variable for variable in variables)
    position = {variable: index for index, variable in enumerate(variables)}
    factors = np.zeros((network.link_counts[node], len(variables)), np.int64)
    for row, child in zip(factors, network.links_of(node), strict=True):
        for factor in network.links_of(child) if network.kinds[child] == Kind.PRODUCT else ():
            if held := [position[variable] for variable in members_of(scopes[factor] & chosen)]:
                row[held] = held[0]
    return np.array(variables), factors


def _levels_to_revisit(network: Network) -> Iterator[Ints]:
    """The sums of a tree, by the number of sums above them. Shared nodes cannot be split off."""
    if network.link_counts[network.inner_nodes].sum() >= len(network):
        return
    levels, sizes = np.zeros(len(network), np.int64), np.ones(len(network), np.int64)
    mixes = (network.kinds == Kind.SUM) & (network.link_counts > 1)
    for node in network.inner_nodes:
        levels[network.links_of(node)] = levels[node] + mixes[node]
    for node in reversed(network.inner_nodes):
        sizes[node] += sizes[network.links_of(node)].sum()
    covered = 0
    for level in range(_REVISITED_LEVELS):
        sums = np.flatnonzero(mixes & (levels == level))
        sums = sums[sums > 0]
        covered += sizes[sums].sum()
        if len(sums) and covered <= _REVISITED_NODES:
            yield sums
