"""The variance from pseudo-primaries, against closed forms and simulation."""

import numpy as np
import pytest
from scipy.special import polygamma

from rnacov._analyses.surrogates.factors import FactorAnalysis
from rnacov._analyses.surrogates.pseudo_primaries import PseudoPrimaries, compute_effective_df
from rnacov._analyses.surrogates.whitening import WhitenedExpression
from rnacov._engines.blocks.covariance import INDEPENDENT, CovarianceStructure
from rnacov._engines.moderation import moderate_variances
from rnacov._engines.projection import residualize
from rnacov._engines.voom.expression import Expression
from rnacov._engines.voom.weights import LinearFit, fit_voom


@pytest.mark.parametrize("df", [1, 3, 40, 2000])
def test_equal_weights_have_their_number_as_df(df):
    assert compute_effective_df(np.full(df, 0.3)) == pytest.approx(df, rel=1e-6)


def test_unequal_weights_match_the_simulated_variance_of_the_logarithm():
    weights = np.array([9, 3, 1, 1, 0.2])
    logs = np.log(np.random.default_rng(0).chisquare(1, (400_000, 5)) @ weights)
    assert polygamma(1, compute_effective_df(weights) / 2) == pytest.approx(logs.var(), rel=0.01)


def simulate_study(n_samples, loading_sds, n_genes=4000):
    rng = np.random.default_rng(1)
    design = np.column_stack([np.ones(n_samples), np.arange(n_samples) % 2, rng.normal(size=n_samples)])
    loadings = rng.normal(size=(len(loading_sds), n_genes)) * np.array(loading_sds)[:, None]
    sd = np.sqrt(6 / rng.chisquare(6, n_genes))
    values = rng.normal(size=(n_samples, len(loading_sds))) @ loadings + rng.normal(size=(n_samples, n_genes))
    return (
        WhitenedExpression.from_fit(fit_voom(Expression(values * sd, np.zeros(n_genes)), design)),
        design,
        sd,
    )


def test_without_factors_it_is_the_moderated_residual_variance():
    data, design, _ = simulate_study(12, [])
    actual = PseudoPrimaries(data, design, np.empty((12, 0)), design[:, :0]).estimate_variance(design[:, [1]])
    expected = moderate_variances(np.linalg.lstsq(design, data.values)[1] / 9, 9.0)
    np.testing.assert_allclose(actual.variances, expected.variances, rtol=1e-6)
    assert actual.df == pytest.approx(expected.df)


@pytest.mark.parametrize("n_samples", [14, 120])
def test_strong_factors_give_the_true_residual_variance(n_samples):
    data, design, sd = simulate_study(n_samples, [3, 2])
    factors = FactorAnalysis(data, design).estimate_factors(2)
    actual = PseudoPrimaries(data, design, factors, design[:, :0]).estimate_variance(design[:, [1]])
    assert np.mean(actual.variances / sd**2) == pytest.approx(1, abs=0.04)


def test_spurious_factors_do_not_bias_the_variance_downward():
    data, design, sd = simulate_study(14, [], n_genes=300)
    factors = FactorAnalysis(data, design).estimate_factors(5)
    in_sample = np.sum(residualize(data.values, np.column_stack([design, factors])) ** 2, axis=0) / 6
    actual = PseudoPrimaries(data, design, factors, design[:, :0]).estimate_variance(design[:, [1]])
    assert np.mean(in_sample / sd**2) < 0.9
    assert np.mean(actual.variances / sd**2) > 0.95


@pytest.mark.parametrize("covariance", [INDEPENDENT, CovarianceStructure((np.arange(12) // 3,), (0.4,))])
def test_ordinary_least_squares_on_the_reweighted_values_is_the_weighted_fit(covariance):
    data, design, _ = simulate_study(12, [1], n_genes=20)
    weights = np.random.default_rng(2).lognormal(0, 1, data.values.shape)
    reweighted = WhitenedExpression.from_weighted_fit(
        LinearFit(Expression(data.values, np.zeros(20)), design, weights, covariance)
    )
    actual = np.linalg.lstsq(reweighted.covariance.whiten(design), reweighted.values)[0]
    same_block = np.equal.outer(np.arange(12) // 3, np.arange(12) // 3)
    inverse = np.linalg.inv(np.where(np.eye(12), 1, same_block * covariance.correlation))
    for gene, roots in enumerate(np.sqrt(weights).T):
        weighted_design = design.T @ (inverse * np.outer(roots, roots))
        np.testing.assert_allclose(
            actual[:, gene], np.linalg.solve(weighted_design @ design, weighted_design @ data.values[:, gene])
        )
