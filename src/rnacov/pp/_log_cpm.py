from anndata import AnnData

from rnacov._analyses.differential import weights
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.options import Options
from rnacov._core.runner import run_step
from rnacov._design.roles import Roles


@add_parameter_docs
def log_cpm(
    adata: AnnData,
    *,
    layer: str | None = None,
    lengths: str | bool = True,
    normalization: str | None = None,
    filter_genes: bool = True,
    groupby: str | None = None,
    n_jobs: int | None = None,
    key_added: str | None = None,
) -> None:
    """Compute `log2((count + 0.5) / (library size + 1) * 1e6)`, as voom does.

    Library sizes come from the genes that pass the filter, which here takes the samples as one group.

    Parameters
    ----------
    {adata, layer, lengths, normalization, filter_genes, groupby, n_jobs, key_added}

    Returns
    -------
    `layers["log_cpm"]`
        For every gene.
    `obs["lib_size"]`
        The normalized library sizes.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.pp.log_cpm(adata, normalization="upper_quartile")
    """
    options = Options.from_arguments(
        adata,
        layer=layer,
        lengths=lengths,
        normalization=normalization,
        filter_genes=filter_genes,
        n_jobs=n_jobs,
        key_added=key_added,
    )
    roles = Roles.from_arguments(groupby=groupby)
    slots = weights.list_log_cpm_slots(options)
    run_step(
        adata,
        roles,
        options,
        weights.build_log_cpm_results,
        slots=slots,
        needs_replicates=False,
        sorts_data=False,
    )
