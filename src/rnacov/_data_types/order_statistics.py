"""Quantiles and trimming by partition, which is several times faster than ranking every value."""

import math
from collections.abc import Callable

import numpy as np

from rnacov._core.arrays import Booleans, Floats, Integers

# Values closer than this, relatively, may differ only by rounding to single precision.
TIE_TOLERANCE = 1e-6


def compute_quantile(values: Floats, probability: float) -> float:
    """Return what `np.quantile` does, but by NumPy's vectorized partition."""
    fraction, index = math.modf(probability * (values.size - 1))
    partitioned = np.partition(values, int(index))
    low = partitioned[int(index)]
    return low + fraction * (partitioned[int(index) + 1 :].min() - low) if fraction else low


def find_untrimmed(
    values: Floats, trim: float, rank_ties: Callable[[Integers], Floats | Integers]
) -> Booleans:
    """Return which of the positive `values` remain when the fraction `trim` is removed from each end.

    Given the indices of values that tie at a cutoff, or nearly, `rank_ties` ranks them from 0.
    """
    # Single precision is faster, and rounding never reverses an order: it only makes more ties.
    with np.errstate(over="ignore"):
        values = values.astype(np.float32)
    first = int(values.size * trim)
    last = values.size - 1 - first
    partitioned = np.partition(values, first)
    low = partitioned[first]
    partitioned[first:].partition(last - first)
    high = partitioned[last]

    kept = (values >= low) & (values <= high)
    for cutoff in (low, high):
        below = values < cutoff * (1 - TIE_TOLERANCE)
        tied = ((values <= cutoff * (1 + TIE_TOLERANCE)) ^ below).nonzero()[0]
        if tied.size > 1:
            ranks = np.count_nonzero(below) + rank_ties(tied)
            kept[tied] = (ranks >= first) & (ranks <= last)
    return kept


def compute_average_ranks(values: Floats) -> Floats:
    """Return ranks from 0, averaged over ties."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values) + ordered.searchsorted(values, "right") - 1) / 2


def compute_ordinal_ranks(*keys: Floats) -> Integers:
    """Return ranks from 0 by the first of `keys`, with ties broken by the next, and finally by index."""
    return np.lexsort(keys[::-1]).argsort()
