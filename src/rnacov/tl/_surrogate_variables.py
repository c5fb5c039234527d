from anndata import AnnData
from numpy.typing import ArrayLike

from rnacov._analyses.surrogates.diagnostics import BASE_MODEL
from rnacov._analyses.surrogates.options import resolve_surrogate_method
from rnacov._analyses.surrogates.schema import list_surrogate_slots
from rnacov._analyses.surrogates.step import estimate_surrogates, validate_surrogate_count
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.group import Group
from rnacov._core.options import Assumption, CountMethod, Duplicates, Options
from rnacov._core.result import Result
from rnacov._core.runner import run_step
from rnacov._core.storage.surrogates import validate_surrogates_replaceable
from rnacov._core.validation import Seed
from rnacov._design.roles import Covariates, MissingPolicy, Names, Roles


@add_parameter_docs
def surrogate_variables(
    adata: AnnData,
    primary: str | None = None,
    *,
    covariates: Covariates = None,
    method: str = "aligned",
    n_sv: int | CountMethod | None = None,
    assume: Assumption | None = None,
    controls: str | ArrayLike | None = None,
    n_permutations: int = 20,
    duplicates: Duplicates = "sum",
    missing: MissingPolicy = "error",
    layer: str | None = None,
    lengths: str | bool = True,
    normalization: str | None = None,
    span: float | None = None,
    filter_genes: bool = True,
    log_input: bool = False,
    groupby: str | None = None,
    block: Names = None,
    random_slopes: bool = True,
    rng: Seed = 0,
    n_jobs: int | None = None,
    key_added: str | None = None,
) -> None:
    """Estimate the latent factors that affect many genes, as columns to adjust for.

    Parameters
    ----------
    {adata, primary, covariates}
    method
        `"aligned"` also estimates each factor's confounding with the primary.
        `"irw"` is the default of R's sva, and `"two_step"` the algorithm of Leek and Storey (2007).
        `"supervised"` and `"ruv4"` use `controls`.
    {n_sv, assume, controls, n_permutations, duplicates, missing, layer, lengths, normalization, span,
    filter_genes, log_input, groupby, block, random_slopes, rng, n_jobs, key_added}

    Returns
    -------
    `obs["sv1"]`, `obs["sv2"]`, ...
        Centred and of unit length. With `groupby`, NaN in the groups that have fewer.
    `varm["sva"]`
        The `weight` that each gene had in the estimate.
    `uns["sva"]`
        The residual `spectrum` with its null, the number of surrogates in `groups`, the weights of aligned
        `factors`, the `terms`, and the parameters.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.surrogate_variables(adata, "condition", covariates=["batch", "rin"])
    >>> rc.tl.differential_expression(adata, "condition", covariates=rc.get.covariates(adata))
    """
    options = Options.from_arguments(
        adata,
        assume=assume,
        n_permutations=n_permutations,
        duplicates=duplicates,
        layer=layer,
        lengths=lengths,
        normalization=normalization,
        span=span,
        filter_genes=filter_genes,
        log_input=log_input,
        rng=rng,
        n_jobs=n_jobs,
        key_added=key_added,
    )
    options = resolve_surrogate_method(options, adata.var, method, n_sv, controls)
    roles = Roles.from_arguments(
        primary, covariates, groupby=groupby, block=block, random_slopes=random_slopes, missing=missing
    )
    validate_surrogates_replaceable(adata, roles, options)
    slots = list_surrogate_slots(options)
    run_step(
        adata, roles, options, _run_step, slots=slots, checks=[validate_surrogate_count], allows_nan=True
    )


def _run_step(group: Group) -> list[Result]:
    result = estimate_surrogates(group, group.model)
    result.diagnostics.insert(0, BASE_MODEL(model=str(group.model)))
    return [result]
