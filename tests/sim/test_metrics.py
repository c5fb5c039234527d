import numpy as np
import pytest
from scipy.stats import kstest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score

from rnacov.sim._numerics.metrics import compute_ks_p_value, compute_mean_r_squared, compute_partial_auc


@pytest.mark.parametrize("decimals", [1, 2, 12])
@pytest.mark.parametrize("untested_proportion", [0, 0.3, 0.98])
def test_partial_auc_matches_scikit_learn_with_ties_and_untested_genes(decimals, untested_proportion):
    rng = np.random.default_rng(0)
    is_de = rng.random(777) < 0.3
    p = (rng.random(777) ** np.where(is_de, 5, 1)).round(decimals)
    p[rng.random(777) < untested_proportion] = np.nan
    # scikit-learn maps the area from between chance and the best onto [0.5, 1].
    scaled, chance = roc_auc_score(is_de, -np.nan_to_num(p, nan=2), max_fpr=0.05), 0.05**2 / 2
    assert compute_partial_auc(p, is_de, 0.05) == pytest.approx(chance + (2 * scaled - 1) * (0.05 - chance))


@pytest.mark.parametrize("is_de", [True, False])
def test_partial_auc_needs_both_kinds_of_gene(is_de):
    assert np.isnan(compute_partial_auc(np.linspace(0, 1, 5), np.full(5, is_de), 0.05))


def test_r_squared_matches_scikit_learn():
    rng = np.random.default_rng(0)
    predictors = rng.normal(3, 1, (25, 2))
    responses = predictors @ rng.normal(size=(2, 3)) + rng.normal(5, 1, (25, 3))
    expected = LinearRegression().fit(predictors, responses).score(predictors, responses)
    assert compute_mean_r_squared(responses, predictors) == pytest.approx(expected)


@pytest.mark.parametrize("power", [0.7, 1, 1.3])
def test_ks_p_value_ignores_untested_genes(power):
    p = np.random.default_rng(0).random(300) ** power
    assert compute_ks_p_value(np.append(p, np.nan)) == pytest.approx(kstest(p, "uniform").pvalue)
