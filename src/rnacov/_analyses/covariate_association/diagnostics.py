"""The diagnostics of `tl.covariate_association`."""

from rnacov._core.diagnostics import define_diagnostic

TERM_SUMMARY = define_diagnostic(
    "term_association",
    "info",
    "{term}: {proportion:.1%} of the median {feature}; nearest {component} (R² {r2:.2f}, p = {p_value:.2g})",
)
VARIANCE_COMPONENTS = define_diagnostic(
    "median_variance_components", "info", "Variance components of the median {feature}: {components:words}"
)
TERMS_EXCLUDED = define_diagnostic("columns_excluded", "warning", "Some columns were excluded. {reasons}.")
SATURATED = define_diagnostic(
    "columns_saturated",
    "warning",
    "Together the columns fit all {count} samples exactly, so only marginal proportions are defined. Name "
    "fewer columns to get the unique ones.",
)
REPLICATES_IGNORED = define_diagnostic(
    "technical_replicates_ignored",
    "warning",
    "Some samples are technical replicates: {libraries}. The p-values assume independence, and are too "
    "small. Name the library as block=.",
)
COMPONENTS_ALIASED = define_diagnostic(
    "variance_components_aliased",
    "warning",
    "There is no variance component for {names:names}, which is aliased with the blocks or earlier columns.",
)
SAMPLES_REPEATED = define_diagnostic(
    "samples_repeated",
    "warning",
    "Several rows come from one sample, but the p-values assume independence, and are too small for "
    "sample-level variables. Pass groupby= with the cell type column.",
)
SURROGATES_GROUPED = define_diagnostic(
    "surrogates_not_comparable",
    "warning",
    "The surrogate variables were estimated within each {groupby!r}, and are excluded. Pass "
    "groupby={groupby!r} to test them.",
)
SURROGATES_INCOMPLETE = define_diagnostic(
    "surrogates_incomplete", "warning", "The surrogate variables lack the dropped samples, and are excluded."
)
