"""Aligned surrogates: residual factors, plus their weighted components along the terms of the model."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from rnacov._analyses.surrogates.decomposition import validate_residual_rank
from rnacov._analyses.surrogates.estimate import SurrogateEstimate, Weighting, build_empty_estimate
from rnacov._analyses.surrogates.factor_weights import (
    compute_confounder_weights,
    compute_confounding_log_odds,
    compute_factor_weights,
    compute_group_specificity,
    compute_slope_excess,
)
from rnacov._analyses.surrogates.factors import FactorAnalysis
from rnacov._analyses.surrogates.pseudo_primaries import PseudoPrimaries
from rnacov._analyses.surrogates.slope_mixture import SlopeFit, StandardizedGenes, fit_slope_mixture
from rnacov._analyses.surrogates.whitening import WhitenedExpression
from rnacov._analyses.surrogates.within_blocks import extend_design, find_crossed_blocks
from rnacov._core.arrays import Floats
from rnacov._core.options import Assumption
from rnacov._design.model import Model
from rnacov._engines.projection import compute_column_basis, residualize


@dataclass(frozen=True)
class TermAlignment:
    """The slopes of all factors on one term."""

    basis: Floats
    genes: StandardizedGenes
    fit: SlopeFit
    components: Floats
    """Samples x factors: the part of each factor that lies along the term, at a weight of 1."""


class FactorAligner:
    """The residual factors of `model`, and their slopes on its terms. All arrays are whitened like `data`."""

    def __init__(self, data: WhitenedExpression, model: Model, n_requested: int) -> None:
        self.design = data.covariance.whiten(model.design)
        self._model = model
        primary_column_count = model.primary.df if model.primary else 0
        self._crossed = find_crossed_blocks(data.covariance, self.design, primary_column_count, n_requested)
        added = extend_design(self.design, self._crossed)[:, self.design.shape[1] :]
        if added.size:
            added = data.covariance.unwhiten(added)
        self.analysis = FactorAnalysis(data, np.column_stack([model.design, added]), n_requested)

    def build_pseudo_primaries(self, n_factors: int) -> PseudoPrimaries:
        factors = self.analysis.estimate_factors(n_factors)
        return PseudoPrimaries(self.analysis.data, self.design, factors, self._crossed)

    def align_term(self, pseudo_primaries: PseudoPrimaries, index: int) -> TermAlignment:
        """Fit the slopes on the term at `index` as a whole, so that its coding does not matter."""
        term = self._model.terms[index]
        stop = 1 + np.cumsum([term.df for term in self._model.terms])[index]
        indices = slice(stop - term.df, stop)
        others = np.delete(self.design, indices, axis=1)
        if term is self._model.primary:
            others = np.column_stack([others, self._crossed])
        columns = self.design[:, indices]
        basis = compute_column_basis(residualize(columns, others))
        genes = pseudo_primaries.standardize_genes(basis)
        fit = fit_slope_mixture(genes)
        return TermAlignment(basis, genes, fit, columns @ np.linalg.solve(basis.T @ columns, fit.slopes))


def estimate_aligned(
    aligner: FactorAligner, model: Model, n_sv: int, assume: Assumption | None
) -> SurrogateEstimate:
    """Estimate `n_sv` surrogates. A gene's weight is the probability that it has no direct effect."""
    analysis = aligner.analysis
    if n_sv == 0:
        return build_empty_estimate(analysis.data.values)
    validate_residual_rank(analysis.n_directions, n_sv, required=n_sv + 1)
    pseudo_primaries = aligner.build_pseudo_primaries(n_sv)
    factors = pseudo_primaries.factors
    gene_weights: Floats = np.ones(analysis.data.values.shape[1])
    for index in range(len(model.covariates)):
        term = aligner.align_term(pseudo_primaries, index)
        factors = factors + term.components * compute_confounder_weights(term.genes, term.fit)
        gene_weights = term.fit.null_probabilities
    if model.primary is None:
        return SurrogateEstimate(factors / np.linalg.norm(factors, axis=0), gene_weights)

    primary = aligner.align_term(pseudo_primaries, -1)
    log_odds = compute_confounding_log_odds(primary.genes, primary.fit)
    weights = confounder_weights = compute_confounder_weights(primary.genes, primary.fit)
    if assume != "confounded":
        specificity = compute_group_specificity(primary.basis, pseudo_primaries.factors, analysis.design)
        assumed_log_odds = -np.inf if assume == "randomized" else log_odds
        weights = compute_factor_weights(primary.genes, primary.fit, assumed_log_odds, specificity)
    surrogates = factors + primary.components * weights
    weighting = Weighting(
        weights=weights,
        slope_excess=compute_slope_excess(primary.genes, primary.fit),
        dispersions=primary.fit.dispersions * primary.genes.residual_df,
        confounding_probability=float(expit(log_odds)),
        confounders=factors + primary.components * confounder_weights,
        confounder_weights=confounder_weights,
    )
    return SurrogateEstimate(
        surrogates / np.linalg.norm(surrogates, axis=0), primary.fit.null_probabilities, weighting
    )
