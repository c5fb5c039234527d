"""Plots that compare analyses, or the groups of one, with a row for each."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import cycle

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import InputError
from rnacov._core.formatting import format_names, format_percent
from rnacov._core.storage.keys import list_stored_keys
from rnacov._core.storage.records import is_grouped, read_group_rows, select_groups
from rnacov._core.storage.stored_analysis import StoredAnalysis
from rnacov.pl._axes import (
    annotate_rows,
    draw_matrix,
    label_axes,
    set_column_labels,
    set_integer_ticks,
    set_row_labels,
)
from rnacov.pl._panels import HEIGHT, ROW_HEIGHT, WIDTH, Panel, draw_grid
from rnacov.pl._stored_tests import Cutoff, StoredTest, read_tests, select_contrasts
from rnacov.pl._style import (
    BLUE,
    DARK_GREY,
    GREEN,
    GREY,
    ORANGE,
    RED,
    REFERENCE_LINE,
    get_text_color,
    make_marker,
    make_palette,
    read_stored_colors,
)
from rnacov.pl._text import CHARACTER_WIDTH, escape_mathtext, estimate_label_width, shorten_text

# The marker, size and colour of each status of a term.
_TERM_STYLES = {
    "specified": ("s", 40, DARK_GREY),
    "kept": ("o", 56, BLUE),
    "dropped": ("o", 10, GREY),
    "excluded": ("x", 20, ORANGE),
}
_ROW_HEIGHT = 1.7
_LINE_STYLES = "-", "--", "-.", ":"


@add_parameter_docs
def groups(
    adata: AnnData,
    *,
    level: float = 0.05,
    criterion: str = "adj_p_value",
    contrast: str | None = None,
    key: str | None = None,
) -> Figure:
    """Plot the selected covariates, the surrogates and the discoveries of every group, such as a cell type.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.analyze` or :func:`rnacov.tl.differential_expression` with `groupby`.
    level, criterion, contrast, key
        As in :func:`~rnacov.pl.volcano`.

    Returns
    -------
    The Figure, with a panel for the terms and one for each contrast. If any group has very few or very
    unequal samples or cells, a last panel says so.

    Examples
    --------
    >>> cells = rc.datasets.simulated_cells(n_genes=300)
    >>> bulk = rc.pp.pseudobulk(cells, ["donor", "condition"], groupby="cell_type")
    >>> rc.tl.differential_expression(bulk, "condition", covariates="donor", groupby="cell_type")
    >>> figure = rc.pl.groups(bulk)
    """
    analysis = StoredAnalysis(adata, key)
    if not is_grouped(analysis.record):
        raise InputError("This analysis has no groups. Run it with groupby=, or use pl.summary.")
    panels = make_group_panels(analysis, Cutoff(level, criterion), select_contrasts(adata, contrast, key))
    return draw_grid(panels, len(panels))


def make_group_panels(analysis: StoredAnalysis, cutoff: Cutoff, contrasts: Sequence[str]) -> list[Panel]:
    colors = read_stored_colors(analysis.adata, analysis.params["groupby"])
    rows = []
    for row in analysis.record["groups"].itertuples():
        name = row.group if row.reason else f"{row.group} (n = {row.n_samples:.0f})"
        rows.append(AnalysisRow(name, analysis, row.group, colors.get(row.group, BLUE)))
    panels = [make_terms_panel(rows)]
    for name in contrasts:
        panels.append(make_discoveries_panel([row.tests.get(name) for row in rows], cutoff, name))
    cautions = analysis.record["groups"].get("caution", ())
    return [*panels, _make_caution_panel(cautions)] if any(cautions) else panels


def _make_caution_panel(cautions: Sequence[str]) -> Panel:
    notes = [[shorten_text(line, 80) for line in caution.split("; ", 1)] for caution in cautions]

    def draw(ax: Axes) -> None:
        for row, lines in enumerate(notes):
            text = escape_mathtext("\n".join(lines))
            ax.text(0.01, row, text, size="small", va="center", linespacing=1, in_layout=False)
        draw_row_stripes(ax, [""] * len(notes))
        ax.spines["bottom"].set_visible(False)
        label_axes(ax, "Read with caution", xlim=(0, 1), xticks=[])

    max_length = max(len(line) for lines in notes for line in lines)
    return Panel(draw, max(12, 0.9 * CHARACTER_WIDTH * max_length), 10 + 2.2 * len(notes))


@add_parameter_docs
def compare(
    adata: AnnData,
    keys: Sequence[str | None] | Mapping[str, str | None] | None = None,
    *,
    level: float = 0.05,
    criterion: str = "adj_p_value",
    contrast: str | None = None,
    group: str | None = None,
) -> Figure:
    """Compare several analyses of the same data: their terms, their discoveries, and the overlap of those.

    More discoveries are not necessarily better. :func:`rnacov.sim.study` measures each strategy's errors.

    Parameters
    ----------
    adata
        After several analyses, each with its own `key_added`.
    keys
        Their keys, with `None` for the one without; or a mapping from labels to keys. By default all.
    level, criterion
        As in :func:`~rnacov.pl.volcano`.
    contrast
        A contrast that all of them tested. By default the only one, or else the F test.
    {group}

    Returns
    -------
    The Figure.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.differential_expression(adata, "condition", key_added="unadjusted")
    >>> rc.tl.analyze(adata, "condition", strategy="sva0", key_added="sva0")
    >>> figure = rc.pl.compare(adata, ["unadjusted", "sva0"])
    """
    cutoff = Cutoff(level, criterion)
    rows = []
    for name, analysis in _read_analyses(adata, keys).items():
        groups = select_groups(analysis.record, group)
        if group is None and is_grouped(analysis.record):
            raise InputError(f"pl.compare shows one group. Pass group= with one of {format_names(groups)}.")
        select_contrasts(adata, contrast, analysis.key)
        rows.append(AnalysisRow(name, analysis, groups[0] or None))
    contrast = _find_common_contrast(rows, contrast)
    tests = {row.name: row.tests[contrast] for row in rows}
    height = max(HEIGHT, 1.7 * len(rows) + 6) + estimate_label_width(tests) / 2
    panels = [
        make_terms_panel(rows).with_group_title(group),
        make_discoveries_panel(list(tests.values()), cutoff, contrast),
        Panel(partial(_draw_overlap, tests, cutoff), max(WIDTH, 4 + 3.4 * len(rows)), height),
        Panel(partial(_draw_curves, tests, cutoff)),
    ]
    return draw_grid(panels, 2)


def _read_analyses(
    adata: AnnData, keys: Sequence[str | None] | Mapping[str, str | None] | None
) -> dict[str, StoredAnalysis]:
    if keys is None:
        keys = list_stored_keys(adata, "de")
    if not isinstance(keys, Mapping):
        keys = {key or "(no key)": key for key in ([keys] if isinstance(keys, str) else keys)}
    analyses = {str(label): StoredAnalysis(adata, key) for label, key in keys.items()}
    if len(analyses) < 2:
        raise InputError("pl.compare needs at least two analyses. Run each with its own key_added=.")
    return analyses


def _find_common_contrast(rows: Sequence[AnalysisRow], contrast: str | None) -> str:
    requested = rows[0].tests if contrast is None else [contrast]
    common = [name for name in requested if all(name in row.tests for row in rows)]
    if not common:
        tested = "; ".join(f"{row.name} has {format_names(row.tests)}" for row in rows)
        raise InputError(f"The analyses do not all have the contrast: {tested}.")
    f_tests = [name for name in common if not rows[0].tests[name].is_signed]
    if len(common) > 1 and not f_tests:
        raise InputError(f"Pass contrast= with one of {format_names(common)}.")
    return (f_tests or common)[0]


def _draw_overlap(tests: Mapping[str, StoredTest], cutoff: Cutoff, ax: Axes) -> None:
    is_significant = np.array([cutoff.is_significant(test.table) for test in tests.values()], float)
    counts = is_significant @ is_significant.T
    fractions = counts / np.maximum(counts.diagonal(), 1)[:, None]
    set_row_labels(ax, list(tests))
    set_column_labels(ax, list(tests))
    draw_matrix(ax, fractions, cmap="Blues", vmin=0, vmax=1.15)
    for (row, column), count in np.ndenumerate(counts):
        color = "white" if fractions[row, column] > 0.65 else "black"
        ax.text(column, row, f"{count:,.0f}", ha="center", va="center", size="small", color=color)
    label_axes(ax, "Discoveries in common", xlabel="Darker: more of the row's discoveries")


def _draw_curves(tests: Mapping[str, StoredTest], cutoff: Cutoff, ax: Axes) -> None:
    levels = np.linspace(0, min(max(0.2, 2 * cutoff.level), 1), 201)
    legend = {}
    for (name, test), color, style in zip(tests.items(), make_palette(len(tests)), cycle(_LINE_STYLES)):
        counts = np.searchsorted(np.sort(test.table[cutoff.criterion]), levels, side="right")
        (legend[name],) = ax.plot(levels, counts, style, color=color)
    ax.axvline(cutoff.level, **REFERENCE_LINE)
    ax.set_xticks(levels[::50], [format_percent(level) for level in levels[::50]])
    set_integer_ticks(ax.yaxis)
    ax.set(xlabel=f"Level of {cutoff.criterion}", ylabel=f"{test.labels.noun.capitalize()}s")
    ax.set(xlim=(0, levels[-1]), ylim=(0, max(ax.get_ylim()[1], 1)))
    label_axes(ax, "Discoveries at each level", legend)


class AnalysisRow:
    """One `group` of one `analysis`. A skipped group has a `reason`, and no terms or tests."""

    def __init__(self, name: str, analysis: StoredAnalysis, group: str | None, color: str = BLUE) -> None:
        groups = analysis.record["groups"]
        surrogates = analysis.get_surrogates(group)
        self.name = name
        self.color = color
        self.reason = groups["reason"][groups["group"] == (group or "")].item()
        self.n_sv = len(surrogates)
        self.tests = read_tests(analysis.adata, group, analysis.key)
        terms = [term for term in analysis.get_covariates(group) if term not in surrogates]
        self.statuses = dict.fromkeys(terms, "specified")
        if not self.reason and (record := analysis.read_step_record("covariates", group)) is not None:
            rows = read_group_rows(record, "selection", group).query("kind != 'surrogate'")[::-1]
            statuses = np.select([rows["selected"], rows["reason"] != ""], ["kept", "excluded"], "dropped")
            self.statuses.update(zip(rows["covariate"], statuses.tolist(), strict=True))


def make_terms_panel(rows: Sequence[AnalysisRow]) -> Panel:
    """Return a matrix of the status of each term in each of `rows`, with the surrogate counts."""
    statuses = pd.DataFrame([row.statuses for row in rows])
    terms = sorted(statuses, key=lambda term: -statuses[term].isin(["specified", "kept"]).sum())
    columns = [*terms, "surrogates"]
    names = [row.name for row in rows]

    def draw(ax: Axes) -> None:
        legend = {}
        for status, (marker, size, color) in _TERM_STYLES.items():
            ys, xs = np.nonzero(statuses[terms].to_numpy(object) == status)
            if colors := [rows[y].color if status == "kept" else color for y in ys]:
                ax.scatter(xs, ys, size, colors, marker=marker, label=status)
                legend[status] = make_marker(colors[0], marker, markersize=size**0.5)
        for y, row in enumerate(rows):
            if row.reason:
                annotate_rows(ax, {y: f"Skipped: {row.reason}"})
            else:
                ax.text(len(terms), y, str(row.n_sv), ha="center", va="center_baseline")
        draw_row_stripes(ax, names)
        set_column_labels(ax, columns)
        label_axes(ax, "Adjustment", legend)

    height = 9 + min(estimate_label_width(columns), 13) + _ROW_HEIGHT * max(len(rows), 4)
    return Panel(draw, max(WIDTH - 4, ROW_HEIGHT * len(columns) + 2), height, estimate_label_width(names))


def make_discoveries_panel(
    tests: Sequence[StoredTest | None], cutoff: Cutoff, title: str, names: Sequence[str] = ()
) -> Panel:
    """Return a diverging bar chart of the discoveries of `tests`, whose rows are labelled with `names`."""

    def draw(ax: Axes) -> None:
        legend = {}
        limit = 1.0
        annotate_rows(ax, {y: "not tested" for y, test in enumerate(tests) if test is None})
        for y, test in enumerate(tests):
            for label, count, color, side in _list_bars(test, cutoff, title) if test else ():
                ax.barh(y, side * count, 0.66, color=color)
                alignment = "left" if side > 0 else "right"
                ax.text(side * count, y, f" {count:,} ", ha=alignment, va="center_baseline", size="small")
                legend[label] = Patch(color=color)
                limit = max(limit, count)
        ax.axvline(0, color=get_text_color(), linewidth=0.7)
        ax.set_xlim(-1.35 * limit if "lower" in legend else 0, 1.35 * limit)
        ax.spines["bottom"].set_visible(False)
        draw_row_stripes(ax, names or [""] * len(tests))
        noun = next((test.labels.noun for test in tests if test), "feature")
        label_axes(ax, title, legend, xticks=[], xlabel=f"{noun.capitalize()}s at {cutoff}")

    return Panel(draw, WIDTH - 4, 10 + _ROW_HEIGHT * len(tests), estimate_label_width(names))


def _list_bars(test: StoredTest, cutoff: Cutoff, title: str) -> list[tuple[str, int, str, int]]:
    """Return each bar's label, count, colour and sign. Level colours apply if `title` is the contrast."""
    higher, lower = (int(mask.sum()) for mask in test.split_discoveries(cutoff))
    if not test.is_signed:
        return [("differ", higher, GREEN, 1)]
    suffix = f" in {shorten_text(test.levels[0], 16)}" if test.levels and test.contrast == title else ""
    up, down = test.colors if test.contrast == title else (RED, BLUE)
    return [("lower", lower, down, -1), (f"higher{suffix}", higher, up, 1)]


def draw_row_stripes(ax: Axes, names: Sequence[str]) -> None:
    """Label the rows with `names`, and shade alternate rows so that they can be followed across panels."""
    set_row_labels(ax, names)
    for y in range(0, len(names), 2):
        ax.axhspan(y - 0.5, y + 0.5, color=GREY, alpha=0.18, linewidth=0, zorder=0)
    ax.spines["left"].set_visible(False)
