"""The random draws common to the simulated bulk and single-cell data."""

import numpy as np

from rnacov._core.arrays import Booleans, Floats, Integers


def make_numbered_names(prefix: str, count: int) -> list[str]:
    """Return names such as gene001, zero-padded so that they sort in order."""
    return [f"{prefix}{number:0{len(str(count))}d}" for number in range(1, count + 1)]


def draw_balanced_labels(levels: list[str], count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `count` labels in random order, with equally frequent `levels`."""
    return rng.permutation(np.resize(levels, count))


def draw_mask(proportion: float, count: int, rng: np.random.Generator) -> Booleans:
    """Return a mask of a random `proportion` of `count` items."""
    return rng.permutation(count) < round(proportion * count)


def draw_abundance(n_genes: int, rng: np.random.Generator, *, log2_sd: float) -> Floats:
    """Draw each gene's log-normal proportion of a library, with 5% of the genes barely expressed."""
    log2_level = rng.normal(0, log2_sd, n_genes) - 9 * draw_mask(0.05, n_genes, rng)
    return 2**log2_level / np.sum(2**log2_level)


def draw_loadings(n_genes: int, rng: np.random.Generator, proportion: float, sd: float) -> Floats:
    """Draw the log2 effects of one variable on a `proportion` of the genes."""
    return rng.normal(0, sd, n_genes) * draw_mask(proportion, n_genes, rng)


def draw_factor_effects(
    codes: Integers, n_genes: int, rng: np.random.Generator, proportion: float, sd: float
) -> Floats:
    """Draw the samples x genes log2 effects of a factor with the level `codes`."""
    return np.array([draw_loadings(n_genes, rng, proportion, sd) for _ in range(codes.max() + 1)])[codes]


def draw_fold_changes(count: int, rng: np.random.Generator) -> Floats:
    """Draw absolute log2 fold changes of at least 0.4."""
    return 0.4 + rng.gamma(2, 0.25, count)


def draw_counts(mean: Floats, dispersion: Floats | float, rng: np.random.Generator) -> Integers:
    """Draw negative binomial counts with variance `mean + dispersion * mean**2`."""
    return rng.poisson(rng.gamma(1 / dispersion, mean * dispersion)).astype(np.int32)
