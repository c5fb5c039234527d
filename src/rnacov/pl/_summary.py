from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import rcParams
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import InputError, StaleResultError
from rnacov._core.formatting import join_words, pluralize
from rnacov._core.storage.records import is_grouped, read_group_labels, read_group_rows, read_record
from rnacov._core.storage.stored_analysis import StoredAnalysis
from rnacov._data_types.declaration import get_stored_data_type
from rnacov._design.roles import to_name_tuple
from rnacov.get._adjustment import GroupAdjustment
from rnacov.pl._compare import make_discoveries_panel, make_group_panels
from rnacov.pl._expression import GroupExpression, make_gene_panel
from rnacov.pl._mean_variance import make_log_input_panel, make_voom_panel
from rnacov.pl._panels import Panel, draw_grid, make_panels_by_group, make_untested_panel
from rnacov.pl._results import GeneScatter, make_histogram_panel
from rnacov.pl._sample_axis import read_flagged_rows
from rnacov.pl._samples import SampleQcPlots
from rnacov.pl._selection import make_path_panel
from rnacov.pl._stored_tests import Cutoff, StoredTest, read_tests, select_contrasts, select_main_test
from rnacov.pl._style import DARK_GREY, RED, get_text_color
from rnacov.pl._surrogates import make_spectrum_panel
from rnacov.pl._text import shorten_text, wrap_text

_N_PANELS = 6
_MAX_CANDIDATES = 14
_MAX_NAMES = 8
_MAX_CONTRAST_ROWS = 12
# With more levels, a gene's panel would be wider than the rest of the figure.
_MAX_GENE_LEVELS = 24
_MAX_CONTRAST_PANELS = 4


@add_parameter_docs
def summary(
    adata: AnnData,
    *,
    level: float = 0.05,
    criterion: str = "adj_p_value",
    n_labels: int = 10,
    gene_symbols: str | None = None,
    contrast: str | None = None,
    group: str | None = None,
    key: str | None = None,
) -> Figure:
    """Plot the whole analysis in one figure.

    The first panels show the model: the selected covariates, the latent factors and the mean-variance trend.
    Then come the p-values, the volcano plot, and the top gene or the discoveries of each contrast. A step
    that was not run is replaced by the sample checks, the MA plot or further genes. The heading names the
    flagged samples and, after :func:`~rnacov.tl.analyze`, counts the plain and the strict discoveries.
    After `groupby` and without `group`, the figure is that of :func:`~rnacov.pl.groups`. Of many
    contrasts, those with the most discoveries are drawn.

    Parameters
    ----------
    adata, level, criterion, n_labels, gene_symbols
        As in :func:`~rnacov.pl.volcano`.
    contrast
        The contrast to draw. By default the F test if there is one, or else the first.
    group, key
        As in :func:`~rnacov.pl.volcano`.

    Returns
    -------
    The Figure.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.analyze(adata, "condition", candidates=["batch", "rin", "age"], n_replicates=20)
    >>> figure = rc.pl.summary(adata)
    """
    analysis = StoredAnalysis(adata, key)
    cutoff = Cutoff(level, criterion)
    scatter = GeneScatter(adata, cutoff, n_labels, gene_symbols)
    contrasts = select_contrasts(adata, contrast, key)
    if is_grouped(analysis.record) and group is None:
        totals = analysis.record["tests"].groupby("contrast")["n_discoveries"].sum()
        shown = _select_largest(totals[contrasts], _MAX_CONTRAST_PANELS)
        panels = make_group_panels(analysis, cutoff, shown)
        details = list(_describe_groups(analysis.record["groups"]))
        if len(shown) < len(contrasts):
            details.append(f"the {len(shown)} of {len(contrasts):,} contrasts with the most discoveries")
        title = contrasts[0] if len(contrasts) == 1 else analysis.params["primary"]
        heading = f"{title} in each {analysis.params['groupby']}", details
        return _draw_with_heading(panels, len(panels), *heading, _describe_flagged_samples(analysis, None))
    if skipped := make_panels_by_group(analysis.record, group, lambda label: []):
        return draw_grid(skipped)
    group = None if group is None else str(group)
    tests = read_tests(adata, group, key)
    if (test := select_main_test(tests, contrasts)) is None:
        return draw_grid([make_untested_panel(contrasts[0]).with_group_title(group)])
    panels = make_model_panels(analysis, group)
    panels += [make_histogram_panel(test), scatter.make_volcano_panel(test, "Discoveries")]
    if len(tests) > 1:
        panels.append(_make_contrasts_panel(tests, cutoff))
    panels += islice(_make_extra_panels(analysis, test, scatter), _N_PANELS - len(panels))
    panels = [replace(panel, height=min(panel.height, 28)) for panel in panels]
    heading = _format_title(test, cutoff), list(_describe_model(analysis, test))
    return _draw_with_heading(panels, 3, *heading, _describe_flagged_samples(analysis, group))


