"""Fitting the tree graphical model: a latent tree whose columns have one state."""

from typing import Any

from treesketch._util.arguments import Seed, real_number
from treesketch._util.docstrings import with_shared_keywords
from treesketch.latent.dense import DenseFit
from treesketch.latent.layout import Layout
from treesketch.latent.model import LatentTree
from treesketch.model.fitting import FitInput, fitting
from treesketch.model.resolution import plain_cells
from treesketch.structure.chow_liu import best_tree, information_beyond_chance, pair_information
from treesketch.structure.tree import Tree
from treesketch.structure.tree_model import tree_tables
from treesketch.table import Categories, Continuous, Missing


@with_shared_keywords
def fit_graphical(
    data: Any,
    tree: Any = None,
    smoothing: float | None = None,
    *,
    categories: Categories = None,
    continuous: Continuous = None,
    missing: Missing = "unobserved",
    counts: Any = None,
    weights: Any = None,
    seed: Seed = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> LatentTree:
    """Fit the graphical model on a tree, in which each column depends on its parent alone.

    The tables are counted. Missing cells and hidden nodes are summed out by EM.

    Parameters
    ----------
    {data}
    tree : networkx graph or list of pairs, optional
        A tree on the columns, and on any nodes marked ``hidden=True``. By default Chow-Liu's:
        on the mutual information beyond chance, or on all of it if `smoothing` is given.
    smoothing : float, optional
        Added to every count of a column with its parent; 0 gives maximum likelihood. By default
        each table is smoothed as much as its counts call for, and every column keeps its own
        frequencies.
    {fit_keywords}

    Returns
    -------
    LatentTree
        With one state at every column.

    Raises
    ------
    ValueError
        If `tree` is not a tree on the columns, or has hidden nodes and `smoothing` is given.

    Examples
    --------
    >>> model = fit_graphical([[0, 0], [0, 0], [0, 1], [1, 1]], smoothing=0)
    >>> model.marginal([0, 1]).round(2).tolist()
    [[0.5, 0.25], [0.0, 0.25]]
    """
    if smoothing is not None:
        smoothing = real_number("smoothing", smoothing, 0, 1e300, closed=True)
    with fitting(
        data,
        categories=categories,
        continuous=continuous,
        missing=missing,
        counts=counts,
        weights=weights,
        seed=seed,
        threads=threads,
        progress=progress,
    ) as finest:
        with finest.stopwatch.stage("tree"):
            given = None if tree is None else Tree.of_graph(tree, finest.schema)
        if given and given.hidden:
            return _with_hidden_nodes(finest, given, smoothing)
        fit = plain_cells(finest)
        schema = fit.schema
        with fit.stopwatch.stage("tree"):
            information = information_beyond_chance if smoothing is None else pair_information
            rooted = given or best_tree(information(fit.dataset, progress))
        with fit.stopwatch.stage("count"):
            tables = tree_tables(fit.dataset, rooted, smoothing)
    report = fit.report(smoothing="automatic" if smoothing is None else smoothing)
    return LatentTree._of(schema, Layout.plain(rooted, schema.sizes), tables.values, report)


def _with_hidden_nodes(fit: FitInput, tree: Tree, smoothing: float | None) -> LatentTree:
    if smoothing is not None:
        raise ValueError(
            f"smoothing is {smoothing:g}, but tree has hidden nodes, whose tables are not counted. "
            "Leave smoothing out."
        )
    with fit.stopwatch.stage("train"):
        dense = DenseFit(fit)
        search = dense.search(tree)
        return dense.finished(search.with_hidden_nodes(), search.scores)
