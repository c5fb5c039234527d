"""Studies with simulated errors, for the tests of sample quality control."""

import anndata as ad
import numpy as np
import pandas as pd

import rnacov as rc


def make_two_groups(size=6, *, n_genes=800, log_fc=2.0, cv=0.2, depth=1.0, seed=0):
    """A tenth of the genes differ between the `arm`s. Each `donor` has a sample in both."""
    rng = np.random.default_rng(seed)
    obs = pd.DataFrame({"arm": np.repeat(["a", "b"], size), "donor": np.tile(np.arange(size), 2)})
    obs["donor"] = "d" + obs["donor"].astype(str)
    obs.index = [f"s{number}" for number in range(2 * size)]
    means = np.tile(depth * rng.lognormal(5.5, 1.3, n_genes), (2 * size, 1))
    means[size:, : n_genes // 10] *= 2.0 ** (log_fc * rng.choice([-1, 1], n_genes // 10))
    return ad.AnnData(rng.poisson(means * rng.lognormal(0, cv, means.shape)), obs=obs)


def swap_samples(adata, first=0, second=-1):
    adata = adata.copy()
    adata.X[[first, second]] = adata.X[[second, first]]
    return adata


def add_sample_noise(adata, row, sd):
    noise = np.random.default_rng(1).lognormal(0, sd, adata.n_vars)
    adata.X[row] = np.rint(adata.X[row] * noise)


def run_sample_qc(adata, primary="arm", **options):
    rc.tl.sample_qc(adata, primary, n_jobs=1, **options)
    return rc.get.sample_qc(adata, key=options.get("key_added"))


def list_flagged(table, kind=None):
    return list(table.index[table["flag"] != "" if kind is None else table[kind]])
