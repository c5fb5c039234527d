import numpy as np
import pytest
from r_oracle import run_r
from surrogate_cases import (
    compute_min_canonical_correlation,
    load_public_case,
    load_reference_case,
    simulate_latent_factors,
)

from rnacov import InputError
from rnacov._analyses.surrogates.controls import estimate_ruv4, estimate_supervised

both_methods = pytest.mark.parametrize(
    "method",
    [
        lambda case, controls, n_sv: estimate_supervised(
            case.values, case.design, case.null_design, n_sv, controls
        ),
        lambda case, controls, n_sv: estimate_ruv4(
            case.values, case.design, case.null_design, n_sv, controls
        ),
    ],
    ids=["supervised", "ruv4"],
)


def test_supervised_matches_r():
    case = load_reference_case()
    factors = estimate_supervised(
        case.values, case.design, case.null_design, 2, case.genes["control"].to_numpy() == 1
    ).factors
    expected = case.samples.filter(like="supervised").to_numpy()
    np.testing.assert_allclose(factors * np.sign(np.sum(factors * expected, axis=0)), expected, atol=1e-8)


def test_supervised_matches_r_on_spike_ins():
    case = load_public_case("zebrafish_ercc", "condition")
    controls = np.asarray(case.genes.str.startswith("ERCC"))
    code = """result <- list(
      sv = sva(t(values), design, design[, 1], n.sv = 2, controls = controls, method = "supervised")$sv)"""
    expected = run_r(code, packages=["sva"], values=case.values, design=case.design, controls=controls)["sv"]
    factors = estimate_supervised(case.values, case.design, case.null_design, 2, controls).factors
    np.testing.assert_allclose(factors * np.sign(np.sum(factors * expected, axis=0)), expected, atol=1e-8)


def test_ruv4_recovers_the_part_of_the_factors_along_the_primary():
    case = simulate_latent_factors(0, confounding=2)
    factors = estimate_ruv4(case.values, case.design, case.null_design, 2, ~case.changed).factors

    def residualize(columns, design):
        return columns - design @ np.linalg.lstsq(design, columns)[0]

    latent = residualize(case.latent, case.null_design)
    assert compute_min_canonical_correlation(factors, latent) > 0.99
    assert compute_min_canonical_correlation(residualize(factors, case.design), latent) < 0.8


def test_ruv4_gives_the_closed_form_effects():
    case = simulate_latent_factors(0, confounding=2)
    coefficients = np.linalg.lstsq(case.design, case.values)[0]
    loadings = np.linalg.svd(case.values - case.design @ coefficients, False)[2][:2].T
    controls = ~case.changed
    expected = coefficients[2] - loadings @ np.linalg.lstsq(loadings[controls], coefficients[2, controls])[0]
    factors = estimate_ruv4(case.values, case.design, case.null_design, 2, controls).factors
    effects = np.linalg.lstsq(np.hstack([case.design, factors]), case.values)[0][2]
    np.testing.assert_allclose(effects, expected, atol=1e-8)


@both_methods
def test_constant_controls_have_zero_weight(method):
    case = simulate_latent_factors(0)
    case.values[:, :5] = 3.3
    assert np.flatnonzero(method(case, np.arange(2000) < 8, 2).gene_weights).tolist() == [5, 6, 7]
    with pytest.raises(InputError, match="there are 1"):
        method(case, np.arange(2000) < 6, 2)
    with pytest.raises(InputError, match="there are 0"):
        method(case, np.zeros(2000, dtype=bool), 1)


@both_methods
def test_collinear_controls_raise(method):
    case = simulate_latent_factors(0)
    case.values[:, :5] = case.values[:, :1] + np.arange(5)
    with pytest.raises(InputError, match="are collinear"):
        method(case, np.arange(2000) < 5, 2)


def test_controls_aliased_with_the_primary_raise():
    case = simulate_latent_factors(0)
    case.values[:, :2] = case.values[:, :1] + case.design[:, 2:] * [1, -1]
    with pytest.raises(InputError, match="aliased with the model"):
        estimate_supervised(case.values, case.design, case.null_design, 2, np.arange(2000) < 2)
