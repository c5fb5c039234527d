"""The diagnostics of `tl.shared_effects`."""

from rnacov._core.diagnostics import define_diagnostic

UNITS = define_diagnostic(
    "pooled_units", "info", "{groups:#group}, of {units:#independent unit} ({columns:names})"
)
POOLED_DISCOVERIES = define_diagnostic(
    "pooled_discoveries",
    "info",
    "{pooled:#feature} with a pooled effect and {heterogeneous:,} with heterogeneity, at an FDR of {fdr}",
)
CROSSED_BLOCKS = define_diagnostic(
    "crossed_units",
    "info",
    "{blocks:names} is crossed with {columns:names}, so each test takes the larger p-value",
)
CONTRASTS_EXCLUDED = define_diagnostic(
    "contrasts_not_pooled", "warning", "Excluded {names:names}, which only one group could test."
)
NO_SHARED_UNITS = define_diagnostic(
    "groups_independent",
    "warning",
    "No value of {columns:names} is in two groups, so the groups count as independent. If they have the same "
    "donors, the pooled p-values are too small: pass sample= with the donor column.",
)
