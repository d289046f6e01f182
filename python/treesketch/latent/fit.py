"""Fitting latent trees and mixtures of them."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from treesketch._util.arguments import Seed, fit_generator, whole_number
from treesketch._util.jobs import Jobs
from treesketch._util.ragged import Array, Floats
from treesketch._util.runtime import using_threads
from treesketch.latent.budget import choose_states, most_rows, require_training_room
from treesketch.latent.layout import Layout
from treesketch.latent.model import LatentTree
from treesketch.latent.search import Search, refitted
from treesketch.latent.starts import tree_start
from treesketch.model.mixture import Mixture, mix
from treesketch.model.report import Report, Stopwatch
from treesketch.structure.chow_liu import best_tree, pair_information
from treesketch.structure.tree import Tree
from treesketch.table import Categories, Dataset, InMemory, Rows, read_dataset

_HELD_OUT_SHARE = 0.1
_HELD_OUT_SHARE_OF_FEW = 0.2
_FEW_ROWS = 1000
_FEWEST_HELD_OUT = 4
# The sketch's later rounds compare all pairs of columns.
_MOST_PAIRED_FEATURES = 8192
_TREE_NOISE = 0.25
_WEIGHT_STEPS = 20
_WEIGHT_PRIOR = 10  # rows for each member
_LARGEST_COUNT = 4096  # of states, and of trees


class Split(NamedTuple):
    """`unseen` is the rest of the dataset, beside `training`, where that is in memory."""

    training: InMemory
    held_out: Rows
    unseen: Rows | None
    is_whole: bool  # `training` is all of the dataset


def fit_latent(
    data: Any,
    tree: Any = None,
    states: int | None = None,
    trees: int = 1,
    valid: Any = None,
    *,
    categories: Categories = None,
    counts: Any = None,
    weights: Any = None,
    seed: Seed = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> LatentTree | Mixture:
    """A tree with a hidden state beside each column, or a `Mixture` of `trees` of them.

    `tree` is a networkx tree or an edge list, by default Chow-Liu's. `states` is the most hidden
    states at a node. By default it follows from the size of the data, and a model with fewer is
    returned wherever that does as well.

    Held-out rows choose the start and stop EM. They are `valid`, which is never trained on, or else
    a random part of `data`, which joins the counts at the end. docs/latent.md has the method.

    >>> rng = np.random.default_rng(0)
    >>> bias = rng.choice([0.1, 0.9], size=(2000, 1))  # a common cause that no column shows
    >>> rows = rng.random((2000, 8)) < bias
    >>> report = fit_latent(rows).report
    >>> report.held_out_log_likelihood > report.candidates["tree"] + 0.3
    True
    """
    states = None if states is None else _count("states", states)
    trees = _count("trees", trees)
    generator = fit_generator(seed)
    watch = Stopwatch()
    with using_threads(threads):
        with watch.stage("reading"):
            dataset = read_dataset(
                data, categories, counts, weights, valid=valid, progress=progress
            )
            schema = dataset.schema
            given = None if tree is None else Tree.of_graph(tree, schema)
            split = _split(dataset, valid, generator)
        with watch.stage("pairs"):
            paired = schema.sizes.sum() <= _MOST_PAIRED_FEATURES and states != 1
            needed = paired or given is None
            information = pair_information(split.training, progress) if needed else np.empty((0, 0))
        jobs = Jobs()
        search = Search(
            split.training,
            split.held_out,
            information if paired else None,
            jobs,
            progress if trees == 1 else False,
        )

        def fit_member(member: int, generator: np.random.Generator) -> tuple[LatentTree, Floats]:
            rooted = given or _spanning_tree(information, generator if member else None)
            return _fit_tree(search, dataset, split, rooted, states, trees, generator)

        with watch.stage("train"):
            members = [partial(fit_member, *pair) for pair in enumerate(generator.spawn(trees))]
            fitted = jobs.run(members, "trees", progress if trees > 1 else False)
    shared = {"rows": dataset.size, "held_out_rows": split.held_out.size, "seconds": watch.seconds}
    if trees > 1:
        return _mixture(fitted, split.held_out, shared)
    model = fitted[0][0]
    model._report = Report(**model.report, **shared)
    return model


def _count(name: str, value: int) -> int:
    value = whole_number(name, value, 1)
    if value > _LARGEST_COUNT:
        raise ValueError(f"{name} is {value}; pass at most {_LARGEST_COUNT}.")
    return value


def _split(dataset: Dataset, valid: Any, generator: np.random.Generator) -> Split:
    schema = dataset.schema
    most = most_rows(len(schema.columns))
    sample = dataset.sample(most, generator)
    if sample.mass == 0:
        raise ValueError("nearly every weight is 0; leave out the rows that have no weight.")
    is_whole = sample.size == dataset.size
    if valid is not None:
        held_out = schema.encode(schema.read(valid, "valid"))
        if held_out.size == 0:
            raise ValueError("valid has no rows; pass at least one, or leave it out.")
        held_out = InMemory(schema, held_out).sample(most, generator)
        return Split(InMemory(schema, sample), held_out, None, is_whole)
    share = _HELD_OUT_SHARE_OF_FEW if sample.mass < _FEW_ROWS else _HELD_OUT_SHARE
    training, held_out = sample.split(share, generator)
    if min(training.mass, held_out.mass) < _FEWEST_HELD_OUT:
        return Split(InMemory(schema, sample), sample, None, is_whole)
    return Split(InMemory(schema, training), held_out, held_out if is_whole else None, False)


def _spanning_tree(information: Array, generator: np.random.Generator | None) -> Tree:
    """Chow-Liu's tree. With a generator, that of a blurred matrix, so that members differ."""
    if generator is not None:
        noise = generator.standard_normal(information.shape, dtype=np.float32)
        information = information * np.exp((noise + noise.T) * (_TREE_NOISE / 2**0.5))
    return best_tree(information)


