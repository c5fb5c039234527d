"""From an AnnData to the groups that a step takes."""

from collections.abc import Callable, Mapping, Sequence
from copy import replace
from typing import NamedTuple

import numpy as np
from anndata import AnnData

from rnacov._analyses.sample_qc.technical_replicates import (
    find_technical_replicates,
    sum_technical_replicates,
)
from rnacov._core.arrays import Integers
from rnacov._core.diagnostics import Diagnostic, Message, define_diagnostic, render_diagnostics
from rnacov._core.errors import DesignError, warn
from rnacov._core.formatting import join_words
from rnacov._core.group import Group
from rnacov._core.loading import find_sample_rows, read_expression, read_library_sizes
from rnacov._core.messages import report_messages
from rnacov._core.options import Options
from rnacov._core.storage.pseudobulk_metadata import get_sample_columns
from rnacov._core.storage.surrogates import find_stored_surrogates
from rnacov._data_types.gene_lengths import read_lengths, scale_to_mean_length
from rnacov._design.candidate_roles import resolve_candidate_roles
from rnacov._design.candidates import validate_exclusions
from rnacov._design.model import Model
from rnacov._design.planning import UNGROUPED, ModelBuilder
from rnacov._design.roles import Roles

type Check = Callable[[Model, Options], object]

# A table this narrow may hold cell types under uninformative names, such as cluster numbers.
_MAX_AMBIGUOUS_FEATURES = 100

SAMPLES_DROPPED = define_diagnostic(
    "samples_dropped",
    "warning",
    "Excluded {count:#sample} with a missing value (missing='drop'): {names:names}.",
)
CANDIDATE_BLOCKED = define_diagnostic(
    "candidate_used_as_block",
    "warning",
    "The candidate {name!r} groups repeated samples and cannot be a fixed effect, so the model has it as "
    "block={name!r}. If its levels are subtypes of the primary rather than donors or batches, remove it.",
)
LENGTHS_CORRECTED = define_diagnostic(
    "lengths_corrected", "info", "Counts are corrected for the gene lengths in {key!r}"
)
SUMMARY_FEATURES = define_diagnostic(
    "summary_features_excluded", "info", "Excluded {names:names}: a total or a counter is not a {feature}"
)
DATA_TYPE_ASSUMED = define_diagnostic(
    "data_type_assumed",
    "info",
    "The columns are taken as genes. For cell types, set adata.uns['cell_counts'] = True",
)


class InputGroups(NamedTuple):
    """The groups that have a valid model, by label."""

    groups: dict[str, Group]
    skip_reasons: dict[str, str]
    """For every group, why it has no model, or an empty string."""
    messages: list[Message]
    """The diagnostics of the input as a whole, which have been reported."""
    roles: Roles
    """The roles after `resolve_candidate_roles`."""


def read_groups(
    adata: AnnData,
    roles: Roles,
    options: Options,
    checks: Sequence[Check] = (),
    *,
    needs_replicates: bool = False,
) -> InputGroups:
    """Build each group's model, pass it through the `checks`, and load its rows of the matrix.

    With `needs_replicates`, several pseudobulk rows of one sample are rejected as independent replicates.
    """
    rows = find_sample_rows(adata, options.layer, options.data_type)
    obs = adata.obs if len(rows) == adata.n_obs else adata.obs.iloc[rows]
    sizes = read_library_sizes(obs, options)
    roles = resolve_candidate_roles(obs, roles)
    if roles.blocks:
        roles = replace(roles, surrogates=roles.surrogates.union(find_stored_surrogates(adata)))
    builder = ModelBuilder(obs, roles)
    sample_columns = get_sample_columns(adata, roles.primary) if needs_replicates else []
    models, skip_reasons = _build_models(builder, options, checks, sample_columns)
    matrix, lengths, diagnostics = _load_matrix(adata, options, rows)
    if len(dropped := obs.index.delete(builder.rows)):
        diagnostics.append(SAMPLES_DROPPED(count=len(dropped), names=dropped))
    diagnostics += [CANDIDATE_BLOCKED(name=name) for name in roles.candidate_blocks]
    groups = {}
    for label, model in models.items():
        group_rows = rows[model.rows]
        values = np.ascontiguousarray(matrix if len(group_rows) == len(matrix) else matrix[group_rows])
        groups[label] = Group(
            label,
            replace(model, rows=group_rows),
            options,
            sample_names=obs.index.to_numpy()[model.rows],
            feature_names=adata.var_names,
            library_sizes=None if sizes is None else sizes[model.rows],
            genes=np.arange(adata.n_vars),
            raw_matrix=values if lengths is None else scale_to_mean_length(values, lengths[group_rows]),
        )
    messages = render_diagnostics(diagnostics, options.data_type.labels.noun)
    report_messages(messages)
    return InputGroups(groups, skip_reasons, messages, roles)


