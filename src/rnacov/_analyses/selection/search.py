"""Backward elimination: remove the least relevant term and refit, until no term remains."""

from collections.abc import Sequence
from itertools import batched, chain

import numpy as np

from rnacov._analyses.selection.approximate_replicates import ApproximateReplicates
from rnacov._analyses.selection.latent_adjusted_scorer import LatentAdjustedScorer
from rnacov._analyses.selection.path import EliminationPath
from rnacov._analyses.selection.refit_scorer import RefitScorer, Scorer
from rnacov._analyses.selection.relevance import compute_log_relevance_se
from rnacov._core.arrays import Floats
from rnacov._core.parallel import map_tasks
from rnacov._design.terms import MIN_RESIDUAL_DF
from rnacov._engines.projection import compute_rank

# Replicates are approximated if the full model has at least this many residual df.
MIN_APPROXIMATION_DF = 70
# Pseudo-variables perturb the latent factors, so the approximation also needs this many df per factor.
DF_PER_FACTOR = 12
# Approximate replicates are scored in batches that fit in the CPU cache.
_APPROXIMATION_BATCH_SIZE = 10
# Clearly irrelevant terms are removed using every fourth gene, if that gives enough genes.
_GENE_STRIDE = 4
MIN_SUBSAMPLE_GENES = 1_000


class BackwardSearch:
    """Elimination passes over one set of candidates. Scores of models without pseudo-variables are cached.

    The plain pass is exact, and with `exact` so are the replicates. Every model contains the `fixed` columns
    and `n_factors` latent factors.
    """

    def __init__(
        self,
        scorer: RefitScorer | LatentAdjustedScorer,
        fixed: Floats,
        n_pseudo: int,
        *,
        n_factors: int = 0,
        exact: bool = False,
    ) -> None:
        self._candidates = list(scorer.terms)
        self._fixed = fixed
        self._available_df = count_available_df(fixed) - n_factors
        residual_df = (
            self._available_df + MIN_RESIDUAL_DF - sum(term.shape[1] for term in scorer.terms) - n_pseudo
        )
        self.is_overparameterized = residual_df < MIN_RESIDUAL_DF
        self._cache: dict[tuple[int, ...], Floats] = {}
        # Run first, so that the cache holds the same exact scores for any order of the replicates.
        self.plain = self._run_pass(self._candidates, scorer)
        self._scorer = scorer
        self._subsample_scorer: RefitScorer | None = None
        self._approximation = None
        if exact:
            return
        if residual_df >= max(MIN_APPROXIMATION_DF, DF_PER_FACTOR * n_factors) and self._are_independent(
            self._candidates
        ):
            self._approximation = ApproximateReplicates(
                scorer.compute_residuals(self.plain.order[::-1]), self._candidates, self.plain
            )
        elif isinstance(scorer, RefitScorer):
            self._scorer = scorer.to_single_precision()
            if len(scorer.expression.means) >= _GENE_STRIDE * MIN_SUBSAMPLE_GENES:
                self._subsample_scorer = scorer.to_single_precision(_GENE_STRIDE)

    def run_replicates(self, draws: Sequence[Floats]) -> list[EliminationPath]:
        """Return an elimination path for each of `draws`, whose columns are added as terms."""
        if self._approximation is None:
            return list(map_tasks(self.run_replicate, draws, label="Selecting"))
        batches = list(batched(draws, _APPROXIMATION_BATCH_SIZE, strict=False))
        return list(chain(*map_tasks(self._approximation.run_replicates, batches, label="Selecting")))

    def run_replicate(self, pseudo_variables: Floats) -> EliminationPath:
        """Run one pass with `pseudo_variables`, refitting every model."""
        scorer = self._scorer.with_columns(pseudo_variables)
        return self._run_pass(
            list(scorer.terms),
            scorer,
            self._subsample_scorer and self._subsample_scorer.with_columns(pseudo_variables),
        )

    def _run_pass(
        self, terms: list[Floats], scorer: Scorer, subsample_scorer: RefitScorer | None = None
    ) -> EliminationPath:
        def score(active: Sequence[int]) -> Floats:
            scores = self._cache.get(tuple(active))
            if scores is None:
                scores = scorer(active)
                if active[-1] < len(self._candidates):
                    self._cache[tuple(active)] = scores
            return scores

        active = list(range(len(terms)))
        removed: dict[int, float] = {}
        if self.is_overparameterized or not self._are_independent(terms):
            active, removed = self._screen_terms(terms, score)
        survival = np.zeros(len(terms))
        running_max = 0.0
        while active:
            has_pseudo = active[-1] >= len(self._candidates)
            scores = (
                _score_on_subsample(subsample_scorer, active) if subsample_scorer and has_pseudo else None
            )
            if scores is None:
                subsample_scorer = None
                scores = score(active)
            term = active.pop(int(scores.argmin()))
            removed[term] = float(scores.min())
            survival[term] = running_max = max(running_max, removed[term])
        return EliminationPath(
            np.array(list(removed)), np.array([removed[term] for term in range(len(terms))]), survival
        )

    def _screen_terms(self, terms: list[Floats], score: Scorer) -> tuple[list[int], dict[int, float]]:
        """Return the indices of the `terms` that fit in one model, and the relevance of those screened out.

        Terms enter in order of marginal relevance. When the model exceeds its capacity, its least relevant
        term is removed. The same rules apply to pseudo-variables, so they remain valid null terms.
        """
        column_counts = [term.shape[1] for term in terms]
        capacity = (
            max(self._available_df * 2 // 3, *column_counts)
            if self.is_overparameterized
            else self._available_df
        )
        usable = [index for index in range(len(terms)) if self._are_independent([terms[index]])]
        marginal = {index: score([index])[0] for index in usable}
        removed = {index: np.nan for index in range(len(terms)) if index not in marginal}
        active: list[int] = []

        def count_columns(indices: Sequence[int]) -> int:
            return sum(column_counts[index] for index in indices)

        def remove_weakest() -> None:
            scores = score(active)
            removed[active.pop(int(scores.argmin()))] = float(scores.min())

        for entering in sorted(usable, key=lambda index: -marginal[index]):
            # If the available df are exhausted, only less relevant terms are removed to admit it.
            while (
                count_columns([*active, entering]) > self._available_df
                and score(active).min() < marginal[entering]
            ):
                remove_weakest()
            trial = sorted([*active, entering])
            if count_columns(trial) <= self._available_df and self._are_independent(
                [terms[index] for index in trial]
            ):
                active = trial
            else:
                removed[entering] = marginal[entering]
            while count_columns(active) > capacity:
                remove_weakest()
        return active, removed

    def _are_independent(self, terms: Sequence[Floats]) -> bool:
        design = np.concatenate([self._fixed, *terms], axis=1)
        return compute_rank(design) == design.shape[1]


def _score_on_subsample(subsample_scorer: RefitScorer, active: Sequence[int]) -> Floats | None:
    """Return scores from a gene subsample if their minimum is clearly below 1, the lowest threshold."""
    scores = subsample_scorer(active)
    return (
        scores
        if scores.min() < np.exp(-2 * compute_log_relevance_se(len(subsample_scorer.expression.means)))
        else None
    )


def count_available_df(fixed: Floats) -> int:
    """Return the number of columns that a model can have in addition to `fixed`."""
    return fixed.shape[0] - fixed.shape[1] - MIN_RESIDUAL_DF
