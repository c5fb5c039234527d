"""The absorbed routines against dense linear algebra, one gene at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rnacov._engines import absorption, projection
from rnacov._engines.absorbed_least_squares import AbsorbedSolver
from rnacov._engines.zero_df import compute_df_excluding, find_fitted_zeros

LEVEL_COUNT = 40
GENE_COUNT = 21


def build_design(rng, covariate_count=3):
    """Return an intercept, up to two plates and a slope, and then levels of unequal sizes."""
    codes = rng.permutation(np.append(np.tile(np.arange(LEVEL_COUNT + 1), 3), [0, 0, 0, 5]))
    plates = np.eye(3)[rng.integers(3, size=len(codes)), 1:]
    covariates = np.column_stack([plates, rng.normal(size=len(codes))])[:, :covariate_count]
    return np.column_stack([np.ones(len(codes)), covariates, np.eye(LEVEL_COUNT + 1)[codes, 1:]])


@pytest.mark.parametrize("covariate_count", [0, 3])
def test_contrasts_and_joint_tests_match_dense_least_squares(covariate_count):
    rng = np.random.default_rng(0)
    design = build_design(rng, covariate_count)
    values = rng.normal(size=(len(design), GENE_COUNT))
    weights = rng.lognormal(size=values.shape)
    identity = np.eye(design.shape[1])
    levels = identity[-LEVEL_COUNT:]
    against_rest = levels - (levels.sum(axis=0) - levels) / LEVEL_COUNT
    singles = [*identity, *against_rest, rng.normal(size=len(identity))]
    hypotheses = [*(row[None] for row in singles), levels, levels[[3, 4]] - levels[7], identity[:6]]
    tests = np.repeat(np.arange(len(hypotheses)), [len(rows) for rows in hypotheses])
    solver = AbsorbedSolver.from_design(design, np.vstack(hypotheses), tests)
    result = solver.estimate_contrasts(values, weights)
    fitted = solver.compute_fitted(values, weights)
    for gene in range(GENE_COUNT):
        weighted = design.T * weights[:, gene]
        covariance = np.linalg.inv(weighted @ design)
        coefficients = covariance @ weighted @ values[:, gene]
        assert_allclose(fitted[:, gene], design @ coefficients, atol=1e-10)
        assert_allclose(result.rss[gene], weights[:, gene] @ (values[:, gene] - design @ coefficients) ** 2)
        for test, rows in enumerate(hypotheses):
            factor = np.linalg.cholesky(rows @ covariance @ rows.T)
            conditional = np.diag(factor) * np.linalg.solve(factor, rows @ coefficients)
            assert_allclose(result.estimates[tests == test, gene], conditional, atol=1e-10)
            assert_allclose(result.variances[tests == test, gene], np.diag(factor) ** 2, rtol=1e-9)


def test_projections_match_the_pseudoinverse_of_an_aliased_design():
    rng = np.random.default_rng(1)
    design = build_design(rng)
    design = np.column_stack([design[:, -3:].sum(axis=1), design, np.zeros(len(design))])
    hat = design @ np.linalg.pinv(design, 1e-10)
    assert absorption.AbsorbedDesign.from_design(design).levels.shape[1] == LEVEL_COUNT
    assert projection.compute_rank(design) == design.shape[1] - 2
    basis = projection.compute_column_basis(design)
    assert_allclose(basis @ basis.T, hat, atol=1e-12)
    assert_allclose(projection.compute_leverages(design), np.diag(hat))
    assert_allclose(
        projection.residualize(np.eye(len(design)), design), np.eye(len(design)) - hat, atol=1e-12
    )
    null_space = projection.compute_null_space(design)
    assert np.linalg.matrix_rank(null_space) == 2
    assert_allclose(design @ null_space, 0, atol=1e-12)


def test_fitted_zeros_match_the_dense_fit(monkeypatch):
    rng = np.random.default_rng(2)
    design = build_design(rng)
    counts = rng.poisson(rng.lognormal(0, 1, 60), (len(design), 60)).astype(float)
    counts[design[:, 1] == 1, :10] = 0
    counts[~design[:, -LEVEL_COUNT:].any(axis=1), 5:15] = 0
    excluded = find_fitted_zeros(counts, design)
    assert excluded[design[:, 1] == 1, :10].all()
    expected_df = [kept.sum() - np.linalg.matrix_rank(design[kept]) for kept in ~excluded.T]
    assert_array_equal(compute_df_excluding(excluded, design), expected_df)
    monkeypatch.setattr(absorption, "MIN_ABSORBED_COLUMNS", 1_000)
    assert_array_equal(excluded, find_fitted_zeros(counts, design))
