"""The two steps of `tl.shared_effects`: one within each group, and one across the groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.stats import false_discovery_control

from rnacov._analyses.shared_effects.combinations import GroupErrors
from rnacov._analyses.shared_effects.comparisons import compare_groups
from rnacov._analyses.shared_effects.unit_errors import UnitErrors, compute_unit_errors
from rnacov._core.arrays import Floats, Integers
from rnacov._core.group import Group
from rnacov._core.schema import Columns
from rnacov._design.model import Model
from rnacov._engines.moderation import moderate_variances
from rnacov._engines.voom.weights import LinearFit

# The name of each statistic of a one-vs-rest comparison.
_DIFFERENCE_NAMES = {"log_fc": "difference", "se": "difference_se", "p_value": "difference_p_value"}


@dataclass(frozen=True)
class GroupEffect:
    """One contrast in one group. `genes` are indices into the AnnData, and `table` has their tests."""

    genes: Integers
    table: Columns
    estimates: Floats
    errors: list[UnitErrors]
    """The errors of `estimates`, for each definition of the units."""


@dataclass(frozen=True)
class PooledEffects:
    """One contrast across the groups, for all genes of the AnnData."""

    overall: Columns
    by_group: dict[str, Columns]


def estimate_group_effects(
    group: Group, model: Model, fit: LinearFit, tables: Mapping[str, Columns], unit_codes: Sequence[Integers]
) -> dict[str, GroupEffect]:
    """Estimate each signed contrast. Each of `unit_codes` assigns all rows of the AnnData to units."""
    effects = {}
    for hypothesis in model.hypotheses:
        if hypothesis.rows is not None and not hypothesis.is_joint:
            table = tables[hypothesis.label]
            contrast = model.pad_contrasts(hypothesis.rows)[0]
            errors = [
                _compute_scaled_errors(model, fit, contrast, table["se"], units) for units in unit_codes
            ]
            estimates = _compute_linear_estimates(model, fit, contrast, table["log_fc"])
            effects[hypothesis.label] = GroupEffect(group.genes, table, estimates, errors)
    return effects


def pool_effects(effects: Mapping[str, GroupEffect], n_genes: int, min_log_fc: float) -> PooledEffects:
    """Pool the `effects` of one contrast. Over the unit definitions, the largest p-value is kept."""
    indices = np.full((n_genes, len(effects)), -1)
    estimates = np.zeros(indices.shape)
    # A gene that only one group tested keeps that test.
    single = {name: np.full(n_genes, np.nan) for name in _DIFFERENCE_NAMES}
    for column, effect in enumerate(effects.values()):
        indices[effect.genes, column] = np.arange(len(effect.genes))
        estimates[effect.genes, column] = effect.estimates
        for name, values in single.items():
            values[effect.genes] = effect.table[name]
    by_units = zip(*(effect.errors for effect in effects.values()), strict=True)
    comparisons = [compare_groups(GroupErrors(errors, indices), estimates, min_log_fc) for errors in by_units]
    pooled = _merge_tables([comparison.pooled for comparison in comparisons])
    one_vs_rest = _merge_tables([comparison.one_vs_rest for comparison in comparisons])
    heterogeneity = reduce(_take_larger, [comparison.heterogeneity_p_values for comparison in comparisons])

    n_groups = np.sum(indices >= 0, axis=1)
    overall: Columns = {"n_groups": n_groups.astype(float)}
    overall |= {name: np.where(n_groups == 1, values, pooled[name]) for name, values in single.items()}
    overall["adj_p_value"] = _adjust_p_values(overall["p_value"])
    overall["heterogeneity_p_value"] = heterogeneity
    overall["heterogeneity_adj_p_value"] = _adjust_p_values(heterogeneity)
    by_group = {}
    for column, label in enumerate(effects):
        table = {stored: one_vs_rest[name][:, column] for name, stored in _DIFFERENCE_NAMES.items()}
        by_group[label] = table | {"difference_adj_p_value": _adjust_p_values(table["difference_p_value"])}
    return PooledEffects(overall, by_group)


def _merge_tables(tables: Sequence[Columns]) -> Columns:
    """Return the common estimates of `tables`, with the largest standard errors and p-values."""
    return tables[0] | {
        name: reduce(_take_larger, [table[name] for table in tables]) for name in ("se", "p_value")
    }


def _take_larger(first: Floats, second: Floats) -> Floats:
    """Return the elementwise maximum, or `first` where either is NaN."""
    return np.where(second > first, second, first)


def _compute_scaled_errors(
    model: Model, fit: LinearFit, contrast: Floats, se: Floats, units: Integers
) -> UnitErrors:
    """Return the errors of `contrast` by unit, on the scale of the group's standard errors `se`."""
    errors = compute_unit_errors(fit, contrast, units[model.rows], units.max() + 1)
    variances = se**2 / errors.variances
    inflation = np.ones(len(variances))
    # Aligned surrogates were fitted to these residuals, and `se` corrects for that. With blocks, `se` also
    # includes the between-block variance that the units measure, so only the median correction is applied.
    if model.is_aligned.any() and not model.blocks:
        rss = fit.estimate_contrasts(contrast[None]).rss
        moderated = moderate_variances(rss / model.residual_df, model.residual_df)
        inflation = np.maximum(variances / moderated.variances, 1)
    return errors.rescale(float(np.median(variances / inflation)), inflation)


def _compute_linear_estimates(model: Model, fit: LinearFit, contrast: Floats, log_fc: Floats) -> Floats:
    """Return `log_fc` under the consensus correlation. A per-gene one adds error that no unit measures."""
    if model.is_aligned.any():  # These tests already use the consensus correlation.
        return log_fc
    # A gene with no reads in the compared samples was set to zero.
    return np.where(log_fc == 0, 0, fit.estimate_contrasts(contrast[None]).estimates[0])


def _adjust_p_values(p_values: Floats) -> Floats:
    adjusted = p_values.copy()
    if (is_tested := ~np.isnan(p_values)).any():
        adjusted[is_tested] = false_discovery_control(p_values[is_tested])
    return adjusted
