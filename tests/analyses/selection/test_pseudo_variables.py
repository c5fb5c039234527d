from typing import get_args

import numpy as np
import pytest
from scipy import stats

from rnacov._analyses.selection.pseudo_variables import build_sampler
from rnacov._core.options import PseudoVariableGenerator

GENERATORS = get_args(PseudoVariableGenerator.__value__)
N_SAMPLES = 24
DONORS = np.tile(np.arange(12), 2)
FIXED = np.column_stack([np.ones(N_SAMPLES), DONORS % 2])
BY_SAMPLE = np.random.default_rng(1).normal(size=(N_SAMPLES, 4))
BY_DONOR = np.random.default_rng(2).normal(size=(12, 4))[DONORS]


def draw_pseudo_variables(generator, candidates=BY_SAMPLE, *blocks, n_draws=1, n_pseudo=3):
    sampler, rng = build_sampler(generator, n_pseudo, FIXED, candidates, blocks), np.random.default_rng(0)
    return np.array([sampler(rng) for _ in range(n_draws)])


def test_noise_is_standard_normal_and_new_each_time():
    noise = draw_pseudo_variables("noise", n_draws=200)
    assert noise.shape == (200, N_SAMPLES, 3)
    assert len(np.unique(noise)) == noise.size
    assert stats.kstest(noise.ravel(), "norm").pvalue > 0.001


def test_permutations_shuffle_distinct_candidate_columns():
    sorted_candidates = [tuple(sorted(column)) for column in BY_SAMPLE.T]
    seen = set()
    for drawn in draw_pseudo_variables("permutation", n_draws=20):
        sources = [sorted_candidates.index(tuple(sorted(column))) for column in drawn.T]
        assert len(set(sources)) == 3
        assert (drawn != BY_SAMPLE[:, sources]).any(axis=0).all()
        seen.update(sources)
    assert seen == {0, 1, 2, 3}


def test_one_candidate_gives_several_different_permutations():
    assert np.linalg.matrix_rank(draw_pseudo_variables("permutation", BY_SAMPLE[:, :1])[0]) == 3


@pytest.mark.parametrize("plain", ["noise", "permutation"])
def test_orthogonal_draws_are_the_residuals_of_unprojected_draws(plain):
    design, drawn = np.hstack([FIXED, BY_SAMPLE]), draw_pseudo_variables(plain)[0]
    expected = drawn - design @ np.linalg.lstsq(design, drawn)[0]
    np.testing.assert_allclose(draw_pseudo_variables(f"orthogonal_{plain}")[0], expected, atol=1e-12)


@pytest.mark.parametrize("generator", GENERATORS)
def test_candidates_that_exhaust_the_df_still_get_full_rank_draws(generator):
    drawn = draw_pseudo_variables(generator, np.random.default_rng(3).normal(size=(N_SAMPLES, 30)))[0]
    assert np.linalg.matrix_rank(np.hstack([FIXED, drawn]), tol=0.1) == 5


@pytest.mark.parametrize("generator", GENERATORS)
@pytest.mark.parametrize("n_by_donor", range(5))
def test_the_donor_level_proportion_matches_the_candidates(generator, n_by_donor):
    candidates = np.hstack([BY_DONOR[:, :n_by_donor], BY_SAMPLE[:, n_by_donor:]])
    drawn = draw_pseudo_variables(generator, candidates, DONORS, n_pseudo=4)[0]
    assert drawn.shape == (N_SAMPLES, 4)
    assert np.isclose(drawn[:12], drawn[12:]).all(axis=0).sum() == n_by_donor


def test_the_numbering_of_donors_changes_nothing():
    np.testing.assert_array_equal(
        draw_pseudo_variables("noise", BY_DONOR, DONORS),
        draw_pseudo_variables("noise", BY_DONOR, 11 - DONORS),
    )
