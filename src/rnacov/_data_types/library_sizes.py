"""Library sizes that are normalized for the composition of each sample."""

import math
from collections.abc import Callable

import numpy as np

from rnacov._core.arrays import Booleans, Floats, Integers
from rnacov._core.parallel import split_range
from rnacov._data_types.order_statistics import (
    compute_average_ranks,
    compute_ordinal_ranks,
    compute_quantile,
    find_untrimmed,
)

NORMALIZATION_METHODS = ("tmm", "tmmwsp", "rle", "upper_quartile", "total")

# The fractions of genes that TMM trims from each end of the log ratios and of the abundances.
RATIO_TRIM = 0.3
ABUNDANCE_TRIM = 0.05


def compute_library_sizes(counts: Floats, method: str) -> Floats:
    """Return each sample's size by `method`. It is zero or NaN where the method fails."""
    if method == "upper_quartile":
        return _map_samples(lambda sample: compute_quantile(counts[sample], 0.75), len(counts))
    totals = counts.sum(axis=1)
    if method == "total":
        return totals
    factors = {"tmm": _compute_tmm_factors, "tmmwsp": _compute_tmmwsp_factors, "rle": _compute_rle_factors}[
        method
    ](counts, totals)
    return totals * factors / np.exp(np.log(factors).mean())


def _compute_rle_factors(counts: Floats, totals: Floats) -> Floats:
    """Return the median ratio to the geometric mean of all samples (Anders and Huber 2010)."""
    genes = np.flatnonzero(counts.min(axis=0) > 0)
    if not genes.size:
        return np.full(len(counts), np.nan)
    geometric_means = np.exp(sum(np.log(sample[genes]) for sample in counts) / len(counts))
    return (
        _map_samples(
            lambda sample: compute_quantile(counts[sample][genes] / geometric_means, 0.5), len(counts)
        )
        / totals
    )


def _compute_tmm_factors(counts: Floats, totals: Floats) -> Floats:
    """Return the trimmed mean of log ratios to a reference sample (Robinson and Oshlack 2010)."""
    reference = _select_tmm_reference(counts, totals)
    reference_proportions = counts[reference] / totals[reference]
    in_reference = counts[reference] > 0

    def compute_factor(sample: int) -> float:
        genes = ((counts[sample] > 0) & in_reference).nonzero()[0]
        observed = counts[sample][genes] / totals[sample]
        baseline = reference_proportions[genes]
        ratios = observed / baseline
        if _are_all_one(ratios):
            return 1.0
        # Rounding decides which values tie, so ties are ranked on the paper's M and A values.
        kept = find_untrimmed(
            ratios, RATIO_TRIM, lambda tied: compute_average_ranks(_compute_log2(ratios[tied]))
        )
        kept &= find_untrimmed(
            observed * baseline,
            ABUNDANCE_TRIM,
            lambda tied: compute_average_ranks(_compute_log2(observed[tied]) + _compute_log2(baseline[tied])),
        )
        return _compute_mean_ratio(observed, baseline, kept, totals[sample], totals[reference])

    return _map_samples(compute_factor, len(counts))


def _compute_tmmwsp_factors(counts: Floats, totals: Floats) -> Floats:
    """Return TMM with singleton pairing, which also uses genes that only one of the two samples has.

    As in edgeR, it trims a fixed number of genes, so among ties in abundance their order matters.
    """
    reference = _select_tmmwsp_reference(counts)

    def compute_factor(sample: int) -> float:
        observed_counts, baseline_counts = _pair_singletons(counts[sample], counts[reference])
        observed = observed_counts / totals[sample]
        baseline = baseline_counts / totals[reference]
        ratios = observed / baseline
        products = observed * baseline
        if _are_all_one(ratios):
            return 1.0

        def rank_ratios(tied: Integers) -> Integers:
            shrunk_observed = (observed_counts[tied] + 0.5) / (totals[sample] + 0.5)
            shrunk_baseline = (baseline_counts[tied] + 0.5) / (totals[reference] + 0.5)
            return compute_ordinal_ranks(
                _compute_log2(ratios[tied]), _compute_log2(shrunk_observed / shrunk_baseline)
            )

        kept = find_untrimmed(ratios, RATIO_TRIM, rank_ratios)
        kept &= find_untrimmed(
            products, ABUNDANCE_TRIM, lambda tied: compute_ordinal_ranks(_compute_log2(products[tied]))
        )
        return _compute_mean_ratio(
            observed, baseline, kept, totals[sample], totals[reference], extra_variance=1e-6
        )

    return _map_samples(compute_factor, len(counts))


def _select_tmm_reference(counts: Floats, totals: Floats) -> int:
    """Return the sample whose upper quartile is nearest the mean, unless most upper quartiles are zero."""
    genes = np.flatnonzero(counts.max(axis=0) > 0)
    quartiles = (
        _map_samples(lambda sample: compute_quantile(counts[sample][genes], 0.75), len(counts)) / totals
    )
    if np.median(quartiles) == 0:
        return _select_tmmwsp_reference(counts)
    return int(np.argmin(np.abs(quartiles - quartiles.mean())))


def _select_tmmwsp_reference(counts: Floats) -> int:
    return int(np.argmax(_map_samples(lambda sample: np.sqrt(counts[sample]).sum(), len(counts))))


def _pair_singletons(observed: Floats, baseline: Floats) -> tuple[Floats, Floats]:
    """Return the counts of the genes in both samples, and then the singletons, paired in descending order."""
    in_observed = observed > 0
    in_baseline = baseline > 0
    shared = np.flatnonzero(in_observed & in_baseline)
    only_observed = np.sort(observed[in_observed & ~in_baseline])[::-1]
    only_baseline = np.sort(baseline[in_baseline & ~in_observed])[::-1]
    pair_count = min(only_observed.size, only_baseline.size)
    return np.append(observed[shared], only_observed[:pair_count]), np.append(
        baseline[shared], only_baseline[:pair_count]
    )


def _compute_log2(values: Floats) -> Floats:
    """Apply the C library's log2, as R does. NumPy's may round differently, and so break ties."""
    return np.fromiter(map(math.log2, values.tolist()), float)


def _are_all_one(ratios: Floats) -> bool:
    return not ratios.size or (math.log2(ratios.max()) < 1e-6 and math.log2(ratios.min()) > -1e-6)


def _compute_mean_ratio(
    observed: Floats,
    baseline: Floats,
    kept: Booleans,
    observed_total: float,
    baseline_total: float,
    extra_variance: float = 0,
) -> float:
    """Return the geometric mean of the kept ratios, weighted by the binomial precision of their logs."""
    genes = kept.nonzero()[0]
    if not genes.size:
        return 1.0
    observed = observed[genes]
    baseline = baseline[genes]
    weights = 1 / (
        (1 - observed) / (observed * observed_total)
        + (1 - baseline) / (baseline * baseline_total)
        + extra_variance
    )
    return math.exp(weights @ np.log(observed / baseline) / weights.sum())


def _map_samples(statistic: Callable[[int], float], sample_count: int) -> Floats:
    """Evaluate `statistic` for one sample at a time, which keeps its data in the CPU cache."""
    results = np.empty(sample_count)

    def fill_results(start: int, stop: int) -> None:
        results[start:stop] = [statistic(sample) for sample in range(start, stop)]

    split_range(fill_results, sample_count)
    return results
