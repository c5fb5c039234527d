"""Real counts with candidates that a selection should drop, or with one that it should keep."""

import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov._core.arrays import Booleans, Integers
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import InputError
from rnacov._core.formatting import format_names
from rnacov._core.validation import Interval, Seed, check_count, resolve_seed
from rnacov._design.columns import get_obs_column
from rnacov._design.roles import Names, to_name_tuple
from rnacov.datasets._draws import draw_mask, make_numbered_names
from rnacov.sim._effects import draw_log_fold_changes, label_groups, reject_overwrite, thin_counts
from rnacov.sim._source import (
    draw_expressed_genes,
    draw_unrelated_samples,
    read_binary_factor,
    read_integer_counts,
)
from rnacov.sim._truth import build_simulated_adata, copy_input_obs


@add_parameter_docs
def noise_candidates(
    adata: AnnData,
    primary: str,
    *,
    n_candidates: int = 5,
    n_genes: int = 3000,
    rng: Seed = 0,
    layer: str | None = None,
) -> AnnData:
    """Add random candidates to a real study, to measure the false selection rate.

    Parameters
    ----------
    {adata}
    primary
        The column of `obs` to test. Its effects are unknown, so only the selection is scored.
    n_candidates
        The number of standard normal columns to add.
    n_genes
        As in :func:`subsample`.
    {rng, layer}

    Returns
    -------
    All samples x the drawn genes, with `obs["noise1"]` and so on. `uns["truth"]` lists those columns as
    `candidates` and as `irrelevant`.

    Examples
    --------
    >>> adata = rc.sim.noise_candidates(rc.datasets.simulated(), "condition", n_candidates=2)
    >>> adata.uns["truth"]["candidates"]
    ['noise1', 'noise2']
    """
    check_count("n_candidates", n_candidates, minimum=1)
    generator = np.random.default_rng(resolve_seed(rng))
    counts = read_integer_counts(adata, layer)
    get_obs_column(adata.obs, primary)
    names = make_numbered_names("noise", n_candidates)
    if existing := [name for name in names if name in adata.obs]:
        raise InputError(f"The new candidates would overwrite {format_names(existing)} in obs. Rename those.")
    genes = draw_expressed_genes(counts, n_genes, generator)
    obs = copy_input_obs(adata, keep=[primary])
    obs[names] = generator.standard_normal((adata.n_obs, n_candidates))
    truth = {"primary": primary, "candidates": names, "irrelevant": names, "knows_genes": False}
    return AnnData(counts[:, genes], obs, pd.DataFrame(index=adata.var_names[genes]), {"truth": truth})


@add_parameter_docs
def confound(
    adata: AnnData,
    covariate: str,
    *,
    share: float = 0.8,
    per_level: int | None = None,
    keep_genes: Names = None,
    n_genes: int = 3000,
    changed: float = 0.1,
    effect_sd: float = 0.8,
    rng: Seed = 0,
    layer: str | None = None,
) -> AnnData:
    """Create two groups that are confounded with a measured covariate, and add known effects by thinning.

    Parameters
    ----------
    {adata}
    covariate
        A column of `obs` with two levels and a real effect, such as sex.
    share
        The proportion, from 0.5 to below 1, of controls in the first level and of treated in the second.
    per_level
        The number of samples to draw from each level of `covariate`. By default all.
    keep_genes
        Genes to include beside those drawn. Name them if `covariate` affects few, as sex does.
    n_genes, changed, effect_sd
        As in :func:`subsample` and :func:`thin`.
    {rng, layer}

    Returns
    -------
    The drawn samples x genes, with `obs["group"]` and the :ref:`ground truth <truth>`. It lists `covariate`
    as `relevant` and among the `candidates`, so the score `relevant_found` is 1 if it was selected.

    Examples
    --------
    >>> adata = rc.sim.confound(rc.datasets.simulated(), "sex", per_level=5)
    >>> adata.obs.groupby(["sex", "group"], observed=True).size().tolist()
    [4, 1, 1, 4]
    """
    Interval(0.5, 1, includes_lower=True)("share", share)
    reject_overwrite("group", [covariate])
    generator = np.random.default_rng(resolve_seed(rng))
    counts = read_integer_counts(adata, layer)
    factor = read_binary_factor(adata, covariate)
    kept_genes = to_name_tuple(keep_genes, "keep_genes")
    if unknown := [name for name in kept_genes if name not in adata.var_names]:
        raise InputError(f"keep_genes has {format_names(unknown)}, which var_names lacks.")
    samples: Integers = np.arange(adata.n_obs)
    if per_level is not None:
        check_count("per_level", per_level, minimum=2)
        samples = draw_unrelated_samples(factor, samples, per_level, generator)
    is_treated = _draw_confounded_groups(factor.codes[samples], share, generator)
    drawn = draw_expressed_genes(counts[samples], n_genes, generator)
    genes = np.union1d(drawn, np.flatnonzero(adata.var_names.isin(kept_genes)))
    log_fc = draw_log_fold_changes(changed, effect_sd, len(genes), generator)
    counts = thin_counts(counts[np.ix_(samples, genes)], is_treated, log_fc, generator)
    obs = copy_input_obs(adata, keep=[covariate]).iloc[samples].assign(group=label_groups(is_treated))
    names = adata.var_names[genes]
    return build_simulated_adata(
        counts, obs, names, log_fc, relevant=[covariate], candidates=[covariate], knows_covariates=False
    )


def _draw_confounded_groups(codes: Integers, share: float, rng: np.random.Generator) -> Booleans:
    """Return a mask of the treated samples that equals `codes` in the proportion `share` of each level."""
    matches_level = np.empty(len(codes), bool)
    for code in 0, 1:
        matches_level[codes == code] = draw_mask(share, int(np.sum(codes == code)), rng)
    if matches_level.all():
        raise InputError(
            f"With share={share} and {len(codes)} samples, the groups are aliased with the covariate. "
            "Lower share, or use more samples."
        )
    return matches_level == (codes == 1)
