import numpy as np
import pytest
from r_oracle import run_r

import rnacov as rc


def test_storey_matches_qvalue_within_each_group():
    adata = rc.datasets.simulated()
    rc.tl.differential_expression(adata, "condition", covariates=["rin"], groupby="sex")
    table = rc.get.results(adata, null_share="storey")
    assert table["null_share"].nunique() == 2
    for group, rows in table.groupby("group"):
        code = "actual <- qvalue(p); result <- list(q = actual$qvalues, share = actual$pi0)"
        expected = run_r(code, packages=["qvalue"], p=rows["p_value"])
        np.testing.assert_allclose(rows["q_value"], expected["q"], rtol=1e-3)
        np.testing.assert_allclose(rows["null_share"], expected["share"], rtol=1e-3)
        alone = rc.get.results(adata, group=group, null_share="storey")
        np.testing.assert_array_equal(alone["q_value"], rows["q_value"])


def test_storey_is_not_estimated_from_a_subset_of_the_genes():
    adata = rc.datasets.simulated()
    rc.tl.differential_expression(adata, "condition")
    with pytest.raises(rc.StaleResultError, match=r"all .* tested genes"):
        rc.get.results(adata[:, :100], null_share="storey")
    with pytest.raises(rc.InputError, match="Did you mean 'storey'"):
        rc.get.results(adata, null_share="story")
