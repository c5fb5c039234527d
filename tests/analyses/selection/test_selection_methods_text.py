"""The methods text of a covariate selection."""

import numpy as np
import pytest
from latent_cases import make_log_study, run_analysis

import rnacov as rc


@pytest.mark.parametrize(("candidate_count", "is_screened"), [(3, False), (15, True)])
def test_screening_is_reported_if_the_candidates_exceed_the_available_df(candidate_count, is_screened):
    rng = np.random.default_rng(0)
    candidates = {f"x{index}": rng.normal(size=14) for index in range(candidate_count)}
    adata = make_log_study(rng.normal(size=(14, 300)), treated=np.arange(14) >= 7, **candidates)
    run_analysis(adata, candidates=list(candidates), n_replicates=5)
    assert ("first screened" in rc.get.methods(adata)) == is_screened
