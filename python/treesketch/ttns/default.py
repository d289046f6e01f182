"""The default fit: the sketch finds what crosses each edge, and starts a non-negative network."""

from operator import attrgetter

import numpy as np

from treesketch._util.arguments import native_seed
from treesketch.latent.dense import DenseFit
from treesketch.latent.model import LatentTree
from treesketch.model.fitting import FitInput
from treesketch.model.report import Report
from treesketch.sketches.auto import AutoFeatures, Budget
from treesketch.structure.hidden import node_schema, resized
from treesketch.structure.missed_pairs import MissedPairs
from treesketch.structure.tree import Tree
from treesketch.table import InMemory
from treesketch.ttns.latent_network import LatentNetwork
from treesketch.ttns.model import TTNS
from treesketch.ttns.solve import correlations, edge_findings
from treesketch.ttns.table_cores import CoreLayout

# At most 16 states and 25 epochs. `fit_latent` spends more, for a better score and larger ranks.
_EFFORT = 1 / 16
# The spectra only go in the report, so their features and rows are few.
_SPECTRA_BUDGET = Budget(joint_values=16, columns=4, features=48, categories=128)
_SPECTRA_ROWS = 2**15


def fit_non_negative(fit: FitInput, tree: Tree | None, root: int) -> TTNS:
    """The best latent tree on `tree`, or on Chow-Liu's hung from `root`, as a network."""
    dense = DenseFit(fit, _EFFORT)
    fit, rooted = dense.fit, tree or dense.learn_trees(root)[0]
    with fit.stopwatch.stage("search"):
        search = dense.search(rooted)
        found = search.automatic()
        best = fit.split.simplest(found, attrgetter("log_probs"), attrgetter("parameters"))
    with fit.stopwatch.stage("final fit"):
        latent = dense.finished(best, search.scores)
    report = Report(tree_log_likelihood=latent.report.candidates["tree"], **latent.report)
    with fit.stopwatch.stage("spectra"):
        return as_fitted_network(fit, latent, search.missed, report, keeps_tree=tree is not None)


def as_fitted_network(
    fit: FitInput, latent: LatentTree, missed: MissedPairs, report: Report, *, keeps_tree: bool
) -> TTNS:
    """The network of a latent tree, with the automatic sketch's view of each edge in its report."""
    layout = CoreLayout.of(latent._layout, keeps_tree=keeps_tree)
    tree, own = layout.tree, latent._layout.tree
    schema = node_schema(fit.schema, tree)
    rows = fit.split.training.sample(_SPECTRA_ROWS, fit.generator)
    if rows.codes.any_missing:
        rows = latent._complete(rows, native_seed(fit.generator))
    # An edge of the latent tree that chaining removed crosses several of the network's.
    moved = np.flatnonzero(own.parents != tree.parents)
    pairs = np.concatenate([np.column_stack([own.parents[moved], moved]), missed.pairs])
    features = AutoFeatures(tree, schema, pairs, _SPECTRA_BUDGET)
    moments, _ = features.measure(InMemory(schema, resized(rows, tree.size)))
    spectra, _ = correlations(moments, rows.mass)
    findings = edge_findings(tree, schema, ranks=layout.ranks.tolist(), spectra=spectra.split())
    report = Report(**findings, missed_dependencies=missed.named(schema.columns), **report)
    return LatentNetwork(latent, layout, report)
