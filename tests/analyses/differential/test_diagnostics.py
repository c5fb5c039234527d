"""The diagnostics of the final model, and the agreement of the results with their schema."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import rnacov as rc
from rnacov._analyses.differential.schema import RESULTS

pytestmark = pytest.mark.filterwarnings("ignore::rnacov.RnacovWarning")


def simulate_pairs(pair_count):
    rng = np.random.default_rng(0)
    obs = pd.DataFrame({"arm": list("ab") * pair_count, "pair": np.arange(2 * pair_count) // 2}).astype(
        "category"
    )
    values = rng.normal(size=(2 * pair_count, 800)) + np.repeat(
        rng.normal(0, 3, (pair_count, 800)), 2, axis=0
    )
    return ad.AnnData(values, obs.rename(index=str))


def get_warnings(adata, **options):
    rc.tl.differential_expression(adata, "arm", log_input=True, **options)
    warnings = rc.get.diagnostics(adata).query("severity == 'warning'")
    return list(zip(warnings["code"], warnings["contrast"], strict=True))


def test_an_omitted_pairing_is_diagnosed_for_its_contrast():
    assert get_warnings(simulate_pairs(6)) == [("excess_large_p_values", "b vs a")]
    assert get_warnings(simulate_pairs(6), covariates="pair") == []
    assert get_warnings(simulate_pairs(6), min_log_fc=1) == []


def test_fewer_than_four_residual_df_are_diagnosed():
    assert get_warnings(simulate_pairs(4), covariates="pair") == [("few_residual_df", "")]
    assert get_warnings(simulate_pairs(5), covariates="pair") == []


def test_the_results_and_their_docstring_have_the_columns_of_the_schema():
    adata = rc.datasets.simulated(n_genes=200)
    rc.tl.analyze(adata, "condition", groupby="sex", n_jobs=1)
    columns = rc.get.results(adata, null_share="storey", shrink=True).columns
    # The other columns belong to compositions and to log input with missing values.
    expected = [name for name in RESULTS.names if "proportion" not in name and "observed" not in name]
    assert list(columns) == ["variable", "contrast", "group", *expected]
    assert all(f"`{name}`\n" in rc.get.results.__doc__ for name in RESULTS.names)