def make_model_panels(analysis: StoredAnalysis, group: str | None) -> list[Panel]:
    """Return the non-empty panels of the steps that the tests of `group` depend on."""
    panels = []
    if (selection := analysis.read_step_record("covariates", group)) is not None:
        panels.append(make_path_panel(selection, group, _MAX_CANDIDATES))
    if GroupAdjustment.from_analysis(analysis, group).has_factor_search:
        panels.append(make_spectrum_panel(read_record(analysis.adata, "sva", analysis.key), group))
    with suppress(StaleResultError):  # The other panels stay valid when a column of the model has changed.
        if not get_stored_data_type(analysis.params).has_counts:
            panels.append(make_log_input_panel(analysis.adata, analysis.key, group))
        elif analysis.read_step_record("voom", group) is not None:
            panels.append(make_voom_panel(analysis.adata, analysis.key, group))
    return [panel for panel in panels if not panel.is_empty]


def _make_contrasts_panel(tests: Mapping[str, StoredTest], cutoff: Cutoff) -> Panel:
    if sum(test.is_signed for test in tests.values()) > _MAX_CONTRAST_ROWS:  # An F test would dwarf them.
        tests = {name: test for name, test in tests.items() if test.is_signed}
    counts = pd.Series({name: cutoff.is_significant(test.table).sum() for name, test in tests.items()})
    shown = _select_largest(counts, _MAX_CONTRAST_ROWS)
    title = "Each contrast"
    if len(shown) < len(tests):
        title = f"Top {len(shown)} of {len(tests):,} contrasts; {np.count_nonzero(counts):,} have discoveries"
    return make_discoveries_panel([tests[name] for name in shown], cutoff, title, shown)


def _select_largest(counts: pd.Series, limit: int) -> list[str]:
    """Return the index of `counts` in its order or, if it is longer than `limit`, that of the largest."""
    return list((counts if len(counts) <= limit else counts.nlargest(limit)).index)


def _make_extra_panels(analysis: StoredAnalysis, test: StoredTest, scatter: GeneScatter) -> Iterator[Panel]:
    """Yield panels to fill the grid with, in order of priority."""
    genes = _make_top_gene_panels(analysis, test, scatter.names)
    yield from islice(genes, 1)
    with suppress(InputError):  # There are no sample checks, or none for this group.
        yield Panel(SampleQcPlots(analysis.adata, test.group, analysis.key).draw_components)
    yield scatter.make_ma_panel(test)
    yield from genes


def _make_top_gene_panels(analysis: StoredAnalysis, test: StoredTest, names: np.ndarray) -> Iterator[Panel]:
    with suppress(StaleResultError):  # The values or a column of the model have changed.
        expression = GroupExpression(analysis, test.group)
        if len(expression.axis.levels) > _MAX_GENE_LEVELS:
            return
        for rank, gene in enumerate(test.ranking, start=1):
            title = f"Top {test.labels.noun}" if rank == 1 else f"Rank {rank}"
            yield make_gene_panel(expression, gene, f"{title}: {shorten_text(names[gene], 26)}")


