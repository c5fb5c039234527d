import numpy as np
import pytest
from r_oracle import run_r
from surrogate_cases import (
    compute_min_canonical_correlation,
    load_public_case,
    load_reference_case,
    simulate_latent_factors,
)

from rnacov._analyses.surrogates.irw import estimate_irw


def test_factors_and_weights_match_r():
    case = load_reference_case()
    estimate = estimate_irw(case.values, case.design, case.null_design, 2)
    assert (
        compute_min_canonical_correlation(estimate.factors, case.samples.filter(like="irw").to_numpy())
        > 0.99999
    )
    # R's density is binned more coarsely than ours.
    np.testing.assert_allclose(estimate.gene_weights, case.genes["weight"], atol=0.01)


@pytest.mark.parametrize(
    ("name", "primary", "covariates", "n_sv"),
    [
        ("rfi", "Line", ["Baso", "RINa", "Block", "Neut", "Concb", "Mono"], 6),
        ("zebrafish_abamectin", "Treatment", [], 3),
        ("bottomly", "strain", [], 6),
        ("pasilla", "condition", [], 2),
    ],
)
def test_real_data_match_r(name, primary, covariates, n_sv):
    case = load_public_case(name, primary, covariates)
    code = f"result <- list(sv = sva(t(values), design, null, n.sv = {n_sv})$sv)"
    expected = run_r(code, packages=["sva"], values=case.values, design=case.design, null=case.null_design)
    estimate = estimate_irw(case.values, case.design, case.null_design, n_sv)
    assert compute_min_canonical_correlation(estimate.factors, expected["sv"]) >= 0.999


def test_genes_affected_by_the_primary_have_lower_weight():
    case = simulate_latent_factors(0)
    case.values[:, :50] += 10 * case.design[:, 2:]
    weights = estimate_irw(case.values, case.design, case.null_design, 2).gene_weights
    assert weights[:50].max() < 0.01
    assert weights[~case.changed].mean() > 0.4


def test_the_residual_eigengene_is_kept_without_associated_genes():
    # Each gene has a loading near 0 on the eigengene, and the rest of its variance is along the primary.
    case = simulate_latent_factors(0)
    basis = np.linalg.qr(np.column_stack([case.design, case.latent[:, 0]]))[0]
    values = basis[:, 2:] @ (np.random.default_rng(0).uniform(1, 2, (2, 500)) * [[1], [0.001]])
    factors = estimate_irw(values, case.design, case.null_design, 1).factors
    assert compute_min_canonical_correlation(factors, basis[:, 3:]) > 0.999999