def _fit_tree(
    search: Search,
    dataset: Dataset,
    split: Split,
    tree: Tree,
    states: int | None,
    trees: int,
    generator: np.random.Generator,
) -> tuple[LatentTree, Floats]:
    """One tree, and the log-probability of each held-out row before those joined the counts."""
    plain = Layout.plain(tree, dataset.schema.sizes)
    if states is not None:
        most = np.full(tree.size, states)
    elif split.held_out is split.training.rows:  # too few rows to judge hidden states by
        most = plain.states
    else:
        most = choose_states(plain, split.training.mass)
    if most.max() > 1:
        require_training_room(plain.widened(most), split.training.size, trees)
    base = tree_start(split.training, tree)
    candidates = search.candidates(base, most, generator)
    # Whoever asks for a number of states gets a model that was trained with them.
    trained = [candidate for candidate in candidates if candidate.history]
    chosen = search.choose(trained if states is not None and trained else candidates)
    tables = chosen.tables if split.is_whole else refitted(chosen, base, dataset, split.unseen)
    report = Report(
        start=chosen.name,
        states=int(tables.layout.states.max()),
        held_out_log_likelihood=chosen.score,
        candidates={candidate.name: candidate.score for candidate in candidates},
        history=list(chosen.history or [chosen.score]),
    )
    return LatentTree._of(dataset.schema, *tables, report), chosen.log_probs


def _mixture(
    fitted: list[tuple[LatentTree, Floats]], held_out: Rows, shared: dict[str, Any]
) -> Mixture:
    """Weigh the members by EM on the held-out rows, from a prior of equal weights."""
    members = [member for member, _ in fitted]
    log_probs = np.array([scores for _, scores in fitted])
    weights = np.full(len(members), 1 / len(members))
    for _ in range(_WEIGHT_STEPS):
        shares = mix(log_probs, weights)[1]
        seen = np.array([held_out.mean(share) for share in shares]) * held_out.mass + _WEIGHT_PRIOR
        weights = seen / seen.sum()
    report = Report(
        start=[member.report.start for member in members],
        states=[member.report.states for member in members],
        held_out_log_likelihood=held_out.mean(mix(log_probs, weights)[0]),
        history=[member.report.history for member in members],
        **shared,
    )
    return Mixture._of(members, weights, report)