def _format_title(test: StoredTest, cutoff: Cutoff) -> str:
    title = shorten_text(test.contrast, 72)
    if test.group:
        title = f"{shorten_text(test.group, 26)}, {shorten_text(test.contrast, 44)}"
    title += f": {pluralize(int(cutoff.is_significant(test.table).sum()), test.labels.noun)} at {cutoff}"
    if "adj_p_value_plain" not in test.table:
        return title
    p_values = test.table[["adj_p_value", "adj_p_value_plain", "adj_p_value_strict"]]
    final, plain, strict = (p_values <= cutoff.level).sum()
    # The model variants have only adjusted p-values, so another criterion needs its own baseline.
    baseline = "" if cutoff.criterion == "adj_p_value" else f"by FDR {final:,}, "
    return f"{title} ({baseline}plain {plain:,}, strict {strict:,})"


def _describe_model(analysis: StoredAnalysis, test: StoredTest) -> Iterator[str]:
    statistics = read_group_rows(analysis.record, "groups", test.group).iloc[0]
    yield f"{pluralize(statistics['n_samples'], 'sample')} by {shorten_text(analysis.params['primary'], 20)}"
    if analysis.count_summed_samples(test.group):
        yield f"summed to {statistics['n_libraries']:,.0f} libraries"
    yield f"{pluralize(statistics['n_genes'], test.labels.noun)} tested"
    surrogates = analysis.get_surrogates(test.group)
    terms = [shorten_text(name, 20) for name in analysis.get_covariates(test.group) if name not in surrogates]
    if len(terms) > _MAX_NAMES:
        terms[_MAX_NAMES - 1 :] = [pluralize(len(terms) - _MAX_NAMES + 1, "more covariate")]
    if surrogates:
        terms.append(pluralize(len(surrogates), "surrogate variable"))
    yield f"adjusted for {join_words(terms)}" if terms else "not adjusted"
    if n_unadjusted := GroupAdjustment.from_analysis(analysis, test.group).n_left_out:
        yield f"{pluralize(n_unadjusted, 'latent factor')} not adjusted for"
    if blocks := to_name_tuple(analysis.params.get("block"), "block"):
        yield f"blocked by {' and '.join(shorten_text(name, 20) for name in blocks)}"
    if test.has_threshold:
        yield f"tested against |log fold change| ≤ {analysis.params['min_log_fc']:g}"


def _describe_groups(groups: pd.DataFrame) -> Iterator[str]:
    yield pluralize(groups["n_samples"].sum(), "sample")
    yield pluralize(len(groups), "group")
    if n_skipped := (groups["status"] != "ok").sum():
        yield f"{n_skipped} skipped"


def _describe_flagged_samples(analysis: StoredAnalysis, group: str | None) -> str:
    rows = read_flagged_rows(analysis.adata, analysis.key)
    if group is not None and len(rows):
        rows = rows[read_group_labels(analysis.adata, analysis.record)[rows] == group]
    names = [shorten_text(name, 24) for name in analysis.adata.obs_names[rows]]
    return f"{pluralize(len(rows), 'flagged sample')}: {join_words(names, _MAX_NAMES)}" if names else ""


def _draw_with_heading(
    panels: Sequence[Panel], n_columns: int, title: str, details: Iterable[str], warning: str
) -> Figure:
    # Each line's text, font size and offset from the top in ems, weight and colour.
    lines = [(title, 1.5, 2.1, "bold", get_text_color())]
    lines.append(("  ·  ".join(details), 1, 3.8, "normal", DARK_GREY))
    if warning:
        lines.append((warning, 1, 5.4, "bold", RED))
    figure = draw_grid(panels, n_columns, top_margin=lines[-1][2] + 1.2)
    em = rcParams["font.size"]
    for text, size, offset, weight, color in lines:
        line = wrap_text(text, int((72 * figure.get_figwidth() / em - 2) / (0.62 * size)), 1)
        transform = offset_copy(figure.transFigure, figure, 0.8 * em, -offset * em, "points")
        figure.text(0, 1, line, size=size * em, weight=weight, color=color, transform=transform)
    return figure
