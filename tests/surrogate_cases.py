"""Inputs and metrics for the tests of the surrogate variable methods."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy.linalg import subspace_angles
from shared_data import read_shared

REFERENCE_DIRECTORY = Path(__file__).parent / "reference" / "surrogates"


def compute_min_canonical_correlation(first, second):
    """Return the smallest canonical correlation of the centred columns of `first` and `second`."""
    assert first.shape == second.shape
    return np.cos(subspace_angles(first - first.mean(axis=0), second - second.mean(axis=0))).min()


def simulate_latent_factors(seed, n_factors=2, n_samples=20, n_genes=2000, confounding=0.0):
    """Simulate two groups and a covariate. The group affects the first 10% of genes, and each factor 40%."""
    rng = np.random.default_rng(seed)
    group = np.arange(n_samples) % 2
    design = np.column_stack([np.ones(n_samples), rng.normal(size=n_samples), group])
    latent = rng.normal(size=(n_samples, n_factors)) + confounding * group[:, None]
    loadings = rng.normal(size=(n_factors, n_genes)) * (rng.random((n_factors, n_genes)) < 0.4)
    changed = np.arange(n_genes) < n_genes // 10
    values = rng.normal(6, 2, n_genes) + np.outer(group, changed * rng.normal(size=n_genes))
    values += latent @ loadings + rng.normal(size=values.shape) * rng.uniform(0.5, 1.2, n_genes)
    return SimpleNamespace(
        values=values, design=design, null_design=design[:, :2], latent=latent, changed=changed
    )


def load_reference_case():
    """Load the simulated matrix and R's results for it."""
    samples = pd.read_csv(REFERENCE_DIRECTORY / "samples.csv")
    design = np.column_stack([np.ones(len(samples)), samples["age"], samples["group"]])
    return SimpleNamespace(
        values=pd.read_csv(REFERENCE_DIRECTORY / "values.csv").to_numpy().T,
        design=design,
        null_design=design[:, :2],
        samples=samples,
        genes=pd.read_csv(REFERENCE_DIRECTORY / "genes.csv"),
        counts=pd.read_csv(REFERENCE_DIRECTORY / "counts.csv").iloc[0],
    )


def load_public_case(name, primary=None, covariates=(), log_input=False):
    """Load a public data set, with counts as upper-quartile log-CPM of genes with two counts above 5."""
    adata = read_shared(name)
    values = np.asarray(adata.X, dtype=float)
    genes = adata.var_names
    if not log_input:
        expressed = (values > 5).sum(axis=0) >= 2
        values, genes = values[:, expressed], genes[expressed]
        values = np.log2((values + 0.5) / (np.quantile(values, 0.75, axis=1)[:, None] + 1) * 1e6)

    def build_design(terms):
        columns = [pd.get_dummies(adata.obs[[term]], drop_first=True).to_numpy(float) for term in terms]
        return np.column_stack([np.ones(adata.n_obs), *columns])

    return SimpleNamespace(
        values=values,
        genes=genes,
        design=build_design([*covariates, *([primary] if primary else [])]),
        null_design=build_design(covariates),
    )
