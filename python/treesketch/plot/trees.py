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
from treesketch.plot.canvas import axes_or_new, plain_text, short
from treesketch.plot.placing import place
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
    """The tree of a `TTNS` or a `LatentTree`, or a graph from `chow_liu`.

    Edges show their rank in a `TTNS`, and otherwise their mutual information. `positions` maps each
    column to (x, y), for columns that have places. In a large tree only some nodes are named.
    """
    graph = model.tree if isinstance(model, TTNS | LatentTree) else model
    if not isinstance(graph, nx.Graph):
        raise TypeError(
            f"model is a {type(model).__name__}; pass a TTNS, a LatentTree (of a Mixture, one of "
            "its members) or a graph from chow_liu."
        )
    if not len(graph) or graph.is_directed() or not nx.is_tree(graph):
        raise ValueError("model is a graph but not an undirected tree; pass one from chow_liu.")
    show = show or ("rank" if isinstance(model, TTNS) else "mutual_information")
    values = _edge_values(model, graph, show)
    points = place(graph) if positions is None else _given_points(graph, positions)

    side = float(np.clip(4 + 0.25 * len(graph) ** 0.5, 4, 10))
    ax = axes_or_new(ax, 1.35 * side, side)
    at = dict(zip(graph, points, strict=True))
    segments = np.reshape([(at[a], at[b]) for a, b in graph.edges], (-1, 2, 2))
    x, y = points.T
    ax.scatter(x, y, min(30, 1200 / len(graph)), "0.2", linewidths=0, zorder=3)
    _draw_edges(ax, segments, values, show)
    ax.set_aspect("equal", adjustable="datalim")
    ax.margins(0.1 if len(graph) <= _MOST_NAMED else 0.04)
    ax.set_axis_off()
    _name_nodes(ax, graph, at)
    return ax


def _edge_values(model: Any, graph: "nx.Graph[Any]", show: Shown) -> Floats:
    if show == "rank" and isinstance(model, TTNS):
        ranks = model.ranks
        return np.array([ranks[edge] for edge in graph.edges], dtype=np.float64)
    if show != "mutual_information":
        raise ValueError(f"show is {show!r}; pass 'mutual_information' or, for a TTNS, 'rank'.")
    if model is graph:
        return np.array([value for *_, value in graph.edges(data=show, default=0.0)])
    return np.array([model.mutual_information(*edge) for edge in graph.edges])


def _given_points(graph: "nx.Graph[Any]", positions: Mapping[Any, Any]) -> Floats:
    for node in graph:
        if node not in positions or np.shape(positions[node]) != (2,):
            raise ValueError(f"positions has no (x, y) for column {node!r}; give each column one.")
    return np.array([positions[node] for node in graph], dtype=np.float64)


def _draw_edges(ax: Axes, segments: Floats, values: Floats, show: Shown) -> None:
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


def _name_nodes(ax: Axes, graph: "nx.Graph[Any]", at: dict[Any, Floats]) -> None:
    """Hubs first, each on its emptiest side, and only where no other name is."""
    ax.figure.draw_without_rendering()  # type: ignore[union-attr]
    is_small = len(graph) <= _MOST_NAMED
    style = plain_text(9 if len(graph) <= _MOST_NUMBERED else 7)
    box = {"boxstyle": "square,pad=0.05", "facecolor": "white", "alpha": 0.7, "linewidth": 0}
    nodes = list(graph)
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
