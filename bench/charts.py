"""The look that the studies' plots share."""

import io
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from PIL import Image

from treesketch._util.ragged import Array, Floats

plt.switch_backend("agg")
plt.rcParams.update(
    {
        "font.size": 9,
        "legend.fontsize": 8,
        "legend.frameon": False,
        "lines.linewidth": 2,
        "lines.markersize": 3.5,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "grid.alpha": 0.25,
    }
)


def panels(columns: int, rows: int = 1, width: float = 3.4, **options: Any) -> tuple[Figure, Array]:
    size = (width * columns, 2.9 * rows + 0.4)
    figure, axes = plt.subplots(rows, columns, figsize=size, layout="constrained", **options)
    return figure, np.ravel(axes)


def band(axis: Axes, x: ArrayLike, runs: Floats, label: str, **style: Any) -> None:
    """The median over the last axis of `runs` as a line, and their range as a band."""
    (line,) = axis.plot(x, np.median(runs, axis=-1), label=label, **{"marker": "o"} | style)
    low, high = np.min(runs, axis=-1), np.max(runs, axis=-1)
    axis.fill_between(x, low, high, color=line.get_color(), alpha=0.13, linewidth=0)


def legend_below(figure: Figure, columns: int) -> None:
    """One entry for each label in any panel."""
    lines = {line.get_label(): line for axis in figure.axes for line in axis.lines}
    named = [line for label, line in lines.items() if not label.startswith("_")]
    figure.legend(handles=named, loc="outside lower center", ncols=columns)


def save(figure: Figure, path: Path) -> None:
    """With a palette, which makes the file a third of the size."""
    path.parent.mkdir(parents=True, exist_ok=True)
    drawn = io.BytesIO()
    figure.savefig(drawn, dpi=100)
    Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
        path, optimize=True
    )
    plt.close(figure)
