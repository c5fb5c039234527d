"""The filter for genes with enough counts to test, by the rule of Chen, Lun and Smyth (2016)."""

import math

import numpy as np

from rnacov._core.arrays import Booleans, Floats, Integers

MIN_COUNT = 10
MIN_TOTAL_COUNT = 15
# Above this group size, only a fraction of the further samples must express a gene.
LARGE_GROUP_SIZE = 10
LARGE_GROUP_FRACTION = 0.7
# As in edgeR 5, no gene needs to be expressed in more samples than this.
MAX_REQUIRED_SAMPLES = 40
TOLERANCE = 1e-14


def sum_sample_counts(counts: np.ndarray) -> Floats:
    return np.einsum("ij->i", counts, dtype=np.float64)


def find_expressed_genes(
    counts: np.ndarray, group_sizes: Integers | Floats, totals: Floats | None = None
) -> Booleans:
    """Return which genes reach `MIN_COUNT`, at the median depth, in about `min(group_sizes)` samples."""
    totals = sum_sample_counts(counts) if totals is None else totals
    min_cpm = MIN_COUNT / float(np.median(totals)) * 1e6
    expressed_counts = np.zeros(counts.shape[1], np.min_scalar_type(len(counts)))
    for sample, cutoff in zip(
        counts, _compute_count_cutoffs(1e6 / totals, min_cpm, counts.dtype), strict=True
    ):
        expressed_counts += (sample >= cutoff).view(np.uint8)
    smallest = group_sizes[group_sizes > 0].min()
    required = min(smallest, LARGE_GROUP_SIZE + (smallest - LARGE_GROUP_SIZE) * LARGE_GROUP_FRACTION)
    is_kept = expressed_counts >= min(required, MAX_REQUIRED_SAMPLES) - TOLERANCE
    # Most genes reach the minimum total in the samples that express them.
    undecided = np.flatnonzero(
        is_kept & (expressed_counts * (min_cpm * totals.min() / 1e6) < MIN_TOTAL_COUNT + 1)
    )
    is_kept[undecided] = (
        counts.take(undecided, axis=1).sum(axis=0, dtype=np.float64) >= MIN_TOTAL_COUNT - TOLERANCE
    )
    return is_kept


def _compute_count_cutoffs(cpm_per_count: Floats, min_cpm: float, dtype: np.dtype) -> list[int] | Floats:
    """Return each sample's minimum count that reaches `min_cpm`, in a type comparable with `dtype`."""
    cutoffs = min_cpm / cpm_per_count
    rounded = np.rint(cutoffs)
    # In the median sample a count of 10 lies on the cutoff. This order of operations rounds as edgeR does.
    exact = np.where(rounded * cpm_per_count >= min_cpm, rounded, rounded * (1 + 1e-6))
    cutoffs = np.where(np.abs(cutoffs - rounded) < 1e-6 * cutoffs, exact, cutoffs)
    return cutoffs.astype(np.result_type(dtype, "f4")) if dtype.kind == "f" else list(map(math.ceil, cutoffs))
