from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.formatting import format_percent, pluralize
from rnacov._core.storage.records import read_group_rows, read_record
from rnacov.pl._axes import annotate_rows, draw_points, label_axes
from rnacov.pl._panels import Panel, draw_panels, make_empty_panel, make_panels_by_group
from rnacov.pl._sample_axis import make_jitter
from rnacov.pl._style import BLUE, DARK_GREY, GREY, ORANGE, RED, REFERENCE_LINE, Legend, make_marker

_PSEUDO_LABEL = "pseudo-variables"
_NO_CANDIDATES = "There was no candidate to select from."


@add_parameter_docs
def selection_path(
    adata: AnnData, *, group: str | None = None, key: str | None = None, ax: Axes | None = None
) -> Axes | Figure:
    """Plot each candidate's relevance at its removal, with the pseudo-variables and the threshold.

    Backward elimination runs from the bottom up. A candidate is kept if it, or one removed before it,
    exceeds the threshold. An arrow marks one that is kept only for the second reason, and a ring a tie.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.analyze` or :func:`rnacov.tl.select_covariates`.
    {group, key, ax}

    Returns
    -------
    The Axes or, with several groups, the Figure.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.select_covariates(adata, "condition", candidates=["batch", "rin", "age"], n_replicates=20)
    >>> ax = rc.pl.selection_path(adata)
    """
    record = read_record(adata, "covariates", key)
    return draw_panels(make_panels_by_group(record, group, partial(make_path_panel, record)), ax)


@add_parameter_docs
def fsr_curve(
    adata: AnnData, *, group: str | None = None, key: str | None = None, ax: Axes | None = None
) -> Axes | Figure:
    """Plot the fraction of pseudo-variables among the selected terms at each relevance threshold.

    The cut is the fraction that corresponds to the target false selection rate among the real candidates.

    Parameters
    ----------
    adata, group, key, ax
        As in :func:`~rnacov.pl.selection_path`.

    Returns
    -------
    The Axes or, with several groups, the Figure.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.select_covariates(adata, "condition", candidates=["batch", "rin", "age"], n_replicates=20)
    >>> ax = rc.pl.fsr_curve(adata)
    """
    record = read_record(adata, "covariates", key)
    return draw_panels(make_panels_by_group(record, group, partial(_make_curve_panel, record)), ax)


def make_path_panel(record: Mapping[str, Any], group: str | None, max_rows: int | None = None) -> Panel:
    """Return the selection path of `group`, truncated to `max_rows` candidates."""
    rows = read_group_rows(record, "selection", group)[::-1].reset_index(drop=True)
    threshold = read_group_rows(record, "groups", group)["threshold"].item()
    if np.isnan(threshold):
        reasons = "; ".join(f"{row.covariate}: {row.reason}" for row in rows[::-1].itertuples())
        return make_empty_panel("No selection", reasons or _NO_CANDIDATES)
    title = f"Kept {rows['selected'].sum()} of {pluralize(len(rows), 'candidate')}"
    names = list(rows["covariate"])
    if max_rows is not None and len(rows) > max_rows:
        names[max_rows - 1 :] = [f"and {len(rows) - max_rows + 1} more"]
        rows = rows[: max_rows - 1]
    pseudo = read_group_rows(record, "pseudo", group)["relevance"].dropna().to_numpy()

    def draw(ax: Axes) -> None:
        legend = _draw_candidates(ax, rows, threshold)
        points = np.column_stack([pseudo, len(names) + 0.35 * make_jitter(len(pseudo))])
        draw_points(ax, points, 6, color=DARK_GREY, alpha=0.5, label=_PSEUDO_LABEL)
        legend[f"threshold {threshold:.3g}"] = ax.axvline(threshold, **REFERENCE_LINE)
        values = np.concatenate([rows["relevance"].dropna(), pseudo, [1, threshold]])
        _set_log_x_axis(ax, values[values > 0].min() / 1.25, values.max() * 1.35)
        ax.get_yticklabels()[-1].set(color=DARK_GREY, style="italic")
        label_axes(ax, title, legend, xlabel="Relevance (about 1 for noise)")

    return Panel.from_rows(draw, [*names, _PSEUDO_LABEL])


def _draw_candidates(ax: Axes, rows: pd.DataFrame, threshold: float) -> Legend:
    annotate_rows(ax, rows["reason"])
    rows = rows[rows["reason"] == ""]
    legend = {}
    for label, is_selected, color in ("kept", True, BLUE), ("dropped", False, GREY):
        subset = rows[rows["selected"] == is_selected]
        ax.hlines(subset.index, 1, subset["relevance"], color=color, linewidth=1.5)
        ax.scatter(subset["relevance"], subset.index, 42, color=color, zorder=3, label=label)
        if len(subset):
            legend[label] = make_marker(color)
    if len(inherited := rows[rows["selected"] & (rows["relevance"] <= threshold)]):
        ax.hlines(inherited.index, inherited["relevance"], inherited["survival"], color=BLUE, lw=1, ls=":")
        ax.scatter(inherited["survival"], inherited.index, 18, color=BLUE, marker=">")
        legend["inherited"] = make_marker(BLUE, ">", markersize=4)
    if len(ties := rows[rows["tie"]]):
        ax.scatter(ties["relevance"], ties.index, 120, facecolors="none", edgecolors=ORANGE, linewidths=1.5)
        legend["tie"] = make_marker(ORANGE, fillstyle="none", markersize=8)
    return legend


def _make_curve_panel(record: Mapping[str, Any], group: str | None) -> Panel:
    curve = read_group_rows(record, "curve", group)
    result = read_group_rows(record, "groups", group).iloc[0]

    def draw(ax: Axes) -> None:
        end = 1.3 * curve["threshold"].max()
        rates = [*curve["rate"], curve["rate"].iloc[-1]]
        ax.step([*curve["threshold"], end], rates, where="post", color=BLUE, clip_on=False)
        target = format_percent(record["params"]["fsr"])
        legend = {
            f"threshold {result['threshold']:.3g}": ax.axvline(result["threshold"], **REFERENCE_LINE),
            f"cut for an FSR of {target}": ax.axhline(result["cut"], color=RED, linewidth=1),
        }
        _set_log_x_axis(ax, 0.95, end)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.set(xlabel="Relevance threshold", ylabel="Fraction of pseudo-variables", ylim=(0, None))
        label_axes(ax, f"False selections in {pluralize(result['n_replicates'], 'replicate')}", legend)

    return make_empty_panel("No selection", _NO_CANDIDATES) if curve.empty else Panel(draw)


def _set_log_x_axis(ax: Axes, left: float, right: float) -> None:
    ax.set(xscale="log", xlim=(left, right))
    steps = (1,) if right / left > 300 else (1, 2, 5) if right / left > 6 else (1, 1.5, 2, 3, 5, 7)
    ax.xaxis.set_major_locator(LogLocator(subs=steps))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(NullFormatter())
