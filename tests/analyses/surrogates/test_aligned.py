"""Aligned surrogates on Gaussian data with simulated factors."""

import numpy as np
import pytest

from rnacov._analyses.surrogates.aligned import FactorAligner, estimate_aligned
from rnacov._analyses.surrogates.whitening import WhitenedExpression
from rnacov._design.model import Model
from rnacov._design.terms import Term
from rnacov._engines.projection import residualize
from rnacov._engines.voom.expression import Expression
from rnacov._engines.voom.weights import fit_voom

N_SAMPLES, N_GENES = 24, 2000
GROUPS = np.arange(N_SAMPLES) % 3
PRIMARIES = {
    "two levels": (GROUPS[:, None] == 0).astype(float),
    "three levels": np.eye(3)[GROUPS, 1:],
    "continuous": np.linspace(-1, 1, N_SAMPLES)[:, None],
}


def simulate_study(primary, n_factors, *, effect_slope=0.0):
    """Simulate factors correlated with `primary`, which affects 20% of the genes."""
    rng = np.random.default_rng(3)
    design = np.column_stack([np.ones(N_SAMPLES), primary])
    factors = rng.normal(size=(N_SAMPLES, n_factors)) + primary[:, -1:] / primary[:, -1].std()
    loadings = rng.normal(0, 0.8, (n_factors, N_GENES))
    effects = rng.normal(0, 2, (primary.shape[1], N_GENES)) + effect_slope * loadings.sum(axis=0)
    signal = primary @ (effects * (np.arange(N_GENES) % 5 == 0)) + factors @ loadings
    values = (signal + rng.normal(size=signal.shape)) * rng.lognormal(0, 0.4, N_GENES)
    return values, design, factors


def estimate_surrogates(values, design):
    data = WhitenedExpression.from_fit(fit_voom(Expression(values, values.mean(axis=0)), design))
    model = Model(np.arange(N_SAMPLES), Term("primary", "formula", design[:, 1:]))
    aligner = FactorAligner(data, model, 0)
    return estimate_aligned(aligner, model, aligner.analysis.count.n_sv, "confounded")


def compute_r_squared(factors, surrogates):
    centred = factors - factors.mean(axis=0)
    residuals = residualize(centred, np.column_stack([np.ones(N_SAMPLES), surrogates]))
    return 1 - (residuals**2).sum(axis=0) / (centred**2).sum(axis=0)


@pytest.mark.parametrize("primary", PRIMARIES)
@pytest.mark.parametrize("n_factors", [1, 3])
def test_confounded_factors_are_counted_and_recovered(primary, n_factors):
    values, design, factors = simulate_study(PRIMARIES[primary], n_factors)
    actual = estimate_surrogates(values, design).factors
    assert actual.shape[1] == n_factors
    assert compute_r_squared(factors, actual).min() > 0.99
    assert (
        compute_r_squared(factors, residualize(actual, design)).mean() < 0.8
    )  # Residual factors alone are insufficient.


def test_effects_correlated_with_loadings_are_not_classified_as_confounding():
    values, design, factors = simulate_study(PRIMARIES["two levels"], 1, effect_slope=3)
    actual = estimate_surrogates(values, design)
    assert compute_r_squared(factors, actual.factors).min() > 0.99
    assert actual.gene_weights[::5].mean() < 0.5 < actual.gene_weights[1::5].mean()


@pytest.mark.parametrize("n_genes", [15, 60, N_GENES])
def test_noise_has_no_factor_at_any_gene_count(n_genes):
    values, design, _ = simulate_study(PRIMARIES["two levels"], 0)
    assert estimate_surrogates(values[:, :n_genes], design).factors.shape == (N_SAMPLES, 0)


def test_the_coding_of_a_term_does_not_matter():
    values, design, _ = simulate_study(PRIMARIES["three levels"], 2)
    recoded = np.column_stack([np.ones(N_SAMPLES), 100 * np.eye(3)[GROUPS, :2]])
    assert (
        compute_r_squared(
            estimate_surrogates(values, design).factors, estimate_surrogates(values, recoded).factors
        ).min()
        > 1 - 1e-9
    )
