"""The diagnostics of the final model and its tests."""

from collections.abc import Iterator, Mapping

import numpy as np

from rnacov._core.arrays import Floats
from rnacov._core.diagnostics import Diagnostic, define_diagnostic
from rnacov._core.group import Group
from rnacov._design.formula import get_formula_variables
from rnacov._design.inflation import find_inflating_covariates
from rnacov._design.model import Model
from rnacov._design.random_slopes import MIN_SLOPE_DF
from rnacov._engines.depth_bias import correct_library_sizes, has_depth_bias

# Above this, the covariates explain 90% of the primary's variance.
MAX_INFLATION = 10
MIN_RELIABLE_DF = 4
MIN_P_VALUE_COUNT = 500

MODEL = define_diagnostic("model", "info", "{model}")
FITTED_MODEL = define_diagnostic("fitted_model", "info", "{model}; {df} residual df; engine {engine}")
CORRELATION = define_diagnostic(
    "block_correlation", "info", "Correlation within blocks: {value:.3f} ({block})"
)
INFLATION = define_diagnostic(
    "variance_inflation", "info", "Adjusting inflates the variance of the primary {inflation:.2f} times"
)
DISCOVERIES = define_diagnostic("discoveries", "info", "{count:#feature} at adj_p_value <= {fdr}")
VARIANT_DISCOVERIES = define_diagnostic(
    "discoveries_by_variant",
    "info",
    DISCOVERIES.format_string + "; {plain:,} in the plain model; {strict:,} by adj_p_value_strict",
)
_DEPTH_BIAS = (
    "Library sizes range from {smallest:,.0f} to {largest:,.0f} and are associated with the primary, so voom "
    "would report weakly expressed {feature}s as changed."
)
COUNT_MODEL_SELECTED = define_diagnostic(
    "count_model_selected", "info", _DEPTH_BIAS + " The negative binomial test was used instead."
)
SIZES_CORRECTED = define_diagnostic(
    "sparse_library_sizes", "info", "Sizes re-estimated for {count:#sample} with many zeros"
)
VOOM_DEPTH_BIAS = define_diagnostic(
    "voom_depth_bias", "warning", _DEPTH_BIAS + " Remove engine='voom' to use the negative binomial test."
)
FEW_RESIDUAL_DF = define_diagnostic(
    "few_residual_df",
    "warning",
    "With {df} residual df, only large changes can be detected, and one sample can determine the result.",
)
LARGE_P_VALUES = define_diagnostic(
    "excess_large_p_values",
    "warning",
    "{proportion:.0%} of the p-values exceed 0.75, more than the 25% expected without any effect. The model "
    "may lack a batch or a pairing, or a sample may be an outlier. Real changes are then missed.",
)
CONTRAST_SKIPPED = define_diagnostic("contrast_skipped", "warning", "The contrast was skipped. {reason}")
HIGH_INFLATION = define_diagnostic(
    "high_variance_inflation",
    "warning",
    "The primary is nearly collinear with {terms:names}: adjusting inflates its variance {inflation:.0f} "
    "times. Real effects will be missed, and without the terms their effects are attributed to the primary.",
)
INTERACTION = define_diagnostic(
    "primary_interaction",
    "info",
    "The covariate {terms:names} is an interaction with the primary, so the test is of the primary's effect "
    "averaged over the samples' values of the other variable.",
)
FEW_SLOPE_DF = define_diagnostic(
    "few_random_slope_df",
    "warning",
    "The random slope {name!r} has {df} df, too few to show that an effect holds in other levels of the "
    "block. To test the effect in these levels alone, move the block to covariates.",
)


def diagnose_model(
    model: Model, engine: str, inflation: float, correlations: Mapping[str, float]
) -> Iterator[Diagnostic]:
    """Yield the diagnostics of `model`, given its variance `inflation` and the `correlations` by block."""
    yield FITTED_MODEL(model=str(model), df=model.residual_df, engine=engine)
    for block, correlation in correlations.items():
        yield CORRELATION(block=block, value=correlation)
    if model.covariates:
        yield INFLATION(inflation=inflation)
    if model.residual_df < MIN_RELIABLE_DF:
        yield FEW_RESIDUAL_DF(df=model.residual_df)
    yield from (FEW_SLOPE_DF(name=name, df=df) for name, df in model.slope_df.items() if df < MIN_SLOPE_DF)
    if inflation > MAX_INFLATION:
        yield HIGH_INFLATION(terms=find_inflating_covariates(model), inflation=inflation)
    if interactions := _find_primary_interactions(model):
        yield INTERACTION(terms=interactions)
    for hypothesis in model.hypotheses:
        if hypothesis.rows is None:
            yield CONTRAST_SKIPPED(contrast=hypothesis.label, reason=hypothesis.reason)


def diagnose_depth(group: Group) -> Iterator[Diagnostic]:
    """Yield the consequences of depth bias in `group` for the engine that its options select."""
    sizes = group.library_sizes
    if sizes is None or not has_depth_bias(group):
        return
    if group.options.engine == "voom":
        yield VOOM_DEPTH_BIAS(smallest=sizes.min(), largest=sizes.max())
        return
    if group.options.engine is None:
        yield COUNT_MODEL_SELECTED(smallest=sizes.min(), largest=sizes.max())
    if count := int(np.sum(correct_library_sizes(group) != sizes)):
        yield SIZES_CORRECTED(count=count)


def diagnose_p_values(p_values: Floats, contrast: str) -> Iterator[Diagnostic]:
    """Yield a diagnostic if over a third of `p_values` exceed 0.75."""
    p_values = p_values[p_values < 1]  # A gene without reads in the compared samples has exactly 1.
    if len(p_values) >= MIN_P_VALUE_COUNT and (proportion := np.mean(p_values > 0.75)) > 1 / 3:
        yield LARGE_P_VALUES(contrast=contrast, proportion=proportion)


def _find_primary_interactions(model: Model) -> list[str]:
    """Return the covariates that are interactions of the primary with other variables."""
    primary = model.primary
    assert primary is not None
    variables = set(get_formula_variables(primary.name)) if primary.kind == "formula" else {primary.name}
    return [
        term.name
        for term in model.covariates
        if primary.name in term.margins
        and ":" in term.name
        and variables < set(get_formula_variables(term.name))
    ]
