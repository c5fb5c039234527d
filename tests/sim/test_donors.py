import numpy as np
import pandas as pd
import pytest

import rnacov as rc


@pytest.fixture(scope="module")
def cells():
    return rc.datasets.simulated_cells(n_genes=250)


@pytest.fixture(scope="module")
def partitioned(cells):
    return rc.sim.deal_cells(cells, "donor", samples_per_donor=3)


def sum_by_donor(adata):
    return adata.to_df().groupby(adata.obs["donor"], observed=True).sum()


def test_partitioning_keeps_every_read_with_its_donor(cells, partitioned):
    assert set(partitioned.obs["donor"].value_counts()) == {3}
    np.testing.assert_array_equal(sum_by_donor(partitioned), sum_by_donor(cells))
    assert "replicate" not in cells.obs


def test_a_split_keeps_donors_together_and_counts_unchanged(partitioned):
    adata = rc.sim.split_donors(partitioned, "donor")
    table = pd.crosstab(adata.obs["donor"], adata.obs["group"])
    assert set(table.to_numpy().ravel()) == {0, 3}
    assert table["control"].sum() == table["treated"].sum()
    np.testing.assert_array_equal(adata.X, partitioned.X)
    assert not adata.var["is_de"].any()
    assert not adata.obs["group"].equals(rc.sim.split_donors(partitioned, "donor", rng=1).obs["group"])


def test_a_study_uses_the_block_and_covariates_of_the_truth(cells):
    bulk = rc.pp.pseudobulk(cells, "donor", groupby="cell_type")
    adata = rc.sim.split_donors(bulk, "donor", covariates="cell_type")
    rows = rc.sim.study({"null": lambda rng: adata}, "unadjusted", n_repeats=1, per_repeat=True, n_jobs=1)
    rc.tl.differential_expression(adata, "group", covariates="cell_type", block="donor")
    assert np.log(rows.loc[0, "null_ks_p"]) == pytest.approx(np.log(rc.sim.score(adata)["null_ks_p"]))


def test_thinning_by_donor_puts_each_in_both_groups(partitioned):
    adata = rc.sim.thin(partitioned, n_samples=8, donor="donor")
    assert adata.obs.groupby(["donor", "group"], observed=True).size().tolist() == [1] * 8
    assert adata.obs["donor"].nunique() == 4
    assert rc.sim.thin(partitioned, donor="donor").n_obs == 2 * partitioned.obs["donor"].nunique()


@pytest.mark.parametrize(
    ("simulate", "options", "message"),
    [
        (rc.sim.split_donors, {"donor": "replicate"}, "need 4 donors"),
        (rc.sim.split_donors, {"covariates": "celltype"}, "no column 'celltype'"),
        (rc.sim.deal_cells, {"samples_per_donor": 1}, "at least 2"),
        (rc.sim.deal_cells, {"donor": "replicate"}, "overwrite"),
        (rc.sim.thin, {"n_samples": 7}, "must be even"),
        (rc.sim.thin, {"n_samples": 200}, "need 100 donors"),
        (rc.sim.thin, {"confounding": 0.6}, "split at random"),
    ],
)
def test_impossible_designs_raise(partitioned, simulate, options, message):
    with pytest.raises(rc.InputError, match=message):
        simulate(partitioned, **({"donor": "donor"} | options))
