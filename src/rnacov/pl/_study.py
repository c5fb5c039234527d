from collections.abc import Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rnacov import sim
from rnacov._core.errors import InputError
from rnacov._core.formatting import format_percent
from rnacov._core.validation import check_choice, check_number
from rnacov.pl._axes import label_axes, set_column_labels
from rnacov.pl._panels import HEIGHT, WIDTH, Panel, draw_panels
from rnacov.pl._style import GREY, MARKERS, REFERENCE_LINE, make_marker, make_palette
from rnacov.pl._text import estimate_label_width

_FALSE_FRACTION = "False fraction of discoveries"
# The title and axis label of each measure.
_MEASURES = {
    "fdr": ("False discovery rate", _FALSE_FRACTION),
    "true_positives": ("True discoveries", "Genes"),
    "any_discovery": ("Any discovery", "Fraction of data sets"),
    "fdr_q": ("False discovery rate, by q-value", _FALSE_FRACTION),
    "true_positives_q": ("True discoveries, by q-value", "Genes"),
    "any_discovery_q": ("Any discovery, by q-value", "Fraction of data sets"),
    "partial_auc": ("Ranking of the genes", "Partial AUC (0.05 at best)"),
    "fsr": ("False selection rate", "Irrelevant / (1 + selected)"),
    "relevant_found": ("Relevant covariates in the model", "Covariates"),
    "n_sv": ("Surrogate variables", "Number estimated"),
    "sv_r2": ("Surrogates explained by latent factors", "R²"),
    "hidden_r2": ("Latent factors explained by surrogates", "R²"),
    "fdr_strict": ("False discovery rate, strict", _FALSE_FRACTION),
    "true_positives_strict": ("True discoveries, strict", "Genes"),
    "confirmed": ("Discoveries that the reference confirms", "Genes"),
    "wrong_sign": ("Discoveries of the wrong sign", "Fraction of discoveries"),
    "log_fc_rmse": ("Error in fold changes", "Root mean square, log2"),
    "n_tested": ("Genes tested", "Genes"),
}
_DEFAULT_SCORES = ("fdr", "true_positives", "partial_auc", "confirmed", "wrong_sign", "log_fc_rmse", "fsr")
# These do not apply to a study in which they are always zero.
_DEFAULT_COUNTS = ("relevant_found", "n_sv")


def study(
    table: pd.DataFrame,
    measures: str | Sequence[str] | None = None,
    *,
    level: float = 0.05,
    fsr: float = 0.05,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Plot each strategy's mean scores in each scenario of a simulation study, with two standard errors.

    Parameters
    ----------
    table
        The result of :func:`rnacov.sim.study`, with or without `per_repeat`.
    measures
        Scores of :func:`rnacov.sim.score`, a panel for each. By default `fdr`, `true_positives` and
        `partial_auc`, or with a real effect `confirmed`, `wrong_sign` and `log_fc_rmse`; and `fsr`,
        `relevant_found` and `n_sv` where they apply.
    level, fsr
        The target false discovery and selection rates, drawn as lines. `table` does not record them.
    ax
        The Axes to draw on, if there is one panel.

    Returns
    -------
    The Axes or, with several measures, the Figure.

    Examples
    --------
    >>> table = rc.sim.study({"plain": rc.sim.gaussian}, ["unadjusted", "oracle"], n_repeats=3, n_jobs=1)
    >>> figure = rc.pl.study(table)
    """
    check_number("level", level, above=0, at_most=1)
    check_number("fsr", fsr, above=0, at_most=1)
    if not isinstance(table, pd.DataFrame) or not {"scenario", "strategy"} <= set(table) or table.empty:
        raise InputError("table must be the DataFrame that rc.sim.study returns.")
    table = sim.summarize(table) if "repeat" in table else table
    if table.duplicated(["scenario", "strategy"]).any():
        raise InputError("table has several rows for one scenario and strategy. Give each its own label.")
    if measures is None:
        measures = [name for name in _DEFAULT_SCORES if name in table and table[name].notna().any()]
        measures += [name for name in _DEFAULT_COUNTS if name in table and (table[name] > 0).any()]
    names = [measures] if isinstance(measures, str) else list(measures)
    for name in names or [""]:
        check_choice("measures", name, [key for key in _MEASURES if {key, f"{key}_se"} <= set(table)])
    targets = {"fdr": level, "fdr_q": level, "fdr_strict": level, "fsr": fsr}
    return draw_panels([_make_panel(table, name, targets.get(name)) for name in names], ax)


def _make_panel(table: pd.DataFrame, measure: str, target: float | None) -> Panel:
    scenarios = pd.Index(list(table["scenario"].unique()))
    strategies = list(table["strategy"].unique())
    shifts = (np.arange(len(strategies)) - (len(strategies) - 1) / 2) * min(0.14, 0.75 / len(strategies))

    def draw(ax: Axes) -> None:
        legend = {}
        for name, shift, color, marker in zip(strategies, shifts, make_palette(len(shifts)), cycle(MARKERS)):
            rows = table[table["strategy"] == name]
            x = scenarios.get_indexer(rows["scenario"]) + shift
            errors = 2 * rows[f"{measure}_se"]
            ax.errorbar(x, rows[measure], errors, color=color, marker=marker, ms=5, ls="none", elinewidth=1)
            n_failed = np.sum(rows.get("n_failed", 0))
            legend[f"{name} ({n_failed} failed)" if n_failed else str(name)] = make_marker(color, marker)
        title, ylabel = _MEASURES[measure]
        if target is not None:
            ax.axhline(target, **REFERENCE_LINE)
            title += f" (target {format_percent(target)})"
        for boundary in np.arange(len(scenarios) - 1) + 0.5:
            ax.axvline(boundary, color=GREY, linewidth=0.5)
        top = ax.get_ylim()[1]
        set_column_labels(ax, list(scenarios))
        label_axes(ax, title, legend, ylim=(-0.03 * top, 1.03 * top), xlabel="Scenario", ylabel=ylabel)

    width = max(WIDTH, 6 + len(scenarios) * max(1.5, 0.55 * len(strategies)))
    label_height = 0.7 * estimate_label_width(scenarios) if len(scenarios) > 3 else 0
    return Panel(draw, width, HEIGHT + len(strategies) / 2 + label_height)
