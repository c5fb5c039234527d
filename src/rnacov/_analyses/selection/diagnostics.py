"""The diagnostics of a covariate selection."""

from rnacov._core.diagnostics import define_diagnostic

CANDIDATES = define_diagnostic("candidates", "info", "Candidates: {terms:words}")
SELECTED = define_diagnostic(
    "candidates_selected", "info", "Kept {count} of {total} candidates ({n_replicates} replicates): {terms}"
)
TIES = define_diagnostic("selection_ties", "info", "The selection of {terms:names} may depend on the seed")
EXCLUDED = define_diagnostic("candidates_excluded", "info", "Excluded {terms:words}: {reason}")
CONFOUNDER_EXCLUDED = define_diagnostic(
    "confounder_excluded",
    "warning",
    "The candidate {term!r} was excluded ({reason}) although it is associated with the primary, so "
    "confounding may remain. If it identifies repeated measures, pass it as block=.",
)
SELECTED_MODEL = define_diagnostic("selected_model", "info", "{model}")
