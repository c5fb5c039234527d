"""Point labels that overlap neither each other, nor their leader lines, nor the edge of the panel.

A box is an array of its left, bottom, right and top edges, in pixels.
"""

from collections.abc import Callable, Iterable

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.text import Annotation, Text

from rnacov._core.arrays import Booleans, Floats, Integers
from rnacov.pl._axes import draw_points
from rnacov.pl._style import DARK_GREY, get_text_color
from rnacov.pl._text import escape_mathtext, shorten_text

# The candidate positions of a label: its directions, and its distances from the point in label heights.
_ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_DISTANCES = np.array([0.3, 0.8, 1.4, 2.2, 3.2, 4.5, 6, 8])
_GRID_SIZE = 100


def label_points(
    ax: Axes, points: Floats, rows: Integers, names: Iterable[object], *, has_rings: bool = True
) -> None:
    """Label `points[rows]` with `names`, in order of priority. A label with no free position is hidden."""
    labels = [
        ax.annotate(
            escape_mathtext(shorten_text(name, 22)),
            tuple(points[row]),
            (0, 0),
            textcoords="offset points",
            ha="center",
            va="center",
            size="x-small",
            arrowprops={"arrowstyle": "-", "color": DARK_GREY, "linewidth": 0.5, "shrinkA": 0, "shrinkB": 2},
            bbox={"boxstyle": "square,pad=0.08", "facecolor": ax.get_facecolor(), "alpha": 0.6, "lw": 0},
            in_layout=False,
        )
        for row, name in zip(rows, names, strict=True)
    ]
    if labels and has_rings:
        draw_points(ax, points[rows], 13, facecolors="none", edgecolors=get_text_color(), linewidths=0.6)
    if labels:
        ax.add_artist(_LabelLayout(ax, labels, points))


class _LabelLayout(Artist):
    """Positions the labels at draw time, since only then is the size of the panel known."""

    zorder = 0

    def __init__(self, ax: Axes, labels: list[Annotation], points: Floats) -> None:
        super().__init__()
        self._ax = ax
        self._labels = labels
        self._points = points[np.isfinite(points).all(axis=1)]
        self.set_in_layout(False)

    def draw(self, renderer: RendererBase) -> None:
        to_pixels = self._ax.transData.transform
        panel = np.array(self._ax.bbox.extents)
        anchors = to_pixels([label.xy for label in self._labels])
        count_points = _make_point_counter(to_pixels(self._points), panel)
        point_size = np.asarray(renderer.points_to_pixels(1))
        occupied = np.hstack([anchors - 2.5 * point_size, anchors + 2.5 * point_size])
        leaders = np.empty((0, 2))
        for label, anchor in zip(self._labels, anchors, strict=True):
            label.set_visible(True)
            size = np.array(Text.get_window_extent(label, renderer).size) + 2 * point_size
            centres = _list_candidate_positions(anchor, size)
            boxes = np.hstack([centres - size / 2, centres + size / 2])
            paths = anchor + np.linspace(0.1, 1, 20)[:, None, None] * (centres - anchor)
            crosses_label = _contains_points(occupied[len(anchors) :], paths.reshape(-1, 2)).any(axis=0)
            is_free = np.all((boxes[:, :2] >= panel[:2]) & (boxes[:, 2:] <= panel[2:]), axis=1)
            is_free &= ~_find_overlaps(boxes, occupied).any(axis=1)
            is_free &= ~crosses_label.reshape(paths.shape[:2]).any(axis=0)
            is_free &= ~_contains_points(boxes, leaders).any(axis=1)
            costs = np.repeat(_DISTANCES, len(_ANGLES)) + 2 * np.log1p(count_points(boxes))
            best = np.argmin(np.where(is_free, costs, np.inf))
            label.set_visible(bool(is_free[best]))
            if is_free[best]:
                label.xyann = tuple((centres[best] - anchor) / point_size)
                occupied = np.vstack([occupied, boxes[best]])
                leaders = np.vstack([leaders, paths[:, best]])


def _make_point_counter(points: Floats, panel: Floats) -> Callable[[Floats], Floats]:
    """Return a function that counts the `points` in each box in constant time, from a summed-area table."""
    counts = np.histogram2d(points[:, 0], points[:, 1], _GRID_SIZE, np.sort(panel.reshape(2, 2).T))[0]
    sums = np.pad(counts.cumsum(axis=0).cumsum(axis=1), (1, 0))

    def count_points(boxes: Floats) -> Floats:
        fractions = (boxes - np.tile(panel[:2], 2)) / np.tile(panel[2:] - panel[:2], 2)
        left, bottom, right, top = np.rint(fractions.clip(0, 1) * _GRID_SIZE).astype(int).T
        return sums[right, top] - sums[left, top] - sums[right, bottom] + sums[left, bottom]

    return count_points


def _list_candidate_positions(anchor: Floats, size: Floats) -> Floats:
    directions = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
    to_edge = directions / np.abs(directions).max(axis=1, keepdims=True) * size / 2
    return (anchor + to_edge + _DISTANCES[:, None, None] * size[1] * directions).reshape(-1, 2)


def _find_overlaps(boxes: Floats, others: Floats) -> Booleans:
    return np.all((boxes[:, None, :2] < others[:, 2:]) & (boxes[:, None, 2:] > others[:, :2]), axis=2)


def _contains_points(boxes: Floats, points: Floats) -> Booleans:
    return _find_overlaps(boxes, np.hstack([points, points]))
