import io
import itertools

import matplotlib as mpl
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Annotation
from numpy.testing import assert_allclose

import treesketch as ts
from factored_reference import random_factored_tree
from latent_reference import random_latent_tree
from treesketch.plot.information import edge_information
from treesketch.spn import Categorical, Gaussian, Product, Sum

mpl.use("agg")

NAMES = [r"$\broken{$", "price $ in $US", "температура", "θ_1", "größe", "_hidden"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def frame():
    spins = ts.spins.ising(nx.cycle_graph(6), beta=0.6).sample(4000, seed=0)
    return pd.DataFrame(spins, columns=NAMES)


def texts(ax):
    """The axes' own texts, once the figure has been drawn. Bad mathematics would raise here."""
    ax.figure.savefig(io.BytesIO(), format="svg")
    return [text.get_text() for text in [*ax.texts, *ax.get_xticklabels()]]


def edge_values(ax):
    return ax.collections[1].get_array()


def test_tree_shows_ranks_or_information(frame):
    model, graph = ts.fit_ttns(frame), ts.chow_liu(frame)
    ax = ts.plot.tree(model)
    assert set(NAMES) <= set(texts(ax))
    assert sorted(edge_values(ax)) == sorted(model.ranks.values())
    wanted = sorted(value for *_, value in graph.edges(data="mutual_information"))
    for source in (graph, ts.fit_graphical(frame, smoothing=0)):
        assert_allclose(sorted(edge_values(ts.plot.tree(source))), wanted, rtol=1e-5)
    assert edge_values(ts.plot.tree(model, "mutual_information")).max() < np.log(2)


def test_tree_uses_given_axes_and_positions(frame):
    mine = Figure().subplots()
    positions = {name: (k, k * k) for k, name in enumerate(NAMES)}
    assert ts.plot.tree(ts.chow_liu(frame), positions=positions, ax=mine) is mine
    assert_allclose(mine.collections[0].get_offsets(), list(positions.values()))
    assert not pyplot.get_fignums()


@pytest.mark.parametrize(
    "graph", [nx.random_labeled_tree(500, seed=0), nx.star_graph(200), nx.path_graph(1500)]
)
def test_names_in_a_large_tree_do_not_overlap(graph):
    ax = ts.plot.tree(graph)
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert len(boxes) >= 8
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert len(np.unique(ax.collections[0].get_offsets().round(6), axis=0)) == len(graph)


def test_spectra_split_at_the_rank(frame):
    model = ts.fit_ttns(frame, sketch=ts.sketches.Markov(2), rank=2)
    ax = ts.plot.spectra(model)
    dropped, kept = (dots.get_offsets() for dots in ax.collections)
    wanted = [values[:2] for values in model.report.spectra.values()]
    assert_allclose(kept[:, 1], np.concatenate(wanted))
    assert len(dropped) and all(value <= wanted[int(k)][1] for k, value in dropped)
    assert any("price $ in $US" in text for text in texts(ax))


def test_correlations_against_pandas(frame):
    data = frame.astype(float).mask(np.random.default_rng(0).random(frame.shape) < 0.1)
    data["real"] = 1e6 + frame["größe"] + np.random.default_rng(1).normal(size=len(frame))
    x, y = ts.plot.correlations(ts.fit_spn(data), data).collections[0].get_offsets().T
    assert_allclose(x, data.corr().to_numpy()[np.triu_indices(7, 1)], atol=1e-9)
    assert_allclose(y, x, atol=0.1)


def test_history_has_a_curve_for_each_tree(frame):
    single, mixture = (ts.fit_latent(frame, states=2, trees=trees) for trees in (1, 3))
    assert_allclose(ts.plot.history(single).lines[0].get_ydata(), single.report.history)
    for line, curve in zip(ts.plot.history(mixture).lines, mixture.report.history, strict=True):
        assert_allclose(line.get_ydata(), curve)
    network = ts.fit_spn(frame, ts.fit_spn(frame), iterations=3)
    assert_allclose(ts.plot.history(network).lines[0].get_ydata(), network.report.log_likelihood)


def test_spn_shows_weights_and_leaves(frame):
    shared = Gaussian([1, 2], [0, 0], np.eye(2))
    halves = [
        Product([Categorical(0, distribution), shared]) for distribution in ([0.9, 0.1], [0.2, 0.8])
    ]
    shown = [text.get_text() for text in ts.plot.spn(ts.SPN(Sum(halves, [0.3, 0.7]))).texts]
    assert sorted(shown) == ["0", "0", "0.30", "0.70", "1, 2", "1, 2"]
    assert set(NAMES[:2]) <= set(texts(ts.plot.spn(ts.fit_spn(frame[NAMES[:2]]))))


def test_a_large_spn_is_folded():
    wide = [Product([Categorical(k, [0.5, 0.5]) for k in range(500)]) for _ in range(2)]
    ax = ts.plot.spn(ts.SPN(Sum(wide, [0.4, 0.6])), lines=8)
    assert {"495 more, on 495 columns", "500 columns"} <= set(texts(ax))


def test_one_column():
    rows = np.array([[0], [1], [1]])
    model = ts.fit_ttns(rows)
    assert "0" in texts(ts.plot.tree(model))
    assert "0" in texts(ts.plot.spn(ts.SPN(Categorical(0, [0.5, 0.5]))))
    for ax in (ts.plot.spectra(model), ts.plot.correlations(model, rows)):
        texts(ax)
        assert not len(ax.collections[0].get_offsets())


def information(pair):
    pair = pair / pair.sum() + 1e-100
    return (pair * np.log(pair / pair.sum(0) / pair.sum(1)[:, None])).sum()


@pytest.mark.parametrize("seed", range(12))
def test_information_along_edges_with_hidden_nodes(seed):
    """Against the joint distribution of every node's value and state."""
    factored = random_factored_tree(np.random.default_rng(seed), [2, 3, 2], [0, 2], hidden=2)
    tree = factored._layout.tree
    dense = ts.LatentTree(factored.tree, factored.tables, root=factored.root)
    operands = []
    for node, (table, parent) in enumerate(zip(dense.tables, tree.parents.tolist(), strict=True)):
        operands += [table, [parent % 6, 6 + parent % 6, node, 6 + node]]
    for model in dense, factored:
        for child, value in zip(tree.children.tolist(), edge_information(model), strict=True):
            if model is dense or child < 3 or child in tree.parents:  # Dense leaves drop states.
                ends = [k if k < 3 else 6 + k for k in (child, int(tree.parents[child]))]
                assert value == pytest.approx(information(np.einsum(*operands, ends)), abs=1e-9)


def test_a_large_tree_needs_no_query_for_each_edge(monkeypatch):
    model = random_latent_tree(np.random.default_rng(0), [2] * 1200, [2] * 1200)
    chain = ts.spins.ising(nx.path_graph(300), 0.5)
    wanted = model.mutual_information(*next(iter(model.tree.edges))), chain.mutual_information(0, 1)
    monkeypatch.setattr(ts.Model, "mutual_information", lambda *_: pytest.fail("a query"))
    assert edge_values(ts.plot.tree(model))[0] == pytest.approx(wanted[0])
    assert_allclose(edge_information(chain), wanted[1], atol=0.02)


def test_hidden_nodes_are_unnamed_and_go_between_their_columns(frame):
    rows, positions = frame.to_numpy()[:, :4], {0: (0, 0), 1: (2, 0), 2: (0, 4), 3: (2, 4)}
    tree = ts.grid_tree((2, 2))
    for model in tree, ts.fit_latent(rows, tree, states=2), ts.fit_ttns(rows, tree):
        ax = ts.plot.tree(model, positions=positions, ax=Figure().subfigures(1, 2)[0].subplots())
        assert [1, 2] in ax.collections[0].get_offsets().tolist()
        names = [text.get_text() for text in ax.texts if isinstance(text, Annotation)]
        assert sorted(names) == list("0123")


def test_a_mixture_shows_its_heaviest_member_of_the_kind(frame):
    members = [ts.fit_graphical(frame), ts.fit_ttns(frame), ts.fit_spn(frame)]
    mixture = ts.Mixture([ts.Mixture(members[:2], [1, 3]), members[2]], [2, 3])
    ax = ts.plot.tree(mixture)
    assert sorted(edge_values(ax)) == sorted(members[1].ranks.values())
    assert ax.get_title().endswith("0.30")
    assert ts.plot.spn(mixture).get_title().endswith("0.60")


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(0)
    day, kind = rng.integers(700, size=3000), rng.choice(NAMES[:3], 3000, p=[0.6, 0.3, 0.1])
    table = {
        "kind": kind,
        "day": pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(day, "D"),
        NAMES[1]: np.where(rng.random(3000) < 0.1, np.nan, day + rng.normal(0, 30, 3000)).round(2),
        "wait": pd.to_timedelta(rng.integers(600, size=3000), "min"),
        "stars": rng.integers(1, 6, 3000),
        "empty": np.nan,
    }
    return pd.DataFrame(table)


@pytest.mark.parametrize("fit", [ts.fit, ts.fit_ttns, ts.fit_spn])
@pytest.mark.parametrize("missing", ["unobserved", "outcome"])
def test_compare_shows_columns_and_the_strongest_pair(mixed, fit, missing):
    model = fit(mixed[:1500], missing=missing)
    data = mixed.assign(kind=mixed["kind"].mask(mixed.index < 30, "new"))
    figure = ts.plot.compare(model, data, pairs=1, samples=3000)
    *singles, real, drawn = figure.axes
    assert [ax.get_xlabel() for ax in singles] == list(mixed.columns)
    shares = data["kind"].value_counts(normalize=True)
    assert_allclose(sorted(bar.get_height() for bar in singles[0].containers[0]), sorted(shares))
    assert {NAMES[0], "(others)"} <= set(texts(singles[0]))
    assert {real.get_xlabel(), real.get_ylabel()} == {"day", NAMES[1]}
    for ax in real, drawn:
        assert np.corrcoef(ax.collections[0].get_offsets().T)[0, 1] > 0.9
    x, y = ts.plot.correlations(model, data, samples=3000).collections[0].get_offsets().T
    assert x.max() == pytest.approx(mixed["day"].astype("int64").corr(mixed[NAMES[1]]))
    assert_allclose(y, x, atol=0.12)


def test_compare_shows_the_worst_of_many_columns():
    rows = np.random.default_rng(0).integers(2, size=(500, 40))
    model = ts.fit_graphical(rows)
    rows[:, 33] = 1
    figure = ts.plot.compare(model, rows, pairs=0, samples=500)
    assert (len(figure.axes), figure.axes[0].get_xlabel()) == (24, "33")
    part = Figure().subfigures(2)[0]
    assert ts.plot.compare(model, rows, columns=[7], figure=part, samples=500) is part
    assert [ax.get_xlabel() for ax in part.axes] == ["7"]


def test_history_of_the_default_fits(mixed, frame):
    for model in ts.fit(mixed), ts.fit_ttns(frame), ts.fit_spn(frame, iterations=5):
        assert np.isfinite(ts.plot.history(model).lines[0].get_ydata()).all()


def test_misuse(frame):
    model = ts.fit_graphical(frame)
    for call, error, message in [
        (lambda: ts.plot.tree(ts.fit_spn(frame)), TypeError, "use plot.spn"),
        (lambda: ts.plot.compare(model, frame, columns=["x"]), ValueError, "columns names 'x'"),
        (lambda: ts.plot.compare(model, frame[:0]), ValueError, "no rows"),
        (lambda: ts.plot.tree(nx.cycle_graph(3)), ValueError, "not an undirected tree"),
        (lambda: ts.plot.tree(model, "rank"), ValueError, "show is 'rank'"),
        (lambda: ts.plot.tree(model, positions={}), ValueError, "positions has no"),
        (lambda: ts.plot.spectra(model), ValueError, "fit_ttns"),
        (lambda: ts.plot.history(model), ValueError, "fit_latent"),
        (lambda: ts.plot.correlations(frame, model), TypeError, "model is a DataFrame"),
        (lambda: ts.plot.spn(model), TypeError, "pass a treesketch.SPN"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert not pyplot.get_fignums()
