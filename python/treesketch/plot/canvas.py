"""What the pictures share: axes, colours, and users' names as plain text."""

from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.font_manager import fontManager

BLUE, ORANGE, GREY = "#2166ac", "#d95f02", "#999999"
SLANTED: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}

# Matplotlib's own font has Greek and Cyrillic, but no East Asian or Indic script.
_FALLBACK_FONTS = (
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "Noto Sans Devanagari",
    "Noto Sans Thai",
    "WenQuanYi Micro Hei",
    "Arial Unicode MS",
    "Hiragino Sans",
)


def axes_or_new(ax: Axes | None, width: float = 6.0, height: float = 4.0) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def short(name: object, longest: int = 24) -> str:
    """A name on one line, cut in the middle if it is long."""
    text = " ".join(str(name).split())
    half = longest // 2
    return text if len(text) <= longest else f"{text[: half - 1]}…{text[-half:]}"


def plain_text(size: float = 8) -> dict[str, Any]:
    """Text properties under which a name is drawn as it is spelled, `$` and `_` included."""
    installed = set(fontManager.get_font_names())
    fonts = [*mpl.rcParams["font.family"], *(f for f in _FALLBACK_FONTS if f in installed)]
    return {"parse_math": False, "usetex": False, "fontfamily": fonts, "fontsize": size}