def prepare_group(group: Group, *, sorts_data: bool = True) -> Group:
    """Normalize and sort `group`, so that the order of the AnnData changes no result and no random draw."""
    group = group.sort_samples() if sorts_data else group
    if (libraries := find_technical_replicates(group)) is None:
        return group.normalize().sort_genes() if sorts_data else group.normalize()
    summed = sum_technical_replicates(group, libraries).sort_samples().normalize().sort_genes()
    _validate_exclusions(summed.model, group.options)
    first_rows = group.model.rows[np.unique(libraries, return_index=True)[1]]
    indices = np.argsort(summed.model.rows)[np.argsort(np.argsort(first_rows))]
    return replace(summed, unsummed=(group.normalize().sort_genes(), indices[libraries]))


def prepare_single_group(adata: AnnData, roles: Roles, options: Options) -> Group:
    """Return all samples of `adata` as one prepared group, for callers that store nothing."""
    return prepare_group(read_groups(adata, roles, options, needs_replicates=True).groups[UNGROUPED])


def report_skipped_groups(skip_reasons: Mapping[str, str]) -> None:
    """Warn of the groups that have a reason in `skip_reasons`. Raise `DesignError` if all have one."""
    labels_by_reason: dict[str, list[str]] = {}
    for label, reason in skip_reasons.items():
        labels_by_reason.setdefault(reason, []).append(label)
    lines = "\n".join(
        f"  {join_words(labels, 20)}: {reason}" for reason, labels in labels_by_reason.items() if reason
    )
    if "" not in labels_by_reason:
        raise DesignError(f"No group can be fitted.\n{lines}")
    if lines:
        warn(f"Some groups were skipped.\n{lines}")


def _validate_exclusions(model: Model, options: Options) -> None:
    if options.assume != "randomized":  # Randomization rules out confounding.
        validate_exclusions(model.excluded)


def _build_models(
    builder: ModelBuilder, options: Options, checks: Sequence[Check], sample_columns: list[str]
) -> tuple[dict[str, Model], dict[str, str]]:
    models = {}
    skip_reasons = dict.fromkeys(builder.groups, "")
    for label in builder.groups:
        try:
            model = builder.build_model(label)
            builder.require_independent_samples(model, sample_columns)
            for check in [_validate_exclusions, *checks]:
                check(model, options)
            models[label] = model
        except DesignError as error:
            if label == UNGROUPED:
                raise
            skip_reasons[label] = str(error)
    if not models:
        report_skipped_groups(skip_reasons)
    return models, skip_reasons


def _load_matrix(
    adata: AnnData, options: Options, rows: Integers
) -> tuple[np.ndarray, np.ndarray | None, list[Diagnostic]]:
    """Return the matrix with its summary features set to zero, any gene lengths, and the diagnostics."""
    matrix = read_expression(adata, options.layer, options.data_type, rows)
    lengths = None
    diagnostics = []
    if isinstance(options.lengths, str):
        lengths = read_lengths(adata, options.lengths, matrix, rows)
        diagnostics.append(LENGTHS_CORRECTED(key=options.lengths))
    is_undeclared = options.data_type.has_read_counts and "cell_counts" not in adata.uns
    if is_undeclared and adata.n_vars <= _MAX_AMBIGUOUS_FEATURES:
        diagnostics.append(DATA_TYPE_ASSUMED())
    if (is_summary := options.data_type.find_summary_features(adata.var_names)).any():
        diagnostics.append(SUMMARY_FEATURES(names=adata.var_names[is_summary]))
        matrix = matrix * ~is_summary
    return matrix, lengths, diagnostics
