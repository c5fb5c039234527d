from collections.abc import Sequence

import numpy as np
from anndata import AnnData

from rnacov._analyses.differential.log_scale import refit_on_log_scale
from rnacov._analyses.differential.step import FDR, count_significant_genes, validate_tests
from rnacov._analyses.shared_effects import diagnostics, step
from rnacov._analyses.shared_effects.schema import NAME
from rnacov._analyses.shared_effects.units import has_shared_units, select_units
from rnacov._core.arrays import Integers
from rnacov._core.diagnostics import Diagnostic, render_diagnostics
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import DesignError, InputError
from rnacov._core.formatting import format_names
from rnacov._core.group import Group
from rnacov._core.messages import report_messages
from rnacov._core.parallel import map_tasks, use_cores
from rnacov._core.preparation import prepare_group, read_groups
from rnacov._core.storage.manifest import Slot, validate_writable
from rnacov._core.storage.pseudobulk_metadata import get_sample_columns
from rnacov._core.storage.records import is_grouped, select_groups
from rnacov._core.storage.staleness import validate_reproduced
from rnacov._core.storage.stored_analysis import StoredAnalysis
from rnacov._design.columns import read_factor, require_complete
from rnacov._design.roles import Names, to_name_tuple
from rnacov.tl._shared_effects_storage import write_shared_effects
from rnacov.tl._stored_fit import StoredFit, load_stored_fit


@add_parameter_docs
def shared_effects(
    adata: AnnData, *, sample: Names = None, n_jobs: int | None = None, key: str | None = None
) -> None:
    """Pool each gene's effect over the groups, such as cell types, and test whether the groups differ in it.

    The pooled effect is the mean of the log fold changes of the groups that tested the gene, weighted by
    their precision. One group with a strong effect can make it significant, so read it together with the
    test of heterogeneity. Each group is also compared with the same mean of the others.

    Groups with the same donors are not independent. The correlation of their errors is estimated for each
    gene, from the residuals of the stored models.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.analyze` or :func:`rnacov.tl.differential_expression` with `groupby`, and with
        the same genes.
    sample
        Names the column of `obs`, or several together, whose value is the same in all rows that come from
        one sample or donor. The default is the `sample` of :func:`rnacov.pp.pseudobulk`, or decoupler's
        `sample_col`. The `block` of the analysis is allowed for as well.
    {n_jobs, key}

    Returns
    -------
    `varm["shared_effects_0"]`, ...
        A table for each contrast, which :func:`rnacov.get.shared_effects` reads. F tests have no sign, and
        are excluded.
    `uns["shared_effects"]`
        The parameters, and the table of `contrasts`. With `key`, all is written under that prefix too. The
        analysis itself is not changed.

    Examples
    --------
    >>> cells = rc.datasets.simulated_cells(n_genes=300)
    >>> bulk = rc.pp.pseudobulk(cells, ["donor", "condition"], groupby="cell_type")
    >>> rc.tl.differential_expression(bulk, "condition", block="donor", groupby="cell_type")
    >>> rc.tl.shared_effects(bulk)
    >>> differing = rc.get.shared_effects(bulk).query("heterogeneity_adj_p_value <= 0.05")
    """
    analysis = StoredAnalysis(adata, key)
    contrasts, notes = _select_contrasts(analysis)
    sample_columns = _resolve_sample_columns(adata, sample)
    stored = load_stored_fit(analysis, n_jobs)
    validate_writable(adata, [Slot("uns", stored.options.prefix_key(NAME))])
    with use_cores(n_jobs):
        groups = _load_groups(analysis, stored)
        unit_codes, unit_columns, unit_notes = _read_units(adata, sample_columns, stored.roles.blocks, groups)
        pooled = _pool_contrasts(stored, groups, unit_codes, contrasts)
    notes += unit_notes
    notes += [_summarize_contrast(name, effects, unit_columns) for name, effects in pooled.items()]
    messages = render_diagnostics(notes, stored.options.data_type.labels.noun)
    report_messages(messages)
    params = {"sample": sample_columns, "unit": unit_columns, "groupby": stored.roles.groupby}
    write_shared_effects(analysis, pooled, params, messages)


def _select_contrasts(analysis: StoredAnalysis) -> tuple[list[str], list[Diagnostic]]:
    """Return the signed contrasts that at least two groups tested, and a diagnostic for the others."""
    if not is_grouped(analysis.record):
        raise InputError(
            "This analysis has no groups to compare. Run it with groupby=, such as the cell type."
        )
    tests = analysis.record["tests"]
    signed = list(tests["contrast"][(tests["status"] == "ok") & (tests["test"] == "t")])
    if not signed:
        raise InputError(
            "This analysis has only an F test, which has no effect to pool. Test single comparisons, with "
            "contrasts= or a numeric primary."
        )
    shared = [contrast for contrast in dict.fromkeys(signed) if signed.count(contrast) > 1]
    if not shared:
        raise DesignError("No contrast was tested in two groups, so none can be compared. See pl.groups.")
    excluded = [contrast for contrast in signed if contrast not in shared]
    return shared, [diagnostics.CONTRASTS_EXCLUDED(names=excluded)] if excluded else []


