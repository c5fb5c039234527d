import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import InputError
from rnacov._core.options import Options
from rnacov._core.parallel import use_cores
from rnacov._core.preparation import prepare_single_group
from rnacov._core.validation import Seed, check_count, check_flag
from rnacov._design.columns import get_obs_column
from rnacov._design.roles import Names, Roles, to_name_tuple
from rnacov._design.terms import build_design
from rnacov.sim._numerics.parametric import draw_counts, fit_population
from rnacov.sim._truth import build_simulated_adata, copy_input_obs, depends_on_columns, get_term_columns


@add_parameter_docs
def from_fit(
    adata: AnnData,
    primary: str,
    *,
    relevant: Names,
    hidden: Names = (),
    n_genes: int = 2000,
    as_published: bool = False,
    rng: Seed = 0,
    layer: str | None = None,
    lengths: str | bool = True,
    normalization: str | None = None,
    span: float | None = None,
    filter_genes: bool = True,
) -> AnnData:
    """Simulate counts from a voom-limma fit of real ones, as Nguyen and Nettleton do.

    The primary and the relevant covariates are fitted together. Each term's effect is then set to zero in its
    least significant genes, as many as its p-value histogram estimates to be null. Log-CPM is drawn from a
    normal distribution about the fitted mean, with the gene's moderated variance over its voom weight, and
    is converted to a count at the real library size. Given the covariates, genes are independent.

    Parameters
    ----------
    {adata, primary}
    relevant
        The covariates that affect the simulated counts. No other column does.
    hidden
        Columns to remove from `obs`, as if they had not been measured. They do not change the counts.
    n_genes
        The maximum number of genes to draw.
    as_published
        Reproduce the authors' simulator. An effect is removed about zero or the first level, which moves
        the gene's mean, so that one gene can take most reads if a covariate is far from zero. Variances are
        not moderated, voom's pseudocount is kept, and genes without two counts of 5 are dropped.
    {rng, layer, lengths, normalization, span, filter_genes}

    Returns
    -------
    All samples x the drawn genes, with the :ref:`ground truth <truth>`. `obsm["hidden"]` has the columns
    of the relevant hidden covariates, and `uns["truth"]["hidden"]` the hidden names.
    `var["true_log_fc"]` is against the first level, or per unit. With several contrasts it is NaN, and
    `varm["true_log_fc"]` has a column for each of `uns["truth"]["contrasts"]`.

    Examples
    --------
    >>> real = rc.datasets.simulated()
    >>> adata = rc.sim.from_fit(real, "condition", relevant=["batch", "rin"], hidden=["rin"], n_genes=500)
    >>> adata.shape, adata.uns["truth"]["relevant"]
    ((36, 500), ['batch'])
    """
    check_count("n_genes", n_genes, minimum=10)
    check_flag("as_published", as_published)
    if primary is None:
        raise InputError("primary must name the column of obs to test.")
    options = Options.from_arguments(
        adata,
        rng=rng,
        layer=layer,
        lengths=lengths,
        normalization=normalization,
        span=span,
        filter_genes=filter_genes,
    )
    roles = Roles.from_arguments(primary, to_name_tuple(relevant, "relevant"))
    hidden = to_name_tuple(hidden, "hidden")
    with use_cores(1):
        group = prepare_single_group(adata, roles, options)
        model = group.model
        assert model.primary is not None
        terms = [model.primary, *model.covariates]
        columns = [term.columns + term.centres if as_published else term.columns for term in terms]
        population = fit_population(group.expression, columns, as_published=as_published)
    hidden_terms = _find_hidden_terms(adata.obs, roles, hidden)

    generator = np.random.default_rng(options.rng)
    drawn = generator.permutation(len(group.genes))[:n_genes]
    drawn = drawn[np.argsort(group.genes[drawn])]
    counts = draw_counts(population, drawn, generator, as_published=as_published)
    if as_published:
        is_expressed = np.count_nonzero(counts >= 5, axis=0) >= 2
        drawn = drawn[is_expressed]
        counts = counts[:, is_expressed]
    samples = np.argsort(model.rows)
    effects = population.primary_effects[:, drawn]
    log_fc = {
        hypothesis.label: hypothesis.rows[0] @ effects
        for hypothesis in model.hypotheses
        if hypothesis.rows is not None and len(hypothesis.rows) == 1
    }
    obs = copy_input_obs(adata, keep=get_term_columns(roles.term_names, adata.obs) | {options.normalization})
    factors = build_design([term for term in model.covariates if term.name in hidden_terms], adata.n_obs)
    simulated = build_simulated_adata(
        counts[samples],
        obs.drop(columns=list(hidden), errors="ignore"),
        adata.var_names[group.genes[drawn]],
        next(iter(log_fc.values())) if len(effects) == 1 else np.full(len(drawn), np.nan),
        factors=factors[samples, 1:],
        primary=primary,
        relevant=[name for name in roles.covariates if name not in hidden_terms],
        hidden=list(hidden),
    )
    simulated.var["is_de"] = effects.any(axis=0)
    if len(log_fc) > 1:  # Level names are the user's strings, so they are stored as values and not as keys.
        simulated.varm["true_log_fc"] = np.column_stack(list(log_fc.values()))
        simulated.uns["truth"]["contrasts"] = list(log_fc)
    return simulated


def _find_hidden_terms(obs: pd.DataFrame, roles: Roles, hidden: tuple[str, ...]) -> list[str]:
    """Return the terms of `roles` that depend on the `hidden` columns."""
    for name in hidden:
        get_obs_column(obs, name)
    terms = [term for term in roles.term_names if depends_on_columns(term, hidden, obs)]
    if roles.primary in terms:
        raise InputError(f"The primary {roles.primary!r} cannot be hidden. Remove it from hidden=.")
    return terms
