"""What the stages of one signed fit share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from treesketch._util.arguments import native_seed
from treesketch._util.ragged import Ints, Ragged
from treesketch.latent.model import LatentTree
from treesketch.latent.starts import tree_start
from treesketch.model import Model
from treesketch.model.report import Report
from treesketch.sketches.auto import AutoFeatures, Budget
from treesketch.structure.hidden import node_schema
from treesketch.structure.missed_pairs import MissedPairs
from treesketch.structure.tree import Tree
from treesketch.structure.tree_model import conditionals
from treesketch.table import Dataset, InMemory, Rows, Schema
from treesketch.ttns.completion import completed, rounds_needed
from treesketch.ttns.guard import Guard
from treesketch.ttns.model import TTNS
from treesketch.ttns.ranks import affordable_ranks, bond_room
from treesketch.ttns.solve import DEFAULT_MARGIN, Solution, solve_whitened

# The bonds of a core multiply to at most this, or to what many categories need, within its limit.
_BOND_ENTRIES = 2**12
_COMPLETION_BUDGET = Budget(16, 8)
_COMPLETION_FLOOR = 0.1


@dataclass
class SketchContext:
    """The stages see a variable for each node. The finished model has the `table`'s schema."""

    table: Schema
    tree: Tree
    generator: np.random.Generator

    @cached_property
    def schema(self) -> Schema:
        return node_schema(self.table, self.tree)

    @cached_property
    def rank_caps(self) -> Ints:
        """The largest ranks that the library chooses by itself."""
        sizes = self.schema.sizes.astype(np.float64)
        needed = sizes ** np.minimum(self.tree.neighbours.lengths, 32)
        return affordable_ranks(
            self.tree, np.clip(needed, _BOND_ENTRIES, bond_room(self.schema.sizes))
        )

    def guard(self, counts: Ragged) -> Guard:
        sizes = self.schema.sizes
        return Guard(self.tree, sizes, conditionals(counts, self.tree, sizes).values)

    def model(self, solution: Solution, guard: Guard, **findings: Any) -> TTNS:
        report = Report(floor=guard.floor, **findings, **solution.findings(self.tree, self.schema))
        return TTNS._of(self.table, self.tree, solution.cores, guard, report)

    def completed(self, dataset: Dataset, model: Model) -> Dataset:
        return completed(dataset, model, native_seed(self.generator))

    def completing_model(self, rows: Rows, missed: MissedPairs) -> Model:
        """A model to draw missing cells from: the tree model, improved by stochastic EM."""
        dataset = InMemory(self.schema, rows)
        layout, tables = tree_start(dataset, self.tree)
        model: Model = LatentTree._of(self.schema, layout, tables)
        rounds = rounds_needed(rows)
        if not rounds or not len(missed.pairs):
            return model
        guard = Guard(self.tree, self.schema.sizes, tables, _COMPLETION_FLOOR)
        features = AutoFeatures(self.tree, self.schema, missed.pairs, _COMPLETION_BUDGET)
        for _ in range(rounds):
            measured = features.measure(self.completed(dataset, model))
            solution = solve_whitened(*measured, rows.mass, self.rank_caps, DEFAULT_MARGIN)
            model = TTNS._of(self.schema, self.tree, solution.cores, guard)
        return model
