"""Unit errors against dense matrices and R, and the nonparametric prior against closed forms."""

import numpy as np
import pytest
from r_oracle import run_r
from scipy import stats

from rnacov._analyses.shared_effects.comparisons import combine_simes
from rnacov._analyses.shared_effects.unit_errors import compute_unit_errors
from rnacov._analyses.shared_effects.variance_mixture import VarianceMixture
from rnacov._engines.blocks.covariance import INDEPENDENT
from rnacov._engines.voom.expression import Expression
from rnacov._engines.voom.weights import LinearFit

N = 12
RNG = np.random.default_rng(0)
DESIGN = np.column_stack([np.ones(N), RNG.normal(size=N), np.arange(N) % 3 == 0])
WEIGHTS = RNG.lognormal(size=N)
CONTRAST = np.array([0.0, 0.0, 1.0])


def compute_errors(values, units):
    weights = np.tile(WEIGHTS[:, None], values.shape[1])
    fit = LinearFit(Expression(values, np.zeros(values.shape[1])), DESIGN, weights, INDEPENDENT)
    return compute_unit_errors(fit, CONTRAST, units, units.max() + 1)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_errors_have_the_stated_covariance_and_add_up_to_the_variance(size):
    # Each "gene" is one sample's noise alone, so sums over genes are expectations.
    actual = compute_errors(np.diag(WEIGHTS**-0.5), np.arange(N) // size)
    covariance = actual.errors.T @ actual.errors
    variance = np.linalg.inv(DESIGN.T * WEIGHTS @ DESIGN)[2, 2]
    np.testing.assert_allclose([actual.variances[0], np.trace(covariance)], variance)
    np.testing.assert_allclose(actual.unit_variances[0], np.diag(covariance))
    np.testing.assert_allclose(actual.covariance_root @ actual.covariance_root, covariance, atol=1e-12)
    np.testing.assert_allclose(actual.redundancy, np.sum(covariance**2) / np.sum(np.diag(covariance) ** 2))


def test_single_samples_give_the_variance_and_df_of_club_sandwich():
    values = np.random.default_rng(1).normal(size=(N, 1))
    roots = np.sqrt(WEIGHTS)[:, None]
    code = """
    test <- clubSandwich::coef_test(lm(y ~ 0 + x), vcov = "CR2", cluster = seq_along(y))
    result <- list(se = test$SE[3], df = test$df_Satt[3])
    """
    expected = run_r(code, packages=("clubSandwich",), y=(roots * values)[:, 0], x=roots * DESIGN)
    actual = compute_errors(values, np.arange(N))
    df = actual.variances**2 / (actual.redundancy * np.sum(actual.unit_variances**2))
    np.testing.assert_allclose([np.linalg.norm(actual.errors), df[0]], [expected["se"], expected["df"]])


def test_simes_ignores_missing_values():
    actual = combine_simes(np.array([[0.04, np.nan, 0.03], [0.5, 0.01, 0.9], [np.nan] * 3]))
    np.testing.assert_allclose(actual, [0.04, 0.03, np.nan])


def test_under_limmas_prior_the_p_values_are_those_of_the_moderated_t():
    rng = np.random.default_rng(2)
    true_variances = 6 / rng.chisquare(6, 10_000)
    variances = true_variances * rng.chisquare(4, len(true_variances)) / 4
    mixture = VarianceMixture.fit(variances, np.full(len(true_variances), 4.0))
    estimates = 2.5 * np.sqrt((6 + 4 * variances) / 10)
    actual = mixture.compute_p_values(estimates, np.zeros(len(true_variances)))
    np.testing.assert_allclose(np.quantile(actual, [0.05, 0.95]), 2 * stats.t.sf(2.5, 10), rtol=0.2)


def test_variable_genes_keep_the_error_rate_under_a_narrow_mode():
    rng = np.random.default_rng(3)
    true_variances = np.where(rng.random(20_000) < 0.1, 8.0, 1.0)
    mixture = VarianceMixture.fit(
        true_variances * rng.chisquare(5, len(true_variances)) / 5, np.full(len(true_variances), 5.0)
    )
    p_values = mixture.compute_p_values(rng.normal(0, np.sqrt(true_variances)), np.zeros(len(true_variances)))
    for level in 0.05, 0.001:
        assert stats.binomtest(int(np.sum(p_values < level)), len(true_variances), level).pvalue > 0.001


@pytest.mark.parametrize("n_genes", [1, 3, 20])
def test_few_genes_keep_the_error_rate(n_genes):
    rng = np.random.default_rng(4)
    p_values = []
    for _ in range(900 // n_genes):
        true_variances = rng.lognormal(0, 1, n_genes)
        mixture = VarianceMixture.fit(true_variances * rng.chisquare(4, n_genes) / 4, np.full(n_genes, 4.0))
        # The mean over a grid of normal quantiles has far less noise than one draw.
        draws = stats.norm.ppf(np.arange(20.5, 40) / 40)[:, None] * np.sqrt(true_variances)
        p_values += [mixture.compute_p_values(draw, np.zeros(n_genes)) for draw in draws]
    assert np.mean(np.array(p_values) < 0.05) < 0.065
