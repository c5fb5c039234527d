from anndata import AnnData
from numpy.typing import ArrayLike

from rnacov._analyses.differential.step import list_test_slots, validate_tests
from rnacov._analyses.sample_qc.schema import SLOTS as SAMPLE_QC_SLOTS
from rnacov._analyses.sample_qc.step import run_sample_qc
from rnacov._analyses.selection.options import resolve_pseudo_variables
from rnacov._analyses.selection.schema import SELECTION_SLOTS
from rnacov._analyses.strategies.step import Strategy, run_strategy
from rnacov._analyses.surrogates.options import resolve_surrogate_method
from rnacov._analyses.surrogates.recognition import mark_surrogate_terms
from rnacov._analyses.surrogates.schema import list_surrogate_slots
from rnacov._analyses.surrogates.step import validate_surrogate_count
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.group import Group
from rnacov._core.options import (
    Assumption,
    CountMethod,
    Duplicates,
    Estimator,
    Options,
    PseudoVariableGenerator,
)
from rnacov._core.result import Result
from rnacov._core.runner import run_step
from rnacov._core.storage.surrogates import find_stored_surrogates, validate_surrogates_replaceable
from rnacov._core.validation import Seed, validate_value
from rnacov._design.contrasts import Contrasts
from rnacov._design.roles import Covariates, MissingPolicy, Names, Roles
from rnacov.tl._sample_annotations import read_sample_annotations


@add_parameter_docs
def analyze(
    adata: AnnData,
    primary: str,
    *,
    covariates: Covariates = None,
    candidates: Names = None,
    strategy: Strategy = "joint",
    reference: object = None,
    contrasts: Contrasts | None = None,
    engine: str | None = None,
    min_log_fc: float = 0.0,
    robust: bool = False,
    trend: bool = False,
    sample_weights: bool = False,
    fsr: float = 0.05,
    n_pseudo: int = 3,
    n_replicates: int | None = None,
    pseudo_variables: PseudoVariableGenerator | ArrayLike = "orthogonal_noise",
    estimator: Estimator = "re",
    method: str | None = None,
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
    """Select covariates, estimate latent factors, and test every gene in the resulting model.

    Parameters
    ----------
    {adata, primary, covariates, candidates}
    strategy
        `"joint"` selects with latent factors in the model and then re-estimates them; it
        is designed for unmeasured confounders. `"fsr_sva"` selects and
        then estimates surrogates. `"svaall_fsr"` estimates them with all candidates in the model and then
        selects among both. `"sva0"` only estimates surrogates, and `"fsr"` only selects.
    {reference, contrasts, engine, min_log_fc, robust, trend, sample_weights, fsr, n_pseudo, n_replicates,
    pseudo_variables, estimator}
    method
        As in :func:`~rnacov.tl.surrogate_variables`. By default `"aligned"` for `"joint"`, and `"irw"` for
        the published strategies.
    {n_sv, assume, controls, n_permutations, duplicates, missing, layer, lengths, normalization, span,
    filter_genes, log_input, groupby, block, random_slopes, rng, n_jobs, key_added}

    Returns
    -------
    All that :func:`~rnacov.tl.sample_qc`, :func:`~rnacov.tl.select_covariates`,
    :func:`~rnacov.tl.surrogate_variables` and :func:`~rnacov.tl.differential_expression` write. Read it with
    :func:`rnacov.get.summary`, :func:`rnacov.get.results`, :func:`rnacov.get.sample_qc`,
    :func:`rnacov.get.selection` and :func:`rnacov.get.surrogate_variables`. Report `adj_p_value`. For
    comparison, the tables also have `log_fc_plain`, `adj_p_value_plain` and `adj_p_value_strict`. Flagged
    samples are named in the log, and are neither excluded nor relabelled.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.analyze(adata, "condition", candidates=["batch", "rin", "age", "sex", "lane"])
    >>> rc.get.covariates(adata)
    ['batch', 'rin', 'sv1']
    """
    validate_value("strategy", strategy, Strategy)
    method = method or ("aligned" if strategy == "joint" else "irw")
    options = Options.from_arguments(
        adata,
        engine=engine,
        min_log_fc=min_log_fc,
        robust=robust,
        trend=trend,
        sample_weights=sample_weights,
        fsr=fsr,
        n_pseudo=n_pseudo,
        n_replicates=n_replicates,
        estimator=estimator,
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
    options = resolve_pseudo_variables(options, pseudo_variables, adata.n_obs)
    is_default = (strategy, method, n_sv, assume) == ("joint", "aligned", None, None)
    if is_default and not options.data_type.is_expression:
        # Among a few dozen cell types, a latent factor is indistinguishable from an effect on related types.
        n_sv = 0
    options = resolve_surrogate_method(options, adata.var, method, n_sv, controls)
    roles = Roles.from_arguments(
        primary,
        covariates,
        candidates,
        groupby=groupby,
        block=block,
        random_slopes=random_slopes,
        missing=missing,
        reference=reference,
        contrasts=contrasts,
    )
    validate_surrogates_replaceable(adata, roles, options)
    stored = find_stored_surrogates(adata)
    annotations = read_sample_annotations(adata)

    def step(group: Group) -> list[Result]:
        results = run_strategy(group, mark_surrogate_terms(group, stored), strategy)
        return [run_sample_qc(group, annotations, results[-1].final_model), *results]

    slots = [*SELECTION_SLOTS, *SAMPLE_QC_SLOTS, *list_test_slots(options), *list_surrogate_slots(options)]
    checks = [validate_tests, validate_surrogate_count]
    run_step(
        adata,
        roles,
        options,
        step,
        slots=slots,
        checks=checks,
        params={"strategy": strategy},
        allows_nan=True,
    )
