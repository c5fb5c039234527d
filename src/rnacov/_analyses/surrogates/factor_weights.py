"""The weight of each latent factor: the fraction of its slope that is removed as confounding.

docs/factor-weights.md gives the equations.
"""

import numpy as np
from scipy.special import expit, fdtrc

from rnacov._analyses.surrogates.slope_mixture import SlopeFit, StandardizedGenes
from rnacov._core.arrays import Floats
from rnacov._engines.projection import residualize, sum_column_squares

# A gene is evidence of a direct effect as far as its p-value is below this.
DIRECT_P_VALUE = 1e-3
# With slopes of chance size, this much evidence per gene makes confounding and mediation equally likely.
DIRECT_MIDPOINT = 0.0035
# The odds of confounding rise with this power of the evidence.
DIRECT_EXPONENT = 4
# Beside mediators, a factor with no slope has weight 1/2 at this many times the variance of the effects.
VARIANCE_RATIO = 1.5
# The weight of a factor with no slope is 1 minus this power of the group specificity.
SPECIFICITY_EXPONENT = 10
# Weights within this distance of 0 or 1 become 0 or 1, and those between are rescaled linearly.
WEIGHT_MARGIN = 0.1


def compute_factor_weights(
    genes: StandardizedGenes, fit: SlopeFit, log_odds: float, specificity: float
) -> Floats:
    """Return a weight from 0 to 1 for each factor, given the `log_odds` of confounding."""
    excess = compute_slope_excess(genes, fit)
    # One confounder is unlikely to differ between many levels, such as the drugs of a screen.
    confounding = expit(log_odds - (len(genes.effects) - 1) / 2 * np.log(np.maximum(excess, 1)))
    relative_effect = VARIANCE_RATIO * np.mean(genes.effects**2) / genes.signal_variances
    unrelated = 1 / (1 + excess**2 + relative_effect**2)
    # Variation within one group has a slope of zero, however much it adds to that group's mean.
    shared = 1 - specificity**SPECIFICITY_EXPONENT * np.exp(-excess)
    reliabilities = _compute_reliabilities(genes, fit, _compute_dispersion_errors(genes, fit))
    return _apply_margin(reliabilities * (confounding + (1 - confounding) * unrelated) * shared)


def compute_confounder_weights(genes: StandardizedGenes, fit: SlopeFit) -> Floats:
    """Return the weights of known confounders, which are below 1 only where a slope is poorly identified."""
    return _apply_margin(_compute_reliabilities(genes, fit, 0))


def compute_slope_excess(genes: StandardizedGenes, fit: SlopeFit) -> Floats:
    """Return each factor's squared slope over its expectation under randomization, which is 1 / df."""
    return np.mean(fit.slopes**2, axis=0) * genes.residual_df


def compute_confounding_log_odds(genes: StandardizedGenes, fit: SlopeFit) -> float:
    """Weigh the direct effects, sparse or dense, against the size of the slopes. Mediators leave none."""
    sparse_evidence = np.mean(_compute_gene_evidence(genes, fit)) / DIRECT_MIDPOINT
    evidence = sparse_evidence**DIRECT_EXPONENT + (fit.inflation - 1) ** DIRECT_EXPONENT
    required = np.sqrt(compute_slope_excess(genes, fit).mean()) ** DIRECT_EXPONENT
    with np.errstate(divide="ignore"):
        return float(np.log(evidence / required)) if required else np.inf


def compute_group_specificity(primary: Floats, factors: Floats, design: Floats) -> float:
    """Return the degree, from 0 to 1, to which `factors` vary within only one level of `primary`.

    The product of such a factor with the primary stays in the span of the factors and `design`.
    """
    products = residualize((primary[:, :, None] * factors[:, None, :]).reshape(len(design), -1), design)
    return float(sum_column_squares(factors.T @ products).sum() / (sum_column_squares(products).sum() or 1))


def _compute_gene_evidence(genes: StandardizedGenes, fit: SlopeFit) -> Floats:
    """Return each gene's evidence of a direct effect, which is 0 unless its p-value is small."""
    p_values = fdtrc(len(genes.effects), genes.variance_df, fit.statistics / fit.inflation)
    surprisals = np.log(DIRECT_P_VALUE / np.clip(p_values, 1e-300, DIRECT_P_VALUE))
    # The second logarithm keeps a few extreme genes, such as a knockout's target, from deciding alone.
    return np.log1p(surprisals)


def _compute_dispersion_errors(genes: StandardizedGenes, fit: SlopeFit) -> Floats:
    """Return the error of each slope that follows from its dispersion between genes."""
    evidence = _compute_gene_evidence(genes, fit)
    # Sparse effects along a factor, as beside a wrong label, are absorbed by the dispersion of its slope.
    absorbed_fraction = float(evidence @ fit.null_probabilities) / max(float(evidence.sum()), 1)
    direct_fraction = max(1 - 1 / fit.inflation, absorbed_fraction)
    return direct_fraction**2 * fit.dispersions * genes.residual_df


def _compute_reliabilities(
    genes: StandardizedGenes, fit: SlopeFit, dispersion_errors: Floats | float
) -> Floats:
    """Return weights that fall as direct effects, correlated with the loadings, could explain a slope."""
    errors = dispersion_errors + (fit.inflation - 1) / genes.signal_variances
    return 1 / (1 + errors**2 * compute_slope_excess(genes, fit))


def _apply_margin(weights: Floats) -> Floats:
    return np.clip((weights - WEIGHT_MARGIN) / (1 - 2 * WEIGHT_MARGIN), 0, 1)
