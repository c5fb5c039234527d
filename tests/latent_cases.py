"""Gaussian studies with latent factors, and error rates of their analyses."""

import anndata as ad
import numpy as np
import pandas as pd

import rnacov as rc

N_GENES = 2000


def make_log_study(values, **obs):
    return ad.AnnData(values, pd.DataFrame(obs).rename(index=str))


def make_two_group_study(signal, effects, rng, **obs):
    """Return a study whose second half is treated, with values `signal` + `effects` + noise."""
    treated = np.arange(len(signal)) >= len(signal) // 2
    values = signal + np.outer(treated, effects) + rng.normal(size=signal.shape)
    adata = make_log_study(values, treated=treated, **obs)
    adata.var["effect"] = effects
    return adata


def draw_sparse_effects(rng, size=3.0, proportion=0.1):
    return (np.arange(N_GENES) < proportion * N_GENES) * rng.normal(0, size, N_GENES)


def draw_confounded_factor(n_samples, alignment, rng):
    """Return a factor with unit within-group variance and group means `2 * alignment` apart."""
    within = rng.normal(size=(2, n_samples // 2))
    within -= within.mean(axis=1, keepdims=True)
    return (within / within.std() + [[-alignment], [alignment]]).ravel()


def make_swapped_pair_study(seed=0):
    """Return a study with large effects in half the genes, and the first and last labels swapped."""
    rng = np.random.default_rng(seed)
    adata = make_two_group_study(
        np.zeros((16, N_GENES)), draw_sparse_effects(rng, size=8, proportion=0.5), rng
    )
    adata.X[[0, -1]] = adata.X[[-1, 0]]
    return adata


def make_latent_batch_study(alignment, seed=0):
    rng = np.random.default_rng(seed)
    batch = np.outer(draw_confounded_factor(20, alignment, rng), rng.normal(size=N_GENES))
    return make_two_group_study(batch, draw_sparse_effects(rng), rng)


def run_analysis(adata, **options):
    rc.tl.analyze(adata, "treated", log_input=True, n_jobs=1, **options)
    return adata


def count_true_and_false_discoveries(adata, column="adj_p_value"):
    """The numbers of true and of false ones."""
    is_discovery = adata.varm["de"][column] <= 0.05
    is_changed = adata.var["effect"] != 0
    return (is_discovery & is_changed).sum(), (is_discovery & ~is_changed).sum()


def compute_fdp(adata, column="adj_p_value"):
    true, false = count_true_and_false_discoveries(adata, column)
    return false / max(true + false, 1)
