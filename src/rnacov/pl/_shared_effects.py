from collections.abc import Iterable
from itertools import zip_longest

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from rnacov._core.arrays import Integers
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import InputError
from rnacov._core.loading import get_feature_labels
from rnacov._core.storage.gene_labels import get_display_labels
from rnacov._core.storage.records import select_groups
from rnacov._core.storage.stored_analysis import StoredAnalysis
from rnacov._core.validation import check_count
from rnacov.pl._axes import (
    draw_matrix,
    draw_points,
    label_axes,
    mark_significant_cells,
    set_column_labels,
    set_row_labels,
)
from rnacov.pl._gene_names import find_genes
from rnacov.pl._panels import HEIGHT, ROW_HEIGHT, WIDTH, Panel, draw_panels, make_empty_panel
from rnacov.pl._stored_tests import Cutoff
from rnacov.pl._style import DARK_GREY, Legend, get_text_color, make_marker
from rnacov.pl._text import estimate_label_width
from rnacov.tl._shared_effects_storage import get_group_suffixes, read_group_tests, read_shared_effects

_MAX_GENES = 200


@add_parameter_docs
def shared_effects(
    adata: AnnData,
    genes: str | Iterable[str] | None = None,
    *,
    n_genes: int = 24,
    level: float = 0.05,
    contrast: str | None = None,
    gene_symbols: str | None = None,
    key: str | None = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Plot a heat map of genes x groups, with each group's log fold change and the pooled one.

    A dot marks a significant change, and a cross a gene that the group did not test. A frame marks a group
    that differs from the others or, in the last column, a gene with heterogeneous effects. If only one group
    responds, every group differs from the rest, so only the one with the smallest p-value has a bold frame.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.shared_effects`.
    genes
        The genes to show, in this order. By default half are those with the most significant pooled effect
        and no significant heterogeneity, and half those with the most significant heterogeneity.
    n_genes
        The maximum number of genes to show by default. Only discoveries are shown.
    level
        Marks adjusted p-values of at most `level`.
    contrast
        One value of the `contrast` column. By default each has a panel.
    {gene_symbols, key, ax}

    Returns
    -------
    The Axes or, with several contrasts, the Figure.

    Examples
    --------
    >>> cells = rc.datasets.simulated_cells(n_genes=300)
    >>> bulk = rc.pp.pseudobulk(cells, ["donor", "condition"], groupby="cell_type")
    >>> rc.tl.differential_expression(bulk, "condition", block="donor", groupby="cell_type")
    >>> rc.tl.shared_effects(bulk)
    >>> ax = rc.pl.shared_effects(bulk)
    """
    cutoff = Cutoff(level)
    check_count("n_genes", n_genes, minimum=1)
    analysis, tables = read_shared_effects(adata, contrast, key)
    names = get_display_labels(adata, gene_symbols)
    requested = None if genes is None else find_genes(adata, genes, names)
    if not 0 < (n_genes if requested is None else len(requested)) <= _MAX_GENES:
        raise InputError(f"Select 1 to {_MAX_GENES} genes, or use get.shared_effects for all.")
    noun = get_feature_labels(adata, analysis.params).noun
    panels = []
    for name, table in tables.items():
        rows = _select_top_genes(table, n_genes, level) if requested is None else requested
        if len(rows):
            panels.append(_make_panel(analysis, name, table, rows, list(names[rows]), cutoff))
        else:
            message = f"No {noun} has a pooled effect, or differs between groups, at {cutoff}. Pass genes=."
            panels.append(make_empty_panel(name, message))
    return draw_panels(panels, ax)


def _select_top_genes(table: pd.DataFrame, n_genes: int, level: float) -> Integers:
    """Take shared and heterogeneous discoveries in turn, and sort each kind by its pooled effect."""
    table = table.reset_index(drop=True)
    is_heterogeneous = table["heterogeneity_adj_p_value"] <= level
    heterogeneous = table[is_heterogeneous].sort_values("heterogeneity_p_value").index
    any_differs = (table.filter(like="difference_adj_p_value") <= level).any(axis=1)
    pooled = table[~is_heterogeneous & ~any_differs & (table["adj_p_value"] <= level)]
    # A gene that only one group tested is no evidence of a shared effect.
    shared = pooled.assign(is_single=pooled["n_groups"] == 1).sort_values(["is_single", "p_value"]).index
    interleaved = [gene for pair in zip_longest(shared, heterogeneous) for gene in pair if gene is not None]
    rows = np.array(interleaved[:n_genes], int)
    return rows[np.lexsort((-table["log_fc"].to_numpy()[rows], is_heterogeneous.to_numpy()[rows]))]


def _make_panel(
    analysis: StoredAnalysis,
    contrast: str,
    pooled: pd.DataFrame,
    rows: Integers,
    names: list[str],
    cutoff: Cutoff,
) -> Panel:
    groups = select_groups(analysis.record, None)
    columns = [*groups, "Pooled"]
    tables = [*(read_group_tests(analysis, group, contrast) for group in groups), pooled]
    log_fc, adj_p_values = np.transpose(
        [table.reindex(columns=["log_fc", "adj_p_value"]).to_numpy(float)[rows] for table in tables]
    )
    suffixes = [get_group_suffixes(analysis)[group] for group in groups]

    def draw(ax: Axes) -> None:
        set_row_labels(ax, names)
        set_column_labels(ax, columns)
        limit = np.max(np.abs(np.nan_to_num(log_fc))) or 1
        colormap = colormaps["RdBu_r"].with_extremes(bad=(0.5, 0.5, 0.5, 0.3))
        draw_matrix(ax, log_fc, "log2 fold change", cmap=colormap, vmin=-limit, vmax=limit)
        ax.axvline(len(groups) - 0.5, color=ax.get_facecolor(), linewidth=5)
        legend = {str(cutoff): mark_significant_cells(ax, adj_p_values <= cutoff.level)}
        legend |= _draw_frames(ax, pooled.iloc[rows], suffixes, cutoff.level)
        untested = np.argwhere(np.isnan(log_fc))[:, ::-1]
        draw_points(ax, untested, 18, color=DARK_GREY, marker="x", linewidths=0.8, label="untested")
        label_axes(ax, contrast, legend | {"untested": make_marker(DARK_GREY, "x", markersize=5)})

    width = max(WIDTH, 9 + 1.3 * ROW_HEIGHT * len(columns))
    height = max(HEIGHT, 9 + estimate_label_width(columns) + ROW_HEIGHT * len(names))
    return Panel(draw, width, height, max(estimate_label_width(names), estimate_label_width(groups[:1]) / 2))


def _draw_frames(ax: Axes, table: pd.DataFrame, suffixes: list[str], level: float) -> Legend:
    """Frame the cells that differ at `level`. `suffixes` identify the groups' columns of `table`."""
    columns = [*(f"difference_adj_p_value{suffix}" for suffix in suffixes), "heterogeneity_adj_p_value"]
    differs = table.reindex(columns=columns).to_numpy() <= level
    p_values = table.reindex(columns=[f"difference_p_value{suffix}" for suffix in suffixes])
    # With two groups, both have the same p-value up to rounding.
    is_bold = p_values.le(1.001 * p_values.min(axis=1), axis=0).assign(pooled=True).to_numpy()[differs]
    rectangles = [Rectangle((column - 0.42, row - 0.4), 0.84, 0.8) for row, column in np.argwhere(differs)]
    frames = PatchCollection(rectangles, facecolor="none", label="differs", zorder=3)
    frames.set(edgecolor=list(np.where(is_bold, "black", DARK_GREY)), linewidth=np.where(is_bold, 1.5, 0.4))
    ax.add_collection(frames)
    return {
        "differs most": make_marker("none", "s", mec=get_text_color(), mew=1.5, markersize=8),
        "differs": make_marker("none", "s", mec=DARK_GREY, mew=0.4, markersize=8),
    }
