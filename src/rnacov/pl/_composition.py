"""Stacked bars of the cell types' proportions in each sample and in each level."""

from functools import partial

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from rnacov._core.arrays import Floats, to_dense
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import InputError, StaleResultError
from rnacov._core.loading import get_stored_matrix
from rnacov._core.storage.stored_analysis import StoredAnalysis
from rnacov._core.validation import check_count
from rnacov._data_types.declaration import get_stored_data_type
from rnacov.pl._axes import label_axes, set_column_labels
from rnacov.pl._expression import GroupExpression
from rnacov.pl._panels import Panel, draw_grid, make_panels_by_group
from rnacov.pl._sample_axis import SampleAxis
from rnacov.pl._style import GREY, make_palette
from rnacov.pl._text import estimate_label_width, shorten_labels, wrap_text


@add_parameter_docs
def composition(
    adata: AnnData,
    *,
    by: str | None = None,
    n_types: int = 20,
    group: str | None = None,
    key: str | None = None,
) -> Figure:
    """Plot the proportions of the cell types as stacked bars, for each sample and averaged in each level.

    The tests are relative to the reference cell types, so a type's proportion can rise although its
    `log_fc` is negative. This figure shows the proportions as they were counted, without adjustment.

    Parameters
    ----------
    adata
        Cell counts, as from :func:`rnacov.pp.cell_counts`, after :func:`rnacov.tl.analyze` or
        :func:`rnacov.tl.differential_expression`.
    by
        The column of `obs` that orders the samples. By default the primary. Numbers are binned by quartile.
    n_types
        The number of most abundant types that get a colour. Any others are summed.
    {group, key}

    Returns
    -------
    The Figure, with a row of two panels for each group.

    Examples
    --------
    >>> cells = rc.datasets.simulated_cells(n_genes=250)
    >>> counts = rc.pp.cell_counts(cells, "sample", groupby="cell_type")
    >>> rc.tl.differential_expression(counts, "condition")
    >>> figure = rc.pl.composition(counts)
    """
    check_count("n_types", n_types, minimum=1)
    analysis = StoredAnalysis(adata, key)
    if get_stored_data_type(analysis.params).is_expression:
        raise InputError("pl.composition needs an analysis of cell counts, such as those of pp.cell_counts.")
    counts = to_dense(get_stored_matrix(adata, analysis.params.get("layer"))).astype(float)
    order = np.argsort(-counts.sum(axis=0), kind="stable")
    shown, others = order[:n_types], order[n_types:]
    names, colors, stacked = list(adata.var_names[shown]), make_palette(len(shown)), counts[:, shown]
    if len(others):
        names.append(f"{len(others)} more")
        colors.append(GREY)
        stacked = np.column_stack([stacked, counts[:, others].sum(axis=1)])

    def make_panels(label: str | None) -> list[Panel]:
        samples = GroupExpression(analysis, label, by)
        if (
            len(next(iter(analysis.read_test_tables(label).values())).dropna(how="all"))
            < n_tested[label or ""]
        ):
            raise StaleResultError(
                "Cell types were removed after the analysis. Plot the object that has them all."
            )
        values = stacked[samples.model.rows]
        proportions = values / values.sum(axis=1, keepdims=True)
        height = max(24, 1.3 * len(names) + 6)
        width = 7 + 2.5 * len(samples.axis.bin_samples()[0])
        return [
            Panel(partial(_draw_samples, proportions, samples.axis, colors), 40, height),
            Panel(partial(_draw_means, proportions, samples.axis, colors, names), width, height, margin),
        ]

    n_tested = analysis.record["groups"].set_index("group")["n_genes"]
    margin = estimate_label_width(names) + 4
    return draw_grid(make_panels_by_group(analysis.record, group, make_panels, 2), 2)


def _draw_samples(proportions: Floats, axis: SampleAxis, colors: list[str], ax: Axes) -> None:
    levels, _, codes = axis.bin_samples()
    order = np.lexsort((-proportions[:, 0], axis.positions))
    gap = max(0.5, len(order) / 50)
    positions = np.arange(len(order)) + gap * codes[order]
    _draw_stacks(ax, positions, proportions[order], colors, 0.9 if len(order) <= 40 else 1)
    centers = np.bincount(codes[order], positions) / np.bincount(codes)
    ax.set_xticks(centers, shorten_labels(levels), rotation=90 * (len(levels) > 4))
    label_axes(ax, "Each sample", xlabel=wrap_text(axis.name, 40), ylabel="Proportion of the cells")


def _draw_means(proportions: Floats, axis: SampleAxis, colors: list[str], names: list[str], ax: Axes) -> None:
    levels, _, codes = axis.bin_samples()
    means = np.array([proportions[codes == code].mean(axis=0) for code in range(len(levels))])
    _draw_stacks(ax, np.arange(len(levels)), means, colors, 0.8)
    set_column_labels(ax, levels)
    label_axes(ax, "Mean")
    handles = [Patch(color=color) for color in colors]
    labels = shorten_labels(names)
    ax.legend(
        handles,
        labels,
        reverse=True,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize="small",
    )


def _draw_stacks(ax: Axes, x: np.ndarray, proportions: Floats, colors: list[str], width: float) -> None:
    bottoms = np.cumsum(proportions, axis=1) - proportions
    for heights, bottom, color in zip(proportions.T, bottoms.T, colors, strict=True):
        ax.bar(x, heights, width, bottom, color=color, linewidth=0)
    ax.set_ylim(0, 1)
    ax.margins(x=0.01)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
