"""Plots of the samples' expression of selected genes, before and after adjustment."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from rnacov._core.arrays import Floats, Integers
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import InputError
from rnacov._core.formatting import format_names
from rnacov._core.loading import get_feature_labels
from rnacov._core.storage.gene_labels import get_display_labels
from rnacov._core.storage.records import select_groups
from rnacov._core.storage.stored_analysis import StoredAnalysis
from rnacov._core.validation import check_count, check_flag
from rnacov._design.columns import read_labels
from rnacov._design.roles import to_name_tuple
from rnacov._design.terms import sum_df
from rnacov._engines.projection import remove_covariates
from rnacov.pl._axes import draw_matrix, label_axes
from rnacov.pl._gene_names import find_genes
from rnacov.pl._panels import Panel, create_figure, draw_panels, make_panels_by_group
from rnacov.pl._sample_axis import SampleAxis, read_axis_column, read_flagged_rows
from rnacov.pl._stored_tests import read_tests, select_contrasts, select_main_test
from rnacov.pl._style import BLUE, DARK_GREY, GREY, Legend, make_marker
from rnacov.pl._text import CHARACTER_WIDTH, estimate_label_width, shorten_labels, wrap_text

_PAIRING_LINE: dict[str, Any] = {"color": DARK_GREY, "linewidth": 0.6, "alpha": 0.6}
# With more genes or samples, their labels would be too small to read.
_MAX_GENE_LABELS = 100
_MAX_SAMPLE_LABELS = 60
_CELL_SIZE = 1.15  # In ems.


@add_parameter_docs
def gene(
    adata: AnnData,
    name: str | Sequence[str],
    *,
    by: str | None = None,
    join: str | bool = True,
    gene_symbols: str | None = None,
    group: str | None = None,
    key: str | None = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Plot each gene's log expression before and after the final model's adjustment. Bars are means.

    The adjustment is that of :func:`rnacov.pp.remove_effects`. It is unweighted, so the difference between
    the bars is near the tested fold change but not equal to it. An interaction keeps its main effects.
    Samples that are outliers within their level are labelled.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.analyze` or :func:`rnacov.tl.differential_expression`.
    name
        The name or symbol of a gene, or a list of them. Each matching gene gets a panel.
    by
        The column of `obs` on the x axis. By default the primary.
    join
        The column of `obs` whose samples are joined by lines, such as the donor. By default it is the block,
        or else the covariate, whose levels have at most one sample at each x position. `False` joins none.
    {gene_symbols, group, key, ax}

    Returns
    -------
    The Axes or, with several groups or genes, the Figure.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.differential_expression(adata, "condition", covariates=["batch", "rin"])
    >>> ax = rc.pl.gene(adata, rc.get.results(adata)["variable"][0])
    >>> figure = rc.pl.gene(adata, rc.get.results(adata)["variable"][:4])
    """
    analysis = StoredAnalysis(adata, key)
    names = get_display_labels(adata, gene_symbols)
    genes = find_genes(adata, name, names)
    if not len(genes):
        raise InputError("There is no gene to draw. Pass at least one in name=.")
    titles = dict(zip(genes, _number_duplicates(pd.Series(names[genes])), strict=True))

    def make_panels(label: str | None) -> list[Panel]:
        expression = GroupExpression(analysis, label, by)
        return [make_gene_panel(expression, row, title, join) for row, title in titles.items()]

    return draw_panels(make_panels_by_group(analysis.record, group, make_panels), ax)


