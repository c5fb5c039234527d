"""Detection of exact duplicates and technical replicates.

Two samples are compared by their dispersion: the squared coefficient of variation (CV) beyond Poisson noise,
in the most highly expressed genes. Technical replicates have almost none, and far less than other pairs.
"""

from collections.abc import Iterator
from itertools import batched

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.stats import chi2

from rnacov._core.arrays import Booleans, Floats, Integers

N_GENES = 500
# The CV of a library that was sequenced again. Biological replicates of a cell line can be just above it.
MAX_TECHNICAL_CV = 0.018
# The limits below apply to the upper confidence limit of a pair's CV. The nearest other library has at least
# this multiple of it: for a single pair, and if most of the study consists of such pairs.
MIN_CV_RATIO = 5
MIN_STUDY_WIDE_CV_RATIO = 1.5
MIN_STUDY_WIDE_CLUSTERS = 3
# A resequenced library is within the first limit, and its nearest other library is beyond the second.
MAX_RESEQUENCED_CV = 0.022
MIN_BIOLOGICAL_CV = 0.045
# The limit if no other library at the pair's level of the primary shows how biological replicates differ.
MAX_UNREFERENCED_CV = 0.015
MAX_CV = 0.08
# Between libraries, the median gene has at least this multiple of the variance within one.
MIN_VARIANCE_RATIO = 2
# Fewer genes, or fewer distinct values, can agree by chance.
MIN_GENES = 10
_N_STANDARD_ERRORS = 3
# The weights are optimal at this CV. At 0, a few abundant genes would dominate.
_WEIGHTING_CV = 0.03
# Below this expected count, the delta method misstates the variance of its logarithm.
_MIN_COUNT = 5
_N_NEIGHBORS = 5
_N_REFERENCES = 20
_BATCH_SIZE = 250
_CHI2_MEDIAN = chi2.median(1)


