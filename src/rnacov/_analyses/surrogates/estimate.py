"""The return type of every surrogate variable method."""

from dataclasses import dataclass

import numpy as np

from rnacov._core.arrays import Floats


@dataclass(frozen=True)
class Weighting:
    """How far each factor is adjusted for, and the statistics that decided it."""

    weights: Floats
    slope_excess: Floats
    dispersions: Floats
    confounding_probability: float
    confounders: Floats
    """Samples x k: the surrogates of assume="confounded"."""
    confounder_weights: Floats


@dataclass(frozen=True)
class SurrogateEstimate:
    factors: Floats
    """Samples x k, with columns of unit norm. k may be 0."""
    gene_weights: Floats
    """Each gene's weight in the estimate, from 0 to 1."""
    weighting: Weighting | None = None
    """None unless the method weighs the factors against a primary."""


def build_empty_estimate(values: Floats) -> SurrogateEstimate:
    """Return the estimate for n_sv=0, in which every gene has weight 0."""
    return SurrogateEstimate(np.empty((values.shape[0], 0)), np.zeros(values.shape[1]))
