import numpy as np
from anndata import AnnData

from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import DesignError, InputError
from rnacov._core.log import logger
from rnacov._core.options import Options
from rnacov._core.parallel import use_cores
from rnacov._core.preparation import read_groups, report_skipped_groups
from rnacov._data_types.gene_lengths import subset_length_matrices
from rnacov._design.roles import Roles


@add_parameter_docs
def filter_genes(
    adata: AnnData,
    primary: str | None = None,
    *,
    layer: str | None = None,
    lengths: str | bool = True,
    groupby: str | None = None,
    n_jobs: int | None = None,
) -> None:
    """Remove the genes with too few counts to test, by the rule of edgeR's `filterByExpr`.

    A gene stays if it has about 10 counts in as many samples as the primary's smallest group has, and 15 in
    all. With a numeric primary that size is the inverse of the largest leverage, and with no primary the
    samples are one group. With `groupby`, a gene stays if it passes in any group. The other functions apply
    the same rule without removing anything, so this one only makes the object smaller.

    Parameters
    ----------
    {adata, primary, layer, lengths, groupby, n_jobs}

    Returns
    -------
    Nothing. `adata` is subset in place, and so are the lengths in `obsm`.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.pp.filter_genes(adata, "condition")
    """
    options = Options.from_arguments(adata, layer=layer, lengths=lengths, n_jobs=n_jobs)
    with use_cores(n_jobs):
        groups, skip_reasons, *_ = read_groups(adata, Roles.from_arguments(primary, groupby=groupby), options)
        if adata.isbacked:
            raise InputError(
                "A backed object cannot be subset in place. Use adata = adata.to_memory() first."
            )
        is_kept = np.zeros(adata.n_vars, bool)
        for label, group in groups.items():
            try:
                is_kept |= options.data_type.filter_features(group)
            except DesignError as error:
                if groupby is None:
                    raise
                skip_reasons[label] = str(error)
    report_skipped_groups(skip_reasons)
    if adata.is_view or not is_kept.all():
        length_matrices = subset_length_matrices(adata, options.lengths, is_kept)
        adata._inplace_subset_var(is_kept)
        adata.obsm.update(length_matrices)
    logger.info(f"Kept {is_kept.sum():,} of {len(is_kept):,} {options.data_type.labels.noun}s")
