"""How a fit went: its spectra and its training curves."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from treesketch.model import Model
from treesketch.plot.canvas import BLUE, GREY, SLANTED, axes_or_new, plain_text, short
from treesketch.plot.members import checked

_MOST_NAMED_EDGES = 30
_DECADES = 6


def spectra(model: Model, *, ax: Axes | None = None) -> Axes:
    """Draw, for each edge of a fitted `TTNS`, the values that its rank kept and dropped.

    Parameters
    ----------
    model : TTNS
        A network from `fit_ttns` or a `Sketcher`.
    ax : matplotlib.axes.Axes, optional
        Where to draw, by default on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.

    Raises
    ------
    ValueError
        If the model's report has no `spectra`.
    """
    by_edge = _finding(model, ["spectra"], "fit_ttns")
    ax = axes_or_new(ax, 7, 4.5)
    is_small = len(by_edge) <= _MOST_NAMED_EDGES
    points = [
        (k, value, i < model.report.ranks[edge])
        for k, (edge, values) in enumerate(by_edge.items())
        for i, value in enumerate(values)
        if value > 0
    ]
    edge, value, kept = np.reshape(points, (-1, 3)).T
    # Rounding noise would flatten the picture.
    visible = value > value.max(initial=0) / np.where(kept, 1e12, 10**_DECADES)
    for label, colour, part in (("dropped", GREY, kept == 0), ("kept", BLUE, kept == 1)):
        part &= visible
        size = 28 if is_small else 5
        ax.scatter(edge[part], value[part], size, colour, linewidths=0, label=label)
    ax.set_yscale("log" if points else "linear")
    ax.set(xlabel="edge", ylabel="singular value")
    if is_small:
        names = [f"{short(a, 16)} – {short(b, 16)}" for a, b in by_edge]
        ax.set_xticks(range(len(names)), names, **SLANTED, **plain_text())
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, reverse=True)
    return ax


def history(model: Model, *, ax: Axes | None = None) -> Axes:
    """Draw the log-likelihood by epoch: held out for each tree, and training for an SPN.

    Parameters
    ----------
    model : Model
        A model from `fit`, `fit_latent` or `fit_ttns`, or from `fit_spn` with EM.
    ax : matplotlib.axes.Axes, optional
        Where to draw, by default on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.

    Raises
    ------
    ValueError
        If the model was not trained in epochs.
    """
    curves = _finding(
        model, ["history", "log_likelihood"], "fit_latent, or fit_spn with iterations="
    )
    ax = axes_or_new(ax)
    for curve in curves if len(curves) and np.ndim(curves[0]) else [curves]:
        ax.plot(np.arange(1, len(curve) + 1), curve, marker=".", linewidth=1.2)
    if (baseline := model.report.get("candidates", {}).get("tree")) is not None:
        ax.axhline(baseline, color=GREY, linestyle="--", label="without hidden states")
        ax.legend(frameon=False)
    rows = "held-out" if "history" in model.report else "training"
    ax.set(xlabel="epoch", ylabel=f"{rows} log-likelihood (nats a row)")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.ticklabel_format(axis="y", useOffset=False)
    return ax


def _finding(model: Model, names: list[str], source: str) -> Any:
    for name in names:
        if name in checked(model).report:
            return model.report[name]
    raise ValueError(f"the model's report has no {names[0]}; pass a model from {source}.")
