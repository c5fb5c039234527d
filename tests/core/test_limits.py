"""Past a limit, the error is raised before anything large is built."""

import tracemalloc

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from input_cases import FAST_OPTIONS
from scipy import sparse

import rnacov as rc


def hollow(n_obs, n_vars, **columns):
    obs = pd.DataFrame({"condition": np.arange(n_obs) % 2, **columns}).rename(index=str)
    return ad.AnnData(sparse.csr_matrix((n_obs, n_vars), dtype=np.float32), obs)


def levels(n_obs, n_levels):
    return pd.Categorical(np.arange(n_obs) // 2 % n_levels)


@pytest.mark.parametrize(
    ("shape", "columns", "options", "words"),
    [
        ((100_001, 5000), {}, {}, "limit of 100,000.*pseudobulk"),
        ((9000, 20_000), {}, {}, "single cells.*pseudobulk"),
        ((10_001, 5000), {"n_cells": 9}, {}, "limit of 10,000 in one model"),
        ((50_000, 20_001), {"n_cells": 9}, {}, "limit of 1,000,000,000 values"),
        ((10_000, 5000), {"n_cells": 9, "x": levels(10_000, 5000)}, {"covariates": "x"}, "limit is 1,000"),
        ((10_000, 5000), {"n_cells": 9, "x": levels(10_000, 1001)}, {"covariates": "x"}, "1,001 columns"),
        (
            (10_000, 5000),
            {"n_cells": 9, "x": pd.Categorical(range(10_000))},
            {"covariates": "x"},
            "identifies",
        ),
    ],
)
def test_refusal_takes_little_memory(shape, columns, options, words):
    adata, analyze = hollow(*shape, **columns), rc.tl.analyze
    tracemalloc.start()
    try:
        with pytest.raises(rc.InputError, match=words):
            analyze(adata, "condition", **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 40e6


def test_thousands_of_samples_with_an_identifier_among_the_candidates():
    adata = rc.datasets.simulated(n_samples=2000, n_genes=50)
    adata.obs["tube"] = adata.obs_names
    rc.tl.select_covariates(adata, "condition", candidates=["tube", "batch"], **FAST_OPTIONS)
    assert rc.get.covariates(adata) == ["batch"]
