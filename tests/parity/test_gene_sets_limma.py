"""camera and fry against limma's, as recorded by reference/gene_sets/make.R."""

from functools import cache
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from gene_set_cases import run_gene_sets

import rnacov as rc

REFERENCE = Path(__file__).parents[1] / "reference"
OPTIONS = {
    "camera": {"method": "camera"},
    "fixed": {"method": "camera", "gene_correlation": 0.01},
    "fry": {"method": "fry"},
    "weighted": {"method": "fry"},
}


@cache
def fit_study(kind):
    counts = pd.read_csv(REFERENCE / "statistics" / "counts.csv").rename(index=str)
    counts = counts[counts.min(axis=1) > 0].T
    obs = pd.read_csv(REFERENCE / "statistics" / "design.csv").set_axis(counts.index)
    obs["is_c"] = obs["groupc"] == 1
    if kind == "logs":
        adata = ad.AnnData(np.log2((counts + 0.5).div(counts.sum(axis=1) + 1, axis=0) * 1e6), obs)
        options = {"log_input": True}
    else:
        adata = ad.AnnData(counts, obs)
        options = {"normalization": "total", "span": 0.5, "filter_genes": False}
    rc.tl.differential_expression(adata, "is_c", covariates="age", n_jobs=1, **options)
    return adata


@pytest.mark.parametrize("kind", ["counts", "logs"])
@pytest.mark.parametrize("test", OPTIONS)
def test_agrees_with_limma(kind, test):
    net = pd.read_csv(REFERENCE / "gene_sets" / "net.csv")
    expected = pd.read_csv(REFERENCE / "gene_sets" / "tests.csv").query("input == @kind and test == @test")
    actual = run_gene_sets(
        fit_study(kind), net if test == "weighted" else net.drop(columns="weight"), **OPTIONS[test]
    )
    actual = actual.set_index("gene_set").loc[expected["gene_set"]]
    for column in "n_genes", "direction":
        assert list(actual[column]) == list(expected[column])
    for column in ["p_value", "adj_p_value", *(["gene_correlation"] if test == "camera" else [])]:
        np.testing.assert_allclose(actual[column], expected[column], rtol=1e-6)
