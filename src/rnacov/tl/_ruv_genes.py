from anndata import AnnData
from numpy.typing import ArrayLike

from rnacov._analyses.ruv_genes.schema import SLOTS
from rnacov._analyses.ruv_genes.step import rank_ruv_genes
from rnacov._analyses.surrogates.step import validate_surrogate_count
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import InputError
from rnacov._core.options import CountMethod, Options
from rnacov._core.runner import run_step
from rnacov._core.validation import Seed, check_choice, check_count
from rnacov._design.genes import resolve_gene_mask
from rnacov._design.roles import Covariates, Names, Roles


@add_parameter_docs
def ruv_genes(
    adata: AnnData,
    outcome: str,
    *,
    covariates: Covariates = None,
    controls: str | ArrayLike | None = None,
    n_features: int = 20,
    n_sv: int | CountMethod = "permutation",
    layer: str | None = None,
    lengths: str | bool = True,
    normalization: str | None = None,
    filter_genes: bool = True,
    log_input: bool = False,
    groupby: str | None = None,
    block: Names = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
    key_added: str | None = None,
) -> None:
    """Find genes associated with the outcome and not with unwanted variation, without batch labels.

    A gene's score is its RUV-4 `|t|` over the norm of its loadings on the unwanted factors plus 0.01. It
    ranks genes, as numerators for :func:`rnacov.pp.log_ratios` for instance, and is not a test statistic.

    Parameters
    ----------
    {adata}
    outcome
        The biology of interest: a factor, a slope or a formula term.
    {covariates}
    controls
        Genes that the outcome does not affect: a boolean column of `var`, a boolean mask or gene names. By
        default the quarter of the genes that is least associated with it.
    n_features
        The number of genes to select.
    n_sv
        The number of unwanted factors, or the method that estimates it: `"permutation"` or `"leek"`.
    {layer, lengths, normalization, filter_genes, log_input, groupby, block, rng, n_jobs, key_added}

    Returns
    -------
    With `groupby`, names marked * end in the group's `suffix` in `uns["ruv_genes"]["groups"]`.
    :func:`rnacov.get.ruv_genes` returns the selected genes.

    `var["ruv_gene"]` *
        True for the selected genes.
    `varm["ruv_genes"]`
        The columns * of :func:`rnacov.get.ruv_genes`, and `control` (1 or 0). NaN for excluded genes.
    `uns["ruv_genes"]`
        `n_sv` and `n_controls` in `groups`, the model's `terms` and the parameters.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.ruv_genes(adata, "condition")
    >>> int(adata.var["ruv_gene"].sum())
    20
    """
    if isinstance(n_sv, str):
        check_choice("n_sv", n_sv, ("permutation", "leek"))
    mask = None if controls is None else resolve_gene_mask(adata.var, controls, "controls")
    options = Options.from_arguments(
        adata,
        n_sv=n_sv,
        controls=mask,
        layer=layer,
        lengths=lengths,
        normalization=normalization,
        filter_genes=filter_genes,
        log_input=log_input,
        rng=rng,
        n_jobs=n_jobs,
        key_added=key_added,
    )
    roles = Roles.from_arguments(outcome, covariates, groupby=groupby, block=block)
    if outcome is None:
        raise InputError("outcome must name the column of obs with the biological variable of interest.")
    check_count("n_features", n_features, minimum=1)
    run_step(
        adata,
        roles,
        options,
        lambda group: [rank_ruv_genes(group, n_features)],
        slots=SLOTS,
        checks=[validate_surrogate_count],
        params={"outcome": outcome},
    )
