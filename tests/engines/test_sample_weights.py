import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from r_oracle import run_r
from statistics_cases import (
    build_real_design,
    load_real_counts,
    read_reference,
    read_reference_design,
    read_reference_matrix,
)

from rnacov._engines.voom.sample_weights import estimate_sample_weights

COUNTS, WEIGHTS, DESIGN = (
    read_reference_matrix("counts"),
    read_reference_matrix("voom_weights"),
    read_reference_design(),
)
LOG_CPM = np.log2((COUNTS + 0.5) / (COUNTS.sum(axis=1, keepdims=True) + 1) * 1e6)


def simulate_values(variances, n_genes):
    rng = np.random.default_rng(0)
    n_samples = len(variances)
    design = np.column_stack([np.ones(n_samples), np.arange(n_samples) % 2, rng.normal(size=n_samples)])
    weights = rng.gamma(4, size=(n_samples, n_genes))
    return rng.normal(size=weights.shape) * np.sqrt(variances[:, None] / weights), design, weights


def test_matches_recorded_limma():
    expected = read_reference("samples")
    assert_allclose(estimate_sample_weights(LOG_CPM, DESIGN, None), expected["weight_plain"], rtol=1e-8)
    assert_allclose(estimate_sample_weights(LOG_CPM, DESIGN, WEIGHTS), expected["weight_voom"], rtol=1e-8)
    assert_allclose(
        estimate_sample_weights(LOG_CPM, DESIGN, WEIGHTS, 1e-14), expected["weight_converged"], rtol=1e-6
    )


@pytest.mark.parametrize(
    ("name", "formula"), [("pasilla", "condition + type"), ("rfi", "Line + Block + RINa")]
)
def test_matches_limma_on_real_data(name, formula):
    code = """
    v <- voom(y[rowSums(y) > 50, ], design)
    result <- list(values = t(v$E), weights = t(v$weights), plain = arrayWeights(v$E, design),
                   weighted = arrayWeights(v$E, design, weights = v$weights, method = "reml"))"""
    design = build_real_design(name, formula)
    r = run_r(code, y=load_real_counts(name)[:, ::4].T, design=design)
    assert_allclose(estimate_sample_weights(r["values"], design, None), r["plain"], rtol=1e-8)
    assert_allclose(estimate_sample_weights(r["values"], design, r["weights"]), r["weighted"], rtol=1e-8)


def test_matches_limma_with_subsampled_hat_matrices():
    values, design, weights = simulate_values(np.linspace(0.6, 1.6, 130), 1500)
    code = 'result <- list(weights = arrayWeights(y, design, weights = w, method = "reml"))'
    expected = run_r(code, y=values.T, design=design, w=weights.T)["weights"]
    assert_allclose(estimate_sample_weights(values, design, weights), expected, rtol=1e-3)


def test_recovers_known_variances():
    variances = np.geomspace(0.5, 2, 10)
    assert_allclose(
        estimate_sample_weights(*simulate_values(variances, 10_000), 1e-12), 1 / variances, rtol=0.1
    )


def test_a_very_noisy_sample_is_not_overshot():
    weights = estimate_sample_weights(*simulate_values(np.append(100, np.ones(29)), 3000))
    assert weights[0] / np.median(weights) == pytest.approx(0.01, rel=0.2)


def test_gene_order_and_constant_genes_change_nothing():
    padded = np.column_stack([LOG_CPM[:, ::-1], np.full(12, 7.0)])
    padded_weights = np.column_stack([WEIGHTS[:, ::-1], np.ones(12)])
    assert_allclose(
        estimate_sample_weights(padded, DESIGN, padded_weights),
        estimate_sample_weights(LOG_CPM, DESIGN, WEIGHTS),
    )


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_a_sample_alone_in_its_batch_keeps_a_weight_near_one(weights):
    result = estimate_sample_weights(LOG_CPM, np.column_stack([DESIGN, np.eye(12)[0]]), weights)
    assert result[0] == pytest.approx(1, abs=0.2)
    assert result.prod() == pytest.approx(1)


def test_too_little_data_gives_equal_weights():
    assert_array_equal(estimate_sample_weights(LOG_CPM[2:5], DESIGN[2:5, :2], None), 1)
    assert_array_equal(estimate_sample_weights(LOG_CPM[:, :1], DESIGN, None), 1)
