"""Fitting the tree graphical model: a latent tree with one state."""

from typing import Any

from treesketch._util.arguments import Seed, fit_generator, real_number
from treesketch._util.runtime import using_threads
from treesketch.latent.layout import Layout
from treesketch.latent.model import LatentTree
from treesketch.model.report import Report, Stopwatch
from treesketch.structure.chow_liu import learn_tree
from treesketch.structure.tree import Tree
from treesketch.structure.tree_model import conditionals, edge_counts
from treesketch.table import Categories, read_dataset


def fit_graphical(
    data: Any,
    tree: Any = None,
    smoothing: float = 1.0,
    *,
    categories: Categories = None,
    counts: Any = None,
    weights: Any = None,
    seed: Seed = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> LatentTree:
    """The graphical model on `tree`, or on the Chow-Liu tree.

    `smoothing` is added to every count of a column with its parent; 0 gives maximum likelihood. A
    row with missing cells counts for the pairs that it has. Nothing here is random, so `seed`
    changes nothing.

    >>> model = fit_graphical([[0, 0], [0, 0], [0, 1], [1, 1]], smoothing=0)
    >>> model.marginal([0, 1]).round(2).tolist()
    [[0.5, 0.25], [0.0, 0.25]]
    """
    smoothing = real_number("smoothing", smoothing, 0, 1e300, closed=True)
    fit_generator(seed)
    watch = Stopwatch()
    with using_threads(threads):
        with watch.stage("reading"):
            dataset = read_dataset(data, categories, counts, weights, progress=progress)
        schema = dataset.schema
        with watch.stage("tree"):
            if tree is None:
                rooted = learn_tree(dataset, progress=progress)
            else:
                rooted = Tree.of_graph(tree, schema)
        with watch.stage("count"):
            tables = conditionals(edge_counts(dataset, rooted), rooted, schema.sizes, smoothing)
    report = Report(rows=dataset.size, smoothing=smoothing, seconds=watch.seconds)
    return LatentTree._of(schema, Layout.plain(rooted, schema.sizes), tables.values, report)
