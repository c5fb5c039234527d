"""Selection in the joint strategy, which adjusts for latent factors and retains significant confounders."""

from dataclasses import replace

import numpy as np

from rnacov._analyses.differential.step import run_differential_tests
from rnacov._analyses.selection.latent_adjusted_scorer import LatentAdjustedScorer
from rnacov._analyses.selection.search import BackwardSearch, count_available_df
from rnacov._analyses.selection.step import (
    add_all_candidates,
    add_selected_candidates,
    build_empty_selection,
    build_selection_result,
    get_correlation_design,
    run_replicates,
)
from rnacov._analyses.surrogates.factors import FactorAnalysis
from rnacov._analyses.surrogates.whitening import WhitenedExpression
from rnacov._core.group import Group
from rnacov._core.result import Result
from rnacov._design.aliasing import are_independent
from rnacov._design.blocks import has_block_replicates
from rnacov._design.candidates import is_associated_with_primary
from rnacov._design.contrasts import Hypothesis
from rnacov._design.model import Model
from rnacov._design.terms import Term


def select_terms_jointly(group: Group, model: Model, *, exact: bool = False) -> Result:
    """Select among the candidates of `model`, given latent factors. `exact` disables approximations."""
    if not model.candidates:
        return build_empty_selection(group, model)
    options = group.options
    data = WhitenedExpression.from_fit(group.fit_selection_weights(get_correlation_design(model)))
    n_factors = _count_latent_factors(group, model, data)
    analysis = FactorAnalysis(data, model.design, options.requested_surrogate_count)
    scorer = LatentAdjustedScorer(analysis, n_factors, [term.columns for term in model.candidates])
    exact = exact or options.is_replay
    search = BackwardSearch(scorer, model.design, options.n_pseudo, n_factors=n_factors, exact=exact)
    selection, replicates = run_replicates(group, model, search, is_conservative=True)
    level = options.fsr / len(model.candidates)
    # Test each given the terms selected so far, so that not all proxies of one confounder are selected.
    for index in search.plain.order[::-1]:
        if selection.selected[index]:
            continue
        current = add_selected_candidates(model, selection)
        if _is_significant_confounder(group, current, model.candidates[index], level):
            selection.selected[index] = True
            selection.frequencies[index] = 1
    return build_selection_result(group, model, search.plain, selection, replicates)


def _count_latent_factors(group: Group, model: Model, data: WhitenedExpression) -> int:
    """Count the latent factors given all candidates, limited to the df that the pseudo-variables leave."""
    options = group.options
    full = add_all_candidates(model)
    if full is None or (available_df := count_available_df(full.design) - options.n_pseudo) <= 0:
        return 0
    analysis = FactorAnalysis(data, full.design, options.requested_surrogate_count)
    n_factors = analysis.count.n_sv if isinstance(options.n_sv, str) else options.n_sv
    return max(min(n_factors, available_df, analysis.n_directions - options.n_pseudo), 0)


def _is_significant_confounder(group: Group, model: Model, term: Term, level: float) -> bool:
    """Return True if `term` is associated with the primary and affects a gene, at family-wise `level`."""
    if model.primary is None or not is_associated_with_primary(term, model.primary):
        return False
    is_aliased = not are_independent([*model.terms, term], len(model.rows))
    if is_aliased or term.df > count_available_df(model.design):
        return False
    any_effect = Hypothesis(term.name, np.eye(term.df), is_joint=True)
    swapped = replace(model, primary=term, covariates=tuple(model.terms), hypotheses=(any_effect,))
    if not has_block_replicates(swapped) or not has_block_replicates(model.add_covariates([term])):
        return False
    # The options of the final test do not apply to this test.
    plain = replace(group, options=replace(group.options, min_log_fc=0.0, robust=False))
    fit = group.fit_selection_weights(swapped.design, swapped)
    p_values = run_differential_tests(plain, swapped, fit).tests[term.name]["p_value"]
    # The Bonferroni bound holds the type I error at `level`.
    return bool(np.any(p_values * np.count_nonzero(~np.isnan(p_values)) <= level))
