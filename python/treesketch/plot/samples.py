"""A model's samples against real rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from treesketch._util.arguments import Seed, fit_generator, whole_number
from treesketch._util.ragged import Array, Floats
from treesketch.model import Model
from treesketch.plot.axis import ColumnAxis
from treesketch.plot.canvas import BLUE, ORANGE, axes_or_new
from treesketch.plot.members import checked
from treesketch.plot.observed import Observed, is_number, real_and_drawn
from treesketch.structure.chow_liu import chow_liu
from treesketch.table import Column

_MOST_FEATURES = 600
_MOST_PANELS = 24
_PANELS_A_ROW = 4
_MOST_POINTS = 2000
_PAIR_BINS = 12


def compare(
    model: Model,
    data: Any,
    *,
    columns: Iterable[Column] | None = None,
    pairs: int = 4,
    samples: int = 20_000,
    seed: Seed = None,
    figure: Figure | SubFigure | None = None,
) -> Figure | SubFigure:
    """Draw real rows beside sampled ones: each column's distribution, and the most dependent pairs.

    Parameters
    ----------
    model : Model
        Any model.
    data : array or data frame
        Real rows, best ones that the fit did not see.
    columns : list of columns, optional
        The columns to show, and to look for pairs among. By default pairs are found among all, and
        of more than 24 columns those that match worst are shown.
    pairs : int, default 4
        How many pairs to show. They are the strongest edges of the real rows' Chow-Liu tree.
    samples : int, default 20000
        The number of draws, and the most real rows to use.
    seed : int or numpy.random.Generator, optional
        The source of randomness. Without one, the picture still repeats.
    figure : matplotlib figure or subfigure, optional
        Where to draw, by default on a new pyplot figure.

    Returns
    -------
    matplotlib.figure.Figure
        With axes for each column, and then two for each pair.

    Raises
    ------
    TypeError
        If `model` is not a model.
    ValueError
        If `data` lacks a column or has no rows, or `columns` is empty or names an unknown one.
    """
    schema, generator = checked(model)._schema, fit_generator(seed)
    pairs, samples = whole_number("pairs", pairs, 0), whole_number("samples", samples, 2)
    names = model.columns if columns is None else [columns] if isinstance(columns, str) else columns
    positions = [schema.position(name, "columns") for name in names]
    if not positions:
        raise ValueError("columns is empty; name at least one column, or leave it out.")
    real, drawn = real_and_drawn(model, data, samples, generator)
    shown = every = [ColumnAxis(k, real, drawn) for k in positions]
    if columns is None and len(every) > _MOST_PANELS:
        shown = sorted(every, key=lambda column: -column.mismatch)[:_MOST_PANELS]
    strongest = _most_dependent(every)[:pairs] if pairs else []

    across = min(_PANELS_A_ROW, max(len(shown), 2 * len(strongest)))
    across += across % 2 if strongest else 0
    upper, lower = -(-len(shown) // across), -(-2 * len(strongest) // across)
    if figure is None:
        from matplotlib import pyplot

        size = 0.5 + 2.7 * across, 0.4 + 2.2 * (upper + lower)
        figure = pyplot.figure(figsize=size, layout="constrained")
    grid = figure.add_gridspec(upper + lower, across)
    for place, column in enumerate(shown):
        _draw_column(figure.add_subplot(grid[place]), column)
    for index, (x, y) in enumerate(strongest):
        place = upper * across + 2 * index
        _draw_pair(
            *(figure.add_subplot(grid[place + side]) for side in (0, 1)),
            x=x,
            y=y,
            generator=generator,
        )
    handles = [Patch(color=BLUE, alpha=0.5, label="real"), Patch(color=ORANGE, label="sampled")]
    title = f"the {len(shown)} of {len(every):,} columns that match worst" * (shown is not every)
    figure.legend(handles=handles, loc="outside upper center", ncols=2, frameon=False, title=title)
    return figure


def _most_dependent(columns: list[ColumnAxis]) -> list[tuple[ColumnAxis, ColumnAxis]]:
    """The edges of the real rows' Chow-Liu tree, strongest first."""
    codes = np.zeros((len(columns), len(columns[0].real)), np.float32)
    for own, column in zip(codes, columns, strict=True):
        own[:], known = column.real, ~np.isnan(column.real)
        if column.is_number and known.any():
            values = column.real[known]
            cuts = np.quantile(values, np.arange(1, _PAIR_BINS) / _PAIR_BINS)
            own[known] = np.searchsorted(cuts, values)
    edges: Any = chow_liu(codes.T, categories=_PAIR_BINS).edges(data="mutual_information")
    return [(columns[a], columns[b]) for a, b, _ in sorted(edges, key=lambda edge: -edge[2])]


