"""Adaptive shrinkage against the posterior under a known prior."""

import numpy as np
import pytest
from scipy import stats

import rnacov as rc
from rnacov._engines.shrinkage import shrink_estimates


def test_the_posterior_approaches_that_of_the_true_prior():
    rng = np.random.default_rng(0)
    se = rng.uniform(0.2, 1, 4000)
    estimates = rng.normal(0, 2, 4000) * (rng.random(4000) < 0.3) + rng.normal(0, se)
    nonzero = 0.3 * stats.norm.pdf(estimates, 0, np.hypot(2, se))
    nonzero /= nonzero + 0.7 * stats.norm.pdf(estimates, 0, se)
    factors = 4 / (4 + se**2)
    means, rates = shrink_estimates(estimates, se, np.full(4000, np.inf))
    assert np.abs(means - nonzero * factors * estimates).mean() < 0.03
    assert np.abs(rates - 1 + nonzero * stats.norm.cdf(np.abs(estimates) * factors**0.5 / se)).mean() < 0.04


def test_the_tails_of_a_t_distribution_are_not_effects():
    estimates = np.random.default_rng(0).standard_t(5, 3000)
    means, rates = shrink_estimates(estimates, np.ones(3000), np.full(3000, 5))
    assert rates.min() > 0.05
    assert np.abs(means).mean() < 0.02


def test_results_have_the_columns_on_request_and_need_every_gene():
    adata = rc.datasets.simulated(n_genes=400)
    rc.tl.differential_expression(adata, "condition", covariates=["batch", "rin"])
    assert "lfsr" not in rc.get.results(adata)
    results = rc.get.results(adata, shrink=True).set_index("variable")
    errors = results[["log_fc", "log_fc_shrunk"]].sub(adata.var["true_log_fc"], axis=0).pow(2).mean()
    assert errors["log_fc_shrunk"] < errors["log_fc"]
    assert (results["log_fc_shrunk"] / results["log_fc"]).between(0, 1).all()
    with pytest.raises(rc.StaleResultError, match="shrink=True needs"):
        rc.get.results(adata[:, :100].copy(), shrink=True)
