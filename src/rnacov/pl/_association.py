from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from rnacov import get
from rnacov._core.arrays import Floats
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.loading import get_feature_labels
from rnacov._core.storage.records import read_record
from rnacov.pl._axes import annotate_rows, draw_matrix, label_axes, mark_significant_cells, set_row_labels
from rnacov.pl._panels import HEIGHT, ROW_HEIGHT, WIDTH, Panel, draw_panels, make_panels_by_group
from rnacov.pl._stored_tests import Cutoff
from rnacov.pl._style import BLUE, ORANGE, get_text_color, make_marker
from rnacov.pl._text import estimate_label_width, shorten_labels

_QUANTILES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


@add_parameter_docs
def covariate_association(
    adata: AnnData,
    *,
    level: float = 0.05,
    group: str | None = None,
    key: str | None = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Plot a heat map of the R² of each column of `obs` with each principal component and surrogate.

    Each component is labelled with the fraction of the total variance that it explains.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.covariate_association`.
    level
        Cells with an `adj_p_value` of at most `level` get a dot.
    {group, key, ax}

    Returns
    -------
    The Axes or, with several groups, the Figure.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.covariate_association(adata, ["condition", "batch", "rin", "age"])
    >>> ax = rc.pl.covariate_association(adata)
    """
    record = read_record(adata, "covariate_association", key)
    title = f"What drives {get_feature_labels(adata, record['params']).measure}"
    cutoff = Cutoff(level)

    def make_panel(label: str | None) -> Panel:
        return _make_r2_panel(get.covariate_association(adata, group=label, key=key), cutoff, title)

    return draw_panels(make_panels_by_group(record, group, make_panel), ax)


@add_parameter_docs
def variance_explained(
    adata: AnnData, *, group: str | None = None, key: str | None = None, ax: Axes | None = None
) -> Axes | Figure:
    """Plot the fraction of each gene's variance that each column explains, marginally and uniquely.

    A dot is the median gene, a bar spans the central 50% of the genes and a line the central 90%. A tick is
    the marginal fraction expected by chance, which grows with the number of levels. If there were blocks,
    the plot shows the variance components instead, which do not have that bias.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.covariate_association`.
    {group, key, ax}

    Returns
    -------
    The Axes or, with several groups, the Figure.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.covariate_association(adata, ["condition", "batch", "rin", "age"])
    >>> ax = rc.pl.variance_explained(adata)
    """
    record = read_record(adata, "covariate_association", key)
    xlabel = f"Fraction of a {get_feature_labels(adata, record['params']).noun}'s variance"

    def make_panel(label: str | None) -> Panel:
        terms = get.covariate_association(adata, "terms", group=label, key=key)
        genes = get.covariate_association(adata, "genes", group=label, key=key)
        if "component" in genes:
            terms = terms.sort_values("median_component", ascending=False, ignore_index=True)
            names = [*terms["term"], "residual"]
            return Panel.from_rows(partial(_draw_components, terms, genes, xlabel), names)
        terms = terms.sort_values("median_marginal", ascending=False, ignore_index=True)
        return Panel.from_rows(partial(_draw_fractions, terms, genes, xlabel), list(terms["term"]), 1.9)

    return draw_panels(make_panels_by_group(record, group, make_panel), ax)


def _make_r2_panel(table: pd.DataFrame, cutoff: Cutoff, title: str) -> Panel:
    components = table.drop_duplicates("component")
    names = [f"{row.component} ({row.variance_share:.0%})" for row in components.itertuples()]
    terms = list(table["term"].unique())
    shape = len(names), len(terms)

    def draw(ax: Axes) -> None:
        ax.set_xticks(range(len(names)), shorten_labels(names), rotation=90)
        set_row_labels(ax, terms)
        draw_matrix(ax, table["r2"].to_numpy().reshape(shape).T, "Variance explained (R²)", vmin=0, vmax=1)
        legend = {str(cutoff): mark_significant_cells(ax, cutoff.is_significant(table).reshape(shape).T)}
        if (n_pcs := np.sum(components["source"] == "pca")) < len(names):
            ax.axvline(n_pcs - 0.5, color=ax.get_facecolor(), linewidth=4)
        label_axes(ax, title, legend, xlabel="Component (fraction of variance)")

    size = max(WIDTH, 9 + ROW_HEIGHT * len(names)), max(HEIGHT, 13 + ROW_HEIGHT * len(terms))
    return Panel(draw, *size, estimate_label_width(terms))


def _draw_fractions(terms: pd.DataFrame, genes: pd.DataFrame, xlabel: str, ax: Axes) -> None:
    annotate_rows(ax, terms["reason"])
    terms = terms[terms["reason"] == ""]
    legend = {"chance": make_marker(get_text_color(), "|", markersize=8)}
    kinds = ("marginal", "by itself", BLUE, -0.17), ("unique", "beyond the others", ORANGE, 0.17)
    for column, label, color, shift in kinds:
        if genes[column].notna().any():
            quantiles = _compute_quantiles(genes, column, terms)
            legend[label] = _draw_ranges(ax, quantiles, terms.index + shift, color, label)
    ax.scatter(terms["chance_share"], terms.index - 0.17, 70, get_text_color(), marker="|", lw=1, zorder=2.5)
    label_axes(ax, "Variance explained", legend, xlabel=xlabel)


def _draw_components(terms: pd.DataFrame, genes: pd.DataFrame, xlabel: str, ax: Axes) -> None:
    is_estimated = terms["median_component"].notna()
    annotate_rows(ax, terms["reason"][~is_estimated].replace("", "aliased with the other terms"))
    quantiles = _compute_quantiles(genes, "component", terms[is_estimated])
    legend = {
        "median": make_marker("white", markeredgecolor=BLUE),
        "central 50%": _draw_ranges(ax, quantiles, terms.index[is_estimated], BLUE, "component"),
        "central 90%": Line2D([], [], color=BLUE, linewidth=1),
    }
    residual = genes["residual_component"].quantile(_QUANTILES).to_numpy()[None]
    _draw_ranges(ax, residual, pd.Index([len(terms)]), get_text_color(), "residual")
    label_axes(ax, "Variance components", legend, xlabel=xlabel)


def _compute_quantiles(genes: pd.DataFrame, column: str, terms: pd.DataFrame) -> Floats:
    return genes.groupby("term")[column].quantile(_QUANTILES).unstack().loc[terms["term"]].to_numpy()


def _draw_ranges(ax: Axes, quantiles: Floats, rows: pd.Index, color: str, label: str) -> Any:
    """Draw each row of `quantiles` as a box plot on a percent axis, and return the legend handle."""
    lowest, lower, median, upper, highest = quantiles.T
    ax.hlines(rows, lowest, highest, color=color, linewidth=1)
    ax.scatter(median, rows, 16, "white", edgecolors=color, zorder=3, label=label)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.locator_params(axis="x", steps=[1, 2, 5, 10], nbins=6)
    return ax.hlines(rows, lower, upper, color=color, linewidth=4.5)
