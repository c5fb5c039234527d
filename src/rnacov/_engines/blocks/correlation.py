"""The consensus within-block correlation of all genes (Smyth, Michaud and Scott 2005)."""

from collections.abc import Sequence

import numpy as np

from rnacov._core.arrays import Floats, Integers
from rnacov._engines.blocks.likelihood import compute_block_deviances
from rnacov._engines.blocks.replication import RandomEffect, is_estimable
from rnacov._engines.mixed.model import MixedModel

# The minimum distance of a gene's correlation from the values at which its covariance is singular.
MARGIN = 0.01
TRIM = 0.15
_GRID_POINTS = 20
# This many genes, evenly spaced in mean expression, estimate a variance proportion to about 0.01.
_MAX_GENES = 1_000


def compute_min_correlation(blocks: Integers) -> float:
    return float(-1 / (np.bincount(blocks).max() - 1) + MARGIN)


def estimate_consensus_correlations(
    values: Floats, weights: Floats, design: Floats, blocks: Sequence[RandomEffect]
) -> tuple[float, ...]:
    """Return each block's proportion of a typical gene's variance, or zero if it is not estimable."""
    proportions = np.zeros(len(blocks))
    estimable = [index for index, levels in enumerate(blocks) if is_estimable(design, levels)]
    if len(blocks) == 1 and estimable:
        proportions[0] = _estimate_single_correlation(values, weights, design, blocks[0])
    elif estimable:
        genes = slice(None, None, -(-values.shape[1] // _MAX_GENES))
        estimable_blocks = [blocks[index] for index in estimable]
        model = MixedModel(values[:, genes], weights[:, genes], design, estimable_blocks)
        ratios = model.fit_reml().ratios * model.weights.mean(axis=0)[:, None]
        # Proportions are bounded, and the untrimmed mean keeps their sum below 1.
        by_gene = ratios / (1 + ratios.sum(axis=1, keepdims=True))
        proportions[estimable] = by_gene.mean(axis=0) * (1 - MARGIN)
    return tuple(proportions.tolist())


def _estimate_single_correlation(values: Floats, weights: Floats, design: Floats, blocks: Integers) -> float:
    """Return the trimmed mean of the genes' REML correlations on Fisher's z scale. It may be negative."""
    # The deviance is nearly quadratic in the log ratio of between-block to within-block variance.
    max_size = np.bincount(blocks).max()
    bounds = np.array([compute_min_correlation(blocks), 1 - MARGIN])
    low, high = np.log((1 + (max_size - 1) * bounds) / (1 - bounds))
    grid = np.linspace(low, high, _GRID_POINTS)

    def to_correlation(log_ratio: Floats) -> Floats:
        return np.expm1(log_ratio) / (np.exp(log_ratio) + max_size - 1)

    deviances = compute_block_deviances(values, weights, design, blocks, to_correlation(grid))
    fisher_z = np.sort(np.arctanh(to_correlation(_find_minima(grid, deviances))))
    n_trimmed = int(TRIM * len(fisher_z))
    return float(np.tanh(fisher_z[n_trimmed : len(fisher_z) - n_trimmed].mean()))


def _find_minima(grid: Floats, curves: Floats) -> Floats:
    """Locate the minimum of each of `curves` by a quartic through five points. A quadratic is biased."""
    offsets = np.arange(-2, 3)
    fine = np.linspace(-2, 2, 81)
    # One large block can lower a curve at its singular bound, so an interior minimum takes precedence.
    local_minima = np.where((curves[1:-1] < curves[:-2]) & (curves[1:-1] < curves[2:]), curves[1:-1], np.inf)
    has_local_minimum = np.isfinite(local_minima).any(axis=0)
    minimum_index = np.where(has_local_minimum, local_minima.argmin(axis=0) + 1, curves.argmin(axis=0))
    middle = np.clip(minimum_index, 2, len(grid) - 3)
    interpolate = np.vander(fine, len(offsets)) @ np.linalg.inv(np.vander(offsets))
    heights = np.take_along_axis(curves, middle + offsets[:, None], axis=0).T @ interpolate.T
    return grid[middle] + fine[heights.argmin(axis=1)] * (grid[1] - grid[0])
