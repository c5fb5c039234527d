from anndata import AnnData
from numpy.typing import ArrayLike

from rnacov._analyses.selection.diagnostics import SELECTED_MODEL
from rnacov._analyses.selection.options import resolve_pseudo_variables
from rnacov._analyses.selection.schema import SELECTION_SLOTS
from rnacov._analyses.selection.step import select_terms
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.group import Group
from rnacov._core.options import Duplicates, Estimator, Options, PseudoVariableGenerator
from rnacov._core.result import Result
from rnacov._core.runner import run_step
from rnacov._core.validation import Seed
from rnacov._design.roles import Covariates, MissingPolicy, Names, Roles


@add_parameter_docs
def select_covariates(
    adata: AnnData,
    primary: str,
    *,
    candidates: Names,
    covariates: Covariates = None,
    fsr: float = 0.05,
    n_pseudo: int = 3,
    n_replicates: int | None = None,
    pseudo_variables: PseudoVariableGenerator | ArrayLike = "orthogonal_noise",
    estimator: Estimator = "re",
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
    """Select the candidates that affect expression, controlling the false selection rate at `fsr`.

    The least relevant candidate is removed and the model refitted, until none is left. Passes with added
    pseudo-variables, which are known to be irrelevant, set the threshold. Candidates may have more columns
    than there are samples. Excluded candidates have a reason in :func:`rnacov.get.selection`.

    Parameters
    ----------
    {adata, primary, candidates, covariates, fsr, n_pseudo, n_replicates, pseudo_variables, estimator,
    duplicates, missing, layer, lengths, normalization, span, filter_genes, log_input, groupby, block,
    random_slopes, rng, n_jobs, key_added}

    Returns
    -------
    `uns["covariates"]`
        The `selection`, the `pseudo`-variables' relevance, the `curve` of their rate, each group's threshold
        in `groups`, the chosen model's `terms`, and the parameters.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.select_covariates(adata, "condition", candidates=["batch", "rin", "age", "sex"])
    >>> rc.tl.differential_expression(adata, "condition", covariates=rc.get.covariates(adata))
    """
    options = Options.from_arguments(
        adata,
        fsr=fsr,
        n_pseudo=n_pseudo,
        n_replicates=n_replicates,
        estimator=estimator,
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
    options = resolve_pseudo_variables(options, pseudo_variables, adata.n_obs)
    roles = Roles.from_arguments(
        primary,
        covariates,
        candidates,
        groupby=groupby,
        block=block,
        random_slopes=random_slopes,
        missing=missing,
    )
    run_step(adata, roles, options, _run_step, slots=SELECTION_SLOTS, allows_nan=True)


def _run_step(group: Group) -> list[Result]:
    result = select_terms(group, group.model)
    result.diagnostics.append(SELECTED_MODEL(model=str(result.model)))
    return [result]
