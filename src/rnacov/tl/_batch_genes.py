from anndata import AnnData

from rnacov._analyses.batch_genes import schema
from rnacov._analyses.batch_genes.step import BatchOptions, find_batch_genes, validate_batches
from rnacov._core.docstrings import add_column_docs, add_parameter_docs
from rnacov._core.errors import InputError
from rnacov._core.loading import find_sample_rows
from rnacov._core.options import Options
from rnacov._core.runner import run_step
from rnacov._design.columns import read_factor, require_complete
from rnacov._design.roles import Roles
from rnacov.tl._repeated_samples import add_repeat_check


@add_parameter_docs
@add_column_docs(summary=schema.SUMMARY)
def batch_genes(
    adata: AnnData,
    batch: str,
    *,
    outcome: str | None = None,
    n_features: int = 20,
    n_pcs: int = 50,
    batch_pvalue_threshold: float = 0.1,
    biology_pvalue_threshold: float = 0.2,
    biology_penalty_quantile: float = 0.5,
    layer: str | None = None,
    lengths: str | bool = True,
    normalization: str | None = None,
    filter_genes: bool = True,
    log_input: bool = False,
    groupby: str | None = None,
    n_jobs: int | None = None,
    key_added: str | None = None,
) -> None:
    """Find genes associated with the batch and not with the outcome, from principal component loadings.

    They characterize a batch effect, and serve as denominators in :func:`rnacov.pp.log_ratios`.
    Warns if batch and outcome are confounded, or if no component is pure batch.

    Parameters
    ----------
    {adata}
    batch
        The column of `obs` that names each sample's batch or cohort. It is a factor, whatever its type.
    outcome
        The biological variable to protect: a factor, a slope or a formula term. Optional.
    n_features
        The number of genes to select.
    n_pcs
        The maximum number of principal components to test.
    batch_pvalue_threshold, biology_pvalue_threshold
        A component is pure batch if its p-value for the batch is under the first, and that for the outcome
        is over the second.
    biology_penalty_quantile
        The quantile of the biology scores that is added to each, so that a score near zero cannot give a huge
        ratio. Higher values weaken the penalty, and 1 ranks by the batch score alone.
    {layer, lengths, normalization, filter_genes, log_input, groupby, n_jobs, key_added}

    Returns
    -------
    With `groupby`, names marked * end in the group's `suffix` in `uns["batch_genes"]["groups"]`, and each
    table in `uns` has the rows of all groups. :func:`rnacov.get.batch_genes` returns each table.

    `var["batch_gene"]` *
        True for the selected genes.
    `varm["batch_genes"]`
        The columns * `batch_score`, `biology_score`, `ratio`, `rank` (1 is best) and `ave_expr`, on which the
        PCA is centered. NaN for excluded genes.
    `obsm["batch_genes_pca"]`, `varm["batch_genes_loadings"]` *
        The PCA: samples x components and genes x components. Scanpy's `X_pca` is not touched.
    `uns["batch_genes"]["components"]`
        `component` (from 1), `sd`, `variance_share`, `batch_r2`, `batch_p_value`, `biology_r2`,
        `biology_p_value`, and whether it is in the batch score (`is_batch`) or the biology score
        (`is_biology`).
    `uns["batch_genes"]["one_vs_rest"]`
        For each `cohort`: `n_samples`; its `mean_distance` from the others over the batch components, in
        standard deviations; and on how many of them Welch's p-value is under 0.05 (`n_significant`).
    `uns["batch_genes"]["summary"]`
        <summary>
    `uns["batch_genes"]["params"]`
        The parameters, `batch` and `outcome` among them.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.batch_genes(adata, "batch", outcome="condition")
    >>> len(rc.get.batch_genes(adata))
    20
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
    batch_options = BatchOptions(
        n_features, n_pcs, batch_pvalue_threshold, biology_pvalue_threshold, biology_penalty_quantile
    )
    roles = Roles.from_arguments(outcome, groupby=groupby)
    rows = find_sample_rows(adata, layer, options.data_type)
    column = read_factor(adata.obs, batch)
    if batch in (outcome, groupby):
        raise InputError(f"{batch!r} is the batch, so it cannot be outcome= or groupby= too.")
    require_complete(column, rows, adata.obs_names)
    run_step(
        adata,
        roles,
        options,
        add_repeat_check(lambda group: find_batch_genes(group, column, batch_options), adata, groupby),
        slots=schema.SLOTS,
        checks=[lambda model, _: validate_batches(column, model)],
        params={"batch": batch, "outcome": outcome},
        needs_replicates=False,
        sorts_data=False,
    )
