"""The distribution of unit deviances at small counts (Chen et al. 2025).

A unit deviance is chi-squared with one df only if its mean is large. Times a multiplier, it has the mean and
variance of a chi-squared variable with a fractional df, which tends to zero with the mean.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaln, xlogy

from rnacov._core.arrays import Floats

# Beyond these means, the moments are constant or negligible.
_LOG_MEANS = np.linspace(np.log(1e-4), np.log(150), 72)
# Expectations are sums over the counts up to 25, and integrals on a geometric grid above.
_COUNTS = np.concatenate([np.arange(25.0), 25 * np.exp(np.arange(175) / 25)])


class DevianceTable(NamedTuple):
    """The `multipliers` and `df` of a unit deviance at evenly spaced log means, from `start` by `step`."""

    start: float
    step: float
    multipliers: Floats
    df: Floats

    @classmethod
    def from_dispersions(cls, dispersion: float, quasi_dispersion: float) -> Self:
        """Tabulate for counts that are `quasi_dispersion` times a negative binomial with `dispersion`."""
        means = np.exp(_LOG_MEANS)[:, None]
        size = 1 / dispersion
        log_likelihoods = _COUNTS * np.log(means) - (_COUNTS + size) * np.log(means + size)
        saturated = xlogy(_COUNTS, _COUNTS) - (_COUNTS + size) * np.log(_COUNTS + size)
        deviances = 2 * (saturated - log_likelihoods)
        log_masses = log_likelihoods + gammaln(_COUNTS + size) - gammaln(_COUNTS + 1)
        masses = np.exp(log_masses - log_masses.max(axis=1, keepdims=True)) * np.gradient(_COUNTS)
        mean = np.average(deviances, axis=1, weights=masses)
        variance = np.average(deviances**2, axis=1, weights=masses) - mean**2
        start = float(_LOG_MEANS[0] + np.log(quasi_dispersion))
        return cls(start, float(_LOG_MEANS[1] - _LOG_MEANS[0]), 2 * mean / variance, 2 * mean**2 / variance)
