"""The section on the model: its terms, and the figures of the steps that selected them."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from rnacov._analyses.selection.schema import SELECTION
from rnacov._core.errors import StaleResultError
from rnacov._core.formatting import join_words, pluralize
from rnacov._core.storage.records import read_group_rows
from rnacov._design.roles import to_name_tuple
from rnacov._report.analysis import MAX_STATIC_FIGURES, ReportAnalysis, wrap_group
from rnacov._report.blocks import Block, Details, Gallery, Image, Table, Text
from rnacov._report.columns import describe_columns
from rnacov.get._adjustment import GroupAdjustment
from rnacov.pl._compare import make_group_panels
from rnacov.pl._panels import draw_grid
from rnacov.pl._summary import make_model_panels

_CANDIDATE_COLUMNS = ["covariate", "selected", "relevance", "tie", "reason"]
_MAX_LISTED_LEVELS = 12


def make_model_blocks(analysis: ReportAnalysis) -> Iterator[Block]:
    params = analysis.stored.params
    text = f"Each {analysis.noun} was tested for an effect of {params['primary']}"
    text += f", separately in each {params['groupby']}." if analysis.is_grouped else "."
    if blocks := to_name_tuple(params.get("block"), "block"):
        text += f" Samples of the same {' or '.join(blocks)} were treated as correlated."
    yield Text(text)
    if analysis.is_grouped:
        contrast = analysis.tests[0].contrast
        panels = make_group_panels(analysis.stored, analysis.request.cutoff, [contrast])
        caption = f"What each group was adjusted for, and its discoveries for {contrast}."
        yield Image.from_plot(draw_grid(panels, len(panels)), caption)
    for adjustment in analysis.groups:
        yield from wrap_group(adjustment.group, _describe_group(analysis, adjustment))


def _describe_group(analysis: ReportAnalysis, adjustment: GroupAdjustment) -> Iterator[Block]:
    properties = _list_model_properties(analysis, adjustment)
    yield Table.from_frame(pd.DataFrame(properties, columns=["Part of the model", "Value"]), {})
    if len(analysis.groups) <= MAX_STATIC_FIGURES and (
        panels := make_model_panels(analysis.stored, adjustment.group)
    ):
        caption = f"“Mean and variance” shows how the noise of a {analysis.noun} depends on its mean."
        if adjustment.n_replicates:
            caption += (
                " A candidate is kept if it is more relevant than random columns, the pseudo-variables."
            )
        if adjustment.has_factor_search:
            caption += " A component is a latent factor if its bar is above the line that noise would reach."
        yield Gallery.from_panels(panels, caption)
    if len(candidates := adjustment.candidates):
        table = Table.from_frame(candidates[_CANDIDATE_COLUMNS], describe_columns(SELECTION))
        yield Details("Every candidate covariate", [table])


def _list_model_properties(
    analysis: ReportAnalysis, adjustment: GroupAdjustment
) -> Iterator[tuple[str, str]]:
    statistics = analysis.get_statistics(adjustment.group)
    yield "Samples", f"{statistics['n_samples']:,.0f}{_format_level_sizes(analysis, adjustment.group)}"
    if analysis.stored.count_summed_samples(adjustment.group):
        yield "Libraries, after summing technical replicates", f"{statistics['n_libraries']:,.0f}"
    yield "Specified covariates", join_words(adjustment.specified) or "none"
    if n_candidates := len(adjustment.candidates):
        yield (
            f"Selected from {pluralize(n_candidates, 'candidate')}",
            join_words(adjustment.selected) or "none",
        )
    if adjustment.has_factor_search or adjustment.surrogates:
        yield "Latent factors adjusted for (surrogate variables)", str(len(adjustment.surrogates))
    if adjustment.n_left_out:
        yield "Latent factors not adjusted for", str(adjustment.n_left_out)
    if "components" in analysis.stored.record:
        for row in read_group_rows(analysis.stored.record, "components", adjustment.group).itertuples():
            yield f"Correlation within {row.block}", f"{row.share:.2f}"
    elif pd.notna(statistics["correlation"]):
        yield "Correlation within blocks", f"{statistics['correlation']:.2f}"
    yield "Residual degrees of freedom", f"{statistics['residual_df']:,.0f}"


def _format_level_sizes(analysis: ReportAnalysis, group: str | None) -> str:
    with suppress(StaleResultError):
        primary = analysis.load_samples(group).model.primary
        if primary is not None and primary.level_codes is not None and primary.levels:
            sizes = zip(primary.levels, np.bincount(primary.level_codes), strict=True)
            return f" ({join_words([f'{level}: {size}' for level, size in sizes], _MAX_LISTED_LEVELS)})"
    return ""
