"""The confidence intervals of `get.results`."""

from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from parity_cases import load_study
from scipy.stats import t

import rnacov as rc

REFERENCE = Path(__file__).parents[1] / "reference"
BOUNDS = ["log_fc_low", "log_fc_high"]


@pytest.mark.parametrize(
    ("case", "values", "options", "tolerance"),
    [
        ("counts", "counts", {"normalization": "total", "span": 0.5, "filter_genes": False}, 1e-6),
        # R ends the robust iteration early. Its degrees of freedom differ from gene to gene.
        ("robust", "logged", {"log_input": True, "robust": True}, 1e-3),
    ],
)
def test_intervals_match_limma(case, values, options, tolerance):
    adata = load_study(values)
    rc.tl.differential_expression(adata, "genotype", covariates="batch", n_jobs=1, **options)
    actual = rc.get.results(adata).set_index("variable").loc[adata.var_names[:30]]
    expected = pd.read_csv(REFERENCE / "intervals" / "intervals.csv").query("case == @case")
    np.testing.assert_allclose(actual[BOUNDS], expected[BOUNDS], atol=tolerance)


def test_results_of_the_first_format_get_intervals():
    actual = rc.get.results(ad.read_h5ad(REFERENCE / "format_1" / "plain.h5ad"))
    expected = t.interval(0.95, actual["df"], actual["log_fc"], actual["se"])
    np.testing.assert_allclose(actual[BOUNDS].T, expected)


def test_an_interval_excludes_zero_at_each_genes_own_p_value_and_an_f_test_has_none():
    adata = load_study("silenced")
    rc.tl.differential_expression(adata, "dose", n_jobs=1)
    actual = rc.get.results(adata, contrast="high vs control")
    assert actual["df"].nunique() > 1
    np.testing.assert_allclose(
        t.cdf((actual["log_fc_high"] - actual["log_fc"]) / actual["se"], actual["df"]), 0.975
    )
    assert list(actual["log_fc_low"] * actual["log_fc_high"] > 0) == list(actual["p_value"] < 0.05)
    assert rc.get.results(adata, contrast="dose (F test)")[BOUNDS].isna().all(axis=None)
