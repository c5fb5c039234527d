"""Small studies for tests of the public functions, and assertions that compare two analyses."""

import anndata as ad
import numpy as np
import pandas as pd

import rnacov as rc

CANDIDATES = ["batch", "rin", "age", "sex", "lane"]
VARIANT_COLUMNS = ["log_fc_plain", "adj_p_value_plain", "adj_p_value_strict"]


def make_small_study(**options):
    """Return a study with a three-level `dose` nested in the condition, and two samples per `donor`."""
    adata = rc.datasets.simulated(**{"n_samples": 24, "n_genes": 400} | options)
    is_treated = (adata.obs["condition"] == "treated").to_numpy()
    doses = np.where(is_treated, np.resize(["low", "high"], adata.n_obs), "none")
    adata.obs["dose"] = pd.Categorical(doses, ["none", "low", "high"])
    adata.obs["donor"] = [f"donor{index // 2}" for index in range(adata.n_obs)]
    return adata


def make_tissue_study(n_genes=300):
    """Return three independent studies of different size and depth, with their samples shuffled."""
    sizes = {"gut": 24, "skin/hair": 16, "lung": 20}
    parts = {
        name: make_small_study(n_samples=size, n_genes=n_genes, rng=size) for name, size in sizes.items()
    }
    parts["lung"].X //= 8
    parts["lung"].obs["rin"] = parts["lung"].obs["rin"].to_numpy()[::-1]  # So that it is irrelevant there.
    adata = ad.concat(parts, label="tissue", index_unique="-")
    return adata[np.random.default_rng(0).permutation(adata.n_obs)].copy()


def get_results_by_gene(adata, **selectors):
    results = rc.get.results(adata, **selectors)
    return results.set_index([*results.columns.intersection(["group", "contrast"]), "variable"]).sort_index()


def drop_variant_columns(results):
    """Return the columns of `results` that tl.differential_expression also writes."""
    return results.drop(columns=VARIANT_COLUMNS, errors="ignore")


def assert_same_frames(actual, expected, tolerance):
    """Assert equality within `tolerance`; 0 requires identical bits."""
    tolerances = {"rtol": tolerance, "atol": tolerance * 1e-3} if tolerance else {"check_exact": True}
    pd.testing.assert_frame_equal(actual, expected, **tolerances)


def assert_same_analysis(actual, expected, tolerance=0):
    assert_same_frames(rc.get.selection(actual), rc.get.selection(expected), tolerance)
    surrogates = rc.get.surrogate_variables(actual).loc[expected.obs_names]
    assert_same_frames(surrogates, rc.get.surrogate_variables(expected), tolerance)
    assert_same_frames(get_results_by_gene(actual), get_results_by_gene(expected), tolerance)
