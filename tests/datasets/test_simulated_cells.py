import anndata as ad
import numpy as np
import pandas as pd
import pytest

import rnacov as rc

MIN_SIZES = {"n_donors": 2, "cells_per_sample": 10, "n_genes": 250}


@pytest.fixture(scope="module")
def cells():
    return rc.datasets.simulated_cells()


def compute_log_means(cells, cell_type):
    """Return log2 mean counts of one cell type by donor and condition, on genes that are well expressed."""
    subset = cells[cells.obs["cell_type"] == cell_type]
    means = subset.to_df().groupby([subset.obs["condition"], subset.obs["donor"]], observed=True).mean()
    logs = np.log2(means.loc[:, (means.mean() > 0.5) & (means.min() > 0)])
    return logs.sub((logs - logs.mean()).median(axis=1), axis=0)


def test_the_seed_determines_the_data():
    first, repeated, other = (rc.datasets.simulated_cells(**MIN_SIZES, rng=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.X.toarray(), repeated.X.toarray())
    assert first.X.sum() != other.X.sum()


def test_every_donor_is_sampled_in_both_conditions(cells):
    assert cells.X.format == "csr"
    assert cells.X.dtype.kind == "i"
    assert (pd.crosstab(cells.obs["donor"], cells.obs["condition"]) > 0).to_numpy().sum() == 24
    assert len(cells.obs.drop(columns="cell_type").drop_duplicates()) == cells.obs["sample"].nunique() == 24
    assert cells.obs["cell_type"].value_counts(normalize=True).min() < 0.06


def test_markers_are_highest_in_their_cell_type(cells):
    highest = cells.to_df().groupby(cells.obs["cell_type"], observed=True).mean().idxmax()
    markers = cells.var["marker_of"].dropna()
    assert markers.nunique() == 4
    assert list(highest[markers.index]) == list(markers)


@pytest.mark.parametrize("cell_type", ["T cell", "monocyte", "B cell"])
def test_the_stated_fold_changes_are_in_the_counts(cells, cell_type):
    logs = compute_log_means(cells, cell_type)
    estimate = (logs.loc["treated"] - logs.loc["control"]).mean()
    errors = cells.varm["true_log_fc"].loc[logs.columns].sub(estimate, axis=0).pow(2).mean() ** 0.5
    assert errors.idxmin() == cell_type
    assert errors[cell_type] < 0.15


def test_samples_of_one_donor_resemble_each_other(cells):
    logs = compute_log_means(cells, "T cell")
    assert logs.loc["treated"].corrwith(logs.loc["control"]).mean() > 0.3


def test_the_changed_genes_are_those_of_the_responding_gene_sets(cells):
    responding = cells.uns["truth"]["responses"].merge(cells.uns["gene_sets"], on="source")
    expected = responding.pivot(index="target", columns="cell_type", values="direction")
    signs = np.sign(cells.varm["true_log_fc"])
    np.testing.assert_array_equal(signs, expected.reindex_like(signs).fillna(0))
    assert responding["source"].nunique() < cells.uns["gene_sets"]["source"].nunique()


def test_round_trips_through_h5ad(tmp_path):
    cells = rc.datasets.simulated_cells(**MIN_SIZES)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    read = ad.read_h5ad(tmp_path / "cells.h5ad")
    np.testing.assert_array_equal(read.varm["true_log_fc"], cells.varm["true_log_fc"])
    np.testing.assert_array_equal(read.uns["gene_sets"], cells.uns["gene_sets"])