def make_gene_panel(expression: GroupExpression, index: int, title: str, join: str | bool = True) -> Panel:
    """Return the panel of the gene at `index`, with `join` as in `pl.gene`."""
    axis = expression.axis
    measured, adjusted = expression.read_values(np.array([index]))
    pairing = _find_pairing_column(expression) if join is True else join
    labels = get_feature_labels(expression.analysis.adata, expression.analysis.params)

    def draw(ax: Axes) -> None:
        legend: Legend = {}
        if adjusted is None:
            points = axis.draw_values(ax, measured[:, 0])
        else:
            axis.draw_values(ax, measured[:, 0], shift=-0.2, jitter=0.11, color=GREY)
            points = axis.draw_values(ax, adjusted[:, 0], shift=0.2, jitter=0.11)
            handles = tuple(map(make_marker, list(axis.levels.values())[:2] or [BLUE]))
            legend = {"as measured": make_marker(GREY), "adjusted": handles}
        if pairing:
            means = pd.DataFrame(points).groupby([_read_codes(expression, pairing), axis.positions]).mean()
            for _, path in means.groupby(level=0):
                ax.plot(path[0], path[1], zorder=0.5, **_PAIRING_LINE)
            legend[f"same {pairing}"] = Line2D([], [], **_PAIRING_LINE)
        axis.label_outliers(ax, points)
        label_axes(ax, title, legend, ylabel=labels.format_axis_label())

    return Panel(draw, *axis.panel_size)


def _number_duplicates(names: pd.Series) -> list[str]:
    duplicates = names.groupby(names)
    return [
        f"{name} ({index + 1} of {total})" if total > 1 else str(name)
        for name, index, total in zip(names, duplicates.cumcount(), duplicates.transform("size"), strict=True)
    ]


def _read_codes(expression: GroupExpression, column: str) -> Floats:
    return read_labels(expression.analysis.adata.obs, column).values[expression.model.rows]


def _find_pairing_column(expression: GroupExpression) -> str | None:
    """Return the first block or factor whose levels repeat, but never at the same x position."""
    blocks = to_name_tuple(expression.analysis.params.get("block"), "block")
    factors = [term.name for term in expression.model.covariates if term.kind == "factor"]
    # On a continuous axis, the samples of any batch have distinct positions.
    for column in (*blocks, *(factors if expression.axis.levels else ())):
        samples = pd.DataFrame({"level": _read_codes(expression, column), "x": expression.axis.positions})
        if samples["level"].duplicated().any() and not samples.duplicated().any():
            return column
    return None


@add_parameter_docs
def heatmap(
    adata: AnnData,
    genes: str | Sequence[str] | None = None,
    *,
    n_genes: int = 30,
    by: str | None = None,
    adjusted: bool = True,
    gene_symbols: str | None = None,
    contrast: str | None = None,
    group: str | None = None,
    key: str | None = None,
) -> Figure:
    """Plot the expression of selected genes in every sample as a heat map.

    Each gene is centred and scaled to a standard deviation of 1. The top genes of a test always appear to
    separate the samples, even if none has changed, so the figure is not evidence of an effect.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.analyze` or :func:`rnacov.tl.differential_expression`.
    genes
        Names or symbols, from top to bottom. By default the top genes of `contrast`, upregulated ones first.
    n_genes
        The number of top genes to draw.
    by
        The column of `obs` that orders the samples. By default the primary. Numbers are binned by quartile.
    adjusted
        Removes the effects of the final model's covariates and surrogates, as :func:`~rnacov.pl.gene` does.
    {gene_symbols}
    contrast
        The contrast that ranks the genes. By default the F test if there is one, or else the first.
    {group, key}

    Returns
    -------
    The Figure.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.differential_expression(adata, "condition", covariates=["batch", "rin"])
    >>> figure = rc.pl.heatmap(adata, n_genes=20)
    """
    check_count("n_genes", n_genes, minimum=1)
    check_flag("adjusted", adjusted)
    analysis = StoredAnalysis(adata, key)
    names = get_display_labels(adata, gene_symbols)
    if len(groups := select_groups(analysis.record, group)) > 1:
        raise InputError(f"A heat map shows one group. Pass group= with one of {format_names(groups)}.")
    group = groups[0] or None
    if genes is not None:
        rows = find_genes(adata, genes, names)
    elif test := select_main_test(read_tests(adata, group, key), select_contrasts(adata, contrast, key)):
        rows = test.ranking[:n_genes]
        rows = rows[np.argsort(test.table["log_fc"].to_numpy()[rows] < 0, kind="stable")]
    else:
        raise InputError(f"The group {group!r} lacks one of the levels of {contrast!r}.")
    if not len(rows):
        raise InputError("There is no gene to draw. Pass at least one in genes=.")
    expression = GroupExpression(analysis, group, by)
    measured, adjusted_values = expression.read_values(rows)
    if adjusted and adjusted_values is not None:
        return _draw_heatmap(adjusted_values, names[rows], expression.axis, "z-score, adjusted")
    return _draw_heatmap(measured, names[rows], expression.axis, "z-score, as measured")


