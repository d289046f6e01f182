"""How a fit went: its spectra, its training curves, and how well it matches the data."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from treesketch._util.arguments import Seed, fit_generator, whole_number
from treesketch._util.ragged import Array, Floats
from treesketch.model import Model
from treesketch.plot.canvas import BLUE, GREY, ORANGE, axes_or_new, plain_text, short
from treesketch.table import InMemory, Rows, Schema

_MOST_NAMED_EDGES = 30
_DECADES = 6
_MOST_FEATURES = 600


def spectra(model: Model, *, ax: Axes | None = None) -> Axes:
    """For each edge of a fitted `TTNS`, the values that its rank kept and those that it dropped."""
    by_edge = _finding(model, ["spectra"], "fit_ttns")
    ax = axes_or_new(ax, 7, 4.5)
    is_small = len(by_edge) <= _MOST_NAMED_EDGES
    lines = [
        (k, value, i < model.report.ranks[edge])
        for k, (edge, values) in enumerate(by_edge.items())
        for i, value in enumerate(values)
        if value > 0
    ]
    edge, value, kept = np.reshape(lines, (-1, 3)).T
    # Rounding noise far below the kept values would flatten the picture.
    visible = (kept == 1) | (value > value.max(initial=0) / 10**_DECADES)
    for label, colour, part in (("dropped", GREY, kept == 0), ("kept", BLUE, kept == 1)):
        part &= visible
        size = 28 if is_small else 5
        ax.scatter(edge[part], value[part], size, colour, linewidths=0, label=label)
    ax.set_yscale("log" if lines else "linear")
    ax.set(xlabel="edge", ylabel="singular value")
    if is_small:
        names = [f"{short(a, 16)} – {short(b, 16)}" for a, b in by_edge]
        slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(range(len(names)), names, **slant, **plain_text())
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, reverse=True)
    return ax


def history(model: Model, *, ax: Axes | None = None) -> Axes:
    """The log-likelihood by epoch: held out for each tree of `fit_latent`, training for an SPN."""
    curves = _finding(model, ["history", "log_likelihood"], "fit_latent, or fit_spn with EM")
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


def correlations(
    model: Model, data: Any, *, samples: int = 20_000, seed: Seed = None, ax: Axes | None = None
) -> Axes:
    """Each pair's correlation in the model against that in `data`. A good fit is on the diagonal.

    A column counts through the indicator of each label (of one, if it has two), or as it is if it
    is real. Both sides use at most `samples` rows, and at most 600 indicators, chosen at random.
    """
    schema = _checked(model)._schema
    samples, generator = whole_number("samples", samples, 2), fit_generator(seed)
    observed = InMemory(schema, schema.encode(schema.read(data, "data"), "missing"))
    drawn = schema.encode(schema.read(model.sample(samples, seed=generator)))
    features = np.array(
        [(k, code) for k, size in enumerate(schema.sizes) for code in range(int(size == 2), size)]
    )
    features = features[np.sort(generator.permutation(len(features))[:_MOST_FEATURES])]
    pairs = features[:, 0, None] < features[:, 0]
    x, y = (
        _correlation_matrix(schema, rows, features)[pairs]
        for rows in (observed.sample(samples, generator), drawn)
    )
    x, y = x[np.isfinite(x + y)], y[np.isfinite(x + y)]

    ax = axes_or_new(ax, 4.5, 4.5)
    ax.axline((0, 0), slope=1, color=ORANGE, linewidth=1)
    size = float(np.clip(300 / np.sqrt(len(x) + 1), 3, 25))
    ax.scatter(x, y, size, BLUE, alpha=0.5, linewidths=0, rasterized=len(x) > 5000, zorder=3)
    ends = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.set(xlim=ends, ylim=ends, aspect="equal")
    ax.set(xlabel="correlation in the data", ylabel="correlation in the model")
    if len(x):
        note = f"{len(x):,} pairs\nrms difference {np.sqrt(np.mean((x - y) ** 2)):.3f}"
        ax.text(0.04, 0.96, note, transform=ax.transAxes, va="top", fontsize=9)
    return ax


def _correlation_matrix(schema: Schema, rows: Rows, features: Array) -> Floats:
    """Pearson's, over the rows that have both cells. NaN where either feature is constant."""
    column, code = features.T
    codes = rows.codes.unpack()[column]
    values = np.where(codes == schema.sizes[column, None], np.nan, codes == code[:, None])
    for k, line in zip(
        schema.encoder.real_columns, () if rows.reals is None else rows.reals, strict=True
    ):
        values[column == k] = line - np.nan_to_num(line).sum() / max(1, np.isfinite(line).sum())
    present = np.isfinite(values).astype(np.float64)
    values = np.nan_to_num(values, copy=False)
    count, sums, squares = present @ present.T, values @ present.T, values**2 @ present.T
    spread = count * squares - sums**2
    with np.errstate(divide="ignore", invalid="ignore"):
        matrix: Floats = (count * (values @ values.T) - sums * sums.T) / np.sqrt(spread * spread.T)
    return np.where(np.isfinite(matrix), matrix, np.nan)


def _checked(model: object) -> Model:
    if not isinstance(model, Model):
        raise TypeError(f"model is a {type(model).__name__}; pass a treesketch model.")
    return model


def _finding(model: Model, names: list[str], source: str) -> Any:
    for name in names:
        if name in _checked(model).report:
            return model.report[name]
    raise ValueError(f"the model's report has no {names[0]}; pass a model from {source}.")
