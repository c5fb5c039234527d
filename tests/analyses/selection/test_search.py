"""The approximations of the backward search, against exact passes."""

from dataclasses import replace

import numpy as np
import pytest

from rnacov._analyses.selection import search
from rnacov._analyses.selection.refit_scorer import RefitScorer
from rnacov._analyses.selection.search import MIN_APPROXIMATION_DF, BackwardSearch
from rnacov._engines.blocks.covariance import INDEPENDENT
from rnacov._engines.voom.expression import Expression, compute_log_cpm


def build_scorer_and_noise(n_samples):
    """Return a scorer of two relevant and two irrelevant terms, and three noise columns."""
    rng = np.random.default_rng(2)
    columns = rng.normal(size=(n_samples, 5))
    effects = rng.normal(0, 0.15, (3, 3000)) * (rng.random((3, 3000)) < 0.3)
    counts = rng.poisson(
        np.exp(rng.normal(5, 1, 3000) + columns[:, :3] @ effects) * rng.gamma(20, 0.05, (n_samples, 3000))
    )
    sizes = np.full(n_samples, 1e6)
    values = compute_log_cpm(counts, sizes)
    values = np.ascontiguousarray(values[:, np.argsort(values.mean(axis=0))])
    expression = Expression.from_log_cpm(values - values.mean(axis=0), values.mean(axis=0), sizes, 0.5)
    terms = tuple(np.split(columns, [1, 3, 4], axis=1))
    return RefitScorer(expression, np.ones((n_samples, 1)), terms, INDEPENDENT), rng.normal(
        size=(n_samples, 3)
    )


@pytest.mark.parametrize(("n_samples", "tolerance"), [(30, 0.01), (300, 0.08)], ids=["single", "approximate"])
def test_approximations_give_pseudo_variables_nearly_their_exact_relevance(n_samples, tolerance):
    scorer, noise = build_scorer_and_noise(n_samples)
    if (
        n_samples > MIN_APPROXIMATION_DF
    ):  # Approximate replicates do not adjust pseudo-variables for each other.
        noise = np.linalg.qr(noise)[0]
    approximate, exact = (
        BackwardSearch(scorer, scorer.fixed, 3, exact=exact).run_replicates([noise])[0]
        for exact in (False, True)
    )
    np.testing.assert_allclose(approximate.relevance, exact.relevance, rtol=tolerance)
    assert set(approximate.order[-2:]) == {0, 1}


@pytest.mark.parametrize("n_samples", [30, 300])
def test_a_pseudo_variable_that_is_aliased_survives_no_threshold(n_samples):
    scorer, noise = build_scorer_and_noise(n_samples)
    noise[:, 0] = 7
    path = BackwardSearch(scorer, scorer.fixed, 3).run_replicates([noise])[0]
    assert path.survival[4] == 0
    assert path.survival[:2].min() > 2


def test_screening_keeps_a_relevant_term_that_uses_all_available_df():
    scorer, noise = build_scorer_and_noise(6)
    strong = np.eye(3)[[0, 0, 1, 1, 2, 2], 1:]
    shifts = strong @ np.random.default_rng(0).normal(0, 2, (2, 3000))
    expression = replace(scorer.expression, centred=scorer.expression.centred + shifts - shifts.mean(axis=0))
    screened = BackwardSearch(
        replace(scorer, expression=expression, terms=(strong, *scorer.terms[2:])), scorer.fixed, 3
    )
    assert screened.is_overparameterized
    assert screened.plain.order[-1] == screened.run_replicates([noise])[0].order[-1] == 0


def test_gene_subsampling_only_removes_terms_below_every_threshold(monkeypatch):
    monkeypatch.setattr(search, "MIN_SUBSAMPLE_GENES", 700)
    scorer, noise = build_scorer_and_noise(30)
    rng = np.random.default_rng(0)
    # With an unmodelled latent factor, a term uncorrelated with it has relevance below 1.
    latent = np.outer(rng.normal(size=30), rng.normal(0, 0.5, 3000))
    scorer = replace(
        scorer, expression=replace(scorer.expression, centred=scorer.expression.centred + latent)
    )
    approximate, exact = (
        BackwardSearch(scorer, scorer.fixed, 3, exact=exact).run_replicates([noise])[0]
        for exact in (False, True)
    )
    assert not np.allclose(approximate.relevance, exact.relevance, rtol=0.02)
    np.testing.assert_allclose(np.maximum(approximate.survival, 1), np.maximum(exact.survival, 1), rtol=0.01)
