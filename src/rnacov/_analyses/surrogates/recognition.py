"""Mark the terms that are surrogate variables, so that every test accounts for their estimation error."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, combinations

import numpy as np

from rnacov._analyses.surrogates.aligned import FactorAligner
from rnacov._analyses.surrogates.registry import METHODS
from rnacov._analyses.surrogates.whitening import WhitenedExpression, remove_depth_effects
from rnacov._core.arrays import Floats
from rnacov._core.group import Group
from rnacov._design.model import Model
from rnacov._design.terms import StoredSurrogate, Term
from rnacov._engines.projection import compute_column_basis, residualize, sum_column_squares

# The largest relative distance of a column from the recomputed factors.
_SPAN_TOLERANCE = 1e-4


def mark_surrogate_terms(group: Group, stored: Mapping[str, StoredSurrogate]) -> Model:
    """Return the model of `group` with its surrogate variables marked.

    `stored` has each column that the manifest records. Any other covariate is a surrogate only
    if estimating the latent factors again reproduces it.
    """
    subsets = [
        terms
        for terms in _list_possible_copies(group.model)
        if any(term.name not in stored for term in terms)
    ]
    surrogates = next(filter(None, (_reproduce_surrogates(group, terms) for terms in subsets)), {})
    surrogates |= stored

    def mark_term(term: Term) -> Term:
        if term.name not in surrogates:
            return term
        surrogate = surrogates[term.name]
        is_aligned = METHODS[surrogate.method].is_aligned
        weight = surrogate.get_weight(group.label)
        return replace(term, kind="surrogate", is_aligned=is_aligned, weight=weight)

    covariates = tuple(map(mark_term, group.model.covariates))
    return replace(
        group.model, covariates=covariates, candidates=tuple(map(mark_term, group.model.candidates))
    )


def _list_possible_copies(model: Model) -> list[Sequence[Term]]:
    """Return the sets of covariates that may be surrogates, largest first."""
    # An exact copy keeps the norm of 1, so other covariates need no refit. The norm itself proves nothing.
    scale = len(model.rows) ** -0.5
    terms = [
        term
        for term in model.covariates
        if term.scales is not None and np.allclose(term.scales, scale, rtol=1e-4)
    ]
    # Principal components have that norm too. Exclude orthogonal sets, and then each term in turn.
    oblique = [
        term
        for term in terms
        if not any(np.allclose(term.basis.T @ other.basis, 0, atol=1e-3) for other in terms)
    ]
    subsets = chain([terms, oblique], combinations(oblique, max(len(oblique) - 1, 0)))
    return list({tuple(term.name for term in subset): subset for subset in subsets}.values())


def _reproduce_surrogates(group: Group, terms: Sequence[Term]) -> dict[str, StoredSurrogate]:
    """Return `terms` by name if they are the aligned surrogates of `group`, given its other covariates."""
    measured = group.model.drop_covariates([term.name for term in terms])
    data = WhitenedExpression.from_fit(remove_depth_effects(group).fit_weights(measured))
    columns = data.covariance.whiten(np.hstack([term.columns for term in terms]))
    aligner = FactorAligner(data, measured, columns.shape[1])
    analysis = aligner.analysis
    basis = compute_column_basis(residualize(columns, aligner.design))
    for count in analysis.count.n_sv, min(columns.shape[1], analysis.n_directions):
        if count and np.linalg.norm(residualize(basis, analysis.estimate_factors(count))) < _SPAN_TOLERANCE:
            weights = _recover_weights(aligner, measured, columns, count)
            by_term = np.split(weights, np.cumsum([term.df for term in terms[:-1]], dtype=int))
            return {
                term.name: StoredSurrogate("aligned", {group.label: weight})
                for term, weight in zip(terms, by_term, strict=True)
            }
    return {}


def _recover_weights(aligner: FactorAligner, model: Model, columns: Floats, n_factors: int) -> Floats:
    """Return the fraction of its factor's slope on the primary that each whitened column contains."""
    if model.primary is None:
        return np.ones(columns.shape[1])
    pseudo_primaries = aligner.build_pseudo_primaries(n_factors)
    primary = aligner.align_term(pseudo_primaries, -1)
    slopes = primary.fit.slopes @ pseudo_primaries.factors.T @ columns
    squares = sum_column_squares(slopes)
    weights = np.sum(primary.basis.T @ columns * slopes, axis=0) / np.where(squares > 0, squares, 1)
    return np.clip(weights, 0, 1)
