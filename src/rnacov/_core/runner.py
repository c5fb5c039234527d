"""The path of every `pp` and `tl` function: read the groups, run a step on each, then warn, write and log."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from anndata import AnnData

from rnacov._analyses.differential.group_sizes import describe_small_groups
from rnacov._analyses.differential.screens import adjust_globally, format_screen_table, is_screen
from rnacov._analyses.differential.step import FDR
from rnacov._analyses.sample_qc.technical_replicates import expand_to_samples
from rnacov._core.arrays import Floats, Integers
from rnacov._core.diagnostics import Diagnostic, Message, define_diagnostic, render_diagnostics
from rnacov._core.errors import DesignError, InputError
from rnacov._core.group import Group
from rnacov._core.log import logger
from rnacov._core.matrix import format_matrix_name
from rnacov._core.messages import GroupLogSummary, issue_warnings, log_groups, tabulate_messages
from rnacov._core.options import DATA_OPTIONS, Options
from rnacov._core.parallel import map_tasks, use_cores
from rnacov._core.preparation import Check, prepare_group, read_groups, report_skipped_groups
from rnacov._core.result import Result
from rnacov._core.storage.manifest import Slot, validate_writable
from rnacov._core.storage.pseudobulk_metadata import get_cell_counts
from rnacov._core.storage.writer import write_results
from rnacov._design.planning import UNGROUPED
from rnacov._design.roles import Roles

type Step = Callable[[Group], list[Result]]

GROUP_SKIPPED = define_diagnostic("group_skipped", "warning", "The group was skipped. {reason}")
REFERENCE_TYPES = define_diagnostic(
    "reference_types", "info", "Changes are relative to the reference cell types {names:names}"
)
SMALL_GROUPS = define_diagnostic("small_groups", "info", "Caution: {description}")


@dataclass
class GroupResult:
    """The results of one group, with its `rows` and tested `genes` as indices into the AnnData."""

    rows: Integers
    genes: Integers
    results: list[Result]
    reference_types: list[str]
    notes: list[Diagnostic]
    """The runner's own diagnostics, which are stored with the last result."""


def run_step(
    adata: AnnData,
    roles: Roles,
    options: Options,
    step: Step,
    *,
    slots: Iterable[tuple[str, str]],
    checks: Sequence[Check] = (),
    params: Mapping[str, Any] | None = None,
    needs_replicates: bool = True,
    sorts_data: bool = True,
    allows_nan: bool = False,
) -> None:
    """Run `step` on each group and store its results. Under `groupby`, a `DesignError` skips only that group.

    The `slots` must be writable, and `checks` and `needs_replicates` are those of `read_groups`. `params` are
    stored in every record. A step that has no random draw and no trend saves two copies of the matrix with
    `sorts_data=False`. Missing log values are rejected, unless the step `allows_nan`.
    """
    validate_writable(adata, [Slot(container, options.prefix_key(name)) for container, name in slots])
    with use_cores(options.n_jobs):
        groups, skip_reasons, messages, roles = read_groups(
            adata, roles, options, checks, needs_replicates=needs_replicates
        )
        if not allows_nan:
            _reject_missing_values(groups.values(), options)
        task = partial(_run_group, step, get_cell_counts(adata), sorts_data=sorts_data)
        outcomes = dict(zip(groups, map_tasks(task, list(groups.values()), label="Groups"), strict=True))
    skip_reasons |= {label: outcome for label, outcome in outcomes.items() if isinstance(outcome, str)}
    fitted = {label: outcome for label, outcome in outcomes.items() if not isinstance(outcome, str)}
    report_skipped_groups(skip_reasons)
    results = [result for outcome in fitted.values() for result in outcome.results]
    has_screen = is_screen(results)
    if roles.groupby is not None or has_screen:
        adjust_globally(results)
    feature = options.data_type.labels.noun
    for label, reason in skip_reasons.items():
        messages += render_diagnostics([GROUP_SKIPPED(reason=reason)] if reason else [], feature, label)
    issue_warnings(_attach_messages(fitted, messages, feature))
    stored_params = _collect_params(options, roles, fitted) | dict(params or {})
    parts = {label: (outcome.rows, outcome.genes, outcome.results) for label, outcome in fitted.items()}
    screen_table = format_screen_table(_get_tested(fitted), feature) if has_screen else ""
    write_results(adata, parts, skip_reasons, stored_params)
    _log_results(fitted, adata.n_vars, feature, screen_table)


