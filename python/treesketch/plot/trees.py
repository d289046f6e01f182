"""A tree, with a number on each edge."""

from collections.abc import Mapping
from typing import Any, Literal

import matplotlib as mpl
import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.ticker import MaxNLocator

from treesketch._util.ragged import Floats
from treesketch.latent import LatentTree
from treesketch.plot.canvas import GREY, axes_or_new, plain_text, short
from treesketch.plot.information import edge_information
from treesketch.plot.members import heaviest
from treesketch.plot.placing import place, place_given
from treesketch.structure.tree import hidden_nodes
from treesketch.ttns import TTNS

Shown = Literal["rank", "mutual_information"]

_MOST_NUMBERED = 25
_MOST_NAMED = 80
_TITLES = {"rank": "rank", "mutual_information": "mutual information (nats)"}


def tree(
    model: Any,
    show: Shown | None = None,
    *,
    positions: Mapping[Any, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a tree, with a rank or a mutual information on each edge.

    Hidden nodes are hollow and have no name. In a large tree only some columns are named.

    Parameters
    ----------
    model : TTNS, LatentTree, Mixture or networkx.Graph
        A model, or a graph from `chow_liu` or `grid_tree`. Of a mixture, the heaviest tree.
    show : {"rank", "mutual_information"}, optional
        By default the rank for a `TTNS`, and otherwise the information. At a hidden node that is
        the information in its hidden state.
    positions : mapping, optional
        An (x, y) for each column, as in a lattice or an image. Hidden nodes go between them.
    ax : matplotlib.axes.Axes, optional
        Where to draw, by default on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.

    Raises
    ------
    TypeError
        If `model` has no tree.
    ValueError
        If the graph is not a tree, `show` does not apply, or a column has no position.
    """
    model, title = heaviest(model, TTNS, LatentTree)
    graph = model.tree if isinstance(model, TTNS | LatentTree) else model
    if not isinstance(graph, nx.Graph):
        raise TypeError(
            f"model is a {type(model).__name__}; pass a TTNS, a LatentTree, a Mixture with one "
            "among its members or a graph from chow_liu. For an SPN, use plot.spn."
        )
    if not len(graph) or graph.is_directed() or not nx.is_tree(graph):
        raise ValueError("model is a graph but not an undirected tree; pass one from chow_liu.")
    show = show or ("rank" if isinstance(model, TTNS) else "mutual_information")
    values = _edge_values(model, graph, show)
    points = place(graph) if positions is None else place_given(graph, positions)

    side = float(np.clip(4 + 0.25 * len(graph) ** 0.5, 4, 10))
    ax = axes_or_new(ax, 1.35 * side, side)
    at = dict(zip(graph, points, strict=True))
    segments = np.reshape([(at[a], at[b]) for a, b in graph.edges], (-1, 2, 2))
    x, y = points.T
    hidden, size = set(hidden_nodes(graph)), min(30, 1200 / len(graph))
    faces = ["white" if node in hidden else "0.2" for node in graph]
    ax.scatter(x, y, size, faces, edgecolors="0.2", linewidths=size**0.5 / 7, zorder=3)
    _draw_edges(ax, segments, values, show)
    ax.set_aspect("equal", adjustable="datalim")
    ax.margins(0.1 if len(graph) <= _MOST_NAMED else 0.04)
    ax.set_axis_off()
    ax.set_title(title, fontsize=9)
    _name_nodes(ax, graph, [node for node in graph if node not in hidden], at)
    return ax


def _edge_values(model: Any, graph: "nx.Graph[Any]", show: Shown) -> Floats:
    if show == "rank" and isinstance(model, TTNS):
        ranks = model.ranks
        return np.array([ranks[edge] for edge in graph.edges], dtype=np.float64)
    if show != "mutual_information":
        raise ValueError(f"show is {show!r}; pass 'mutual_information' or, for a TTNS, 'rank'.")
    if model is graph:
        return np.array([value for *_, value in graph.edges(data=show, default=np.nan)])
    rooted = model._tree if isinstance(model, TTNS) else model._layout.tree
    information = rooted.by_edge(model.columns, edge_information(model).tolist())
    return np.array([information[edge] for edge in graph.edges])


def _draw_edges(ax: Axes, segments: Floats, values: Floats, show: Shown) -> None:
    """An edge whose value is NaN is grey."""
    known = ~np.isnan(values)
    if not known.all():
        ax.add_collection(LineCollection(list(segments[~known]), colors=GREY, linewidths=1))
    segments, values = segments[known], values[known]
    if not len(values):
        return
    least = 1 if show == "rank" else 0
    most = max(values.max(), 2 if show == "rank" else 1e-3)
    widest = 4 if len(values) <= _MOST_NAMED else 2.5
    lines = LineCollection(
        list(segments),
        array=values,
        cmap=ListedColormap(mpl.colormaps["viridis"](np.linspace(0.85, 0, 256))),
        clim=(least, most),
        linewidths=1 + (widest - 1) * values / most,
    )
    ax.add_collection(lines)
    ticks = MaxNLocator(6, integer=show == "rank")
    ax.figure.colorbar(lines, ax=ax, label=_TITLES[show], shrink=0.6, ticks=ticks)
    if len(values) <= _MOST_NUMBERED:
        box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "linewidth": 0}
        for (x, y), value in zip(segments.mean(axis=1), values, strict=True):
            text = f"{value:.0f}" if show == "rank" else f"{value:.2g}"
            ax.text(x, y, text, ha="center", va="center", fontsize=7, color="0.35", bbox=box)


def _name_nodes(ax: Axes, graph: "nx.Graph[Any]", nodes: list[Any], at: dict[Any, Floats]) -> None:
    """Hubs first, each on its emptiest side, and only where no other name is."""
    ax.figure.figure.draw_without_rendering()  # The whole figure, also from a subfigure.
    is_small = len(nodes) <= _MOST_NAMED
    style = plain_text(9 if len(graph) <= _MOST_NUMBERED else 7)
    box = {"boxstyle": "square,pad=0.05", "facecolor": "white", "alpha": 0.7, "linewidth": 0}
    spread = [nodes[k] for k in np.random.default_rng(0).permutation(len(nodes))]
    taken: list[Any] = []
    for node in sorted(spread, key=lambda node: -len(graph[node]))[: 3 * _MOST_NAMED]:
        x, y = _emptiest_direction([at[other] - at[node] for other in graph[node]])
        name = ax.annotate(
            short(node),
            tuple(at[node]),
            (5 * x, 5 * y),
            textcoords="offset points",
            ha=("right", "center", "left")[1 + round(x)],
            va=("top", "center", "bottom")[1 + round(y)],
            bbox=box,
            **style,
        )
        extent = name.get_window_extent().padded(0 if is_small else ax.figure.dpi / 12)
        if len(taken) == _MOST_NAMED or (not is_small and extent.count_overlaps(taken)):
            name.remove()
        else:
            taken.append(extent)


def _emptiest_direction(edges: list[Floats]) -> tuple[float, float]:
    angles = np.sort([np.arctan2(y, x) for x, y in edges] or [-np.pi / 2])
    gaps = np.diff(angles, append=angles[0] + 2 * np.pi)
    middle = angles[gaps.argmax()] + gaps.max() / 2
    return float(np.cos(middle)), float(np.sin(middle))
