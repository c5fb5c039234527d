"""The section that shows the stored diagnostics, and names the checks that were not run."""

from collections.abc import Iterator
from contextlib import suppress

import pandas as pd

from rnacov import get
from rnacov._core.diagnostics import Message
from rnacov._core.errors import InputError, StaleResultError
from rnacov._core.formatting import join_words, pluralize
from rnacov._core.options import prefix_key
from rnacov._core.storage.keys import list_analysis_keys
from rnacov._core.storage.records import read_record
from rnacov._report.analysis import ReportAnalysis, ReportRequest
from rnacov._report.blocks import Block, BulletList, Details, Notice, Text
from rnacov.pl._stored_tests import StoredTest

NO_WARNING = "No warning stored"
_MAX_EXPANDED_NOTICES = 8
_MAX_SCOPES = 12
# Other diagnostics of severity "info" appear only in the collapsed log.
_NOTICE_CODES = (
    "small_groups",
    "factors_excluded",
    "selection_ties",
    "discoveries_depend_on_n_sv",
    "discoveries_depend_on_mediators",
    "adjustment_created_discoveries",
    "samples_unchecked",
    "factors_not_estimated",
)


class ReportDiagnostics:
    """The stored diagnostics and the limitations of the report. `analysis` is None if no tests are stored."""

    def __init__(self, request: ReportRequest, analysis: ReportAnalysis | None) -> None:
        stored = _read_diagnostics(request)
        limitations = pd.DataFrame(_list_limitations(analysis) if analysis else [], columns=Message._fields)
        table = pd.concat([stored, limitations], ignore_index=True)
        is_notice = (table["severity"] == "warning") | table["code"].isin(_NOTICE_CODES)
        self.log = table[~is_notice]
        self.notices = table[is_notice & (table["severity"] != "warning")]
        warnings = table[table["severity"] == "warning"]
        # Warnings have one severity, so those about the design precede those about single samples.
        self.warnings = warnings.sort_values("result", key=lambda names: names == "sample_qc", kind="stable")
        self.warning_count = self.warnings["message"].nunique()

    def format_verdict(self, test: StoredTest) -> str:
        """Name the warnings about `test`, and then its notices."""
        warnings, notices = (
            "; ".join(map(format_code, select_for_test(table, test)["code"].unique()))
            for table in (self.warnings, self.notices)
        )
        verdict = f"Warning: {warnings}" if warnings else NO_WARNING
        return f"{verdict}. Note: {notices}" if notices else verdict

    def make_blocks(self) -> Iterator[Block]:
        """Yield every diagnostic, warnings first."""
        if self.warning_count:
            count = pluralize(self.warning_count, "warning")
            yield Text(f"Review {count} before you rely on these results.", "lead")
        else:
            yield Text("No warning is stored. This covers only the checks that were run.", "lead")
        for (_, code), rows in pd.concat([self.warnings, self.notices]).groupby(
            ["severity", "code"], sort=False
        ):
            notices = list(_make_notices(rows))
            yield from notices[:_MAX_EXPANDED_NOTICES]
            if rest := notices[_MAX_EXPANDED_NOTICES:]:
                yield Details(f"{len(rest):,} more of this kind", rest, aside=format_code(code))
        if lines := [": ".join(filter(None, [row.scope, row.message])) for row in _make_notices(self.log)]:
            yield Details("Log of the analysis", [BulletList(lines)], aside=pluralize(len(lines), "message"))


def select_for_test(table: pd.DataFrame, test: StoredTest) -> pd.DataFrame:
    """Return the diagnostics of `table` that concern `test`, its group or the whole study."""
    return table[table["group"].isin(["", test.group]) & table["contrast"].isin(["", test.contrast])]


def format_code(code: str) -> str:
    return code.replace("_", " ")


def _read_diagnostics(request: ReportRequest) -> pd.DataFrame:
    """Read the diagnostics under the requested key, and those of its gene sets, which have their own keys."""
    tables = [get.diagnostics(request.adata, key=request.key)]
    for key in list_analysis_keys(request.adata, "gene_sets", request.key):
        with suppress(StaleResultError):  # The gene sets' own section reports that.
            table = get.diagnostics(request.adata, key=key)
            tables.append(table[table["result"] == prefix_key("gene_sets", key)])
    return pd.concat(tables)


def _make_notices(table: pd.DataFrame) -> Iterator[Notice]:
    """Yield each distinct message of `table` once, with the contrasts and groups that it concerns."""
    for (severity, message), rows in table.groupby(["severity", "message"], sort=False):
        names = [" in ".join(filter(None, pair)) for pair in rows[["contrast", "group"]].to_numpy()]
        yield Notice(severity, join_words(list(dict.fromkeys(filter(None, names))), _MAX_SCOPES), message)


def _list_limitations(analysis: ReportAnalysis) -> Iterator[Message]:
    """Yield what no step can have stored: later changes to the object, and steps that were not run."""
    if any(
        test.table["ave_expr"].count() < analysis.get_statistics(test.group)["n_genes"]
        for test in {test.group: test for test in analysis.tests}.values()
    ):
        message = (
            f"Some tested {analysis.noun}s were removed after the analysis. All counts, figures and tables "
            "are of those that remain. Their adjusted p-values are still those of the whole analysis."
        )
        yield Message("features_removed", "warning", "", "", message)
    if "diagnostics" not in analysis.stored.record:
        message = "The version of rnacov that ran this analysis stored only some warnings. Rerun it for all."
        yield Message("incomplete_diagnostics", "warning", "", "", message)
    if not _has_sample_checks(analysis):
        message = (
            "The samples have not been checked for this comparison. One swapped, duplicated or low-depth "
            "sample can determine a result. Run rc.tl.sample_qc and write the report again."
        )
        yield Message("samples_unchecked", "info", "", "", message)
    if groups := [row.group for row in analysis.groups if not row.has_factor_search and not row.surrogates]:
        message = (
            "Latent factors were not estimated. The model adjusts only for the columns that it names, so an "
            "unrecorded batch that is associated with the comparison would be reported as its effect."
        )
        for group in [""] if len(groups) == len(analysis.groups) else groups:
            yield Message("factors_not_estimated", "info", group or "", "", message)


def _has_sample_checks(analysis: ReportAnalysis) -> bool:
    """Return True if current sample checks of the same comparison are stored."""
    adata, key = analysis.request.adata, analysis.request.key
    try:
        get.sample_qc(adata, key=key)
    except InputError:
        return False
    return analysis.stored.has_same_comparison(read_record(adata, "sample_qc", key))
