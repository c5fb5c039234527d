from copy import deepcopy

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique
from numpy.typing import ArrayLike

from rnacov._core.arrays import Floats, Integers
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import InputError
from rnacov._core.formatting import format_names
from rnacov._core.options import Options
from rnacov._core.preparation import read_groups
from rnacov._core.storage.records import build_record
from rnacov._design.genes import resolve_gene_mask
from rnacov._design.planning import UNGROUPED
from rnacov._design.roles import Roles
from rnacov._engines.voom.expression import compute_log_cpm

# Samples x ratios: 4 GB.
MAX_VALUES = 500_000_000


@add_parameter_docs
def log_ratios(
    adata: AnnData,
    numerators: str | ArrayLike,
    denominators: str | ArrayLike,
    *,
    layer: str | None = None,
    lengths: str | bool = True,
    log_input: bool = False,
) -> AnnData:
    """Subtract every denominator from every numerator on the log scale, to cancel their common scale factors.

    Counts give `log2((numerator + 0.5) / (denominator + 0.5))`. The library size cancels, so there is no
    normalization to choose.

    Parameters
    ----------
    {adata}
    numerators, denominators
        Gene names, a boolean mask, or a boolean column of `var` such as `"ruv_gene"` and `"batch_gene"`. A
        name that several genes have stands for them all.
    {layer, lengths}
    log_input
        The values are log expression already, and are subtracted as they are.

    Returns
    -------
    A new object of samples x ratios, to analyse with `log_input=True`. The ratios of the first numerator come
    first.

    `X`
        The log ratios.
    `var`
        `numerator` and `denominator`, under names such as `"ISG15/ACTB"`.
    `obs`, `uns["pseudobulk"]`
        Copies. Pseudobulk rows without cells are excluded.
    `uns["log_ratios"]`
        The parameters.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.batch_genes(adata, "batch", outcome="condition", n_features=3)
    >>> rc.pp.log_ratios(adata, adata.var_names[:10], "batch_gene").shape
    (36, 30)
    """
    options = Options.from_arguments(adata, layer=layer, lengths=lengths, log_input=log_input)
    group = read_groups(adata, Roles(), options)[0][UNGROUPED]
    upper = _find_gene_indices(adata.var, numerators, "numerators")
    lower = _find_gene_indices(adata.var, denominators, "denominators")
    if adata.n_obs * len(upper) * len(lower) > MAX_VALUES:
        raise InputError(
            f"{len(upper):,} x {len(lower):,} ratios in {adata.n_obs:,} samples exceed the limit of "
            f"{MAX_VALUES:,} values. Use fewer genes."
        )
    obs = adata.obs.iloc[group.model.rows].copy()
    if not log_input and (is_empty := group.raw_matrix.max(axis=1) == 0).any():
        raise InputError(f"The samples {format_names(obs.index[is_empty])} have no counts. Remove them.")

    def read_logs(genes: Integers) -> Floats:
        values = group.raw_matrix.take(genes, axis=1).astype(np.float64)
        return values if log_input else compute_log_cpm(values, np.ones(len(obs)))

    ratios = (read_logs(upper)[:, :, None] - read_logs(lower)[:, None, :]).reshape(len(obs), -1)
    uns = {name: deepcopy(value) for name, value in adata.uns.items() if name == "pseudobulk"}
    uns["log_ratios"] = build_record(len(obs), options.to_params(("layer", "lengths", "log_input")))
    return AnnData(ratios, obs, _build_pair_table(adata.var_names, upper, lower), uns)


def _find_gene_indices(var: pd.DataFrame, genes: str | ArrayLike, option: str) -> Integers:
    """Return the indices of `genes` in `var`, in the given order if they are names."""
    if isinstance(genes, str) and genes not in var.columns and genes in var.index:
        genes = [genes]
    indices = np.flatnonzero(resolve_gene_mask(var, genes, option))
    if isinstance(genes, str | set | frozenset):
        return indices
    order = pd.Index(pd.Series(genes).astype(object).unique(), dtype=object)
    return indices[np.argsort(order.get_indexer(var.index[indices]), kind="stable")]


def _build_pair_table(names: pd.Index, upper: Integers, lower: Integers) -> pd.DataFrame:
    numerators = np.repeat(names[upper].to_numpy(object), len(lower))
    denominators = np.tile(names[lower].to_numpy(object), len(upper))
    index = make_index_unique(pd.Index(numerators + "/" + denominators))
    return pd.DataFrame({"numerator": numerators, "denominator": denominators}, index)
