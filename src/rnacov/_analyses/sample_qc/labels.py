"""Detection of mislabeled samples.

Each marker gene scores a sample from 0 (its own group) to 1 (another group), and the median is used. Few
markers and a median make the score robust to a batch, which shifts many genes slightly.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats

from rnacov._core.arrays import Booleans, Floats, Integers
from rnacov._engines.projection import compute_rank, sum_column_squares

# The family-wise error rate of a study whose labels are correct.
ALPHA = 0.01
N_MARKERS = 50
# At most this fraction of two groups' labels is flagged, or else one swap.
MAX_RELABELED_FRACTION = 0.15
# Groups whose markers differ by this log2 fold change rarely arise by chance, and have a higher limit.
MIN_DISTINCT_LOG_FC = 2
MAX_DISTINCT_FRACTION = 0.25
# The number of samples from which a group's median is estimated.
_MAX_MEDIAN_SAMPLES = 50


def reassign_groups(values: Floats, covariates: Floats, groups: Integers) -> Integers:
    """Return each sample's group: its label in `groups`, unless it clearly belongs to another."""
    searched = [values]
    if covariates.shape[1]:  # Covariates may mask a wrong label, and a wrong label may bias their effects.
        fit = _GroupFit.from_values(values, covariates, groups)
        searched.append(fit.residuals + fit.means[groups])
    assignments = [_reassign_candidates(values, covariates, groups, matrix) for matrix in searched]
    return max(assignments, key=lambda assignment: np.count_nonzero(assignment != groups))


def are_groups_estimable(groups: Integers, covariates: Floats) -> bool:
    """Return True if all differences between `groups` are estimable given `covariates`."""
    with_groups = np.column_stack([np.eye(groups.max() + 1)[groups], covariates])
    without_groups = np.column_stack([np.ones(len(groups)), covariates])
    return compute_rank(with_groups) == compute_rank(without_groups) + groups.max()


def _reassign_candidates(values: Floats, covariates: Floats, groups: Integers, searched: Floats) -> Integers:
    """Relabel the candidates found in `searched`, then revert those that a refit rejects until none is."""
    nearest, scores = _find_nearest_groups(searched, groups)
    is_changed = _keep_minority_changes(scores > 0.5, groups, nearest)
    while is_changed.any() and are_groups_estimable(np.where(is_changed, nearest, groups), covariates):
        fit = _GroupFit.from_values(values, covariates, np.where(is_changed, nearest, groups))
        is_confirmed = _confirm_changes(fit, groups)
        if np.array_equal(is_confirmed, is_changed):
            return np.where(_is_within_relabel_limit(fit, groups), fit.groups, groups)
        is_changed = is_confirmed
    return groups


