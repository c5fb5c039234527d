"""The section that summarizes the discoveries in words."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from rnacov._analyses.differential.schema import compute_confidence_margin
from rnacov._core.arrays import Floats
from rnacov._core.errors import StaleResultError
from rnacov._core.formatting import format_percent, join_words, pluralize
from rnacov._data_types.declaration import get_stored_data_type
from rnacov._design.sample_coefficients import compute_sample_coefficients
from rnacov._report.analysis import ReportAnalysis, format_test_name
from rnacov._report.blocks import Block, Table, Text
from rnacov._report.diagnostics import NO_WARNING, ReportDiagnostics
from rnacov.pl._stored_tests import StoredTest

_MAX_NAMES = 5
# More tests than this are summarized in one sentence.
_MAX_SENTENCES = 4
_MAX_UNSORTED_ROWS = 25
_SUMMARY_COLUMNS = {
    "Group": "The group that was analysed separately.",
    "Comparison": "The contrast. Above its plots, the page says what a positive fold change means.",
    "Verdict": "The stored warnings and notes about this comparison, its group or the whole study.",
    "Tested": "The number of tests.",
    "Discoveries": "The tests whose adjusted p-value is at most the level.",
    "Higher": "The discoveries with a positive fold change.",
    "Lower": "The discoveries with a negative fold change.",
    "Plain": "The discoveries without selected covariates and latent factors (adj_p_value_plain).",
    "Strict": "The discoveries that are independent of those terms (adj_p_value_strict).",
    "Strongest evidence": "The discoveries with the smallest p-values.",
}


def make_finding_blocks(analysis: ReportAnalysis, diagnostics: ReportDiagnostics) -> Iterator[Block]:
    if len(analysis.tests) <= _MAX_SENTENCES:
        yield from (Text(describe_test(analysis, test), "lead") for test in analysis.tests)
    else:
        yield Text(_describe_all_tests(analysis), "lead")
    rows = pd.DataFrame([_make_summary_row(analysis, diagnostics, test) for test in analysis.tests])
    if len(rows) > _MAX_UNSORTED_ROWS:
        rows = rows.sort_values("Discoveries", ascending=False, kind="stable")
    yield Table.from_frame(
        rows.dropna(axis=1, how="all"),
        _SUMMARY_COLUMNS,
        anchors=[f"test-{index}" for index in rows.index],
        row_classes=["" if verdict.startswith(NO_WARNING) else "warning" for verdict in rows["Verdict"]],
    )
    yield from map(Text, _describe_strict_discoveries(analysis))
    yield Text(" ".join(_explain_discoveries(analysis)), "aside")


def describe_direction(analysis: ReportAnalysis, test: StoredTest) -> str:
    """Return a sentence on the meaning of a positive `log_fc` in `test`."""
    if not test.is_signed:
        return "This joint test has no direction and no fold change."
    prefix = f"A positive log2 fold change means higher {test.labels.measure}"
    if test.levels:
        return f"{prefix} in {test.levels[0]} than in {test.levels[1]}."
    with suppress(StaleResultError):
        samples = analysis.load_samples(test.group)
        primary, axis = samples.model.primary, samples.axis
        if primary is not None and not axis.levels and primary.name == axis.name and primary.df == 1:
            return f"{prefix} at higher values of {axis.name}."
        hypotheses = [item for item in samples.model.hypotheses if item.label == test.contrast]
        if axis.levels and hypotheses:
            weights = np.bincount(axis.positions, compute_sample_coefficients(samples.model, hypotheses[0]))
            higher, lower = (_format_side(axis.levels, sign * weights) for sign in (1, -1))
            return f"{prefix} in {higher} than in {lower}."
    return f"A positive log2 fold change means a positive coefficient of “{test.contrast}”."


def _format_side(levels: Iterable[str], weights: Floats) -> str:
    """Return the sum of the `levels` that have positive `weights`."""
    pairs = [(level, weight) for level, weight in zip(levels, weights.round(6), strict=True) if weight > 0]
    if len(pairs) == 1:
        return pairs[0][0]
    return " + ".join(f"({level})" if weight == 1 else f"{weight:.3g} × ({level})" for level, weight in pairs)


def describe_test(analysis: ReportAnalysis, test: StoredTest) -> str:
    higher, lower = (int(mask.sum()) for mask in test.split_discoveries(analysis.request.cutoff))
    count = higher + lower
    tested = pluralize(len(test.ranking), f"tested {analysis.noun}")
    sentence = f"In {test.group}, of {tested}, " if test.group else f"Of {tested}, "
    sentence += f"{count:,}" if count else "none"
    s = "" if count > 1 else "s"
    if not test.is_signed:
        sentence += f" show{s} a difference in the joint test “{test.contrast}”"
    elif test.levels:
        sentence += f" differ{s} significantly between {test.levels[0]} and {test.levels[1]}"
        sentence += f": {higher:,} higher and {lower:,} lower in {test.levels[0]}" if count else ""
    else:
        sentence += f" show{s} a significant effect of “{test.contrast}”"
        sentence += f": {higher:,} positive and {lower:,} negative" if count else ""
    names = join_words(_get_top_names(analysis, test))
    if count < 2:
        return f"{sentence}. It is {names}." if count else f"{sentence}."
    return f"{sentence}. The evidence is strongest for {names}."


def _describe_all_tests(analysis: ReportAnalysis) -> str:
    masks = np.array([analysis.is_significant(test) for test in analysis.tests])
    counts = masks.sum(axis=1)
    if not counts.any():
        return f"None of the {len(counts)} comparisons shows a significant change in any {analysis.noun}."
    return (
        f"Of the {len(counts)} comparisons, {np.count_nonzero(counts)} found changes, in "
        f"{pluralize(int(masks.any(axis=0).sum()), analysis.noun)} in all. The most, {counts.max():,}, are "
        f"found for {format_test_name(analysis.tests[counts.argmax()])}."
    )


def _get_top_names(analysis: ReportAnalysis, test: StoredTest) -> list[str]:
    return list(analysis.names[test.ranking[analysis.is_significant(test)[test.ranking]][:_MAX_NAMES]])


def _make_summary_row(
    analysis: ReportAnalysis, diagnostics: ReportDiagnostics, test: StoredTest
) -> dict[str, object]:
    higher, lower = (mask.sum() for mask in test.split_discoveries(analysis.request.cutoff))
    variants = {
        name: analysis.is_significant(test, column).sum() if column in test.table else None
        for name, column in (("Plain", "adj_p_value_plain"), ("Strict", "adj_p_value_strict"))
    }
    return {
        "Group": test.group,
        "Comparison": test.contrast,
        "Verdict": diagnostics.format_verdict(test),
        "Tested": len(test.ranking),
        "Discoveries": higher + lower,
        "Higher": higher if test.is_signed else None,
        "Lower": lower if test.is_signed else None,
        **variants,
        "Strongest evidence": ", ".join(_get_top_names(analysis, test)[:3]),
    }


def _describe_strict_discoveries(analysis: ReportAnalysis) -> Iterator[str]:
    is_strict = [
        analysis.is_significant(test, "adj_p_value_strict")[analysis.is_significant(test)]
        for test in analysis.tests
        if "adj_p_value_strict" in test.table
    ]
    count = sum(map(len, is_strict))
    if count and any(row.selected or row.surrogates or row.n_left_out for row in analysis.groups):
        yield (
            f"Of the {count:,} discoveries, {sum(map(np.sum, is_strict)):,} are independent of the "
            "selected covariates and all latent factors (adj_p_value_strict). In a cohort, few usually are."
        )


def _explain_discoveries(analysis: ReportAnalysis) -> Iterator[str]:
    level = analysis.request.cutoff.level
    yield f"A {analysis.noun} counts as a discovery if its adjusted p-value is at most {level:g}."
    yield f"If the model is right, at most about {format_percent(level)} of them are false in a comparison."
    if threshold := analysis.stored.params["min_log_fc"]:
        yield f"The tests are for a change of more than {2**threshold:.3g} times, and not for any change."
    if not get_stored_data_type(analysis.stored.params).is_expression:
        yield "Cell counts show only proportions, so each change is relative to the reference cell types."
    if tables := [test.table for test in analysis.tests if test.is_signed and len(test.ranking)]:
        margins = [compute_confidence_margin(table["se"].median(), table["df"].median()) for table in tables]
        margin = " to ".join(dict.fromkeys(f"{value:.2g}" for value in (min(margins), max(margins))))
        yield f"A typical log2 fold change is known to within {margin} (95% confidence)."
        yield "Smaller changes than that are usually missed."
    if analysis.is_grouped:
        yield "A discovery in one group alone need not be specific to it: the others may have less power."
        yield "The false discovery rate is per group. For one list over all groups, use global_adj_p_value."
