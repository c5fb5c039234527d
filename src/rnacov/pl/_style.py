"""Colours, markers and line styles. The default palette is the colour-blind-safe one of Okabe and Ito."""

from collections.abc import Sequence
from itertools import cycle, islice, product
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import colormaps, rcParams
from matplotlib.colors import is_color_like, to_hex, to_rgba_array
from matplotlib.lines import Line2D
from scipy.spatial.distance import cdist

from rnacov._design.columns import format_label, read_labels

BLUE = "#0072b2"
RED = "#d55e00"
GREEN = "#009e73"
ORANGE = "#e69f00"
SKY = "#56b4e9"
GREY = "#bdbdbd"
DARK_GREY = "#707070"
MARKERS = "osD^vP<X>*"
REFERENCE_LINE: dict[str, Any] = {"color": DARK_GREY, "linestyle": "--", "linewidth": 1}

type Legend = dict[str, Any]
"""Maps each label to its handle, or to a tuple of handles that are drawn side by side."""

_OKABE_ITO = (BLUE, RED, GREEN, ORANGE, SKY, "#cc79a7", DARK_GREY, "#f0e442")
_MAX_DISTINCT_COLORS = 256
# RGB distance with these weights approximates perceived colour difference.
_CHANNEL_WEIGHTS = np.array([2, 4, 3])


def make_marker(color: str, marker: str = "o", **style: Any) -> Line2D:
    """Return a legend handle for points of this `color` and `marker`."""
    return Line2D([], [], color=color, marker=marker, linestyle="none", **style)


def get_text_color() -> str:
    """Return the text colour of the current matplotlib style, which may be dark."""
    return rcParams["text.color"]


def make_palette(n_colors: int) -> list[str]:
    """Return `n_colors` categorical colours, extending Okabe-Ito by farthest-point sampling in RGB."""
    grid = np.array(list(product(np.linspace(0.1, 0.9, 9), repeat=3)))
    colors = list(_OKABE_ITO)
    while len(colors) < min(n_colors, _MAX_DISTINCT_COLORS):
        used = to_rgba_array([*colors, GREY, "white", "black"])[:, :3]
        distances = cdist(grid, used, "sqeuclidean", w=_CHANNEL_WEIGHTS).min(axis=1)
        colors.append(to_hex(grid[distances.argmax()]))
    return list(islice(cycle(colors), n_colors))


def read_stored_colors(adata: AnnData, column: str) -> dict[str, str]:
    """Return scanpy's colours for the levels of `obs[column]`, or nothing if they are incomplete."""
    colors = adata.uns.get(f"{column}_colors")
    if column not in adata.obs or not isinstance(colors, list | tuple | np.ndarray):
        return {}
    series = adata.obs[column]
    if isinstance(series.dtype, pd.CategoricalDtype):  # Unused categories have a colour too.
        levels: Sequence[str] = [format_label(level) for level in series.cat.categories]
    else:
        levels = read_labels(adata.obs, column).levels or ()
    if len(colors) < len(levels) or not all(map(is_color_like, colors)):
        return {}
    return dict(zip(levels, map(to_hex, colors), strict=False))


def get_level_colors(adata: AnnData, column: str, levels: Sequence[str]) -> dict[str, str]:
    """Map `levels` to colours. Only an ordered `column` with many levels gets a sequential colour map."""
    if len(levels) > len(_OKABE_ITO) and getattr(adata.obs.dtypes.get(column), "ordered", False):
        colors = [to_hex(color) for color in colormaps["viridis"](np.linspace(0, 0.95, len(levels)))]
    else:
        colors = make_palette(len(levels))
    return dict(zip(levels, colors, strict=True)) | read_stored_colors(adata, column)
