import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from rnacov._core.arrays import Booleans, Floats
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import InputError
from rnacov._core.validation import Interval, Seed, check_count, resolve_seed
from rnacov.datasets._draws import make_numbered_names
from rnacov.sim._effects import PROPORTION, STANDARD_DEVIATION, label_groups
from rnacov.sim._source import MIN_GENES, MIN_SAMPLES
from rnacov.sim._truth import build_simulated_adata


@add_parameter_docs
def gaussian(
    *,
    n_samples: int | None = None,
    n_genes: int | None = None,
    changed: float = 0.3,
    affected: tuple[float, float] | None = (0.2, 0.5),
    effect_sd: float = 1.5,
    factor_sd: float = 1.5,
    confounding: float = 0.0,
    residuals: ArrayLike | None = None,
    effects_rng: Seed = None,
    rng: Seed = 0,
) -> AnnData:
    """Simulate log expression with two groups and one binary latent factor, as Leek and Storey (2007) do.

    Analyse it with `log_input=True`. The paper gives no effect sizes, and the other defaults are its own.

    Parameters
    ----------
    n_samples, n_genes
        By default 20 and 1,000, or the shape of `residuals`.
    changed
        The proportion of genes, from the first on, that differ between the groups.
    affected
        The range of genes that the factor affects, as proportions: by default genes 201 to 500 of 1,000.
        With `None` there is no factor, and the data are otherwise the same.
    effect_sd, factor_sd
        The standard deviations of the normal effects of the group and of the factor.
    confounding
        ρ, from 0 to 0.95. The factor is present with probability (1 + ρ) / 2 in a treated sample and
        (1 - ρ) / 2 in a control. It is drawn again if it is constant or aliased with the group.
    residuals
        Samples x genes of real residuals, which are permuted within each gene to replace the normal noise.
    effects_rng
        A seed for the genes' effects alone. Fix it to draw many studies from one population.
    {rng}

    Returns
    -------
    Samples x genes, with `obs["group"]` and the :ref:`ground truth <truth>`. `obsm["hidden"]` has the factor
    as 0 and 1, and `var["hidden_effect"]` its effects.

    Examples
    --------
    >>> adata = rc.sim.gaussian(confounding=0.5)
    >>> rc.tl.analyze(adata, "group", strategy="sva0", method="two_step", log_input=True)
    """
    PROPORTION("changed", changed)
    Interval(0, 0.95, includes_lower=True)("confounding", confounding)
    STANDARD_DEVIATION("effect_sd", effect_sd)
    STANDARD_DEVIATION("factor_sd", factor_sd)
    affected = (0, 0) if affected is None else affected
    if np.shape(affected) != (2,) or not 0 <= affected[0] <= affected[1] <= 1:
        raise InputError(f"affected must be None or two ascending proportions from 0 to 1, not {affected!r}.")
    seed = resolve_seed(rng)
    generator = np.random.default_rng([seed, 0])
    effect_generator = np.random.default_rng([seed if effects_rng is None else resolve_seed(effects_rng), 1])
    noise = _draw_noise(n_samples, n_genes, residuals, generator)
    n_samples, n_genes = noise.shape

    is_treated = np.arange(n_samples) >= n_samples // 2
    log_fc = _draw_effects((0, changed), effect_sd, n_genes, effect_generator)
    loadings = _draw_effects(affected, factor_sd, n_genes, effect_generator)
    factor = _draw_factor(is_treated, confounding, generator).astype(float)
    values = noise + np.outer(is_treated, log_fc) + np.outer(factor, loadings)
    obs = pd.DataFrame({"group": label_groups(is_treated)}, index=make_numbered_names("sample", n_samples))
    genes = make_numbered_names("gene", n_genes)
    factors = factor[:, None] if loadings.any() else None
    simulated = build_simulated_adata(
        values, obs, genes, log_fc, factors=factors, relevant=[], log_input=True
    )
    simulated.var["hidden_effect"] = loadings
    return simulated


def _draw_noise(
    n_samples: int | None, n_genes: int | None, residuals: ArrayLike | None, rng: np.random.Generator
) -> Floats:
    matrix = None if residuals is None else np.asarray(residuals, float)
    if matrix is not None and (matrix.ndim != 2 or not np.isfinite(matrix).all()):
        raise InputError("residuals must be a matrix of samples x genes, without missing values.")
    default = (20, 1000) if matrix is None else matrix.shape
    shape = (default[0] if n_samples is None else n_samples, default[1] if n_genes is None else n_genes)
    check_count("n_samples", shape[0], minimum=MIN_SAMPLES)
    check_count("n_genes", shape[1], minimum=MIN_GENES)
    if matrix is None:
        return rng.normal(size=shape)
    if shape != matrix.shape:
        raise InputError(
            f"residuals has the shape {matrix.shape}. Subset it, and omit n_samples and n_genes."
        )
    return rng.permuted(matrix, axis=0)


def _draw_effects(bounds: tuple[float, float], sd: float, n_genes: int, rng: np.random.Generator) -> Floats:
    """Draw normal effects that are zero outside `bounds`, which are proportions of `n_genes`."""
    genes = np.arange(n_genes)
    is_affected = (genes >= round(bounds[0] * n_genes)) & (genes < round(bounds[1] * n_genes))
    return np.where(is_affected, rng.normal(0, sd, n_genes), 0)


def _draw_factor(is_treated: Booleans, confounding: float, rng: np.random.Generator) -> Booleans:
    while True:
        factor = rng.random(len(is_treated)) < (1 + np.where(is_treated, confounding, -confounding)) / 2
        # A factor that is constant within both groups is aliased with the group or the intercept.
        if any(len(set(factor[is_treated == group])) == 2 for group in (False, True)):
            return factor
