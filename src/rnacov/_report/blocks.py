"""The block types of a page. `templates/blocks.html` has a macro for each, which escapes its text."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rnacov._report.packing import pack_column
from rnacov.pl._panels import Panel, draw_grid

_DPI = 120
# At this resolution, the text of a figure is as large as the text of the page.
_DISPLAY_DPI = 96


@dataclass(frozen=True)
class Text:
    """A paragraph. `style` is "lead", "aside" or empty."""

    text: str
    style: str = ""


@dataclass(frozen=True)
class Notice:
    """A message with a `severity` of "warning" or "info". `scope` names its contrasts and groups, if any."""

    severity: str
    scope: str
    message: str


@dataclass(frozen=True)
class BulletList:
    items: Sequence[str]


@dataclass(frozen=True)
class Image:
    png: str
    width: int
    height: int
    caption: str

    @classmethod
    def from_plot(cls, plot: Axes | Figure, caption: str) -> Self:
        """Encode the figure of `plot` as PNG, and close it."""
        figure = plot.figure
        assert isinstance(figure, Figure)
        buffer = io.BytesIO()
        try:
            figure.savefig(buffer, format="png", dpi=_DPI)
        finally:
            plt.close(figure)
        width, height = _DISPLAY_DPI * figure.get_size_inches()
        return cls(base64.b64encode(buffer.getvalue()).decode(), round(width), round(height), caption)


@dataclass(frozen=True)
class Scatter:
    """An interactive plot of samples, which `drawSamples` in `templates/plots.js` draws from `data`."""

    data: dict[str, Any]


@dataclass(frozen=True)
class Gallery:
    """Figures side by side, which wrap on a narrow page."""

    figures: Sequence[Image | Scatter]
    caption: str

    @classmethod
    def from_panels(cls, panels: Sequence[Panel], caption: str) -> Self:
        with plt.rc_context({"figure.figsize": (1, 1)}):  # Each figure gets its panel's own size.
            return cls([Image.from_plot(draw_grid([panel]), "") for panel in panels], caption)


@dataclass(frozen=True)
class Table:
    """A table in static HTML. `notes` explain its columns, and its first cells may link to `anchors`."""

    names: list[str]
    rows: list[list[str]]
    is_number: list[bool]
    notes: Mapping[str, str]
    anchors: Sequence[str] = ()
    row_classes: Sequence[str] = ()

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, descriptions: Mapping[str, str], **row_options: Any) -> Self:
        rows = [[_format_cell(value) for value in row] for row in frame.to_numpy(object)]
        is_number = [dtype.kind in "iuf" for dtype in frame.dtypes]
        notes = {name: descriptions[name] for name in frame if name in descriptions}
        return cls(list(frame.columns), rows, is_number, notes, **row_options)


@dataclass(frozen=True)
class DataTable:
    """A table of any length, which `templates/table.js` filters, sorts and downloads under `name`."""

    name: str
    data: dict[str, Any]
    notes: Mapping[str, str]

    @classmethod
    def from_frame(
        cls,
        name: str,
        frame: pd.DataFrame,
        descriptions: Mapping[str, str],
        *,
        noun: str = "gene",
        menus: Sequence[str] = (),
        hidden: Sequence[str] = (),
        references: Mapping[str, tuple[str, list[Any]]] = {},
    ) -> Self:
        """Pack `frame`, with filters for group, contrast and `menus`. Only downloads have `hidden`.

        The column `variable` is headed `noun`. `references` maps a column to the column that holds its
        codes, and to the labels that those index.
        """
        columns = []
        for key in frame:
            if key in references:
                source, labels = references[key]
                values = {"labels": labels} | (
                    pack_column(frame[key]) if source == key else {"source": source}
                )
            else:
                values = pack_column(frame[key])
            column = {
                "key": str(key),
                "name": noun if key == "variable" else str(key),
                "description": descriptions.get(key, "A column that was added to the results."),
                "hasMenu": key in ("group", "contrast", *menus),
                "isShown": key not in hidden,
            }
            columns.append(column | values)
        return cls(
            name,
            {"columns": columns},
            {str(column["name"]): str(column["description"]) for column in columns},
        )


@dataclass(frozen=True)
class Explorer:
    """The linked views of `templates/explorer.js`. `heatmaps` are keyed by the index of the comparison."""

    data: dict[str, Any]
    table: DataTable
    heatmaps: Mapping[int, Image]


@dataclass(frozen=True)
class Details:
    """A collapsible list of blocks."""

    title: str
    blocks: Sequence[Block]
    is_open: bool = False
    aside: str = ""


type Block = Text | Notice | BulletList | Image | Scatter | Gallery | Table | DataTable | Explorer | Details


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    blocks: Sequence[Block]


def _format_cell(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if pd.isna(value):
        return ""
    if not isinstance(value, Real):
        return str(value)
    number = float(value)
    if number.is_integer() or abs(number) >= 1000:
        return f"{number:,.0f}"
    return f"{number:.1e}" if abs(number) < 1e-3 else f"{number:#.3g}".removesuffix(".")