def _reject_missing_values(groups: Iterable[Group], options: Options) -> None:
    if any(group.is_missing is not None for group in groups):
        name = format_matrix_name(options.layer)
        raise InputError(
            f"This function needs complete data, but {name} has missing values (NaN). Run it, and any "
            f"analysis that it refits, on the complete features: "
            f"adata[:, ~np.isnan(adata.{name}).any(axis=0)].copy()."
        )


def _run_group(
    step: Step, cell_counts: Floats | None, group: Group, *, sorts_data: bool
) -> GroupResult | str:
    """Return the results of `step`, or the reason that `group` is skipped."""
    try:
        prepared = prepare_group(group, sorts_data=sorts_data)
        results = step(prepared)
    except DesignError as error:
        if group.label == UNGROUPED:
            raise
        return str(error)
    rows = prepared.model.rows
    if prepared.unsummed is not None:
        rows = prepared.unsummed[0].model.rows
        expand_to_samples(results, prepared)
    reference = prepared.reference_features
    reference_types = [] if reference is None else list(group.feature_names[reference])
    notes = [REFERENCE_TYPES(names=reference_types)] if reference_types else []
    # The group sizes of bulk samples without `groupby` are known to the caller.
    if results[-1].tests and (group.label != UNGROUPED or cell_counts is not None):
        caution = describe_small_groups(
            group.model, None if cell_counts is None else cell_counts[group.model.rows]
        )
        results[-1].summary_statistics["caution"] = caution
        notes += [SMALL_GROUPS(description=caution)] if caution else []
    return GroupResult(rows, prepared.genes, results, reference_types, notes)


def _attach_messages(
    fitted: Mapping[str, GroupResult], call_messages: list[Message], feature: str
) -> list[Message]:
    """Give each record the table of its diagnostics in all groups, and return those of the steps.

    The last record also gets the `call_messages`.
    """
    first_results = next(iter(fitted.values())).results
    by_result: list[list[Message]] = [[] for _ in first_results]
    for label, outcome in fitted.items():
        rendered = [render_diagnostics(result.diagnostics, feature, label) for result in outcome.results]
        rendered[-1] += render_diagnostics(outcome.notes, feature, label)
        warnings = [
            str(message._replace(group=""))
            for messages in rendered
            for message in messages
            if message.severity == "warning"
        ]
        for result, messages, collected in zip(outcome.results, rendered, by_result, strict=True):
            result.summary_statistics["warnings"] = "\n".join(warnings)
            collected += messages
    for result, messages in zip(first_results, by_result, strict=True):
        result.sources["diagnostics"] = tabulate_messages(
            call_messages + messages if result is first_results[-1] else messages
        )
    return [message for messages in by_result for message in messages]


def _collect_params(options: Options, roles: Roles, fitted: Mapping[str, GroupResult]) -> dict[str, Any]:
    """Return the parameters that every record stores. A value of None is not stored."""
    references = {
        label: outcome.reference_types for label, outcome in fitted.items() if outcome.reference_types
    }
    composition = {
        "composition": not options.data_type.is_expression or None,
        "reference_types": references or None,
    }
    return options.to_params(DATA_OPTIONS) | composition | roles.to_dict()


def _get_tested(fitted: Mapping[str, GroupResult]) -> dict[str, Result]:
    return {label: result for label, outcome in fitted.items() for result in outcome.results if result.tests}


def _log_results(
    fitted: Mapping[str, GroupResult], feature_count: int, feature: str, screen_table: str
) -> None:
    """Log each group's lines. A `screen_table` replaces those about single contrasts."""

    def render_lines(diagnostics: Iterable[Diagnostic]) -> list[str]:
        return [
            str(message) for message in render_diagnostics(diagnostics, feature) if message.severity == "info"
        ]

    summaries = {}
    for label, outcome in fitted.items():
        heading = (
            f"{len(outcome.rows)} samples, {len(outcome.genes):,} of {feature_count:,} {feature}s tested"
        )
        cells = {"samples": str(len(outcome.rows)), f"{feature}s": f"{len(outcome.genes):,}"}
        notes = render_lines(outcome.notes)
        summary = GroupLogSummary(heading, cells, list(notes), notes)
        for result in outcome.results:
            lines = render_lines(item for item in result.diagnostics if not (screen_table and item.contrast))
            summary.lines += lines
            summary.cells |= {
                name: cell
                for name, cell in result.log_cells.items()
                if not (screen_table and name in result.tests)
            }
            summary.notes += [] if result.log_cells else lines
        if summary.lines:
            summaries[label] = summary
    caption = f"; under each contrast, its {feature}s at adj_p_value <= {FDR}"
    log_groups(summaries, caption if _get_tested(fitted) and not screen_table else "")
    if screen_table:
        logger.info(screen_table)
