"""The relevance threshold that controls the false selection rate (FSR), estimated from replicates."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rnacov._analyses.selection.path import EliminationPath
from rnacov._analyses.selection.search import BackwardSearch
from rnacov._core.arrays import Booleans, Floats, Integers
from rnacov._core.options import Estimator

# With n_replicates=None, batches of replicates are added until no candidate is a tie.
REPLICATE_BATCH_SIZE = 100
MAX_REPLICATES = 400
N_RESAMPLES = 1000
# A candidate is a tie if at least this proportion of bootstrap resamples reverse its selection.
TIE_PROPORTION = 0.05


@dataclass(frozen=True)
class Selection:
    """`rates` estimate the proportion of pseudo-variables in a selection, a step function at `steps`."""

    threshold: float
    cut: float
    steps: Floats
    rates: Floats
    selected: Booleans
    frequencies: Floats
    """For each candidate, the proportion of bootstrap resamples of the replicates that select it."""

    @property
    def ties(self) -> Booleans:
        """Mask of the candidates whose selection may depend on the seed."""
        agreement = np.where(self.selected, self.frequencies, 1 - self.frequencies)
        return agreement <= 1 - TIE_PROPORTION


def choose_threshold(
    plain: Floats,
    replicates: Floats,
    target: float,
    estimator: Estimator,
    rng: np.random.Generator,
    *,
    is_conservative: bool = False,
) -> Selection:
    """Choose the threshold from the survivals of the `plain` pass and of the `replicates`.

    `replicates` has a row per pass, with the candidates before the pseudo-variables. With `is_conservative`,
    the denominator of the rate is the number of selected terms, instead of that number plus one.
    """
    n_replicates = len(replicates)
    n_candidates = len(plain)
    pseudo = replicates[:, n_candidates:]
    # Past the last pseudo-variable the estimate is zero.
    steps = np.unique(np.clip(np.append(replicates, [1, *plain]), 1, pseudo.max(initial=1)))
    n_selected = _count_survivors(plain[None], steps)[0]

    # Row 0 weights each replicate once. The other rows are bootstrap resamples, which need no refit.
    resampled = rng.multinomial(n_replicates, np.full(n_replicates, 1 / n_replicates), N_RESAMPLES)
    multiplicities = np.vstack([np.ones(n_replicates), resampled]).astype(np.float32)
    false = (multiplicities @ _count_survivors(pseudo, steps)).astype(float)
    selected = (
        multiplicities @ _count_survivors(replicates, steps)
        if estimator == "re"
        else n_replicates * n_selected
    )
    rates = false / (np.maximum(selected, n_replicates) if is_conservative else n_replicates + selected)

    chosen, cuts = _iterate_threshold(
        rates, n_candidates - n_selected, n_candidates, pseudo.shape[1] * target, estimator
    )
    frequencies = (plain > steps[chosen[1:], None]).mean(axis=0)
    threshold = float(steps[chosen[0]])
    return Selection(threshold, float(cuts[0]), steps, rates[0], plain > threshold, frequencies)


def _count_survivors(survival: Floats, steps: Floats) -> Floats:
    """Count the terms of each pass that survive each step. Integers are exact in single precision."""
    ordered = np.sort(survival, axis=1)
    return np.array([len(row) - np.searchsorted(row, steps, side="right") for row in ordered], np.float32)


def _iterate_threshold(
    rates: Floats, n_dropped: Floats, n_candidates: int, n_tolerated: float, estimator: Estimator
) -> tuple[Integers, Floats]:
    """Alternate between the threshold and the number of irrelevant candidates that it implies."""
    past_peak = np.where(np.arange(rates.shape[1]) >= rates.argmax(axis=1)[:, None], rates, np.inf)
    n_irrelevant = np.full(len(rates), float(n_candidates))
    while True:
        divisor = n_irrelevant + n_tolerated if estimator == "re" else np.maximum(n_irrelevant, 1e-9)
        cuts = n_tolerated / divisor
        chosen = (past_peak <= cuts[:, None]).argmax(axis=1)
        if np.array_equal(n_dropped[chosen], n_irrelevant):
            return chosen, cuts
        n_irrelevant = n_dropped[chosen].astype(float)


def run_selection(
    search: BackwardSearch,
    draw: Callable[[], Floats],
    rng: np.random.Generator,
    *,
    target: float,
    estimator: Estimator,
    n_replicates: int | None,
    is_conservative: bool = False,
) -> tuple[Selection, list[EliminationPath]]:
    """Return the selection, and the passes with pseudo-variables from `draw` that set its threshold."""
    paths: list[EliminationPath] = []
    while True:
        paths += search.run_replicates([draw() for _ in range(n_replicates or REPLICATE_BATCH_SIZE)])
        survival = np.array([path.survival for path in paths])
        selection = choose_threshold(
            search.plain.survival, survival, target, estimator, rng, is_conservative=is_conservative
        )
        if n_replicates or len(paths) >= MAX_REPLICATES or not selection.ties.any():
            return selection, paths
