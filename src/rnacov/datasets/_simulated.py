"""A simulated bulk study with measured, irrelevant and latent covariates."""

import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov._core.validation import Seed, check_count
from rnacov.datasets import _draws

_READS_PER_GENE = 500


def simulated(*, n_samples: int = 36, n_genes: int = 2000, rng: Seed = 0) -> AnnData:
    """Simulate a bulk RNA-seq study whose truth is known. Needs no download.

    A tenth of the genes differ between two conditions. Expression also depends on the batch, on RNA
    integrity, which is lower in treated samples, and on one latent factor that is correlated with the
    condition. Age, sex and lane have no effect. Counts are negative binomial, and more dispersed in weakly
    expressed genes.

    Parameters
    ----------
    n_samples, n_genes
        The numbers of samples (at least 4), which are split evenly between the conditions, and of genes
        (at least 10).
    rng
        Seed or generator.

    Returns
    -------
    Samples x genes, with

    `X`
        Integer counts.
    `obs`
        `condition` ("control", "treated"), `batch`, `rin`, `age`, `sex` and `lane`.
    `obsm["hidden"]`
        The latent factor, as one column.
    `var`
        `is_de`, and `true_log_fc`: log2 of treated over control.
    `uns["truth"]["relevant"]`
        The covariates in `obs` that affect expression.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> adata.shape, adata.uns["truth"]["relevant"]
    ((36, 2000), ['batch', 'rin'])
    """
    check_count("n_samples", n_samples, minimum=4)
    check_count("n_genes", n_genes, minimum=10)
    rng = np.random.default_rng(rng)
    obs = _draw_samples(n_samples, rng)
    treated = (obs["condition"] == "treated").to_numpy()
    latent = 0.8 * (treated - 0.5) + rng.normal(0, 0.9, n_samples)

    is_de = _draws.draw_mask(0.1, n_genes, rng)
    log_fc = np.where(is_de, rng.choice([-1, 1], n_genes) * _draws.draw_fold_changes(n_genes, rng), 0)
    batch_codes = obs["batch"].cat.codes.to_numpy()
    unwanted = _draws.draw_factor_effects(batch_codes, n_genes, rng, proportion=0.4, sd=0.35)
    unwanted += np.outer(obs["rin"] - 8, _draws.draw_loadings(n_genes, rng, proportion=0.35, sd=0.4))
    unwanted += np.outer(latent, _draws.draw_loadings(n_genes, rng, proportion=0.35, sd=0.35))
    log2_effects = np.outer(treated - 0.5, log_fc) + unwanted

    typical_count = _READS_PER_GENE * n_genes * _draws.draw_abundance(n_genes, rng, log2_sd=2.2)
    dispersion = (0.025 + 0.1 / np.sqrt(1 + typical_count)) * rng.lognormal(0, 0.4, n_genes)
    depth = rng.lognormal(0, 0.3, n_samples)
    genes = _draws.make_numbered_names("gene", n_genes)
    return AnnData(
        _draws.draw_counts(np.outer(depth, typical_count) * 2**log2_effects, dispersion, rng),
        obs=obs,
        var=pd.DataFrame({"is_de": is_de, "true_log_fc": log_fc}, index=genes),
        obsm={"hidden": latent[:, None]},
        uns={"truth": {"relevant": ["batch", "rin"]}},
    )


def _draw_samples(n_samples: int, rng: np.random.Generator) -> pd.DataFrame:
    treated = np.arange(n_samples) >= n_samples // 2
    rin = np.clip(rng.normal(8.3 - 0.5 * treated, 0.7), 1, 10)
    return pd.DataFrame(
        {
            "condition": pd.Categorical(np.where(treated, "treated", "control")),
            "batch": pd.Categorical(np.resize(_draws.make_numbered_names("batch", 3), n_samples)),
            "rin": rin.round(1),
            "age": rng.uniform(20, 70, n_samples).round(1),
            "sex": pd.Categorical(_draws.draw_balanced_labels(["female", "male"], n_samples, rng)),
            "lane": pd.Categorical(
                _draws.draw_balanced_labels(_draws.make_numbered_names("lane", 4), n_samples, rng)
            ),
        },
        index=_draws.make_numbered_names("sample", n_samples),
    )
