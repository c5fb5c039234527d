from typing import Literal

import numpy as np
from anndata import AnnData

from rnacov._core.arrays import Booleans, Floats, Integers
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import InputError
from rnacov._core.formatting import format_names
from rnacov._core.parallel import use_cores
from rnacov._core.validation import Seed, check_count, resolve_seed, validate_value
from rnacov._data_types.gene_filter import find_expressed_genes
from rnacov._engines.voom.expression import compute_log_cpm
from rnacov.sim._effects import PROPORTION, draw_log_fold_changes, label_groups, reject_overwrite, thin_counts
from rnacov.sim._source import MIN_SAMPLES, Factor, draw_genes, read_complete_factor, read_integer_counts
from rnacov.sim._truth import build_simulated_adata, copy_input_obs

type Direction = Literal["both", "up", "down"]


@add_parameter_docs
def thin(
    adata: AnnData,
    *,
    n_samples: int | None = None,
    n_genes: int = 3000,
    changed: float = 0.1,
    effect_sd: float = 0.8,
    direction: Direction = "both",
    confounding: float = 0.0,
    donor: str | None = None,
    rng: Seed = 0,
    layer: str | None = None,
) -> AnnData:
    """Split real samples into two synthetic groups, and add known effects by binomial thinning (Gerard 2020).

    The outliers, batches and gene correlations of the real counts are preserved.

    Parameters
    ----------
    {adata}
    n_samples, n_genes
        The numbers of samples (by default all) and of genes to draw. Genes must pass the gene filter.
    changed, effect_sd
        The proportion of genes with an effect, and the standard deviation of their normal log2 fold changes.
    direction
        `"up"` or `"down"` gives every effect that sign in the treated group.
    confounding
        ρ, from 0 to 1. The groups are split at the median of `ρ·PC1 + sqrt(1 - ρ²)·noise`, where PC1 is the
        first principal component of the drawn genes' log-CPM before thinning.
    donor
        A column of `obs`. Two samples are then drawn from each of `n_samples / 2` donors, and a random one
        is treated. The pairing is not passed to the analysis.
    {rng, layer}

    Returns
    -------
    The drawn samples x genes, with `obs["group"]`, the :ref:`ground truth <truth>`, and PC1 in
    `obsm["hidden"]`. The relevant covariates are unknown, so `uns["truth"]["knows_covariates"]` is False.

    Examples
    --------
    >>> adata = rc.sim.thin(rc.datasets.simulated(), n_samples=12, n_genes=500, confounding=0.6)
    >>> adata.shape, int(adata.var["is_de"].sum())
    ((12, 500), 50)
    """
    validate_value("direction", direction, Direction)
    PROPORTION("confounding", confounding)
    reject_overwrite("group", [donor])
    if confounding and donor is not None:
        raise InputError("With donor=, each pair is split at random. Omit confounding= or donor=.")
    if n_samples is not None:
        check_count("n_samples", n_samples, minimum=MIN_SAMPLES)
    generator = np.random.default_rng(resolve_seed(rng))
    counts = read_integer_counts(adata, layer)
    if donor is None:
        samples = _draw_samples(adata.n_obs, n_samples, generator)
    else:
        samples, is_treated = _draw_pairs(read_complete_factor(adata, donor), n_samples, generator)
    counts = counts[samples]
    obs = copy_input_obs(adata).iloc[samples]
    if (is_empty := counts.max(axis=1) == 0).any():
        raise InputError(f"The samples {format_names(obs.index[is_empty])} have no counts. Remove them.")
    values = counts.astype(np.float64)
    genes = draw_genes(find_expressed_genes(values, np.array([len(values) // 2])), n_genes, generator)
    with use_cores(1):
        component = _compute_first_component(compute_log_cpm(values[:, genes], values.sum(axis=1)))
    if donor is None:
        mixture = confounding * component + np.sqrt(1 - confounding**2) * generator.normal(size=len(obs))
        is_treated = np.argsort(np.argsort(mixture)) >= len(obs) / 2
    log_fc = draw_log_fold_changes(changed, effect_sd, len(genes), generator)
    if direction != "both":
        log_fc = np.abs(log_fc) * (1 if direction == "up" else -1)
    counts = thin_counts(counts[:, genes], is_treated, log_fc, generator)
    obs = obs.assign(group=label_groups(is_treated))
    return build_simulated_adata(
        counts,
        obs,
        adata.var_names[genes],
        log_fc,
        factors=component[:, None],
        relevant=[],
        knows_covariates=False,
    )


def _compute_first_component(values: Floats) -> Floats:
    """Return the standardized sample scores on the first principal component of `values`."""
    centered = values - values.mean(axis=0)
    scores = np.linalg.eigh(centered @ centered.T)[1][:, -1]
    return scores * np.sign(scores[np.argmax(np.abs(scores))]) * np.sqrt(len(scores))


def _draw_pairs(donors: Factor, n_samples: int | None, rng: np.random.Generator) -> tuple[Integers, Booleans]:
    """Return the indices of two samples from each drawn donor, and a mask of the treated ones."""
    repeated = np.flatnonzero(np.bincount(donors.codes) >= 2)
    n_samples = n_samples or max(2 * len(repeated), MIN_SAMPLES)
    if n_samples % 2:
        raise InputError(f"With donor=, samples are paired, so n_samples must be even, not {n_samples}.")
    if n_samples > 2 * len(repeated):
        raise InputError(
            f"{n_samples} samples need {n_samples // 2} donors with two samples each, and "
            f"obs[{donors.name!r}] has {len(repeated)}."
        )
    drawn = rng.choice(repeated, n_samples // 2, replace=False)
    pairs = np.array([rng.choice(np.flatnonzero(donors.codes == code), 2, replace=False) for code in drawn])
    samples = np.sort(pairs, axis=None)
    return samples, np.isin(samples, pairs[:, 1])


def _draw_samples(n_obs: int, n_samples: int | None, rng: np.random.Generator) -> Integers:
    if n_obs < MIN_SAMPLES:
        raise InputError(f"Two groups need at least {MIN_SAMPLES} samples, and the data have {n_obs}.")
    if n_samples is not None and n_samples > n_obs:
        raise InputError(f"n_samples={n_samples}, but the data have only {n_obs}. Lower or omit it.")
    return np.sort(rng.permutation(n_obs)[:n_samples])
