from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov._analyses.differential.schema import select_tests
from rnacov._analyses.differential.step import FDR
from rnacov._core.arrays import Integers
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import InputError, warn
from rnacov._core.formatting import format_names
from rnacov._core.log import logger
from rnacov._core.options import prefix_key
from rnacov._core.storage.gene_labels import get_gene_labels
from rnacov._core.storage.manifest import Slot, commit_slots, get_version_fields, validate_writable
from rnacov._core.storage.records import read_group_rows, read_record, read_test_table
from rnacov._design.columns import read_labels
from rnacov._design.contrasts import REST

# scanpy's column names, mapped to rnacov's.
_COLUMNS = {"scores": "stat", "logfoldchanges": "log_fc", "pvals": "p_value", "pvals_adj": "adj_p_value"}
# The maximum number of genes per group that any scanpy plot shows by default.
_MAX_PLOTTED_GENES = 20


@add_parameter_docs
def to_scanpy(
    adata: AnnData,
    cells: AnnData | None = None,
    *,
    group: str | None = None,
    contrast: str | None = None,
    gene_symbols: str | None = None,
    key: str | None = None,
    key_added: str | None = None,
) -> None:
    """Copy the tests to the slot that `sc.pl.rank_genes_groups_*` and `sc.get` read.

    After `groupby`, scanpy's groups are its levels, such as cell types. Without it, or with `group`, they are
    the tested levels of the primary. Genes run from the highest t statistic to the lowest, so a negative
    `n_genes` plots the downregulated genes.

    scanpy needs a row for every gene, and draws a missing fold change as 1. So a gene that was not tested has
    no p-value, a score and fold change of 0, and a rank between the up- and downregulated genes.

    `sc.tl.filter_rank_genes_groups` raises a `TypeError` on the copy. Do not override that with its `use_raw`
    or `layer`: it would compare each group with all other cells. Filter :func:`rnacov.get.results` instead.

    To plot samples and not cells, give scanpy `layer="log_cpm"`, and `dendrogram=False` if they are few.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.analyze` or :func:`rnacov.tl.differential_expression`.
    cells
        The object to write to instead of `adata`, such as the cells that were summed. It may have more genes,
        fewer, or another order. If it has `raw`, those genes are used, as they are in scanpy's plots.
    {group}
    contrast
        Copies this contrast alone. By default all are copied, and F tests only if there are no others.
    gene_symbols
        Names a column of `var`, in either object or both, by which to match genes whose names differ. The
        copy always has the `var_names` of the object that holds it, so give scanpy its own `gene_symbols`.
    {key}
    key_added
        A prefix for the key of the copy, so that it can coexist with scanpy's marker genes. With
        `"de"`, pass `key="de_rank_genes_groups"` to scanpy. The default is `key`.

    Returns
    -------
    `uns["rank_genes_groups"]`
        `names`, `scores`, `logfoldchanges`, `pvals`, `pvals_adj` and `params`. An entry that rnacov did not
        write is never replaced. The copy is not updated: after a new analysis, call this again.

    Examples
    --------
    >>> import scanpy as sc
    >>> cells = rc.datasets.simulated_cells(n_genes=300)
    >>> bulk = rc.pp.pseudobulk(cells, ["donor", "condition"], groupby="cell_type")
    >>> rc.tl.differential_expression(bulk, "condition", block="donor", groupby="cell_type")
    >>> rc.tl.to_scanpy(bulk, cells)
    >>> hits = sc.get.rank_genes_groups_df(cells, "monocyte", pval_cutoff=0.05)
    """
    record = read_record(adata, "de", key)
    target = adata if cells is None else cells
    slot = Slot("uns", prefix_key("rank_genes_groups", key if key_added is None else key_added))
    validate_writable(target, [slot])
    tests = select_tests(read_group_rows(record, "tests", group), contrast)
    if (tests["test"] == "t").any():
        tests = tests[tests["test"] == "t"]
    labels, params = _build_scanpy_groups(adata, record["params"], tests)
    tables = {label: read_test_table(adata, name) for label, name in zip(labels, tests["key"], strict=True)}

    genes = AnnData(var=target.var if target.raw is None else target.raw.var)
    gene_indices = _match_genes(adata, genes, gene_symbols)
    _check_matched_genes(adata, list(tables.values()), gene_indices)
    ranked = {label: _rank_genes(table, gene_indices, genes.var_names) for label, table in tables.items()}
    _warn_about_short_rankings(ranked)
    if params["groupby"] not in target.obs:
        warn(f"obs has no column {params['groupby']!r}, so scanpy's plots will need groupby=.")

    # scanpy's filter_rank_genes_groups would recompute each fold change against all other cells. It raises
    # an error unless use_raw is a bool, whereas the plots take any truth value.
    params |= {
        "method": "rnacov",
        "use_raw": int(target.raw is not None),
        "corr_method": "benjamini-hochberg",
    }
    entry = {name: _build_record_array(ranked, name) for name in ("names", *_COLUMNS)}
    commit_slots(target, {slot.key: {slot: {"params": params, **entry, **get_version_fields()}}})
    logger.info(f"Wrote {format_names(labels)} to {slot}, which scanpy reads with key={slot.key!r}")


