"""The diagnostics of `tl.batch_genes`."""

from rnacov._core.diagnostics import define_diagnostic

BATCH_COMPONENTS = define_diagnostic(
    "batch_components",
    "info",
    "Batch components ({rule}): PC {numbers:words}, with {proportion:.1%} of the variance. "
    "The most distant batch is {cohort!r}",
)
BATCH_CONFOUNDED = define_diagnostic(
    "batch_confounded",
    "warning",
    "The batch {batch!r} and the outcome {outcome!r} are confounded: they share {overlap:.0%} of their "
    "variation (p = {p_value:.2g}). Ratios to batch {feature}s may remove the outcome's effect.",
)
# By the rule that selected the components.
FALLBACKS = {
    rule: define_diagnostic(f"batch_rule_{rule}", "warning", f"No principal component is pure batch. {text}")
    for rule, text in {
        "dominant": "Used those whose R² is over twice as large for the batch as for the outcome.",
        "lda": "Used those that best discriminate the batches, which may be noise.",
        "weak": "Used the first ones with a batch p-value under 0.5, which may be noise.",
        "none": "None is even weakly associated with the batch, so no {feature} was selected.",
    }.items()
}
