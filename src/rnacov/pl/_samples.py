from collections.abc import Iterator

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.axis import XAxis, YAxis
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from rnacov._analyses.sample_qc.flags import MIN_DEPTH_FRACTION
from rnacov._analyses.sample_qc.outliers import OUTLIER_DISTANCE
from rnacov._core.arrays import Integers
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.loading import get_feature_labels
from rnacov._core.storage.pseudobulk_metadata import get_cell_counts
from rnacov._core.storage.records import read_group_rows, read_record, select_groups
from rnacov._data_types.declaration import get_stored_data_type
from rnacov.get._sample_qc_tables import read_correlations, read_sample_table
from rnacov.pl._axes import draw_matrix, draw_points, label_axes, set_integer_ticks
from rnacov.pl._panels import HEIGHT, MAX_PANELS, WIDTH, Panel, draw_grid, make_panels_by_group
from rnacov.pl._point_labels import label_points
from rnacov.pl._sample_axis import SampleAxis, read_axis_column
from rnacov.pl._style import BLUE, REFERENCE_LINE, Legend, get_text_color, make_marker
from rnacov.pl._text import estimate_label_width, shorten_labels, wrap_text

_MAX_FLAGGED_LABELS = 15
# Up to this many samples, all are labelled in the PCA panel.
_MAX_FULLY_LABELLED = 12
_MAX_ROW_LABELS = 24
_MAX_LEGEND_LEVELS = 12


@add_parameter_docs
def samples(
    adata: AnnData, *, color: str | None = None, group: str | None = None, key: str | None = None
) -> Figure:
    """Plot the samples' principal components, depths, distances and correlations, labelling flagged ones.

    Pseudobulk samples get another panel, of their cell counts against their reads. Log input has no depths.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.sample_qc` or :func:`rnacov.tl.analyze`.
    color
        The column of `obs` to colour the samples by. The default is the primary.
    {group, key}

    Returns
    -------
    The Figure. Each group has a row of panels, or only its components if there are too many groups for that.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.sample_qc(adata, "condition")
    >>> figure = rc.pl.samples(adata, color="batch")
    """
    record = read_record(adata, "sample_qc", key)
    labels = [label or None for label in select_groups(record, None) if group is None or label == str(group)]
    rows = {label: list(SampleQcPlots(adata, label, key, color).make_panels()) for label in labels}
    row_length = min(map(len, rows.values()), default=1)
    if group is None and row_length * len(record["groups"]) > MAX_PANELS:
        row_length = 1
    panels = make_panels_by_group(record, group, lambda label: rows[label][:row_length], row_length)
    return draw_grid(panels, row_length if len(panels) > row_length > 1 else None)


