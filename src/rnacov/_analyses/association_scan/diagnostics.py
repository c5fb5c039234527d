"""The diagnostics of `tl.association_scan`."""

from rnacov._core.diagnostics import define_diagnostic

SCAN_SUMMARY = define_diagnostic(
    "scan_summary",
    "info",
    "{model}; {df} residual df with a marker; {n_markers:,} of {total:#marker} tested; "
    "{n_pairs:,} of {n_tests:#pair} under the threshold",
)
CIS_GENES = define_diagnostic("cis_genes", "info", "{count:#feature} with a marker in the cis window")
MARKERS_ALIASED = define_diagnostic(
    "markers_aliased",
    "warning",
    "The markers {names:names} are aliased with the covariates, and were not tested. Remove the covariate to "
    "test them.",
)
PAIRS_TRUNCATED = define_diagnostic(
    "pairs_truncated",
    "warning",
    "{n_pairs:,} pairs are under the threshold, and only the strongest {n_pairs_kept:,} were kept, up to "
    "p = {p_value:.3g}. Lower p_threshold or raise max_pairs. The other tables are complete.",
)
