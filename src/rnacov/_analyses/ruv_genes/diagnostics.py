"""The diagnostics of `tl.ruv_genes`."""

from rnacov._core.diagnostics import define_diagnostic

UNWANTED_FACTORS = define_diagnostic(
    "unwanted_factors", "info", "{model}; {n_sv:#unwanted factor}, from {n_controls:#control feature}"
)
