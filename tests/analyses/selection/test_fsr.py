from typing import get_args

import numpy as np
import pandas as pd
import pytest
from shared_data import shared_path

from rnacov._analyses.selection.fsr import choose_threshold
from rnacov._core.options import Estimator

ESTIMATORS = get_args(Estimator.__value__)


def select_with_fixed_seed(plain, replicates, target=0.05, estimator="re"):
    return choose_threshold(plain, replicates, target, estimator, np.random.default_rng(0))


def compute_rate(limit, plain, replicates, estimator):
    false = (replicates[:, len(plain) :] > limit).sum(axis=1).mean()
    selected = (replicates > limit).sum(axis=1).mean() if estimator == "re" else (plain > limit).sum()
    return false / (1 + selected)


def find_threshold_naively(plain, replicates, target, estimator):
    """Apply the paper's rule at every value where the estimate can change."""
    limits = sorted({1.0, *plain[plain > 1], *replicates[replicates > 1]})
    rates = [compute_rate(limit, plain, replicates, estimator) for limit in limits]
    peak, allowed = int(np.argmax(rates)), (replicates.shape[1] - len(plain)) * target
    n_irrelevant = len(plain)
    while True:
        divisor = n_irrelevant + allowed if estimator == "re" else n_irrelevant
        cut = allowed / divisor if divisor else np.inf
        limit = next(
            limits[index] for index in range(peak, len(limits)) if min(rates[peak : index + 1]) <= cut
        )
        if (plain <= limit).sum() == n_irrelevant:
            return limit
        n_irrelevant = (plain <= limit).sum()


def draw_survivals(seed):
    rng = np.random.default_rng(seed)
    n_candidates, n_pseudo, n_replicates = rng.integers(1, 9), rng.integers(1, 5), rng.integers(1, 30)
    plain = rng.lognormal(rng.uniform(0, 2), 1, n_candidates)
    real = plain * rng.lognormal(0, 0.2, (n_replicates, n_candidates))
    replicates = np.hstack([real, rng.lognormal(0, 0.7, (n_replicates, n_pseudo))])
    # A running maximum gives many terms the same survival.
    return (plain.round(1), replicates.round(1)) if seed % 2 else (plain, replicates)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("target", [0.01, 0.05, 0.3])
def test_the_threshold_matches_a_naive_loop(estimator, target):
    for seed in range(40):
        plain, replicates = draw_survivals(seed)
        actual = select_with_fixed_seed(plain, replicates, target, estimator)
        assert actual.threshold == find_threshold_naively(plain, replicates, target, estimator), seed
        expected = [compute_rate(step, plain, replicates, estimator) for step in actual.steps]
        np.testing.assert_allclose(actual.rates, expected)


def test_frequencies_are_those_of_resampled_replicates():
    rng = np.random.default_rng(0)
    plain = np.array([0.5, 2.0, 2.6, 3.2, 40])
    replicates = np.hstack([np.tile(plain, (20, 1)), rng.lognormal(0, 0.6, (20, 3))])
    resampled = [find_threshold_naively(plain, rng.choice(replicates, 20), 0.05, "re") for _ in range(400)]
    expected = (plain > np.array(resampled)[:, None]).mean(axis=0)
    assert ((expected > 0.1) & (expected < 0.9)).any()
    # Three standard errors of the difference of a proportion of 400 and one of 1,000.
    np.testing.assert_allclose(select_with_fixed_seed(plain, replicates).frequencies, expected, atol=0.09)


def test_the_threshold_is_never_below_one_and_has_no_upper_limit():
    assert select_with_fixed_seed(np.array([0.9, 5]), np.array([[0.9, 5, 0.2]])).threshold == 1
    assert select_with_fixed_seed(np.array([0.9, 500]), np.array([[0.9, 500, 80]])).threshold == 80


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_authors_paths_give_the_authors_estimates(estimator):
    paths = pd.read_csv(shared_path("reference", "rfi_backward_paths.csv"))
    grid = pd.read_csv(shared_path("reference", "rfi_pseudo_rate.csv"))
    paths["survival"] = paths.groupby("replicate")["relevance"].cummax()
    table = paths.pivot(index="replicate", columns="term", values="survival")
    plain = table.loc[0].dropna()
    replicates = table.loc[1:, [*plain.index, *table.columns.difference(plain.index)]]

    actual = select_with_fixed_seed(plain.to_numpy(), replicates.to_numpy(), estimator=estimator)
    on_grid = actual.rates[np.searchsorted(actual.steps, grid["threshold"], side="right") - 1]
    np.testing.assert_allclose(on_grid, grid[estimator], atol=1e-12)
    assert grid["threshold"][grid["threshold"] >= actual.threshold].min() == pytest.approx(3.0275, abs=1e-4)
    assert set(plain.index[plain > actual.threshold]) == {"Baso", "RINa", "Block", "Neut", "Concb", "Mono"}