def _draw_heatmap(values: Floats, genes: np.ndarray, axis: SampleAxis, unit: str) -> Figure:
    order = np.argsort(axis.positions, kind="stable")
    deviations = pd.DataFrame(values).std(ddof=0).to_numpy()  # pandas skips missing values.
    z_scores = (values[order] - pd.DataFrame(values).mean().to_numpy()) / np.where(
        deviations > 1e-10, deviations, np.inf
    )
    levels, colors, codes = axis.bin_samples()
    sizes = np.bincount(codes)
    width = float(np.clip(_CELL_SIZE * len(order), 26, 70))
    height = _CELL_SIZE * np.clip(len(genes), 6, _MAX_GENE_LABELS)
    label_widths = CHARACTER_WIDTH * np.array([len(label) for label in shorten_labels(levels)])
    is_rotated = np.any(label_widths >= sizes * width / len(order))
    gene_names = list(genes) if len(genes) <= _MAX_GENE_LABELS else []
    samples = list(axis.samples[order]) if len(order) <= _MAX_SAMPLE_LABELS else []
    margin = 6 + estimate_label_width(samples) + is_rotated * label_widths.max()
    with create_figure(width + 8 + estimate_label_width(gene_names), height + margin, pad=0.4) as figure:
        cells, bar = figure.subplots(2, height_ratios=[height, 1])
        cells.set_yticks(range(len(gene_names)), shorten_labels(gene_names), size="small")
        cells.set_xticks(range(len(samples)), shorten_labels(samples), rotation=90, size="x-small")
        cells.tick_params(length=0, labeltop=True, labelbottom=False)
        draw_matrix(cells, z_scores.T, unit, cmap="RdBu_r", vmin=-2.5, vmax=2.5)
        cells.vlines(np.cumsum(sizes)[:-1] - 0.5, -0.5, len(genes) - 0.5, color="black", linewidth=0.8)
        draw_matrix(bar, np.repeat(to_rgba_array(colors), sizes, axis=0)[None])
        bar.set_xticks(np.cumsum(sizes) - (sizes + 1) / 2, shorten_labels(levels), rotation=90 * is_rotated)
        bar.set(yticks=[], xlabel=wrap_text(axis.name, 40, 1))
    return figure


class GroupExpression:
    """The samples of one `group` of an analysis, positioned by `obs[by]` or else by the primary."""

    def __init__(self, analysis: StoredAnalysis, group: str | None, by: str | None = None) -> None:
        self.analysis = analysis
        self.group = group
        self.model = analysis.build_model(group)
        column = read_axis_column(analysis.adata, by or analysis.params["primary"], analysis.key)
        flagged_rows = read_flagged_rows(analysis.adata, analysis.key)
        self.axis = SampleAxis.from_column(analysis.adata, column, self.model.rows, flagged_rows)

    def read_values(self, genes: Integers) -> tuple[Floats, Floats | None]:
        """Return the log expression of `genes` as measured, and adjusted if there are covariates."""
        measured = self.analysis.read_log_expression(self.group, self.model, genes)
        main_effects = self.analysis.get_main_effects(self.group)  # An interaction keeps its main effects.
        removed = [term for term in self.model.covariates if term.name not in main_effects]
        kept = [term for term in self.model.covariates if term.name in main_effects]
        design = replace(self.model, covariates=(*removed, *kept)).design
        return measured, remove_covariates(measured, design, 1 + sum_df(removed)) if removed else None