def _resolve_sample_columns(adata: AnnData, sample: Names) -> list[str]:
    if columns := list(to_name_tuple(sample, "sample")):
        return columns
    if not (columns := [str(name) for name in get_sample_columns(adata)]):
        raise InputError(
            "Pass sample= with the column of obs that identifies each row's sample or donor. If no two rows "
            "share one, name a column that differs in every row."
        )
    if missing := [name for name in columns if name not in adata.obs]:
        raise InputError(f"The sample columns {format_names(missing)} are no longer in obs. Pass sample=.")
    return columns


def _load_groups(analysis: StoredAnalysis, stored: StoredFit) -> list[Group]:
    groups = read_groups(analysis.adata, stored.roles, stored.options, [validate_tests]).groups
    labels = select_groups(analysis.record, None)
    validate_reproduced("a column of obs", [label for label in labels if label in groups], labels)
    return [groups[label] for label in labels]


def _read_units(
    adata: AnnData, sample_columns: list[str], block_columns: Sequence[str], groups: Sequence[Group]
) -> tuple[list[Integers], list[str], list[Diagnostic]]:
    """Return the codes of the units and of crossed blocks, the units' columns, and diagnostics."""
    models = [group.model for group in groups]
    rows = np.concatenate([model.rows for model in models])
    blocks = {name: _encode_labels(adata, [name], rows) for name in block_columns}
    units, enclosing, crossed = select_units(_encode_labels(adata, sample_columns, rows), blocks, models)
    columns = enclosing[-1:] or sample_columns
    notes = [diagnostics.UNITS(groups=len(groups), units=units.max() + 1, columns=columns)]
    if not has_shared_units(units, models):
        notes.append(diagnostics.NO_SHARED_UNITS(columns=columns))
    if crossed:
        notes.append(diagnostics.CROSSED_BLOCKS(blocks=crossed, columns=columns))
    return [units, *(blocks[name] for name in crossed)], columns, notes


def _encode_labels(adata: AnnData, names: Sequence[str], rows: Integers) -> Integers:
    """Return a code for each combination of the columns `names` in `rows`, and 0 in other rows."""
    columns = [read_factor(adata.obs, name) for name in names]
    for column in columns:
        require_complete(column, rows, adata.obs_names)
    codes = np.zeros(adata.n_obs, np.intp)
    labels = [column.values[rows] for column in columns]
    codes[rows] = np.unique(labels, axis=1, return_inverse=True)[1].ravel()
    return codes


def _pool_contrasts(
    stored: StoredFit, groups: Sequence[Group], unit_codes: Sequence[Integers], contrasts: list[str]
) -> dict[str, step.PooledEffects]:
    def refit_group(group: Group) -> dict[str, step.GroupEffect]:
        group = prepare_group(group)
        model, fit, tables = refit_on_log_scale(group, *stored.refit_model(group))
        return step.estimate_group_effects(group, model, fit, tables, unit_codes)

    by_contrast: dict[str, dict[str, step.GroupEffect]] = {contrast: {} for contrast in contrasts}
    for group, effects in zip(groups, map_tasks(refit_group, groups, label="Groups"), strict=True):
        for contrast in effects.keys() & by_contrast.keys():
            by_contrast[contrast][group.label] = effects[contrast]
    n_genes = len(groups[0].feature_names)
    return {
        name: step.pool_effects(effects, n_genes, stored.options.min_log_fc)
        for name, effects in by_contrast.items()
    }


def _summarize_contrast(contrast: str, effects: step.PooledEffects, unit_columns: list[str]) -> Diagnostic:
    """Count the discoveries. Raise `DesignError` if the units are not replicated."""
    is_pooled = effects.overall["n_groups"] > 1
    if is_pooled.any() and np.isnan(effects.overall["p_value"][is_pooled]).all():
        raise DesignError(
            f"{contrast!r} compares single values of {format_names(unit_columns)}, so their variance cannot "
            "be estimated. Check that sample= names the samples or donors, or omit this contrast."
        )
    pooled = count_significant_genes(effects.overall)
    heterogeneous = count_significant_genes(effects.overall, "heterogeneity_adj_p_value")
    return diagnostics.POOLED_DISCOVERIES(
        contrast=contrast, pooled=pooled, heterogeneous=heterogeneous, fdr=FDR
    )
