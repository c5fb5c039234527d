"""The data of the linked views: each comparison's tests, and each gene's expression by level."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from rnacov import pl
from rnacov._analyses.differential.schema import (
    RESULTS,
    derive_result_columns,
    find_result_rows,
    sort_results,
)
from rnacov._core.arrays import Floats, Integers
from rnacov._core.errors import StaleResultError
from rnacov._core.formatting import pluralize
from rnacov._engines.multiple_testing import N_BINS
from rnacov._report.analysis import MAX_STATIC_FIGURES, ReportAnalysis, format_test_name, warn_about_omission
from rnacov._report.blocks import Block, DataTable, Explorer, Image, Notice
from rnacov._report.columns import describe_columns
from rnacov._report.diagnostics import ReportDiagnostics, select_for_test
from rnacov._report.findings import describe_direction, describe_test
from rnacov._report.packing import pack_values
from rnacov.pl._stored_tests import StoredTest

# A browser cannot open a page with many more rows. Beyond this, each comparison keeps its top rows.
MAX_ROWS = 3_000_000
_MIN_HEATMAP_GENES = 4
_MAX_HEATMAP_GENES = 30
# With more levels, only the adjusted values are embedded, which halves the size.
_MAX_UNADJUSTED_LEVELS = 24
_DOWNLOAD_ONLY_COLUMNS = ("se", "stat", "df", "q_value", "log_fc_plain", "proportion_overall", "discovery")


def make_explorer_blocks(analysis: ReportAnalysis, diagnostics: ReportDiagnostics) -> Iterator[Block]:
    tested = [find_result_rows(test.table) for test in analysis.tests]
    genes = np.unique(np.concatenate(tested))
    embedded: list[Integers] = list(tested)
    if sum(map(len, tested)) > MAX_ROWS:
        limit = MAX_ROWS // len(tested)
        embedded = [test.ranking[:limit] for test in analysis.tests]
        message = (
            f"To stay small enough to open, the page has only the {pluralize(limit, analysis.noun)} with the "
            "smallest p-values in each comparison. All counts are complete, and rc.get.results has every row."
        )
        yield Notice("info", "", message)
    try:
        summaries = [_summarize_expression(analysis, row.group, genes) for row in analysis.groups]
    except StaleResultError as error:
        summaries = []
        yield warn_about_omission(f"the values of each {analysis.noun}", error)
    labels = analysis.tests[0].labels
    messages: dict[str, int] = {}
    tests = []
    for test, rows, kept in zip(analysis.tests, tested, embedded, strict=True):
        warnings = select_for_test(diagnostics.warnings, test)["message"].unique()
        tests.append(
            _describe_comparison(analysis, test)
            | {"warnings": [messages.setdefault(message, len(messages)) for message in warnings]}
            | {"isTruncated": len(kept) < len(rows)}
        )
    data = {
        "noun": analysis.noun,
        "level": analysis.request.cutoff.level,
        "valueLabel": labels.format_axis_label(),
        "meanLabel": labels.format_axis_label("Mean"),
        "tests": tests,
        "warnings": list(messages),
        "genes": pack_values(genes),
        "summaries": summaries,
    }
    # A heat map shows the values of named samples.
    has_heatmaps = analysis.request.sample_values and summaries and len(tests) <= MAX_STATIC_FIGURES
    heatmaps = dict(_make_heatmaps(analysis)) if has_heatmaps else {}
    yield Explorer(data, _make_result_table(analysis, embedded), heatmaps)


def _describe_comparison(analysis: ReportAnalysis, test: StoredTest) -> dict[str, Any]:
    return {
        "name": format_test_name(test),
        "group": test.group,
        "contrast": test.contrast,
        "isSigned": test.is_signed,
        "hasThreshold": bool(test.has_threshold),
        "levels": test.levels,
        "colors": test.colors,
        "finding": describe_test(analysis, test),
        "direction": describe_direction(analysis, test),
        "histogram": np.histogram(test.table["p_value"].dropna(), N_BINS, (0, 1))[0].tolist(),
    }


def _make_result_table(analysis: ReportAnalysis, genes: list[Integers]) -> DataTable:
    """Return the rows of `get.results` for the `genes` of each test, by increasing p-value."""
    parts = []
    for index, (test, rows) in enumerate(zip(analysis.tests, genes, strict=True)):
        stored = {name: test.table[name].to_numpy()[rows] for name in test.table}
        parts.append(pd.DataFrame({"variable": rows, "contrast": index, **derive_result_columns(stored)}))
    frame = sort_results(pd.concat(parts, ignore_index=True))
    frame["discovery"] = analysis.request.cutoff.is_significant(frame)
    # Names may repeat, so the rows hold the indices of their gene and test, which several columns share.
    references: dict[str, tuple[str, list[Any]]] = {
        "variable": ("variable", list(analysis.request.adata.var_names)),
        "contrast": ("contrast", [test.contrast for test in analysis.tests]),
    }
    if analysis.is_grouped:
        frame.insert(2, "group", 0)
        references["group"] = "contrast", [test.group for test in analysis.tests]
    if analysis.request.gene_symbols is not None:
        frame.insert(1, "symbol", 0)
        references["symbol"] = "variable", list(analysis.names)
    descriptions = describe_columns(
        RESULTS, ave_expr=f"{analysis.tests[0].labels.format_axis_label('Mean')}."
    )
    return DataTable.from_frame(
        "results",
        frame,
        descriptions,
        noun=analysis.noun,
        menus=["observed_in"],
        hidden=_DOWNLOAD_ONLY_COLUMNS,
        references=references,
    )


def _summarize_expression(analysis: ReportAnalysis, group: str | None, genes: Integers) -> dict[str, Any]:
    """Return the mean, SD and count of `genes` in each level of one group, as measured and adjusted."""
    samples = analysis.load_samples(group)
    levels, colors, codes = samples.axis.bin_samples()
    measured, adjusted = samples.read_values(genes)
    scales = {} if adjusted is None else {"adjusted": adjusted}
    if adjusted is None or len(levels) <= _MAX_UNADJUSTED_LEVELS:
        scales["measured"] = measured
    summary: dict[str, Any] = {
        "group": samples.group,
        "column": samples.axis.name,
        "levels": levels,
        "colors": colors,
    }
    if analysis.request.sample_values:
        summary |= {"samples": list(samples.axis.samples), "codes": codes.tolist()}
    packed = {
        name: _pack_scale(values, codes, analysis.request.sample_values) for name, values in scales.items()
    }
    return summary | {"scales": packed}


def _pack_scale(values: Floats, codes: Integers, sample_values: bool) -> dict[str, Any]:
    by_level = pd.DataFrame(values).groupby(codes)
    arrays = {"mean": by_level.mean(), "sd": by_level.std(), "count": by_level.count()}
    if sample_values:
        arrays["values"] = values
    return {name: pack_values(array, byte_count=3) for name, array in arrays.items()}


def _make_heatmaps(analysis: ReportAnalysis) -> Iterator[tuple[int, Image]]:
    request = analysis.request
    caption = "The top discoveries in every sample. They were selected for differing, so it is no proof."
    for index, test in enumerate(analysis.tests):
        count = min(int(analysis.is_significant(test).sum()), _MAX_HEATMAP_GENES)
        if count >= _MIN_HEATMAP_GENES:
            selection: dict[str, Any] = {"contrast": test.contrast, "group": test.group, "key": request.key}
            figure = pl.heatmap(request.adata, n_genes=count, gene_symbols=request.gene_symbols, **selection)
            yield index, Image.from_plot(figure, caption)
