"""The diagnostics that compare the model variants of a strategy."""

from rnacov._core.diagnostics import define_diagnostic

DISCOVERIES_REMOVED = define_diagnostic(
    "adjustment_removed_discoveries",
    "warning",
    "Adjustment removed {n_lost:,} of the {total:,} discoveries of the plain model, mostly due to {term!r}, "
    "which is most extreme in the samples {samples}. If it is a confounder, they were false. If it is a "
    "mediator, or those samples are mislabelled, they were true: see adj_p_value_plain, or pass "
    "assume='randomized' to the default strategy.",
)
DISCOVERIES_CREATED = define_diagnostic(
    "adjustment_created_discoveries",
    "info",
    "{n_created:,} of the {total:,} discoveries have no association in the plain model (p > {level} or the "
    "opposite sign), so they depend on the adjustment.",
)
_MEDIATORS = (
    "If they are batch effects, {n_lost:,} of the {total:,} discoveries are not significant; pass "
    "assume='confounded' to adjust for them."
)
MEDIATED_DISCOVERIES = define_diagnostic(
    "discoveries_depend_on_mediators", "info", f"Latent factors were treated as mediators. {_MEDIATORS}"
)
AMBIGUOUS_FACTORS = define_diagnostic(
    "ambiguous_latent_factors",
    "warning",
    f"The data do not show whether the latent factors are confounders or mediators. {_MEDIATORS} If the "
    "primary was assigned at random, pass assume='randomized'.",
)
