from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from natsort import natsorted

from rnacov import get
from rnacov._core.arrays import Floats
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.formatting import pluralize
from rnacov._core.loading import get_feature_labels
from rnacov._core.options import prefix_key
from rnacov._core.storage.records import read_group_rows, read_record, read_slot
from rnacov.pl._axes import draw_points, label_axes, set_integer_ticks
from rnacov.pl._panels import Panel, draw_grid, make_panels_by_group
from rnacov.pl._point_labels import label_points
from rnacov.pl._style import BLUE, GREY, RED, make_marker
from rnacov.pl._text import CHARACTER_WIDTH, shorten_labels

_WIDTH = 48
_MAX_HOTSPOT_LABELS = 4


@add_parameter_docs
def association_scan(adata: AnnData, *, group: str | None = None, key: str | None = None) -> Figure:
    """Plot the number of genes associated with each marker, and a map of the pairs below the threshold.

    With positions, cis pairs form the map's diagonal, and a hotspot is a vertical band. Markers and genes
    with a missing position are not drawn. Without positions, both are in the order of the data.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.association_scan`.
    {group, key}

    Returns
    -------
    The Figure, with two panels for each group.

    Examples
    --------
    >>> import numpy as np
    >>> adata = rc.datasets.simulated()
    >>> adata.obsm["genotypes"] = np.random.default_rng(0).binomial(2, 0.3, (adata.n_obs, 100))
    >>> rc.tl.association_scan(adata, "genotypes", p_threshold=1e-3)
    >>> figure = rc.pl.association_scan(adata)
    """
    record = read_record(adata, "association_scan", key)
    panels = make_panels_by_group(record, group, partial(_make_panels, adata, key), n_placeholders=2)
    return draw_grid(panels, 1 if len(panels) == 2 else 2 if len(panels) <= 8 else 4)


class _Genome:
    """The chromosomes of some `tables` of positions, concatenated in natural order."""

    def __init__(self, *tables: pd.DataFrame) -> None:
        loci = pd.concat([table[["chromosome", "position"]].dropna() for table in tables])
        lengths = loci["position"].groupby(loci["chromosome"].astype(str).to_numpy()).max()
        self.lengths = lengths.loc[natsorted(lengths.index)].clip(lower=1)
        self.starts = self.lengths.cumsum() - self.lengths

    def get_coordinates(self, table: pd.DataFrame, prefix: str = "") -> Floats:
        starts = self.starts.reindex(table[f"{prefix}chromosome"].astype(str))
        return starts.to_numpy() + table[f"{prefix}position"].to_numpy()

    def label_axis(self, ax: Axes, which: Literal["x", "y"], noun: str) -> None:
        """Mark the chromosomes on the axis `which`, skipping labels that would overlap."""
        total = self.lengths.sum()
        ticks = {}
        previous_end = -np.inf
        centres = self.starts + self.lengths / 2
        for name, centre in zip(shorten_labels(centres.index, 8), centres, strict=True):
            extent = total * (CHARACTER_WIDTH * (len(name) + 0.5) / (_WIDTH - 7) if which == "x" else 1 / 28)
            if centre - extent / 2 >= previous_end:
                ticks[centre] = name
                previous_end = centre + extent / 2
        (ax.xaxis if which == "x" else ax.yaxis).set_ticks(list(ticks), list(ticks.values()), size="small")
        ax.tick_params(which, length=0)
        for start in self.starts.iloc[1:]:
            (ax.axvline if which == "x" else ax.axhline)(start, color=GREY, linewidth=0.4, zorder=0)
        ax.grid(False, axis=which)
        ax.set(**{f"{which}lim": (0, total), f"{which}label": f"{noun} position (chromosome)"})


def _make_panels(adata: AnnData, key: str | None, group: str | None) -> list[Panel]:
    record = read_record(adata, "association_scan", key)
    noun = get_feature_labels(adata, record["params"]).noun.capitalize()
    markers = get.association_scan(adata, "markers", group=group, key=key)
    genome = None
    if "position" in markers:
        genome = _Genome(markers, read_slot(adata, "varm", prefix_key("association_scan", key)))
        pairs = get.association_scan(adata, group=group, key=key)
        pairs["x"] = genome.get_coordinates(pairs, "marker_")
        pairs["y"] = genome.get_coordinates(pairs, "gene_")
    else:
        pairs = read_group_rows(record, "pairs", group)
        pairs = pairs.assign(x=pairs["marker"] + 1, y=pairs["gene"] + 1)
    markers["x"] = genome.get_coordinates(markers) if genome else markers.index + 1
    n_pairs = read_group_rows(record, "groups", group)["n_pairs"].item()
    title = f"{pluralize(n_pairs, 'pair')} at p ≤ {record['params']['p_threshold']:g}"
    if len(pairs) < n_pairs:
        title += f", {len(pairs):,} of them drawn"

    def label_axis(ax: Axes, which: Literal["x", "y"], name: str, count: int) -> None:
        if genome:
            genome.label_axis(ax, which, name)
        else:
            ax.set(**{f"{which}lim": (0, count + 1), f"{which}label": f"{name} number"})
            set_integer_ticks(ax.xaxis if which == "x" else ax.yaxis)

    def draw_counts(ax: Axes) -> None:
        _draw_hotspots(ax, markers.dropna(subset="x"))
        label_axis(ax, "x", "Marker", len(markers))
        label_axes(ax, f"{noun}s linked to each marker", ylabel=f"{noun}s")

    def draw_pairs(ax: Axes) -> None:
        legend = {}
        is_cis = pairs.get("cis", np.zeros(len(pairs), bool))
        kinds = [("trans", pairs[~is_cis], BLUE), ("cis", pairs[is_cis], RED)]
        for label, rows, color in kinds if "cis" in pairs else kinds[:1]:
            draw_points(ax, rows[["x", "y"]].to_numpy(float), 3 if len(pairs) > 1000 else 12, color=color)
            legend[f"{len(rows):,} {label}"] = make_marker(color)
        label_axis(ax, "x", "Marker", len(markers))
        label_axis(ax, "y", noun, max([adata.n_vars, *pairs["y"].nlargest(1)]))
        label_axes(ax, title, legend if "cis" in pairs else None)

    return [Panel(draw_counts, _WIDTH, 14), Panel(draw_pairs, _WIDTH, 42)]


def _draw_hotspots(ax: Axes, markers: pd.DataFrame) -> None:
    points = markers[["x", "n_pairs"]].to_numpy(float)
    x, counts = points.T.copy()
    ax.vlines(x[counts > 0], 0, counts[counts > 0], color=BLUE, linewidth=1, rasterized=True)
    ax.set_ylim(0, 1.25 * counts.max(initial=1))
    set_integer_ticks(ax.yaxis, 4)
    peaks: list[int] = []
    while len(peaks) < _MAX_HOTSPOT_LABELS and counts.max() > 1:
        peaks.append(int(counts.argmax()))
        # Markers in linkage with a peak would otherwise get all the labels.
        counts[np.abs(x - x[peaks[-1]]) <= np.ptp(x) / 30] = 0
    label_points(ax, points, np.array(peaks, int), list(markers["marker"].iloc[peaks]))
