"""What the stages of one fit share."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from treesketch._util.arguments import native_seed
from treesketch._util.ragged import Ints, Ragged
from treesketch.model.report import Report, Stopwatch
from treesketch.sketches.auto import AutoFeatures, Budget
from treesketch.structure.missed_pairs import MissedPairs
from treesketch.structure.tree import Tree
from treesketch.structure.tree_model import conditionals, edge_counts
from treesketch.table import Dataset, InMemory, Rows, Schema
from treesketch.ttns.completion import Completed, rounds_needed
from treesketch.ttns.guard import Guard
from treesketch.ttns.model import TTNS
from treesketch.ttns.ranks import affordable_ranks, bond_room
from treesketch.ttns.solve import DEFAULT_MARGIN, Solution, solve_whitened

# Choices are made on a random sample of at most this many cells; the final fit uses every row.
_SAMPLE_CELLS = 2**25
_LEAST_SAMPLE = 2**15
# The bonds of a core multiply to at most this, or to what many categories need, within its limit.
_BOND_ENTRIES = 2**12
_COMPLETION_BUDGET = Budget(16, 8)
_COMPLETION_FLOOR = 0.1
_REPORTED_PAIRS = 10


@dataclass
class SketchContext:
    schema: Schema
    tree: Tree
    generator: np.random.Generator
    progress: bool | None = False
    stopwatch: Stopwatch = field(default_factory=Stopwatch)

    @cached_property
    def rank_caps(self) -> Ints:
        """The largest ranks that the library chooses by itself."""
        sizes = self.schema.sizes.astype(np.float64)
        needed = sizes ** np.minimum(self.tree.neighbours.lengths, 32)
        return affordable_ranks(
            self.tree, np.clip(needed, _BOND_ENTRIES, bond_room(self.schema.sizes))
        )

    def sample(self, dataset: Dataset) -> Rows:
        return dataset.sample(max(_LEAST_SAMPLE, _SAMPLE_CELLS // self.tree.size), self.generator)

    def guard(self, counts: Ragged) -> Guard:
        sizes = self.schema.sizes
        return Guard(self.tree, sizes, conditionals(counts, self.tree, sizes, 1.0).values)

    def model(self, solution: Solution, guard: Guard, **findings: Any) -> TTNS:
        findings |= solution.findings(self.tree, self.schema)
        report = Report(floor=guard.floor, **findings, seconds=self.stopwatch.seconds)
        return TTNS._of(self.schema, self.tree, solution.cores, guard, report)

    def completed(self, dataset: Dataset, model: TTNS) -> Dataset:
        seed = native_seed(self.generator)
        if isinstance(dataset, InMemory) and dataset.rows.codes.any_missing:
            return InMemory(self.schema, model._complete(dataset.rows, seed))
        return dataset if isinstance(dataset, InMemory) else Completed(dataset, model, seed)

    def completing_model(self, rows: Rows, missed: MissedPairs) -> TTNS:
        """A model to draw missing cells from: the tree model, improved by stochastic EM."""
        dataset = InMemory(self.schema, rows)
        counts = edge_counts(dataset, self.tree)
        guard = self.guard(counts)
        model = TTNS._of(
            self.schema, self.tree, guard.as_cores(np.ones(self.tree.size, np.int32), counts), guard
        )
        rounds = rounds_needed(rows)
        if not rounds or not len(missed.pairs):
            return model
        features = AutoFeatures(self.tree, self.schema, missed, _COMPLETION_BUDGET)
        for _ in range(rounds):
            measured = features.measure(self.completed(dataset, model))
            solution = solve_whitened(*measured, rows.mass, self.rank_caps, DEFAULT_MARGIN)
            model = TTNS._of(self.schema, self.tree, solution.cores, guard.at(_COMPLETION_FLOOR))
        return model

    def named(self, missed: MissedPairs) -> dict[tuple[Any, Any], float]:
        """The strongest missed pairs by column name, with the nats that each loses."""
        columns = self.schema.columns
        strongest = zip(missed.pairs[:_REPORTED_PAIRS].tolist(), missed.nats.tolist(), strict=False)
        return {(columns[a], columns[b]): nats for (a, b), nats in strongest}