def _draw_column(ax: Axes, column: ColumnAxis) -> None:
    real, drawn = column.shares(column.real), column.shares(column.drawn)
    if column.is_number:
        ax.stairs(real, column.edges, fill=True, color=BLUE, alpha=0.5)
        ax.stairs(drawn, column.edges, color=ORANGE, linewidth=1.3)
    else:
        ax.bar(np.arange(len(real)) - 0.2, real, 0.4, color=BLUE, alpha=0.5)
        ax.bar(np.arange(len(drawn)) + 0.2, drawn, 0.4, color=ORANGE)
    column.mark(ax, "x")
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.locator_params("y", nbins=4, steps=[1, 2, 5, 10])
    ax.tick_params("y", labelsize=7)
    ax.spines[["top", "right"]].set_visible(False)
    if any(holes := [np.isnan(places).mean() for places in (column.real, column.drawn)]):
        ax.set_title("missing: {:.1%} real, {:.1%} sampled".format(*holes), fontsize=7)


def _draw_pair(*sides: Axes, x: ColumnAxis, y: ColumnAxis, generator: np.random.Generator) -> None:
    """Equally many points on both sides, so that their densities compare."""
    clouds = [np.column_stack(pair) for pair in ((x.real, y.real), (x.drawn, y.drawn))]
    clouds = [generator.permutation(cloud[~np.isnan(cloud).any(axis=1)]) for cloud in clouds]
    count = min(_MOST_POINTS, *map(len, clouds))
    for ax, cloud, colour in zip(sides, clouds, (BLUE, ORANGE), strict=True):
        across, up = x.spread(cloud[:count, 0], generator), y.spread(cloud[:count, 1], generator)
        ax.scatter(across, up, 4, colour, alpha=0.4, linewidths=0, rasterized=True)
        x.mark(ax, "x")
        y.mark(ax, "y")


def correlations(
    model: Model, data: Any, *, samples: int = 20_000, seed: Seed = None, ax: Axes | None = None
) -> Axes:
    """Draw each pair's correlation in the model against that in `data`.

    A good fit is on the diagonal. A number column counts as it is, and any other through the
    indicator of each label, or of one if it has two. At most 600 of these are used, at random.

    Parameters
    ----------
    model : Model
        Any model.
    data : array or data frame
        Real rows. A pair uses those that have both of its cells.
    samples : int, default 20000
        The number of draws, and the most real rows to use.
    seed : int or numpy.random.Generator, optional
        The source of randomness. Without one, the picture still repeats.
    ax : matplotlib.axes.Axes, optional
        Where to draw, by default on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.

    Raises
    ------
    TypeError
        If `model` is not a model.
    ValueError
        If `data` lacks a column or has no rows.
    """
    schema, generator = checked(model)._schema, fit_generator(seed)
    tables = real_and_drawn(model, data, whole_number("samples", samples, 2), generator)
    sizes = [1 if is_number(schema, k) else size for k, size in enumerate(schema.sizes.tolist())]
    features = np.array(
        [(k, code) for k, size in enumerate(sizes) for code in range(int(size == 2), size)]
    )
    features = features[np.sort(generator.permutation(len(features))[:_MOST_FEATURES])]
    pairs = features[:, 0, None] < features[:, 0]
    x, y = (_correlation_matrix(table, features)[pairs] for table in tables)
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


def _correlation_matrix(table: Observed, features: Array) -> Floats:
    """Pearson's, over the rows that have both cells. NaN where either feature is constant."""
    values = np.array([_feature(table, k, code) for k, code in features.tolist()])
    present = np.isfinite(values).astype(np.float64)
    values = np.nan_to_num(values, copy=False)
    count, sums, squares = present @ present.T, values @ present.T, values**2 @ present.T
    spread = count * squares - sums**2
    with np.errstate(divide="ignore", invalid="ignore"):
        matrix: Floats = (count * (values @ values.T) - sums * sums.T) / np.sqrt(spread * spread.T)
    return np.where(np.isfinite(matrix), matrix, np.nan)


def _feature(table: Observed, k: int, code: int) -> Floats:
    values = table.values(k)
    if is_number(table.schema, k):  # Centred, so that an offset costs no digits.
        return np.asarray(values - np.nansum(values) / max(1, np.isfinite(values).sum()))
    return np.where(np.isnan(values), np.nan, values == code)