def _build_scanpy_groups(
    adata: AnnData, params: Mapping[str, Any], tests: pd.DataFrame
) -> tuple[list[str], dict[str, Any]]:
    """Return a label per test, and scanpy's `groupby` and `reference`, for titles "label vs. reference"."""
    contrasts = list(tests["contrast"])
    if "group" in tests and len(set(contrasts)) == 1:
        return list(tests["group"]), {"groupby": params["groupby"], "reference": f"itself ({contrasts[0]})"}
    if "group" in tests:
        return list(tests["group"] + ": " + contrasts), {"groupby": params["groupby"], "reference": "zero"}
    primary = params["primary"]
    levels = (read_labels(adata.obs, primary).levels or ()) if primary in adata.obs else ()
    for base in (*levels, REST):
        tested = [contrast.removesuffix(f" vs {base}") for contrast in contrasts]
        if set(tested) <= set(levels) - set(contrasts):
            return tested, {"groupby": primary, "reference": base}
    return contrasts, {"groupby": primary, "reference": "zero"}


def _match_genes(adata: AnnData, genes: AnnData, gene_symbols: str | None) -> Integers:
    """Return the index in `adata` of each of `genes`, matched by name or else by unique symbol, or -1."""
    for names in adata.var_names, genes.var_names:
        if not names.is_unique:
            raise InputError(
                f"scanpy requires unique var_names, but {format_names(names[names.duplicated()].unique())} "
                "are duplicated. Call var_names_make_unique() on each object, and set any raw again."
            )
    gene_indices = adata.var_names.get_indexer(genes.var_names)
    if gene_symbols is None:
        return gene_indices
    if not any(gene_symbols in list(data.var) for data in (adata, genes)):
        get_gene_labels(adata, gene_symbols)  # Raises the error that lists the columns.
    source_symbols, target_symbols = (
        pd.Series(get_gene_labels(data, gene_symbols if gene_symbols in data.var else None))
        for data in (adata, genes)
    )
    source_symbols = source_symbols.drop_duplicates(keep=False).drop(gene_indices, errors="ignore")
    target_symbols = target_symbols.drop_duplicates(keep=False)
    source_indices = pd.Series(source_symbols.index, source_symbols)
    by_symbol = target_symbols.map(source_indices).reindex(range(genes.n_vars)).fillna(-1)
    return np.where(gene_indices >= 0, gene_indices, by_symbol.to_numpy(int))


def _check_matched_genes(adata: AnnData, tables: list[pd.DataFrame], gene_indices: Integers) -> None:
    min_adj_p_values = np.fmin.reduce([table["adj_p_value"].to_numpy() for table in tables])
    is_matched = np.isin(np.arange(adata.n_vars), gene_indices)
    if np.isnan(min_adj_p_values[is_matched]).all():
        examples = format_names(adata.var_names[~np.isnan(min_adj_p_values)][:3])
        raise InputError(
            f"None of the tested genes, such as {examples}, is in the "
            "object to write to. If it names its genes in another way, pass gene_symbols= with the column "
            "of var that holds the other names."
        )
    unmatched = np.flatnonzero(~is_matched & (min_adj_p_values <= FDR))
    if len(unmatched):
        names = adata.var_names[unmatched[np.argsort(min_adj_p_values[unmatched])]]
        warn(
            f"{len(names):,} significant genes are not in the object to write to, so scanpy will not show "
            f"them: {format_names(names, limit=5)}."
        )


def _rank_genes(table: pd.DataFrame, gene_indices: Integers, names: pd.Index) -> pd.DataFrame:
    rows = table[list(_COLUMNS.values())].set_axis(list(_COLUMNS), axis=1)
    rows = rows.reset_index(drop=True).reindex(gene_indices).assign(names=names.to_numpy(object))
    rows.loc[rows["pvals"].isna(), ["scores", "logfoldchanges"]] = 0.0
    # Under min_log_fc, many tested genes have a score of 0 too.
    return rows.sort_values(["scores", "logfoldchanges"], ascending=False, kind="stable")


def _warn_about_short_rankings(ranked: Mapping[str, pd.DataFrame]) -> None:
    untested = {label: np.flatnonzero(rows["pvals"].isna()) for label, rows in ranked.items()}
    max_n_genes = {label: ranks[0] for label, ranks in untested.items() if np.any(ranks < _MAX_PLOTTED_GENES)}
    if max_n_genes:
        warn(
            f"So few tested genes are upregulated in {format_names(max_n_genes)} that scanpy's plots would "
            "include untested genes. Exclude those groups with groups=, "
            f"or pass n_genes <= {min(max_n_genes.values())}."
        )


def _build_record_array(ranked: Mapping[str, pd.DataFrame], name: str) -> np.ndarray:
    """Return column `name` as a record array with one field per scanpy group."""
    dtype = object if name == "names" else float
    columns = [rows[name].to_numpy(dtype) for rows in ranked.values()]
    return np.rec.fromarrays(columns, dtype=[(label, dtype) for label in ranked])
