from anndata import AnnData

from rnacov._analyses.differential.step import (
    list_test_slots,
    report_discoveries,
    run_differential_tests,
    validate_tests,
)
from rnacov._analyses.differential.weights import build_voom_results
from rnacov._analyses.surrogates.recognition import mark_surrogate_terms
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import InputError
from rnacov._core.group import Group
from rnacov._core.options import Duplicates, Options
from rnacov._core.result import Result
from rnacov._core.runner import run_step
from rnacov._core.storage.surrogates import find_stored_surrogates
from rnacov._design.contrasts import Contrasts
from rnacov._design.roles import Covariates, MissingPolicy, Names, Roles


@add_parameter_docs
def differential_expression(
    adata: AnnData,
    primary: str,
    *,
    covariates: Covariates = None,
    reference: object = None,
    contrasts: Contrasts | None = None,
    engine: str | None = None,
    min_log_fc: float = 0.0,
    robust: bool = False,
    trend: bool = False,
    sample_weights: bool = False,
    correlation: float | None = None,
    duplicates: Duplicates = "error",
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
    n_jobs: int | None = None,
    key_added: str | None = None,
) -> None:
    """Test every gene against the primary with voom-limma, in a model that you give.

    Contrasts and F tests use each gene's own covariance, so they do not depend on the reference level. If
    `covariates` has aligned surrogates, the standard errors allow for their being estimates.

    Parameters
    ----------
    {adata, primary, covariates, reference, contrasts, engine, min_log_fc, robust, trend, sample_weights,
    correlation, duplicates, missing, layer, lengths, normalization, span, filter_genes, log_input, groupby,
    block, random_slopes, n_jobs, key_added}

    Returns
    -------
    `varm["de"]`
        The table of the only test. Several contrasts or groups have one each: `de_0`, `de_1` and so on.
        :func:`rnacov.get.results` joins and ranks them.
    `uns["de"]`
        The `tests` with their keys and status, the model's `terms`, summary statistics and the `engine` used
        in `groups`, and the parameters.
    `obs["sample_weight"]`
        With `sample_weights`.
    What :func:`rnacov.pp.voom` writes
        Unless `log_input`.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.differential_expression(adata, "condition", covariates=["batch", "rin"])
    >>> best = rc.get.results(adata).head()
    """
    options = Options.from_arguments(
        adata,
        engine=engine,
        min_log_fc=min_log_fc,
        robust=robust,
        trend=trend,
        sample_weights=sample_weights,
        correlation=correlation,
        duplicates=duplicates,
        layer=layer,
        lengths=lengths,
        normalization=normalization,
        span=span,
        filter_genes=filter_genes,
        log_input=log_input,
        n_jobs=n_jobs,
        key_added=key_added,
    )
    roles = Roles.from_arguments(
        primary,
        covariates,
        groupby=groupby,
        block=block,
        random_slopes=random_slopes if correlation is None else False,
        missing=missing,
        reference=reference,
        contrasts=contrasts,
    )
    if correlation is not None and len(roles.blocks) != 1:
        raise InputError("correlation= applies within the levels of one column. Pass exactly one as block=.")
    surrogates = find_stored_surrogates(adata)

    def step(group: Group) -> list[Result]:
        model = mark_surrogate_terms(group, surrogates)
        fit = group.fit_weights(model)
        result = report_discoveries(run_differential_tests(group, model, fit))
        return [*build_voom_results(group, model, fit), result]

    run_step(
        adata, roles, options, step, slots=list_test_slots(options), checks=[validate_tests], allows_nan=True
    )
