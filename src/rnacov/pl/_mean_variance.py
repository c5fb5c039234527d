from functools import partial

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rnacov._core.arrays import Floats
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.formatting import pluralize
from rnacov._core.loading import get_feature_labels
from rnacov._core.options import prefix_key
from rnacov._core.storage.records import has_record, read_group_rows, read_record, read_slot
from rnacov._core.storage.stored_analysis import StoredAnalysis
from rnacov._data_types.base import FeatureLabels
from rnacov._engines.projection import residualize
from rnacov._engines.zero_df import compute_df_excluding
from rnacov.pl._axes import draw_points, label_axes
from rnacov.pl._panels import Panel, draw_panels, make_panels_by_group
from rnacov.pl._style import DARK_GREY, RED, make_marker


@add_parameter_docs
def mean_variance(
    adata: AnnData, *, group: str | None = None, key: str | None = None, ax: Axes | None = None
) -> Axes | Figure:
    """Plot each gene's residual standard deviation against its mean, with the trend of the voom weights.

    A trend that rises at low counts means that too many weakly expressed genes passed the filter. Log input
    has no trend, and is drawn with its median.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.analyze`, :func:`rnacov.tl.differential_expression` or :func:`rnacov.pp.voom`.
    {group, key, ax}

    Returns
    -------
    The Axes or, with several groups, the Figure.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.pp.voom(adata, "condition")
    >>> ax = rc.pl.mean_variance(adata)
    """
    is_log = not has_record(adata, "voom", key) and has_record(adata, "de", key)
    record = read_record(adata, "de" if is_log else "voom", key)
    make_panel = partial(make_log_input_panel if is_log else make_voom_panel, adata, key)
    return draw_panels(make_panels_by_group(record, group, make_panel), ax)


def make_voom_panel(adata: AnnData, key: str | None, group: str | None) -> Panel:
    record = read_record(adata, "voom", key)
    suffix = read_group_rows(record, "groups", group)["suffix"].item()
    points = read_slot(adata, "varm", prefix_key("voom", key))[[f"log_count{suffix}", f"root_sd{suffix}"]]
    line = read_group_rows(record, "trend", group)[["log_count", "root_sd"]].to_numpy()
    return _make_panel(points.dropna().to_numpy(), line, get_feature_labels(adata, record["params"]))


def make_log_input_panel(adata: AnnData, key: str | None, group: str | None) -> Panel:
    analysis = StoredAnalysis(adata, key)
    model = analysis.build_model(group)
    values = analysis.read_log_expression(group, model, np.arange(adata.n_vars))
    values = values[:, np.fmax.reduce(values) > np.fmin.reduce(values)]
    squares = np.sum(residualize(values, model.design) ** 2, axis=0)
    for gene in np.flatnonzero(np.isnan(squares)):
        rows = ~np.isnan(values[:, gene])
        squares[gene] = np.sum(residualize(values[rows, gene], model.design[rows]) ** 2)
    df = compute_df_excluding(np.isnan(values), model.design)
    points = np.column_stack([np.nanmean(values, axis=0), (squares / np.maximum(df, 1)) ** 0.25])[df > 0]
    line = np.column_stack([np.quantile(points[:, 0], [0, 1]), np.full(2, np.median(points[:, 1]))])
    return _make_panel(points, line, get_feature_labels(adata, analysis.params))


def _make_panel(points: Floats, line: Floats, labels: FeatureLabels) -> Panel:
    def draw(ax: Axes) -> None:
        alpha, size = np.clip(np.array([2500, 1000]) / max(len(points), 1), [0.15, 3], [0.6, 16])
        draw_points(ax, points, size, color=DARK_GREY, alpha=alpha, rasterized=True)
        legend = {pluralize(len(points), labels.noun): make_marker(DARK_GREY, markersize=3)}
        (legend["voom trend" if labels.unit else "median"],) = ax.plot(*line.T, color=RED, linewidth=2)
        ax.set_xlabel("Mean count (log2)" if labels.unit else labels.format_axis_label("Mean"))
        ax.set_ylabel(f"√ residual SD ({labels.unit})" if labels.unit else "√ residual SD")
        label_axes(ax, "Mean and variance", legend)

    return Panel(draw)
