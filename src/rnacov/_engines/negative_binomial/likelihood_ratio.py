"""The factors that convert Wald statistics to likelihood ratios.

A Wald statistic assumes a quadratic likelihood, which fails for small counts: a group without reads would
never be significant. Multiplying the variance by Wald / LR gives the likelihood ratio test.
"""

from copy import replace

import numpy as np
from scipy.linalg import null_space

from rnacov._core.arrays import Floats
from rnacov._engines.negative_binomial.glm import CountFit, CountModel

# Both statistics vanish with the effect. Below this, their ratio is rounding error.
_MIN_STATISTIC = 1e-4


def compute_refit_ratios(
    model: CountModel, fit: CountFit, dispersion: float, contrasts: Floats, boundaries: Floats, wald: Floats
) -> Floats:
    """Return `wald` / LR for the hypothesis that `contrasts` of the design's columns equal `boundaries`."""
    offsets = model.offsets
    if boundaries.any():
        offsets = offsets + model.design @ np.linalg.pinv(contrasts) * boundaries
    null_model = replace(model, offsets=offsets, design=model.design @ null_space(contrasts))
    return _divide_statistics(wald, null_model.compute_deviances(dispersion) - fit.deviances)


def compute_conditional_ratios(
    model: CountModel, fit: CountFit, dispersion: float, sample_signs: Floats, differences: Floats
) -> Floats:
    """Return Wald / LR for the `differences` between the samples of either sign, given the other effects.

    Only the compared samples are refitted, so the cost of a contrast does not grow with the size of a screen.
    """
    samples = np.flatnonzero(sample_signs)
    is_positive = sample_signs[samples] > 0
    weights = fit.weights[samples]
    wald = differences**2 / (1 / (is_positive @ weights) + 1 / (~is_positive @ weights))
    counts = model.counts[samples]
    prior_counts = model.prior_counts[samples]
    log_means = fit.log_means[samples]
    compared = CountModel(counts, prior_counts, log_means, np.ones((len(samples), 1)))
    null_model = replace(compared, offsets=log_means - np.outer(is_positive, differences))
    return _divide_statistics(
        wald, null_model.compute_deviances(dispersion) - fit.unit_deviances[samples].sum(axis=0)
    )


def _divide_statistics(wald: Floats, likelihood_ratios: Floats) -> Floats:
    return (wald + _MIN_STATISTIC) / (np.maximum(likelihood_ratios, 0) + _MIN_STATISTIC)
