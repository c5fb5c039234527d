"""The number of replicates that a selection runs, with a stub search of fixed survivals."""

import numpy as np
import pytest

from rnacov._analyses.selection.fsr import run_selection
from rnacov._analyses.selection.path import EliminationPath


def build_path(survival):
    return EliminationPath(np.argsort(survival), survival, survival)


class StubSearch:
    """Candidates have constant survivals, and pseudo-variables have the drawn values as survivals."""

    def __init__(self, candidates):
        self.plain = build_path(np.array(candidates, float))

    def run_replicates(self, draws):
        return [build_path(np.append(self.plain.survival, drawn)) for drawn in draws]


def run_stub_selection(candidates, draws, n_replicates=None):
    draw, rng = iter(draws).__next__, np.random.default_rng(0)
    options = {"target": 0.05, "estimator": "re", "n_replicates": n_replicates}
    return run_selection(StubSearch(candidates), draw, rng, **options)


def build_draws(*exceedance_counts):
    """Return batches of 100 draws, of which `exceedance_counts` have a pseudo-variable above survival 2."""
    return [
        [0.5, 1.2, 3 if index < exceedances else 0.5]
        for exceedances in exceedance_counts
        for index in range(100)
    ]


# With eight of ten candidates dropped the cut is 0.15 / 8.15, and with nine 0.15 / 9.15. The second candidate
# is thus kept if pseudo-variables exceed it in up to about 5 replicates in 100.
CANDIDATES = [50, 2, *[0.5] * 8]


@pytest.mark.parametrize(
    ("exceedances", "n_replicates", "is_selected", "is_tie"),
    [
        ((0,), 100, True, False),
        ((40,), 100, False, False),
        ((5, 40), 200, False, False),
        ((5, 5, 40), 300, False, False),
        ((5, 5, 5, 4), 400, True, True),
    ],
)
def test_replicates_are_added_while_a_candidate_is_a_tie(exceedances, n_replicates, is_selected, is_tie):
    selection, paths = run_stub_selection(CANDIDATES, build_draws(*exceedances, 0))
    assert len(paths) == n_replicates
    assert list(selection.selected) == [True, is_selected, *[False] * 8]
    assert list(selection.ties) == [False, is_tie, *[False] * 8]


def test_an_explicit_n_replicates_is_used_despite_ties():
    selection, paths = run_stub_selection(CANDIDATES, build_draws(5, 40), n_replicates=100)
    assert len(paths) == 100
    assert selection.ties[1]
