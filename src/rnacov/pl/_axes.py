"""Titles, legends, ticks and the drawing primitives that all panels use."""

import textwrap
from collections.abc import Mapping, Sequence
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PathCollection
from matplotlib.font_manager import FontProperties
from matplotlib.legend_handler import HandlerTuple
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from rnacov._core.arrays import Booleans, Floats
from rnacov.pl._style import DARK_GREY, Legend, make_marker
from rnacov.pl._text import escape_mathtext, shorten_labels, shorten_text, wrap_text

# In characters, for the narrowest panel.
TITLE_WIDTH = 38
_LEGEND_WIDTH = 52
_LEGEND_HANDLE_WIDTH = 5
_MAX_VECTOR_POINTS = 1000
_SLANTED = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}


def label_axes(ax: Axes, title: str, legend: Legend | None = None, **properties: Any) -> None:
    """Put `title` and `legend` above `ax`, where they cover no data, and pass `properties` to `ax.set`."""
    n_rows = _draw_legend(ax, legend) if legend else 1  # An empty row keeps adjacent titles aligned.
    pad = 8 + 1.35 * n_rows * FontProperties(size="small").get_size_in_points()
    text = wrap_text(shorten_text(title, 90), TITLE_WIDTH, 4)
    ax.set_title(text, loc="center", x=0, ha="left", pad=pad, size="medium", weight="bold")
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(axisbelow=True, **properties)
    # With large fonts, the two tick labels at the origin would touch.
    ax.tick_params(axis="x", pad=max(rcParams["xtick.major.pad"], 0.4 * rcParams["font.size"]))


def annotate_rows(ax: Axes, messages: Mapping[int, str] | pd.Series) -> None:
    """Write each non-empty message at the left end of the row that is its key."""
    style: dict[str, Any] = {"size": "small", "style": "italic", "color": DARK_GREY, "va": "center"}
    for row, message in messages.items():
        if message:
            text = escape_mathtext(textwrap.shorten(message, 48, placeholder=" …"))
            ax.text(0.015, row, text, transform=ax.get_yaxis_transform(), in_layout=False, **style)


def draw_points(ax: Axes, points: np.ndarray, size: float | None = None, **style: Any) -> PathCollection:
    """Scatter the rows of `points`. The default `size` and the rasterization depend on their number."""
    style = {"linewidths": 0, "rasterized": len(points) > _MAX_VECTOR_POINTS} | style
    return ax.scatter(points[:, 0], points[:, 1], size or (24 if len(points) <= 100 else 8), **style)


def draw_matrix(ax: Axes, values: Floats, unit: str = "", extend: str = "neither", **style: Any) -> None:
    """Draw `values` as a heat map, with a colour bar if there is a `unit`. Call it after labelling rows."""
    image = ax.imshow(values, aspect="auto", interpolation="nearest", **style)
    ax.set(xlim=image.get_extent()[:2], ylim=image.get_extent()[2:])
    ax.grid(False)
    ax.spines[:].set_visible(False)
    if unit:
        ax.figure.colorbar(image, ax=ax, label=unit, pad=0.02, aspect=30, extend=extend)


def mark_significant_cells(ax: Axes, is_significant: Booleans) -> Line2D:
    """Put a dot in each heat map cell where `is_significant`, and return its legend handle."""
    cells = np.argwhere(is_significant)[:, ::-1]
    draw_points(ax, cells, 20, color="white", edgecolors="black", linewidths=0.6, label="significant")
    return make_marker("white", markeredgecolor="black", markersize=5)


def set_row_labels(ax: Axes, names: Sequence[object]) -> None:
    """Label rows 0, 1, ... from the top with `names`."""
    ax.set_yticks(range(len(names)), shorten_labels(names))
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.grid(False, axis="y")


def set_column_labels(ax: Axes, names: Sequence[object]) -> None:
    """Label columns 0, 1, ... with `names`, which are rotated if they do not fit horizontally."""
    width = 36 // max(len(names), 1)
    longest_word = max((len(word) for name in names for word in str(name).split()), default=0)
    if longest_word <= width and all(len(str(name)) <= 3 * width for name in names):
        ax.set_xticks(range(len(names)), [wrap_text(name, max(width, 1), 4) for name in names])
    else:
        style: dict[str, Any] = _SLANTED if len(names) <= 8 else {"rotation": 90}
        ax.set_xticks(range(len(names)), shorten_labels(names, 22), **style)
    ax.set_xlim(-0.6, len(names) - 0.4)
    ax.grid(False, axis="x")


def set_integer_ticks(axis: Axis, n_ticks: int = 6) -> None:
    """Give `axis` about `n_ticks` integer ticks with thousands separators."""
    axis.set_major_locator(MaxNLocator(n_ticks, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axis.set_major_formatter("{x:z,.0f}")


def _draw_legend(ax: Axes, entries: Legend) -> int:
    """Draw `entries` above `ax` in as many columns as fit, and return the number of rows."""
    labels = [shorten_text(label, _LEGEND_WIDTH - _LEGEND_HANDLE_WIDTH) for label in entries]
    for n_rows in range(1, len(labels) + 1):
        widths = [max(map(len, column)) for column in batched(labels, n_rows, strict=False)]
        if sum(widths) + _LEGEND_HANDLE_WIDTH * len(widths) <= _LEGEND_WIDTH:
            break
    legend = ax.legend(
        list(entries.values()),
        ["entry"] * len(labels),  # Matplotlib would drop a label that starts with an underscore.
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=len(widths),
        fontsize="small",
        frameon=False,
        borderpad=0,
        borderaxespad=0.3,
        labelspacing=0.25,
        columnspacing=1,
        handlelength=1.5,
        handletextpad=0.4,
        numpoints=1,
        handler_map={tuple: HandlerTuple(ndivide=None)},
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(escape_mathtext(label))
    return n_rows
