"""Shared inputs of the tests of batch genes, covariate association and the association scan."""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

REFERENCE = Path(__file__).parent / "reference" / "components"


def read_r_reference(name):
    return pd.read_csv(REFERENCE / f"{name}.csv")


def make_log_study(values, **columns):
    obs = pd.DataFrame(columns, [f"s{index}" for index in range(len(values))])
    return AnnData(values, obs, pd.DataFrame(index=[f"g{index}" for index in range(values.shape[1])]))


def make_reference_study():
    samples = read_r_reference("samples").astype({"age": float})
    return make_log_study(
        read_r_reference("values").to_numpy(), **{name: samples[name].to_numpy() for name in samples}
    )


def make_eqtl_study(n_samples=40, n_genes=30, n_markers=25, seed=0):
    """Marker i affects gene i, for the first five. Genes and markers lie on two chromosomes."""
    rng = np.random.default_rng(seed)
    genotypes, age = rng.binomial(2, 0.4, (n_samples, n_markers)), rng.normal(size=n_samples)
    values = rng.normal(size=(n_samples, n_genes)) + np.outer(age, rng.normal(size=n_genes))
    values[:, :5] += 2 * genotypes[:, :5]
    adata = make_log_study(values, age=age, site=np.resize(["x/1", "y"], n_samples))
    adata.obsm["snps"] = pd.DataFrame(genotypes, adata.obs_names, [f"m{index}" for index in range(n_markers)])
    adata.var["chr"], adata.var["start"] = rng.integers(1, 3, n_genes), rng.integers(20, 1000, n_genes)
    adata.var["end"] = adata.var["start"] + rng.choice([-20, 20], n_genes)
    positions = {"chr": rng.integers(1, 3, n_markers), "pos": rng.integers(1000, size=n_markers)}
    return adata, pd.DataFrame(positions, adata.obsm["snps"].columns)
