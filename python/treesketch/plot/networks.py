"""The structure of a sum-product network."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from treesketch._util.arguments import whole_number
from treesketch.model import Mixture
from treesketch.plot.canvas import BLUE, GREY, ORANGE, axes_or_new, plain_text, short
from treesketch.plot.members import heaviest
from treesketch.spn import SPN
from treesketch.spn.model import network_of
from treesketch.spn.network import Kind, Network

_MOST_CHILDREN = 6
_DEEPEST = 14
_LISTED_COLUMNS = 3


@dataclass(eq=False)
class _Branch:
    """One node, or several siblings drawn as one. `share` is its path's weight from the root."""

    network: Network
    nodes: list[int]
    depth: int = 0
    share: float = 1.0
    weight: float | None = None
    children: list["_Branch"] = field(default_factory=list)
    line: float = 0.0

    @property
    def kind(self) -> Kind | None:
        return Kind(self.network.kinds[self.nodes[0]]) if len(self.nodes) == 1 else None

    @property
    def scope(self) -> list[int]:
        return sorted({variable for node in self.nodes for variable in _scope(self.network, node)})

    def opened(self) -> list["_Branch"]:
        """Its children, the lesser ones as one if they are many; none if it cannot be opened."""
        if self.kind not in (Kind.SUM, Kind.PRODUCT) or self.depth == _DEEPEST:
            return []
        network, is_sum = self.network, self.kind == Kind.SUM
        children, weights = network.links_of(self.nodes[0]), network.parameters_of(self.nodes[0])
        sizes = weights if is_sum else [len(_scope(network, child)) for child in children]
        order = np.argsort(np.negative(sizes), kind="stable").tolist()
        single = _MOST_CHILDREN - (len(order) > _MOST_CHILDREN)
        branches = []
        for group in filter(None, [*([i] for i in order[:single]), order[single:]]):
            weight = float(weights[group].sum()) if is_sum else None
            share = self.share * (1.0 if weight is None else weight)
            nodes = children[group].tolist()
            branches.append(_Branch(network, nodes, self.depth + 1, share, weight))
        return branches

    def walk(self) -> Iterator["_Branch"]:
        """Children first."""
        for child in self.children:
            yield from child.walk()
        yield self


def spn(model: SPN | Mixture, *, lines: int = 40, ax: Axes | None = None) -> Axes:
    """Draw a network from its root, on the left, to its leaves, with the weights of its sums.

    It is opened, heaviest part first, as far as fits in `lines`; a triangle stands for a part left
    closed. A shared node is drawn under each of its parents.

    Parameters
    ----------
    model : SPN or Mixture
        The network. Of a mixture, the heaviest member that is one.
    lines : int, default 40
        The most lines of text.
    ax : matplotlib.axes.Axes, optional
        Where to draw, by default on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.

    Raises
    ------
    TypeError
        If `model` neither is nor holds an `SPN`.
    """
    model, title = heaviest(model, SPN)
    root = _unfolded(network_of("model", model), whole_number("lines", lines, 1))
    branches = list(root.walk())
    ends = [branch for branch in branches if not branch.children]
    for line, branch in enumerate(ends):
        branch.line = line
    depth = max(branch.depth for branch in ends)
    ax = axes_or_new(ax, 3.5 + 0.55 * depth, 0.8 + 0.19 * len(ends))
    style = plain_text()
    for branch in branches:
        if branch.children:
            branch.line = (branch.children[0].line + branch.children[-1].line) / 2
            _draw_junction(ax, branch)
        else:
            is_leaf = branch.kind in (Kind.CATEGORICAL, Kind.GAUSSIAN)
            at = branch.depth, branch.line
            ax.plot(*at, "o" if is_leaf else "<", color="0.2" if is_leaf else GREY, markersize=5)
            text = _caption(branch, model.columns)
            ax.annotate(text, at, (7, 0), textcoords="offset points", va="center", **style)
    ax.set(xlim=(-0.4, depth + 0.4), ylim=(len(ends) - 0.3, -0.9))
    ax.set_axis_off()
    ax.set_title(title, fontsize=9)
    return ax


def _scope(network: Network, top: int) -> list[int]:
    """A node's variables. Making node objects for a large network would take far longer."""
    variables, waiting = [], [top]
    while waiting:
        node = waiting.pop()
        links = network.links_of(node).tolist()
        if network.kinds[node] < Kind.SUM:
            variables += links
        else:
            waiting += links[:1] if network.kinds[node] == Kind.SUM else links
    return variables


def _unfolded(network: Network, lines: int) -> _Branch:
    root = _Branch(network, [0])
    closed, used = {root: 0.0}, 1
    while closed:
        branch = max(closed, key=closed.__getitem__)
        del closed[branch]
        children = branch.opened()
        if children and used + len(children) - 1 <= lines:
            branch.children = children
            used += len(children) - 1
            closed |= {child: child.share * len(child.scope) for child in children}
    return root


def _draw_junction(ax: Axes, branch: _Branch) -> None:
    x, y = branch.depth, branch.line
    for child in branch.children:
        ax.plot([x, x, x + 1], [y, child.line, child.line], color="0.7", linewidth=1, zorder=1)
        if child.weight is not None:
            weight = f"{child.weight:.2f}" if child.weight >= 0.005 else "<0.01"
            ax.text(
                x + 0.45, child.line, weight, ha="center", va="bottom", fontsize=6.5, color=BLUE
            )
    sign, colour = ("x", ORANGE) if branch.kind == Kind.PRODUCT else ("+", BLUE)
    ax.plot(x, y, "o", color=colour, markersize=10)
    ax.plot(x, y, sign, color="white", markersize=5, markeredgewidth=1.2)


def _caption(branch: _Branch, columns: Sequence[Any]) -> str:
    scope = branch.scope
    names = ", ".join(short(columns[variable]) for variable in scope[:_LISTED_COLUMNS])
    text = names if len(scope) <= _LISTED_COLUMNS else f"{len(scope):,} columns"
    return text if len(branch.nodes) == 1 else f"{len(branch.nodes):,} more, on {text}"
