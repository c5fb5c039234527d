"""Simulated studies with known truth, and scores for analyses of them. Estimated counts are rounded."""

from rnacov.sim._candidates import confound, noise_candidates
from rnacov.sim._donors import deal_cells, split_donors
from rnacov.sim._from_fit import from_fit
from rnacov.sim._gaussian import gaussian
from rnacov.sim._poisson import poisson
from rnacov.sim._real_effect import mislabel, subsample
from rnacov.sim._score import nested_ks, score, summarize
from rnacov.sim._study import study
from rnacov.sim._thin import thin

__all__ = [
    "confound",
    "deal_cells",
    "from_fit",
    "gaussian",
    "mislabel",
    "nested_ks",
    "noise_candidates",
    "poisson",
    "score",
    "split_donors",
    "study",
    "subsample",
    "summarize",
    "thin",
]
