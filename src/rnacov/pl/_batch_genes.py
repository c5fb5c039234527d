from collections.abc import Iterator
from functools import partial
from itertools import cycle

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rnacov._core.arrays import Floats
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.formatting import pluralize
from rnacov._core.loading import get_feature_labels
from rnacov._core.options import prefix_key
from rnacov._core.storage.gene_labels import get_display_labels
from rnacov._core.storage.records import read_group_labels, read_group_rows, read_record, read_slot
from rnacov._core.validation import check_count
from rnacov._design.columns import read_labels
from rnacov.pl._axes import draw_points, label_axes, set_integer_ticks
from rnacov.pl._panels import Panel, draw_grid, make_empty_panel, make_panels_by_group
from rnacov.pl._point_labels import label_points
from rnacov.pl._sample_axis import SampleAxis, read_flagged_rows
from rnacov.pl._style import BLUE, GREY, MARKERS, RED, SKY, Legend, make_marker
from rnacov.pl._text import shorten_text

_MAX_LEGEND_LEVELS = 10


@add_parameter_docs
def batch_genes(
    adata: AnnData,
    *,
    n_labels: int = 10,
    gene_symbols: str | None = None,
    group: str | None = None,
    key: str | None = None,
) -> Figure:
    """Plot the batch components, the samples' scores on them, each batch's distance, and the batch genes.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.batch_genes`.
    n_labels
        The number of selected genes to label.
    {gene_symbols, group, key}

    Returns
    -------
    The Figure, with four panels for each group.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.batch_genes(adata, "batch", outcome="condition")
    >>> figure = rc.pl.batch_genes(adata)
    """
    check_count("n_labels", n_labels, minimum=0)
    record = read_record(adata, "batch_genes", key)
    params = record["params"]
    names = get_display_labels(adata, gene_symbols)
    noun = get_feature_labels(adata, params).noun
    column = read_labels(adata.obs, params["batch"])
    scores = np.asarray(read_slot(adata, "obsm", prefix_key("batch_genes_pca", key)))

    def make_panels(label: str | None) -> Iterator[Panel]:
        components = read_group_rows(record, "components", label)
        in_group = label is None or read_group_labels(adata, record) == label
        rows = np.flatnonzero(in_group & ~np.isnan(scores[:, 0]))
        batches = SampleAxis.from_column(adata, column, rows, read_flagged_rows(adata, key))
        rule = read_group_rows(record, "summary", label)["rule"].item()
        yield Panel(partial(_draw_components, components, params, rule), height=25)
        yield Panel(partial(_draw_samples, components, scores[rows], batches))
        if not components["is_batch"].any():
            yield from 2 * [make_empty_panel(f"No batch {noun}s", "There is no batch component.")]
            return
        yield _make_distance_panel(read_group_rows(record, "one_vs_rest", label), batches)
        suffix = read_group_rows(record, "groups", label)["suffix"].item()
        genes = read_slot(adata, "varm", prefix_key("batch_genes", key))
        genes = genes.rename(columns=lambda name: name.removesuffix(suffix)).assign(name=names)
        yield Panel(partial(_draw_genes, genes, params["n_features"], n_labels, noun), height=25)

    panels = make_panels_by_group(record, group, make_panels, n_placeholders=4)
    return draw_grid(panels, 2 if len(panels) == 4 else 4)


def _draw_components(components: pd.DataFrame, params: dict[str, str], rule: str, ax: Axes) -> None:
    legend: Legend = {}
    for role, column, color, marker in ("batch", "batch_r2", BLUE, "o"), ("outcome", "biology_r2", RED, "s"):
        if role in params:
            (line,) = ax.plot(components["component"], components[column], marker, color=color, markersize=4)
            legend[f"{role}: {shorten_text(params[role], 20)}"] = line
    for x in components["component"][components["is_batch"]]:
        legend["batch component"] = ax.axvspan(x - 0.5, x + 0.5, color=SKY, alpha=0.3, lw=0, zorder=0)
    ax.set(xlim=(0.3, len(components) + 0.7), ylim=(-0.03, 1.03))
    set_integer_ticks(ax.xaxis)
    title = pluralize(components["is_batch"].sum(), "batch component")
    title += "" if rule in ("pure", "none") else ", none pure"
    label_axes(ax, title, legend, xlabel="Principal component", ylabel="Variance explained (R²)")


def _draw_samples(components: pd.DataFrame, scores: Floats, batches: SampleAxis, ax: Axes) -> None:
    """Draw the `scores` on the two `components` that are most associated with the batch."""
    top = components.sort_values(["is_batch", "batch_r2"], ascending=False)[:2].sort_index()
    points = scores[:, top.index[[0, -1]]]
    legend = {}
    for (position, (level, color)), marker in zip(enumerate(batches.levels.items()), cycle(MARKERS)):
        draw_points(ax, points[batches.positions == position], 26, color=color, marker=marker)
        legend[level] = make_marker(color, marker)
    batches.label_outliers(ax, points, coordinates=(0, 1))
    labels = [f"PC{row.component} ({row.variance_share:.1%} of variance)" for row in top.itertuples()]
    ax.set(xlabel=labels[0], ylabel=labels[-1])
    label_axes(ax, f"Samples by {batches.name}", legend if len(legend) <= _MAX_LEGEND_LEVELS else None)


def _make_distance_panel(distances: pd.DataFrame, batches: SampleAxis) -> Panel:
    def draw(ax: Axes) -> None:
        colors = [batches.levels.get(batch, GREY) for batch in distances["cohort"]]
        ax.barh(distances.index, distances["mean_distance"], 0.65, color=colors)
        label_axes(ax, "Each batch against the rest", xlabel="Mean distance on batch components (SD)")

    return Panel.from_rows(draw, [f"{row.cohort} (n = {row.n_samples})" for row in distances.itertuples()])


def _draw_genes(genes: pd.DataFrame, n_selected: int, n_labels: int, noun: str, ax: Axes) -> None:
    has_biology = (genes["biology_score"] > 0).any()
    points = genes[["biology_score" if has_biology else "ave_expr", "batch_score"]].to_numpy()
    ranks = genes["rank"].to_numpy()
    selected = np.argsort(ranks)[: np.sum(ranks <= n_selected)]
    draw_points(ax, points[ranks > n_selected], 4, color=GREY)
    draw_points(ax, points[selected], 14, color=BLUE)
    ax.margins(0.08)
    ax.locator_params(nbins=4)
    ax.set(xlabel="Biology score" if has_biology else "Mean log expression", ylabel="Batch score")
    label_points(ax, points, selected[:n_labels], genes["name"].iloc[selected[:n_labels]])
    legend = {"selected": make_marker(BLUE), "others": make_marker(GREY)}
    label_axes(ax, pluralize(len(selected), f"batch {noun}"), legend)
