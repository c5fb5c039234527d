"""Lay out panels in a figure, whose size follows matplotlib's settings and grows with its contents."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rnacov._core.errors import InputError
from rnacov._core.storage.records import select_groups
from rnacov.pl._axes import TITLE_WIDTH, label_axes, set_row_labels
from rnacov.pl._style import DARK_GREY
from rnacov.pl._text import estimate_label_width, wrap_text

MAX_PANELS = 100
# Lengths are in ems, so that text fits at any `font.size`.
WIDTH = 30.0
HEIGHT = 22.0
ROW_HEIGHT = 1.45


@dataclass(frozen=True)
class Panel:
    """A function that draws on one Axes, and its minimum size. `margin` adds width for long row labels."""

    draw: Callable[[Axes], object]
    width: float = WIDTH
    height: float = HEIGHT
    margin: float = 0
    is_empty: bool = False

    @classmethod
    def from_rows(
        cls, draw: Callable[[Axes], object], names: Sequence[object], row_height: float = ROW_HEIGHT
    ) -> Self:
        """Create a panel with one labelled row of `row_height` for each of `names`."""

        def draw_rows(ax: Axes) -> None:
            set_row_labels(ax, names)
            draw(ax)

        return cls(draw_rows, WIDTH, max(HEIGHT, 10 + row_height * len(names)), estimate_label_width(names))

    def with_group_title(self, group: str | None) -> Self:
        """Return this panel with `group`, if there is one, on a line above its title."""

        def draw_titled(ax: Axes) -> None:
            self.draw(ax)
            ax.title.set_text(f"{wrap_text(group, TITLE_WIDTH, 1)}\n{ax.get_title()}")

        return replace(self, draw=draw_titled, height=self.height + ROW_HEIGHT) if group else self


def make_empty_panel(title: str, message: str) -> Panel:
    """Return a placeholder panel that shows `message` instead of data."""

    def draw(ax: Axes) -> None:
        label_axes(ax, title, xticks=[], yticks=[], facecolor=(0.5, 0.5, 0.5, 0.07))
        text = wrap_text(message, 36, 9)
        ax.text(0.5, 0.5, text, ha="center", va="center", color=DARK_GREY, transform=ax.transAxes)
        ax.spines[:].set_visible(False)

    return Panel(draw, is_empty=True)


def make_untested_panel(contrast: str) -> Panel:
    return make_empty_panel(contrast, "This group lacks one of the levels.")


def make_panels_by_group(
    record: Mapping[str, Any],
    group: object,
    make_panels: Callable[[str | None], Panel | Iterable[Panel]],
    n_placeholders: int = 1,
) -> list[Panel]:
    """Call `make_panels` for `group`, or for all groups. A skipped one gets placeholders with the reason."""
    groups = record["groups"]
    if group is not None:
        groups = groups[groups["group"] == str(group)]
        if groups.empty or not str(group):
            select_groups(record, group)  # Raises the error that lists the groups.
    panels: list[Panel] = []
    for label, reason in zip(groups["group"], groups["reason"], strict=True):
        row = n_placeholders * [make_empty_panel("Skipped", reason)] if reason else make_panels(label or None)
        panels += [panel.with_group_title(label) for panel in ([row] if isinstance(row, Panel) else row)]
    return panels


def draw_panels(panels: Sequence[Panel], ax: Axes | None) -> Axes | Figure:
    """Draw `panels` on `ax` or in a new figure. Return the Axes of a single panel, or else the Figure."""
    if ax is None:
        figure = draw_grid(panels)
        return figure.axes[0] if len(panels) == 1 else figure
    if not isinstance(ax, Axes):
        raise InputError(f"ax= takes one matplotlib Axes, not a {type(ax).__name__}.")
    if len(panels) > 1:
        raise InputError(
            f"ax= holds one panel, and this plot has {len(panels)}. Select one with an option such as "
            "group= or contrast=, or omit ax=."
        )
    panels[0].draw(ax)
    return ax


def draw_grid(panels: Sequence[Panel], n_columns: int | None = None, *, top_margin: float = 0) -> Figure:
    """Draw `panels` row by row in a new figure, below `top_margin` ems of space for a heading."""
    if len(panels) > MAX_PANELS:
        raise InputError(
            f"This plot would have {len(panels)} panels, and the maximum is {MAX_PANELS}. Select fewer "
            "with an option such as group= or contrast=."
        )
    n_columns = n_columns or (3 if len(panels) <= 3 else int(np.ceil(np.sqrt(len(panels)))))
    columns = [panels[start::n_columns] for start in range(min(n_columns, len(panels)))]
    widths = [max(panel.width for panel in column) for column in columns]
    heights = [max(panel.height for panel in row) for row in batched(panels, n_columns, strict=False)]
    margins = sum(max(panel.margin for panel in column) for column in columns)
    with create_figure(sum(widths) + margins, sum(heights) + top_margin, top_margin) as figure:
        grid = figure.add_gridspec(len(heights), len(widths), width_ratios=widths, height_ratios=heights)
        for index, panel in enumerate(panels):
            panel.draw(figure.add_subplot(grid[index]))
    return figure


@contextmanager
def create_figure(width: float, height: float, top_margin: float = 0, pad: float = 0.7) -> Iterator[Figure]:
    """Yield a figure of at least `figure.figsize` and `width` x `height` ems. Close it if drawing fails."""
    em = plt.rcParams["font.size"] / 72
    size = np.maximum(plt.rcParams["figure.figsize"], (width * em, height * em))
    figure = plt.figure(figsize=tuple(size))
    body = (0, 0, 1, 1 - top_margin * em / size[1])
    figure.set_layout_engine("constrained", w_pad=0.7 * em, h_pad=pad * em, wspace=0, hspace=0, rect=body)
    try:
        yield figure
    except BaseException:
        plt.close(figure)
        raise