class SampleQcPlots:
    """The panels of the sample checks of one `group`, coloured by `obs[color]` or else by the primary."""

    def __init__(self, adata: AnnData, group: str | None, key: str | None, color: str | None = None) -> None:
        record = read_record(adata, "sample_qc", key)
        table = read_sample_table(adata, group, key)
        self.correlations = read_correlations(adata, table, key)
        self.table = table.sort_values("row")
        self.is_flagged = (self.table["flag"] != "").to_numpy()
        self.statistics = read_group_rows(record, "groups", group).iloc[0]
        rows = self.table["row"].to_numpy()
        term = record["params"].get("primary") if color is None else color
        column = None if term is None else read_axis_column(adata, term, key)
        self.axis = None if column is None else SampleAxis.from_column(adata, column, rows)
        self.labels = get_feature_labels(adata, record["params"])
        self.data_type = get_stored_data_type(record["params"])
        cells = get_cell_counts(adata) if self.data_type.is_expression else None
        if cells is not None and np.any(cells > 0):
            self.table["n_cells"] = cells[rows]

    def make_panels(self) -> Iterator[Panel]:
        yield Panel(self.draw_components)
        if self.table["total_counts"].notna().all():
            yield Panel(self._draw_depths)
            if "n_cells" in self.table:
                yield Panel(self._draw_cell_counts)
        yield Panel(self._draw_distances)
        yield self.make_correlation_panel()

    def make_correlation_panel(self) -> Panel:
        return Panel(self._draw_correlations, WIDTH, HEIGHT + 8, estimate_label_width(self.correlations) / 2)

    def draw_components(self, ax: Axes) -> None:
        legend = self._draw_samples(ax, "pc1", "pc2", is_main=True)
        ax.set_xlabel(f"PC1 ({self.statistics['pc1_share']:.0%} of the variance)")
        ax.set_ylabel(f"PC2 ({self.statistics['pc2_share']:.0%})")
        label_axes(ax, f"Samples: {self.statistics['n_flagged']:,.0f} of {len(self.table):,} flagged", legend)

    def _draw_depths(self, ax: Axes) -> None:
        self._draw_samples(ax, "total_counts", "n_genes")
        legend = {}
        if self.table["shallow"].any():
            threshold = MIN_DEPTH_FRACTION * self.table["total_counts"].median()
            legend["a tenth of the median"] = ax.axvline(threshold, **REFERENCE_LINE)
        _set_count_scale(ax.xaxis, self.table["total_counts"])
        set_integer_ticks(ax.yaxis)
        xlabel = self.data_type.count_noun.capitalize()
        label_axes(ax, "Depth", legend, xlabel=xlabel, ylabel=f"{self.labels.noun.capitalize()}s detected")

    def _draw_cell_counts(self, ax: Axes) -> None:
        self._draw_samples(ax, "n_cells", "total_counts")
        _set_count_scale(ax.xaxis, self.table["n_cells"])
        _set_count_scale(ax.yaxis, self.table["total_counts"])
        label_axes(ax, "Cells in each sample", xlabel="Cells", ylabel="Reads")

    def _draw_distances(self, ax: Axes) -> None:
        self._draw_samples(ax, "correlation", "distance")
        legend = {"outlier threshold": ax.axhline(OUTLIER_DISTANCE, **REFERENCE_LINE)}
        ax.set(xlabel="Correlation with its group", ylabel="Distance (typical sample: 1)")
        ax.set_ylim(0, 1.12 * np.nanmax([OUTLIER_DISTANCE, *self.table["distance"]]))
        ax.locator_params(axis="x", nbins=4)
        label_axes(ax, "Distance from the expected", legend)

    def _draw_correlations(self, ax: Axes) -> None:
        """Draw the correlation matrix, with the samples sorted by the colour column and then by PC1."""
        shown = np.flatnonzero(self.table["is_correlated"])
        positions = self.axis.positions[shown] if self.axis else np.zeros(len(shown))
        order = np.lexsort([self.table["pc1"].to_numpy()[shown], positions])
        shown = shown[order]
        values = self.correlations.to_numpy()[np.ix_(shown, order)]
        # The diagonal, or one outlier, would otherwise dominate the colour scale.
        np.fill_diagonal(values, np.nan)
        finite = values[np.isfinite(values)]
        draw_matrix(ax, values, "Correlation", "min", vmin=np.quantile(finite, 0.1) if len(finite) else 0)
        self._label_rows(ax, shown)
        if self.axis and self.axis.levels:
            count = len(shown)
            ax.bar(range(count), 0.04 * count, 1, count - 0.5, color=self.axis.colors[shown], linewidth=0)
            ax.set_ylim(1.04 * count - 0.5, -0.5)
        title = "Correlations" if len(shown) == len(self.table) else f"Correlations of {len(shown)} samples"
        xlabel = wrap_text(f"Samples, by {self.axis.name}" if self.axis else "Samples", 36)
        label_axes(ax, title, xlabel=xlabel, xticks=[])

    def _label_rows(self, ax: Axes, shown: Integers) -> None:
        """Label every row of a small matrix, or else the flagged rows whose labels do not overlap."""
        is_flagged = self.is_flagged[shown]
        rows: list[int] = []
        for row in np.flatnonzero(is_flagged | (len(shown) <= _MAX_ROW_LABELS)).tolist():
            if not rows or row - rows[-1] >= len(shown) / _MAX_ROW_LABELS:
                rows.append(row)
        ax.set_yticks(rows, shorten_labels(self.table.index[shown[rows]], 22), size="x-small")
        for row, label in zip(rows, ax.get_yticklabels(), strict=True):
            label.set_fontweight("bold" if is_flagged[row] else "normal")

    def _draw_samples(self, ax: Axes, x: str, y: str, *, is_main: bool = False) -> Legend:
        """Scatter the columns `x` and `y`. The main panel gets the colour bar, and more labels."""
        points = self.table[[x, y]].to_numpy(float)
        legend = {}
        if self.axis is None or self.axis.levels:
            draw_points(ax, points, color=self.axis.colors if self.axis else BLUE)
            if self.axis and len(self.axis.levels) <= _MAX_LEGEND_LEVELS:
                legend = {level: make_marker(color) for level, color in self.axis.levels.items()}
        else:
            collection = draw_points(ax, points, c=self.axis.positions)
            if is_main:
                ax.figure.colorbar(collection, label=wrap_text(self.axis.name, 30), pad=0.02, aspect=30)
        if self.is_flagged.any():
            draw_points(ax, points[self.is_flagged], 70, fc="none", ec=get_text_color(), linewidths=0.8)
            legend["flagged samples"] = make_marker(get_text_color(), markerfacecolor="none", markersize=8)
        ax.margins(0.12)
        # Label priority: flags other than "outlier", then outliers by distance, then unflagged samples.
        is_only_outlier = self.table["flag"].str.fullmatch("outlier[^;]*").to_numpy(bool)
        rows = np.lexsort([-self.table["distance"].to_numpy(), is_only_outlier, ~self.is_flagged])
        if not is_main or len(rows) > _MAX_FULLY_LABELLED:
            rows = rows[: min(self.is_flagged.sum(), _MAX_FLAGGED_LABELS)]
        rows = rows[np.isfinite(points[rows]).all(axis=1)]
        label_points(ax, points, rows, self.table.index[rows], has_rings=False)
        return legend


def _set_count_scale(axis: XAxis | YAxis, counts: pd.Series) -> None:
    """Give `axis` ticks such as 20k and 5M, on a log scale if `counts` span over a factor of 10."""
    ratio = counts.max() / counts[counts > 0].min()
    if ratio > 10:
        axis.axes.set(**{f"{axis.axis_name}scale": "log"})
        axis.set_major_locator(LogLocator(subs=(1,) if ratio > 100 else (1, 3)))
        axis.set_minor_formatter(NullFormatter())
    else:
        set_integer_ticks(axis, 4)
    axis.set_major_formatter(EngFormatter(sep=""))
