"""Estimators of the number of latent factors in the residuals."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from rnacov._analyses.surrogates.decomposition import compute_gram, compute_residual_eigenvalues
from rnacov._analyses.surrogates.permutation import generate_permuted_grams
from rnacov._core.arrays import Floats, Integers
from rnacov._engines.projection import compute_residual_basis

# An estimated count always leaves this many residual degrees of freedom.
RESERVED_DF = 3
# The permutations are in single precision, so proportions within this tolerance are tied.
_TIE_TOLERANCE = 1e-5
_N_SUBSETS = 10
# From 10% of the genes to all, the excess eigenvalue of a factor is constant, while that of sampling noise
# falls by a factor of 0.32. This ratio separates the two.
_MIN_EXCESS_RATIO = 0.6
_GOLDEN_RATIO = (5**0.5 + 1) / 2


@dataclass(frozen=True)
class FactorCount:
    """The number of surrogates and the residual spectrum, with an entry per eigengene, largest first."""

    n_sv: int
    observed: Floats
    """The proportion of the residual variance."""
    null: Floats
    """The proportion to exceed: a permutation quantile, or the asymptotic threshold."""
    p_values: Floats
    """Made non-decreasing. NaN where the count is not a test."""


NO_COUNT = FactorCount(0, np.empty(0), np.empty(0), np.empty(0))


def get_max_surrogates(design: Floats) -> int:
    """Return the largest count that leaves `design` with `RESERVED_DF` residual degrees of freedom."""
    return max(design.shape[0] - design.shape[1] - RESERVED_DF, 0)


def count_by_permutation(
    values: Floats, design: Floats, rng: np.random.Generator, *, n_permutations: int = 20, level: float = 0.10
) -> FactorCount:
    """Count the eigengenes that explain more than they do with each gene's residuals shuffled.

    The test of Buja and Eyuboglu (1992), as Leek and Storey (2007) apply it.
    """
    basis = compute_residual_basis(design)
    observed = _to_proportions(compute_residual_eigenvalues(compute_gram(values), basis))
    basis_float32 = basis.astype(np.float32)
    shuffled = generate_permuted_grams(values, design, rng, n_permutations)
    null = np.array(
        [_to_proportions(compute_residual_eigenvalues(gram, basis_float32)) for gram in shuffled],
        dtype=float,
    )
    p_values = np.maximum.accumulate(np.mean(null >= observed * (1 - _TIE_TOLERANCE), axis=0))
    n_sv = min(int(np.sum(p_values <= level)), get_max_surrogates(design))
    return FactorCount(n_sv, observed, np.quantile(null, 1 - level, axis=0), p_values)


def count_asymptotically(values: Floats, design: Floats) -> FactorCount:
    """Count the residual eigenvalues that exceed the noise by `a * samples * genes ** (-1/3)` (Leek 2011).

    The constant `a` comes from the second range over which nested subsets of the genes agree on the
    count. The ranges are found exactly, not on a grid, so the units of expression do not matter. The
    lower half of the spectrum is taken as noise, so at most half of it is counted.
    """
    if design.shape[0] == design.shape[1]:
        return NO_COUNT
    sizes, eigenvalues = _compute_nested_eigenvalues(values, design)
    half = eigenvalues.shape[1] // 2
    noise = eigenvalues[:, half:].mean(axis=1)
    excess = eigenvalues[:, : half + 1] - noise[:, None]
    rates = sizes ** (-1 / 3)
    # The value of `a * samples` at which each subset stops counting each eigenvalue.
    limits = excess / rates[:, None]
    range_starts = limits.max(axis=0)
    is_consistent = limits.min(axis=0)[:-1] > range_starts[1:]
    # In the first range all subsets count sampling noise, which decays as genes are added.
    is_persistent = excess[-1, :-1] > _MIN_EXCESS_RATIO * excess[0, :-1]
    n_factors = int(np.flatnonzero(is_consistent & is_persistent).max(initial=-1)) + 1

    full_spectrum = eigenvalues[-1]
    threshold = max(noise[-1] + range_starts[n_factors] * rates[-1], full_spectrum[n_factors]) / (
        full_spectrum.sum() or 1
    )
    n_sv = min(n_factors, get_max_surrogates(design))
    return FactorCount(
        n_sv,
        _to_proportions(full_spectrum),
        np.full(len(full_spectrum), threshold),
        np.full(len(full_spectrum), np.nan),
    )


def _compute_nested_eigenvalues(values: Floats, design: Floats) -> tuple[Integers, Floats]:
    """Return the sizes of nested gene subsets, and the eigenvalues of each subset's residual covariance."""
    n_genes = values.shape[1]
    # Steps of the golden ratio spread every subset evenly over the genes, however they are sorted.
    interleaved = np.argsort(np.arange(n_genes) * _GOLDEN_RATIO % 1)
    additions = np.array_split(interleaved, min(_N_SUBSETS, n_genes))
    sizes = np.cumsum([len(genes) for genes in additions])
    grams = accumulate(compute_gram(values.take(np.sort(genes), axis=1)) for genes in additions)
    basis = compute_residual_basis(design)
    return sizes, np.array([compute_residual_eigenvalues(gram, basis) for gram in grams]) / sizes[:, None]


def _to_proportions(eigenvalues: Floats) -> Floats:
    return eigenvalues / (eigenvalues.sum() or 1)
