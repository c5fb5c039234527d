"""Plots of the tests of all genes: volcano plot, MA plot and p-value histogram."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rnacov._core.arrays import Floats
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.storage.gene_labels import get_display_labels
from rnacov._core.storage.manifest import validate_anndata
from rnacov._core.validation import check_count
from rnacov._engines.multiple_testing import N_BINS, estimate_null_count
from rnacov.pl._axes import draw_points, label_axes, set_integer_ticks
from rnacov.pl._gene_names import find_genes
from rnacov.pl._panels import Panel, draw_panels
from rnacov.pl._point_labels import label_points
from rnacov.pl._stored_tests import Cutoff, StoredTest, make_panels_by_test
from rnacov.pl._style import BLUE, DARK_GREY, GREEN, GREY, REFERENCE_LINE, Legend, make_marker
from rnacov.pl._text import shorten_text, wrap_text


@add_parameter_docs
def volcano(
    adata: AnnData,
    *,
    level: float = 0.05,
    criterion: str = "adj_p_value",
    n_labels: int = 10,
    genes: str | Sequence[str] | None = None,
    gene_symbols: str | None = None,
    contrast: str | None = None,
    group: str | None = None,
    key: str | None = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Plot each gene's p-value against its fold change or, for an F test, its mean expression.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.analyze` or :func:`rnacov.tl.differential_expression`.
    level, criterion
        A discovery has a value of at most `level` in the column `criterion` of :func:`rnacov.get.results`:
        `"adj_p_value"`, `"q_value"` or `"global_adj_p_value"`.
    n_labels
        The number of top discoveries to label. A label that has no free position is hidden.
    genes
        Names or symbols of genes to label instead.
    {gene_symbols}
    contrast
        One value of the `contrast` column of the results. By default each gets a panel.
    {group, key, ax}

    Returns
    -------
    The Axes or, with several groups or contrasts, the Figure.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.differential_expression(adata, "condition", covariates=["batch", "rin"])
    >>> ax = rc.pl.volcano(adata)
    """
    scatter = GeneScatter(adata, Cutoff(level, criterion), n_labels, gene_symbols, genes)
    return draw_panels(make_panels_by_test(adata, group, contrast, key, scatter.make_volcano_panel), ax)


