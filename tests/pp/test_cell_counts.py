"""Counting cells by type, and adding their proportions as candidates."""

import logging

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import rnacov as rc

TYPES = ["CD4+/CD8- T", "ambiguous", "$B$", "rare"]


@pytest.fixture
def cells():
    rng = np.random.default_rng(0)
    obs = pd.DataFrame(
        {
            "donor": rng.choice(list("abcdef"), 3000),
            "condition": rng.choice(["before", "after"], 3000),
            "kind": pd.Categorical(rng.choice(TYPES, 3000, p=[0.5, 0.3, 0.198, 0.002]), [*TYPES, "unused"]),
            "depth": rng.integers(500, 5000, 3000),
        }
    ).rename(index=str)
    return ad.AnnData(rng.poisson(5, (3000, 40)), obs)


def count_cells(cells):
    return rc.pp.cell_counts(cells, ["donor", "condition"], groupby="kind")


def test_the_counts_are_those_of_pandas_with_zeros_and_small_samples(cells):
    cells.obs.loc[cells.obs_names[:5], "kind"] = np.nan
    cells.obs.loc[cells.obs_names[5], "donor"] = "g"
    labelled = cells.obs.dropna()
    expected = pd.crosstab([labelled["donor"], labelled["condition"]], labelled["kind"].astype(str))[TYPES]
    counts = count_cells(ad.AnnData(obs=cells.obs))
    np.testing.assert_array_equal(counts.X, expected)
    assert list(counts.var_names) == TYPES
    assert list(zip(counts.obs["donor"], counts.obs["condition"], strict=True)) == list(expected.index)
    assert list(counts.obs["n_cells"]) == list(expected.sum(axis=1))
    np.testing.assert_allclose(counts.obs["depth"], labelled.groupby(["donor", "condition"])["depth"].mean())
    assert counts.uns["cell_counts"]["n_unlabelled_cells"] == 5
    assert counts.X.min() == 0


def test_the_log_names_merged_conditions(cells, caplog):
    with caplog.at_level(logging.INFO, "rnacov"):
        rc.pp.cell_counts(cells, "donor", groupby="kind")
        rc.pp.pseudobulk(cells, "donor", groupby="kind", n_jobs=1)
        count_cells(cells)
    notice = "Dropped the columns that vary within a row ('condition'), whose values are now merged."
    assert [notice in message for message in caplog.messages] == [True, True, False]


@pytest.mark.parametrize(
    ("sample", "groupby", "message"),
    [
        ("donor", None, "Pass groupby="),
        ("donor", "kinds", "Did you mean 'kind'"),
        ("name", "kind", "names samples"),
    ],
)
def test_errors_name_the_cause(cells, sample, groupby, message):
    cells.obs["name"] = cells.obs_names
    with pytest.raises(rc.InputError, match=message):
        rc.pp.cell_counts(cells, sample, groupby=groupby)


def test_it_stays_a_composition_when_saved_subset_or_joined(cells, tmp_path):
    counts = count_cells(cells)
    counts.write_h5ad(tmp_path / "counts.h5ad")
    counts.write_zarr(tmp_path / "counts.zarr")
    copies = ad.read_h5ad(tmp_path / "counts.h5ad")[2:, :3], ad.read_zarr(tmp_path / "counts.zarr")
    joined = ad.concat([counts[:6], counts[6:]])
    with pytest.raises(rc.InputError, match=r"looks like cell counts.*= True.*= False"):
        rc.tl.differential_expression(joined, "condition", n_jobs=1)
    joined.uns["cell_counts"] = True
    for table in *copies, joined:
        rc.tl.differential_expression(table, "condition", n_jobs=1)
        assert table.uns["de"]["params"]["composition"]
        assert set(rc.get.results(table)["variable"]) == set(table.var_names)


def test_proportions_reach_every_row_of_their_sample_and_can_be_saved(cells, tmp_path):
    bulk = rc.pp.pseudobulk(cells, ["donor", "condition"], groupby="kind", n_jobs=1)[::-1].copy()
    names = rc.pp.add_composition(bulk, count_cells(cells))
    assert names == ["log2_share_CD4+_CD8- T", "log2_share_ambiguous", "log2_share_$B$"]
    proportions = pd.crosstab(
        [cells.obs["donor"], cells.obs["condition"]], cells.obs["kind"], normalize="index"
    )
    expected = proportions.loc[list(zip(bulk.obs["donor"], bulk.obs["condition"], strict=True)), TYPES[:3]]
    # The pseudocount adds about 1.5 to counts of 40 or more.
    np.testing.assert_allclose(bulk.obs[names], np.log2(expected), atol=0.07)
    bulk.write_h5ad(tmp_path / "bulk.h5ad")
    assert rc.pp.add_composition(ad.read_h5ad(tmp_path / "bulk.h5ad"), count_cells(cells)) == names


def test_a_proportion_that_drives_bulk_expression_is_selected():
    rng = np.random.default_rng(0)
    cell_numbers = rng.poisson(rng.lognormal(5, 0.6, (30, 4)))
    counts = ad.AnnData(pd.DataFrame(cell_numbers, [f"s{n}" for n in range(30)], list("wxyz")))
    means = np.tile(rng.lognormal(5, 1, 300), (30, 1))
    means[:, :100] *= 4 * cell_numbers[:, [2]] / cell_numbers.sum(axis=1, keepdims=True)
    obs = pd.DataFrame({"id": counts.obs_names, "condition": ["a", "b"] * 15}).rename(index=str)
    bulk = ad.AnnData(rng.poisson(means), obs)[rng.permutation(30)].copy()
    with pytest.raises(rc.InputError, match=r"No cells were counted.*'s0'.*sample="):
        rc.pp.add_composition(bulk, counts)
    proportions = rc.pp.add_composition(bulk, counts, sample="id")
    rc.tl.select_covariates(bulk, "condition", candidates=proportions, n_replicates=20, n_jobs=1)
    assert rc.get.covariates(bulk) == ["log2_share_y"]


def test_a_column_of_the_users_is_not_overwritten(cells):
    bulk = rc.pp.pseudobulk(cells, ["donor", "condition"], n_jobs=1)
    bulk.obs["log2_share_ambiguous"] = 1.0
    with pytest.raises(rc.InputError, match="key_added"):
        rc.pp.add_composition(bulk, count_cells(cells))
    assert "log2_share_$B$" not in bulk.obs
    assert rc.pp.add_composition(bulk, count_cells(cells), key_added="a")[1] == "a_log2_share_ambiguous"