def find_exact_duplicates(values: np.ndarray) -> Integers:
    """Return the index of the first identical row, for each row of `values`."""
    first_indices = np.arange(len(values))
    seen: dict[bytes, list[int]] = {}
    # A subset of the genes distinguishes most samples, so few full rows are compared.
    for sample, sample_row in enumerate(values[:, :: values.shape[1] // 500 + 1]):
        candidates = seen.setdefault(sample_row.tobytes(), [])
        copies = (other for other in candidates if np.array_equal(values[other], values[sample], True))
        if (first := next(copies, None)) is None:
            candidates.append(sample)
        elif len(np.unique(values[sample])) >= MIN_GENES:
            first_indices[sample] = first
    return first_indices


def cluster_technical_replicates(
    matrix: np.ndarray, duplicates: Integers, levels: Integers, *, has_counts: bool
) -> Integers:
    """Return a library code for each row of `matrix`, which holds counts or log2 expression.

    `duplicates` is from `find_exact_duplicates`, and `levels` are the rows' levels of the primary.
    """
    sums = matrix.sum(axis=0, dtype=np.float64)
    genes = np.argsort(-sums, kind="stable")[: min(N_GENES, np.isfinite(sums).sum())]
    distinct, libraries = np.unique(duplicates, return_inverse=True)
    if len(genes) < MIN_GENES or len(distinct) < 3:
        return libraries
    profiles = _Profiles(matrix[np.ix_(distinct, genes)].astype(float), has_counts=has_counts)
    return _cluster_profiles(profiles, levels[distinct])[libraries]


class _Profiles:
    """The samples' expression of the most highly expressed genes."""

    def __init__(self, values: Floats, *, has_counts: bool) -> None:
        self.has_counts = has_counts
        self.logs = np.log(values + 0.5) if has_counts else values * np.log(2)
        relative_logs = np.maximum(self.logs - self.logs.max(axis=1, keepdims=True), -30)
        self.abundances = values if has_counts else np.exp(relative_logs)
        self.totals = np.maximum(self.abundances.sum(axis=1, keepdims=True), 1)
        roots = np.sqrt(self.abundances / self.totals)
        self._roots = (roots - roots.mean(axis=0)).astype(np.float32)
        self._norms = np.einsum("ij,ij->i", self._roots, self._roots)

    def compute_distances(self, rows: Integers) -> Iterator[Floats]:
        """Yield the squared Hellinger distances from each of `rows` to all samples, and inf to itself."""
        for batch in map(list, batched(rows, _BATCH_SIZE, strict=False)):
            distances = self._norms[batch, None] + self._norms - 2 * self._roots[batch] @ self._roots.T
            distances[np.arange(len(batch)), batch] = np.inf
            yield from distances


class _PairFit:
    """The dispersion of the pairs of samples `first` and `second`, by weighted least squares."""

    def __init__(self, profiles: _Profiles, first: Integers, second: Integers) -> None:
        totals = profiles.totals[first], profiles.totals[second]
        pooled = (profiles.abundances[first] + profiles.abundances[second]) / (totals[0] + totals[1])
        self._is_used = pooled * np.minimum(*totals) >= _MIN_COUNT * profiles.has_counts
        self._poisson = (1 / totals[0] + 1 / totals[1]) / (2 * np.maximum(pooled, 1e-16))
        self._log_ratios = profiles.logs[first] - profiles.logs[second]
        squares = (self._log_ratios - _average_rows(self._log_ratios, self._is_used / self._poisson)) ** 2 / 2
        scale = _average_rows(squares / self._poisson, self._is_used)
        noise = self._poisson if profiles.has_counts else scale * self._poisson
        weights = _normalize_rows(self._is_used / (noise + _WEIGHTING_CV**2) ** 2)
        if not profiles.has_counts:  # The depth is unknown, so the dispersion is a regression's intercept.
            mean = _average_rows(noise, weights)
            weights *= 1 - mean * (noise - mean) / (_average_rows((noise - mean) ** 2, weights) + 1e-30)
        self.dispersions = np.sum(weights * (squares - noise), axis=1)
        self.is_technical = self.dispersions <= np.maximum(
            _compute_margins(weights, noise), MAX_TECHNICAL_CV**2
        )
        if profiles.has_counts:
            excess = np.maximum(self.dispersions, 0)
            self.upper_limits = excess + _compute_margins(weights, noise + excess[:, None])
        else:  # A negative intercept contradicts the regression model, which is no evidence of similarity.
            self.upper_limits = np.abs(self.dispersions) + _compute_margins(weights, noise)
            # One dominant gene can pull the intercept to zero, so the median gene must agree as well.
            deviations = self._log_ratios - np.median(self._log_ratios, axis=1, keepdims=True)
            self.is_technical &= np.median(deviations**2, axis=1) / (2 * _CHI2_MEDIAN) <= MAX_CV**2
        n_genes = self._is_used.sum(axis=1)
        if profiles.has_counts:  # Only a copy has less than Poisson noise, which shows at any depth.
            self.upper_limits[chi2.cdf(scale[:, 0] * n_genes, n_genes - 1) < 1e-12] = 0
        self.upper_limits[n_genes < MIN_GENES] = np.inf

    def compute_median_squares(self, index: int, covariate_index: int | None = None) -> tuple[float, float]:
        """Return the median gene's variance relative to Poisson, and its dispersion, in pair `index`.

        The log ratios of pair `covariate_index` are regressed out first.
        """
        log_ratios = self._log_ratios[index, self._is_used[index]]
        poisson = self._poisson[index, self._is_used[index]]
        if covariate_index is not None:
            covariate = self._log_ratios[covariate_index, self._is_used[index]]
            log_ratios = log_ratios - np.polyfit(covariate, log_ratios, 1, w=poisson**-0.5)[0] * covariate
        variances = (log_ratios - np.median(log_ratios)) ** 2 / (2 * _CHI2_MEDIAN)
        return float(np.median(variances / poisson)), float(np.median(variances - poisson))


def _compute_margins(weights: Floats, variances: Floats) -> Floats:
    """Return the margin of error of each row's weighted sum of squared normal variables with `variances`."""
    return _N_STANDARD_ERRORS * np.sqrt(2 * np.sum((weights * variances) ** 2, axis=1))


def _normalize_rows(weights: Floats | Booleans) -> Floats:
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)


def _average_rows(values: Floats, weights: Floats | Booleans) -> Floats:
    return np.sum(values * _normalize_rows(weights), axis=1, keepdims=True)


def _cluster_profiles(profiles: _Profiles, levels: Integers) -> Integers:
    """Link neighbors that could be technical replicates, and keep the clusters that are well separated."""
    n_samples = len(levels)
    pairs, upper_limits = _find_technical_pairs(profiles)
    clusters = _label_components(pairs, n_samples)
    by_precision = np.argsort(upper_limits, kind="stable")
    codes, first_indices = np.unique(clusters[pairs[by_precision, 0]], return_index=True)
    best_pairs = pairs[by_precision[first_indices]]
    references = np.zeros(n_samples)
    is_referenced = np.zeros(n_samples, bool)
    has_variation = np.zeros(n_samples, bool)
    for code, pair, row in zip(codes, best_pairs, profiles.compute_distances(best_pairs[:, 0]), strict=True):
        distances = np.where(clusters == code, np.inf, row)
        outcome = _fit_nearest_library(profiles, pair, distances, levels)
        references[code], is_referenced[code], has_variation[code] = outcome
    # Biological variation is a property of the study, and one shallow pair often fails to show it.
    if 3 * has_variation.sum() < len(codes):
        references *= has_variation
    references = references[clusters[pairs[:, 0]]]
    is_referenced = is_referenced[clusters[pairs[:, 0]]]
    is_separated = upper_limits < references / MIN_STUDY_WIDE_CV_RATIO**2
    sizes = np.bincount(_label_components(pairs[is_separated & is_referenced], n_samples))
    # A single close pair may be the closest of many biological ones, whereas lanes affect most samples.
    if np.sum(sizes > 1) < MIN_STUDY_WIDE_CLUSTERS or np.sum(sizes == 1) > n_samples / 3:
        is_resequenced = (upper_limits < MAX_RESEQUENCED_CV**2) & (references > MIN_BIOLOGICAL_CV**2)
        is_separated = is_resequenced | (upper_limits < references / MIN_CV_RATIO**2)
        is_separated &= is_referenced | (upper_limits < MAX_UNREFERENCED_CV**2)
    return _label_components(pairs[is_separated], n_samples)


def _find_technical_pairs(profiles: _Profiles) -> tuple[Integers, Floats]:
    """Return the pairs of nearest neighbors that could be technical replicates, and their upper limits."""
    rows = np.arange(len(profiles.logs))
    nearest = np.array([_find_nearest(row, _N_NEIGHBORS) for row in profiles.compute_distances(rows)])
    pairs = np.column_stack([np.repeat(rows, nearest.shape[1]), nearest.ravel()])
    pairs = np.unique(np.sort(pairs, axis=1), axis=0)
    fits = (_PairFit(profiles, *batch.T) for batch in np.array_split(pairs, len(pairs) // _BATCH_SIZE + 1))
    upper_limits = np.concatenate([np.where(fit.is_technical, fit.upper_limits, np.inf) for fit in fits])
    is_kept = upper_limits <= MAX_CV**2
    return pairs[is_kept], upper_limits[is_kept]


def _fit_nearest_library(
    profiles: _Profiles, pair: Integers, distances: Floats, levels: Integers
) -> tuple[float, bool, bool]:
    """Return the dispersion of the library nearest to `pair`, and whether `pair`'s level has another library.

    `distances` are from the first sample of `pair`, and infinite within its cluster. The last value is
    whether the median gene shows biological variation.
    """
    level = levels[pair[0]]
    at_level = _find_nearest(np.where(levels == level, distances, np.inf), _N_REFERENCES)
    others = np.r_[pair[1], np.union1d(_find_nearest(distances, _N_REFERENCES), at_level)]
    fit = _PairFit(profiles, np.full(len(others), pair[0]), others)
    is_other_library = ~fit.is_technical & np.isfinite(fit.upper_limits)
    if not is_other_library.any():
        return 0, False, False
    nearest = int(np.argmin(np.where(is_other_library, fit.upper_limits, np.inf)))
    has_reference = (levels[others[is_other_library]] == level).any()
    # In a Poisson simulation, groups differ in a minority of genes, and no gene has biological variation.
    # Nor is one factor biological variation, and a much more distant library shows its direction.
    farthest = int(np.argmax(np.where(is_other_library, fit.dispersions, -np.inf)))
    is_distant = fit.dispersions[farthest] > MIN_CV_RATIO * abs(fit.dispersions[nearest])
    variance, median_dispersion = fit.compute_median_squares(nearest, farthest if is_distant else None)
    technical_variance = 1 if profiles.has_counts else fit.compute_median_squares(0)[0]
    has_variation = variance >= MIN_VARIANCE_RATIO * technical_variance
    if profiles.has_counts and has_reference:  # At low depth, Poisson noise dominates the median gene.
        has_variation |= median_dispersion >= fit.dispersions[nearest] / 4
    return fit.dispersions[nearest], has_reference, has_variation


def _find_nearest(distances: Floats, count: int) -> Integers:
    """Return the indices of up to `count` smallest finite `distances`."""
    indices = np.argpartition(distances, min(count, len(distances)) - 1)[:count]
    return indices[np.isfinite(distances[indices])]


def _label_components(edges: Integers, n_samples: int) -> Integers:
    graph = coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(n_samples, n_samples))
    return connected_components(graph, directed=False)[1]
