"""Log expression in several cell types of the same donors, with errors whose covariance is known."""

import anndata as ad
import numpy as np
import pandas as pd

import rnacov as rc


def make_cell_type_study(n_samples=8, n_types=4, n_genes=300, *, shared_sd=1.0, effects=0.0, rng=0):
    """Odd samples are treated, and each even one is the same `donor` as the next. The residual sd is 1.

    `shared_sd` may differ by gene, and `effects` are types x genes.
    """
    rng = np.random.default_rng(rng)
    samples, types = np.indices((n_samples, n_types)).reshape(2, -1)
    shared = rng.normal(size=(n_samples, n_genes)) * shared_sd
    values = 8 + shared[samples] + rng.normal(size=(len(samples), n_genes))
    values += (samples % 2)[:, None] * np.broadcast_to(effects, (n_types, n_genes))[types]
    obs = pd.DataFrame(
        {
            "sample": [f"s{index}" for index in samples],
            "donor": [f"d{index // 2}" for index in samples],
            "condition": np.where(samples % 2, "treated", "control"),
            "cell_type": [f"type {index}" for index in types],
        }
    )
    return ad.AnnData(
        values, obs=obs.rename(index=str), var=pd.DataFrame(index=[f"g{i}" for i in range(n_genes)])
    )


def run_shared_effects(adata, primary="condition", sample="sample", **options):
    """Return the table by gene, in the order of `var_names`."""
    rc.tl.differential_expression(adata, primary, groupby="cell_type", log_input=True, n_jobs=1, **options)
    rc.tl.shared_effects(adata, sample=sample, n_jobs=1)
    return rc.get.shared_effects(adata).set_index("variable").loc[adata.var_names]