def _find_nearest_groups(values: Floats, groups: Integers) -> tuple[Integers, Floats]:
    """Return each sample's nearest other group and its score towards it, from robust group medians."""
    members = [np.flatnonzero(groups == group)[:_MAX_MEDIAN_SAMPLES] for group in range(groups.max() + 1)]
    centers = np.array([np.median(values[rows], axis=0) for rows in members])
    residuals = values - centers[groups]
    deviations = np.quantile(np.abs(residuals[:: len(values) // (2 * _MAX_MEDIAN_SAMPLES) + 1]), 0.6, axis=0)
    scales = deviations + max(float(np.median(deviations)), 1e-6)
    scaled = centers / scales**2
    distances = np.sum(scaled * centers, axis=1) - 2 * values @ scaled.T
    distances[np.arange(len(groups)), groups] = np.inf
    nearest = distances.argmin(axis=1)
    return nearest, _compute_median_scores(residuals, centers[nearest] - centers[groups], scales)


def _select_markers(differences: Floats, scales: Floats) -> Integers:
    """Return the genes with the largest standardized difference, for each row of `differences`."""
    n_markers = min(N_MARKERS, max(differences.shape[1] // 10, 1))
    return np.argpartition(-np.abs(differences) / scales, n_markers - 1, axis=1)[:, :n_markers]


def _compute_median_scores(loo_residuals: Floats, differences: Floats, scales: Floats) -> Floats:
    """Return each sample's residual as a fraction of the group difference, in the median marker."""
    markers = _select_markers(differences, scales)
    distances = np.take_along_axis(differences, markers, axis=1)
    shifts = np.take_along_axis(loo_residuals, markers, axis=1)
    return np.median(shifts / np.where(distances == 0, np.inf, distances), axis=1)


def _keep_minority_changes(is_changed: Booleans, groups: Integers, nearest: Integers) -> Booleans:
    """Return `is_changed`, without changes from or to a group that would lose half of its samples."""
    sizes = np.bincount(groups)
    is_defined = 2 * np.bincount(groups[is_changed], minlength=len(sizes)) < sizes
    return is_changed & is_defined[groups] & is_defined[nearest]


def _is_within_relabel_limit(fit: _GroupFit, labels: Integers) -> Booleans:
    """Return which changes are between groups that lose few samples. Many could match any batch."""
    sizes = np.bincount(labels)
    change_counts = np.bincount(labels[fit.groups != labels], minlength=len(sizes))
    differences = fit.means[fit.groups] - fit.means[labels]
    markers = _select_markers(differences, fit.compute_scales(fit.rss))
    log_fc = np.median(np.abs(np.take_along_axis(differences, markers, axis=1)), axis=1)
    fractions = np.where(log_fc >= MIN_DISTINCT_LOG_FC, MAX_DISTINCT_FRACTION, MAX_RELABELED_FRACTION)
    limits = np.maximum(fractions * (sizes[labels] + sizes[fit.groups]), 2)
    return change_counts[labels] + change_counts[fit.groups] <= limits


def _confirm_changes(fit: _GroupFit, labels: Integers) -> Booleans:
    """Return which relabeled samples fit their new group and differ significantly from the old one."""
    is_changed = fit.groups != labels
    p_values = np.ones(len(labels))
    for old, new in np.unique(np.column_stack([labels, fit.groups])[is_changed], axis=0):
        rows = np.flatnonzero(np.isin(fit.groups, [old, new]) & (fit.leverages < 1 - 1e-6))
        is_new = fit.groups[rows] == new
        if min(is_new.sum(), (~is_new).sum()) < 2:
            continue
        loo_scores = fit.compute_loo_scores(rows, np.where(is_new, old, new))
        scores = np.where(is_new, 1 - loo_scores, loo_scores)
        is_candidate = is_new & (labels[rows] == old)
        p_values[rows[is_candidate]] = _test_original_group(scores, is_new)[is_candidate]
    # The two samples of a swap are independent evidence, so their p-values multiply.
    is_swap_candidate = p_values * len(labels) < ALPHA**0.5
    changes = set(zip(labels[is_swap_candidate], fit.groups[is_swap_candidate], strict=True))
    has_partner = np.array([change in changes for change in zip(fit.groups, labels, strict=True)])
    return (p_values * len(labels) < ALPHA) | (is_swap_candidate & has_partner)


def _test_original_group(scores: Floats, is_new: Booleans) -> Floats:
    """Return one-sided p-values of `scores` under the old group, or 1 for samples nearer to it."""
    old_scores = scores[~is_new]
    new_scores = scores[is_new]
    df = len(scores) - 2
    rss = len(old_scores) * old_scores.var() + len(new_scores) * new_scores.var()
    variance = rss / df * (1 + 1 / len(old_scores))
    p_values = stats.t.sf((scores - old_scores.mean()) / max(float(variance**0.5), 1e-6), df)
    midpoint = (old_scores.mean() + new_scores.mean()) / 2
    return np.where(scores > max(float(midpoint), 0.5), p_values, 1)


@dataclass(frozen=True)
class _GroupFit:
    """A least-squares fit of groups and covariates. `solver` maps values to the group `means`."""

    groups: Integers
    solver: Floats
    means: Floats
    residuals: Floats
    leverages: Floats

    @classmethod
    def from_values(cls, values: Floats, covariates: Floats, groups: Integers) -> _GroupFit:
        n_groups = groups.max() + 1
        design = np.column_stack([np.eye(n_groups)[groups], covariates])
        solver = np.linalg.pinv(design, 1e-9)
        leverages = np.einsum("ij,ji->i", design, solver)
        solver = solver.astype(values.dtype)
        coefficients = solver @ values
        residuals = values - design.astype(values.dtype) @ coefficients
        return cls(groups, solver[:n_groups], coefficients[:n_groups], residuals, leverages)

    def compute_loo_scores(self, rows: Integers, others: Integers) -> Floats:
        """Score `rows` from 0 at their own group to 1 at `others`, with leave-one-out means and markers."""
        groups = self.groups[rows]
        residuals = self.residuals[rows]
        loo_residuals = residuals / (1 - self.leverages[rows, None]).astype(residuals.dtype)
        influences = (self.solver[others, rows] - self.solver[groups, rows])[:, None]
        differences = self.means[others] - self.means[groups] - influences * loo_residuals
        loo_rss = self.rss - residuals * loo_residuals
        return _compute_median_scores(loo_residuals, differences, self.compute_scales(loo_rss))

    @cached_property
    def rss(self) -> Floats:
        return sum_column_squares(self.residuals)

    def compute_scales(self, rss: Floats) -> Floats:
        """Return the root of `rss` plus that of the median gene, which favors large differences."""
        return np.sqrt(np.maximum(rss, 0)) + max(float(np.median(self.rss)) ** 0.5, 1e-6)
