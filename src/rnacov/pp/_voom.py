from anndata import AnnData

from rnacov._analyses.differential.diagnostics import MODEL
from rnacov._analyses.differential.weights import build_voom_results, list_voom_slots
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.group import Group
from rnacov._core.options import Options
from rnacov._core.result import Result
from rnacov._core.runner import run_step
from rnacov._design.roles import Covariates, MissingPolicy, Names, Roles


@add_parameter_docs
def voom(
    adata: AnnData,
    primary: str | None = None,
    *,
    covariates: Covariates = None,
    missing: MissingPolicy = "error",
    layer: str | None = None,
    lengths: str | bool = True,
    normalization: str | None = None,
    span: float | None = None,
    filter_genes: bool = True,
    groupby: str | None = None,
    block: Names = None,
    random_slopes: bool = True,
    n_jobs: int | None = None,
    key_added: str | None = None,
) -> None:
    """Compute log-CPM and a precision weight for each value, from the mean-variance trend (Law et al. 2014).

    The tests compute weights for their own model, so this is only needed to plot or export them.

    Parameters
    ----------
    {adata, primary, covariates, missing, layer, lengths, normalization, span, filter_genes, groupby, block,
    random_slopes, n_jobs, key_added}

    Returns
    -------
    `layers["log_cpm"]`, `obs["lib_size"]`
        As :func:`~rnacov.pp.log_cpm` writes them.
    `layers["voom_weights"]`
        For every gene, tested or not.
    `varm["voom"]`
        The points that the trend was fitted to: `log_count` and `root_sd`.
    `uns["voom"]`
        The `trend`, the model's `terms` and the parameters.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.pp.voom(adata, "condition", covariates=["batch"])
    """
    options = Options.from_arguments(
        adata,
        layer=layer,
        lengths=lengths,
        normalization=normalization,
        span=span,
        filter_genes=filter_genes,
        n_jobs=n_jobs,
        key_added=key_added,
    )
    roles = Roles.from_arguments(
        primary, covariates, groupby=groupby, block=block, random_slopes=random_slopes, missing=missing
    )
    run_step(adata, roles, options, _compute_weights, slots=list_voom_slots(options), needs_replicates=False)


def _compute_weights(group: Group) -> list[Result]:
    results = build_voom_results(group, group.model, group.fit_weights(group.model), is_for_tests=False)
    results[-1].diagnostics.append(MODEL(model=str(group.model)))
    return results
