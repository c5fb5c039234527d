from anndata import AnnData

from rnacov._analyses.differential.diagnostics import MODEL
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import DesignError
from rnacov._core.group import Group
from rnacov._core.options import Options
from rnacov._core.result import Result
from rnacov._core.runner import run_step
from rnacov._design.roles import Covariates, MissingPolicy, Roles
from rnacov._engines.projection import remove_covariates


@add_parameter_docs
def remove_effects(
    adata: AnnData,
    primary: str | None = None,
    *,
    covariates: Covariates,
    missing: MissingPolicy = "error",
    layer: str | None = None,
    lengths: str | bool = True,
    normalization: str | None = None,
    filter_genes: bool = True,
    log_input: bool = False,
    groupby: str | None = None,
    n_jobs: int | None = None,
    key_added: str | None = None,
) -> None:
    """Subtract the covariates' effects from log expression, for plots and clustering.

    The effects are fitted by least squares with `primary` in the model, which keeps its own. Each gene keeps
    its mean. A test would ignore the df that the fit has used, so this layer is rejected as input.

    Parameters
    ----------
    {adata, primary, covariates, missing, layer, lengths, normalization, filter_genes, log_input, groupby,
    n_jobs, key_added}

    Returns
    -------
    `layers["adjusted"]`
        Log expression without the covariates' effects, for every gene.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.pp.remove_effects(adata, "condition", covariates=["batch", "rin"])
    """
    options = Options.from_arguments(
        adata,
        layer=layer,
        lengths=lengths,
        normalization=normalization,
        filter_genes=filter_genes,
        log_input=log_input,
        n_jobs=n_jobs,
        key_added=key_added,
    )
    roles = Roles.from_arguments(primary, covariates, groupby=groupby, missing=missing)
    # The tests reject a layer whose result is named "adjusted". Without covariates it is valid input.
    name = "adjusted" if set(roles.term_names) - {primary} else "adjusted as is"

    def step(group: Group) -> list[Result]:
        model = group.model
        if model.primary is not None and model.primary.is_reduced:
            raise DesignError(f"A part of {primary!r} is aliased, and would be removed with the covariates.")
        adjusted = remove_covariates(group.get_log_values(), model.design, model.null_design.shape[1])
        return [Result(name, layers={"adjusted": adjusted}, diagnostics=[MODEL(model=str(model))])]

    run_step(
        adata,
        roles,
        options,
        step,
        slots=[("layers", "adjusted")],
        needs_replicates=False,
        sorts_data=False,
        allows_nan=True,
    )
