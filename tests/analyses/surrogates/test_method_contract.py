"""Properties that every published surrogate variable method must satisfy."""

import numpy as np
import pytest
from surrogate_cases import compute_min_canonical_correlation, simulate_latent_factors

from rnacov import DesignError, InputError
from rnacov._analyses.surrogates import registry as methods
from rnacov._core.parallel import use_cores


def bind_controls(method):
    return lambda values, design, null, controls, n_sv: method.estimate(
        values, design, null, n_sv, *([controls] if method.needs_controls else [])
    )


METHODS = {name: bind_controls(method) for name, method in methods.METHODS.items() if not method.is_aligned}


@pytest.fixture(params=METHODS)
def run_method(request):
    def run_method(case, n_sv=2, **changes):
        inputs = {
            "values": case.values,
            "design": case.design,
            "null": case.null_design,
            "controls": ~case.changed,
        }
        return METHODS[request.param](*(inputs | changes).values(), n_sv)

    return run_method


def assert_equal_up_to_sign(factors, expected):
    np.testing.assert_allclose(factors * np.sign(np.sum(factors * expected, axis=0)), expected, atol=1e-7)


@pytest.mark.parametrize("has_primary", [True, False])
def test_simulated_factors_are_recovered(run_method, has_primary):
    case = simulate_latent_factors(0, n_samples=40)
    estimate = run_method(case, design=case.design if has_primary else case.null_design)
    assert compute_min_canonical_correlation(estimate.factors, case.latent) > 0.95
    np.testing.assert_allclose(np.linalg.norm(estimate.factors, axis=0), 1)
    assert 0 <= estimate.gene_weights.min() < estimate.gene_weights.max() <= 1


def test_no_surrogates(run_method):
    estimate = run_method(simulate_latent_factors(0), 0)
    assert estimate.factors.shape == (20, 0)
    assert estimate.gene_weights.shape == (2000,)


def test_parametrisation_changes_nothing(run_method):
    case = simulate_latent_factors(0)
    design = case.design @ np.array([[3, 5e6, 1], [0, 1e7, 2], [0, 0, -1e-3]])
    np.testing.assert_allclose(
        run_method(case, design=design, null=design[:, :2]).factors, run_method(case).factors, atol=1e-7
    )


def test_a_rotation_of_the_samples_rotates_the_factors(run_method):
    # As after whitening, the first column of the design is then not constant.
    case = simulate_latent_factors(0)
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(20, 20)))[0]
    rotated = run_method(
        case, values=rotation @ case.values, design=rotation @ case.design, null=rotation @ case.null_design
    )
    assert_equal_up_to_sign(rotated.factors, rotation @ run_method(case).factors)


def test_gene_order_and_constant_genes_change_nothing(run_method):
    case = simulate_latent_factors(0)
    values = np.hstack([case.values[:, ::-1], np.zeros((20, 300)), np.full((20, 300), 3.3)])
    first, second = (
        run_method(case),
        run_method(case, values=values, controls=np.r_[~case.changed[::-1], [True] * 600]),
    )
    assert_equal_up_to_sign(second.factors, first.factors)
    np.testing.assert_allclose(second.gene_weights, np.r_[first.gene_weights[::-1], [0] * 600], atol=1e-7)


def test_cores_change_nothing_and_the_input_is_not_modified(run_method):
    case = simulate_latent_factors(0, n_genes=20_000)
    case.values.flags.writeable = False
    with use_cores(1):
        first = run_method(case)
    with use_cores(2):
        np.testing.assert_array_equal(run_method(case).factors, first.factors)


def test_zero_residual_df_raises(run_method):
    case = simulate_latent_factors(0)
    assert np.isfinite(run_method(case, 16).factors).all()
    with pytest.raises(DesignError, match="no residual degrees of freedom"):
        run_method(case, 17)


def test_constant_expression_raises(run_method):
    with pytest.raises(InputError, match="surrogate variables"):
        run_method(simulate_latent_factors(0), values=np.full((20, 2000), 3.3))