@add_parameter_docs
def ma(
    adata: AnnData,
    *,
    level: float = 0.05,
    criterion: str = "adj_p_value",
    n_labels: int = 10,
    genes: str | Sequence[str] | None = None,
    gene_symbols: str | None = None,
    contrast: str | None = None,
    group: str | None = None,
    key: str | None = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Plot each gene's fold change, or its F statistic, against its mean expression.

    Parameters
    ----------
    adata, level, criterion, n_labels, genes, gene_symbols, contrast, group, key, ax
        As in :func:`~rnacov.pl.volcano`.

    Returns
    -------
    The Axes or, with several groups or contrasts, the Figure.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.differential_expression(adata, "condition", covariates=["batch", "rin"])
    >>> ax = rc.pl.ma(adata, n_labels=5)
    """
    scatter = GeneScatter(adata, Cutoff(level, criterion), n_labels, gene_symbols, genes)
    return draw_panels(make_panels_by_test(adata, group, contrast, key, scatter.make_ma_panel), ax)


class GeneScatter:
    """Scatter plots with one point per tested gene. They label `genes`, or the top `n_labels` discoveries."""

    def __init__(
        self, adata: AnnData, cutoff: Cutoff, n_labels: int, gene_symbols: str | None, genes: Any = None
    ) -> None:
        validate_anndata(adata)
        check_count("n_labels", n_labels, minimum=0)
        self.cutoff = cutoff
        self.n_labels = n_labels
        self.names = get_display_labels(adata, gene_symbols)
        self.labelled_genes = None if genes is None else find_genes(adata, genes, self.names)

    def make_volcano_panel(self, test: StoredTest, title: str) -> Panel:
        p_values = test.table["p_value"].to_numpy()
        # A p-value that underflowed to zero is drawn level with the smallest positive one.
        heights = -np.log10(np.maximum(p_values, p_values[p_values > 0].min(initial=1)))
        column = "log_fc" if test.is_signed else "ave_expr"

        def draw(ax: Axes) -> None:
            legend = self._draw_genes(ax, test, np.column_stack([test.table[column], heights]))
            label_axes(ax, title, legend, xlabel=_format_column_label(test, column), ylabel="−log10 p-value")
            ax.set_ylim(0, 1.06 * ax.get_ylim()[1])
            if test.is_signed:
                limit = np.abs(ax.get_xlim()).max()
                ax.set_xlim(-limit, limit)

        return Panel(draw, height=26)

    def make_ma_panel(self, test: StoredTest, title: str | None = None) -> Panel:
        columns = ["ave_expr", "log_fc" if test.is_signed else "stat"]
        xlabel, ylabel = (_format_column_label(test, column) for column in columns)

        def draw(ax: Axes) -> None:
            legend = self._draw_genes(ax, test, test.table[columns].to_numpy())
            ax.axhline(0, color=DARK_GREY, linewidth=0.7)
            label_axes(ax, title or f"Changes by {test.labels.measure}", legend, xlabel=xlabel, ylabel=ylabel)

        return Panel(draw, height=26)

    def _draw_genes(self, ax: Axes, test: StoredTest, points: Floats) -> Legend:
        higher, lower = test.split_discoveries(self.cutoff)
        other = ~higher & ~lower & np.isfinite(points[:, 1])
        ranking = test.ranking
        size = 4 if len(ranking) > 100 else 12 if len(ranking) > 50 else 28
        up, down = test.colors if test.is_signed else (GREEN, GREEN)
        for mask, color, scale in (other, GREY, 1), (higher, up, 2), (lower, down, 2):
            draw_points(ax, points[mask], scale * size, color=color, alpha=0.8, rasterized=True)
        ax.margins(0.06)
        if self.labelled_genes is None:
            rows = ranking[(higher | lower)[ranking]][: self.n_labels]
        else:
            rows = ranking[np.isin(ranking, self.labelled_genes)]
        label_points(ax, points, rows, self.names[rows])
        if not test.is_signed:
            return {f"{higher.sum():,} differ ({self.cutoff})": make_marker(up)}
        suffix = f" in {shorten_text(test.levels[0], 20)}" if test.levels else ""
        return {
            f"{lower.sum():,} lower": make_marker(down),
            f"{higher.sum():,} higher{suffix} ({self.cutoff})": make_marker(up),
        }


def _format_column_label(test: StoredTest, column: str) -> str:
    if column != "log_fc":
        return "Moderated F statistic" if column == "stat" else test.labels.format_axis_label("Mean")
    unit = "log2 fold change" if test.labels.unit else "Log fold change"
    label = f"{unit}, {test.contrast}"
    return wrap_text(label if len(label) <= 36 else unit, 36)


@add_parameter_docs
def pvalue_histogram(
    adata: AnnData,
    *,
    contrast: str | None = None,
    group: str | None = None,
    key: str | None = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Plot a histogram of the p-values, with a line at the estimated density of true null hypotheses.

    A model that fits gives a uniform distribution with a peak at zero. A slope or another peak indicates
    unmodelled variation. After `min_log_fc`, p-values are expected to peak near 1, and no line is drawn.

    Parameters
    ----------
    adata, contrast, group, key, ax
        As in :func:`~rnacov.pl.volcano`.

    Returns
    -------
    The Axes or, with several groups or contrasts, the Figure.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.differential_expression(adata, "condition", covariates=["batch", "rin"])
    >>> ax = rc.pl.pvalue_histogram(adata)
    """
    return draw_panels(make_panels_by_test(adata, group, contrast, key, make_histogram_panel), ax)


def make_histogram_panel(test: StoredTest, title: str = "p-values") -> Panel:
    p_values = test.table["p_value"].dropna().to_numpy()
    counts, edges = np.histogram(p_values, N_BINS, (0, 1))
    n_null = 0 if test.has_threshold else estimate_null_count(p_values)
    null_height = n_null / N_BINS
    features = f"{test.labels.noun}s"

    def draw(ax: Axes) -> None:
        style: dict[str, Any] = {"width": 1 / N_BINS, "align": "edge", "ec": ax.get_facecolor(), "lw": 0.5}
        ax.bar(edges[:-1], counts, color=BLUE, **style)
        legend = {}
        if n_null:
            is_in_peak = np.logical_and.accumulate(counts > null_height)
            ax.bar(edges[:-1], np.where(is_in_peak, null_height, counts), color=GREY, **style)
            line = ax.axhline(null_height, **REFERENCE_LINE)
            legend[f"unchanged {features}: about {n_null / len(p_values):.0%}"] = line
        set_integer_ticks(ax.yaxis)
        label_axes(ax, title, legend, xlim=(-0.02, 1.02), xlabel="p-value", ylabel=features.capitalize())

    return Panel(draw)
