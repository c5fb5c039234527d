from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov._analyses.differential.schema import (
    RESULTS,
    derive_result_columns,
    find_result_rows,
    select_tests,
    sort_results,
)
from rnacov._core.arrays import Floats
from rnacov._core.docstrings import add_column_docs, add_parameter_docs
from rnacov._core.errors import InputError, StaleResultError, warn
from rnacov._core.formatting import format_names
from rnacov._core.schema import Columns
from rnacov._core.storage.gene_labels import get_gene_labels
from rnacov._core.storage.records import read_group_rows, read_record, read_test_table
from rnacov._core.validation import validate_value
from rnacov._engines.multiple_testing import compute_q_values, estimate_storey_null_proportion
from rnacov._engines.shrinkage import shrink_estimates
from rnacov.get._by_gene import add_gene_symbols

type NullEstimator = Literal["histogram", "storey"]
type GeneSelection = Literal["shared", "all"]


@add_column_docs(columns=RESULTS)
@add_parameter_docs
def results(
    adata: AnnData,
    *,
    group: str | None = None,
    contrast: str | None = None,
    shrink: bool = False,
    null_share: NullEstimator = "histogram",
    gene_symbols: str | None = None,
    key: str | None = None,
) -> pd.DataFrame:
    """Return the tested genes in order of p-value, with a row for each gene and test.

    If log input has missing values, features whose observed values cannot estimate the contrast come last,
    without a p-value. `observed_in` marks those that were observed in one of the compared groups only.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.analyze` or :func:`rnacov.tl.differential_expression`.
    {group}
    contrast
        One value of the `contrast` column.
    shrink
        Adds `log_fc_shrunk` and `lfsr`, by adaptive shrinkage within each test (Stephens 2017). Use them to
        rank or plot genes by effect size.
    null_share
        How `q_value` estimates the proportion of true nulls, π0: `"histogram"` (Nettleton et al. 2006) or
        `"storey"` (Storey and Tibshirani 2003, as R's qvalue).
    {gene_symbols, key}

    Returns
    -------
    `variable`, `contrast`, `group`
        The gene; what was compared, such as `"treated vs control"`; and, if there are several, the group.
        With `gene_symbols`, that column follows `variable`.
    <columns>

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.differential_expression(adata, "condition")
    >>> hits = rc.get.results(adata).query("adj_p_value <= 0.05")
    """
    validate_value("null_share", null_share, NullEstimator)
    validate_value("shrink", shrink, bool)
    record = read_record(adata, "de", key)
    parts = []
    for _, test in select_tests(read_group_rows(record, "tests", group), contrast).iterrows():
        table = read_test_table(adata, test["key"])
        genes = find_result_rows(table)
        stored = {name: table[name].to_numpy()[genes] for name in table}
        if shrink or null_share == "storey":
            fitted = read_group_rows(record, "groups", test.get("group", group))
            option = "shrink=True" if shrink else "null_share='storey'"
            _validate_gene_count(table["ave_expr"].count(), int(fitted["n_genes"].iloc[0]), option)
        if shrink:
            stored["log_fc_shrunk"], stored["lfsr"] = shrink_estimates(
                stored["log_fc"], stored["se"], stored["df"]
            )
        if null_share == "storey":
            stored |= _compute_storey_columns(stored["p_value"])
        labels = {name: test[name] for name in ("contrast", "group") if name in test}
        columns = {"variable": table.index.to_numpy()[genes], **labels, **derive_result_columns(stored)}
        parts.append(add_gene_symbols(pd.DataFrame(columns, genes), adata, gene_symbols))
    joined = pd.concat(parts, ignore_index=True)
    del parts  # A screen has millions of rows, and sorting copies them again.
    return sort_results(joined).reset_index(drop=True)


@add_parameter_docs
def statistics(
    adata: AnnData,
    *,
    genes: GeneSelection = "all",
    gene_symbols: str | None = None,
    group: str | None = None,
    key: str | None = None,
) -> pd.DataFrame:
    """Return the signed t statistics as contrasts x genes, the input format of decoupler.

    Each group tests the genes that it expresses, and decoupler takes no missing value. So after `groupby`,
    pass one `group` at a time: that keeps all of its genes. To test gene sets, use
    :func:`rnacov.tl.gene_sets`, which allows for the correlation of genes.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.analyze` or :func:`rnacov.tl.differential_expression`.
    genes
        `"all"` keeps every gene that has a statistic, with NaN in the rows that did not test it. `"shared"`
        keeps the genes that every row tested, and warns of the others.
    gene_symbols
        Names a column of `var` with the genes' symbols, which then name the columns. Of the genes that share
        a symbol, the most expressed takes it. The others keep their names, as do those without a symbol.
    {group, key}

    Returns
    -------
    A row for each contrast, named `"group: contrast"` if there are several groups, and a column for each
    gene. F tests have no sign, and are excluded.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.differential_expression(adata, "condition")
    >>> list(rc.get.statistics(adata).index)
    ['treated vs control']
    """
    validate_value("genes", genes, GeneSelection)
    tests = select_tests(read_group_rows(read_record(adata, "de", key), "tests", group), None)
    tests = tests[tests["test"] == "t"]
    rows = tests["group"] + ": " + tests["contrast"] if "group" in tests else tests["contrast"]
    tables = [read_test_table(adata, name) for name in tests["key"]]
    if not tables:
        raise InputError("This analysis has only an F test, which has no sign. Use get.results.")
    stats = np.array([table["stat"] for table in tables])
    is_tested = ~np.isnan(stats)
    is_kept = is_tested.all(axis=0) if genes == "shared" else is_tested.any(axis=0)
    labels = get_gene_labels(adata, gene_symbols)
    if (is_dropped := is_tested.any(axis=0) & ~is_kept).any():
        _warn_about_dropped_genes(stats[:, is_dropped], labels[is_dropped], int(is_kept.sum()))
    names = adata.var_names[is_kept]
    if gene_symbols is not None:
        means = np.nanmean([table["ave_expr"].to_numpy()[is_kept] for table in tables], axis=0)
        names = _deduplicate_symbols(labels[is_kept], names, means)
    return pd.DataFrame(stats[:, is_kept], list(rows), names)


def _warn_about_dropped_genes(stats: Floats, labels: np.ndarray, n_kept: int) -> None:
    strongest_first = np.argsort(-np.nanmax(np.abs(stats), axis=0))
    warn(
        f"Only {n_kept:,} of the {n_kept + len(labels):,} tested genes were tested in every group. The "
        f"others are dropped, strongest first: {format_names(labels[strongest_first], limit=5)}. Pass "
        "group= for all genes of one group, or genes='all' to get NaN where a gene was not tested."
    )


def _deduplicate_symbols(symbols: np.ndarray, names: pd.Index, means: Floats) -> pd.Index:
    """Give each symbol to its gene with the highest mean. Choosing by the statistic would bias it."""
    is_repeat = pd.Series(symbols).iloc[np.argsort(-means, kind="stable")].duplicated().sort_index()
    return pd.Index(np.where(is_repeat, names, symbols))


def _validate_gene_count(gene_count: int, tested_count: int, option: str) -> None:
    if gene_count != tested_count:
        raise StaleResultError(
            f"{option} needs the results of all {tested_count:,} tested genes, and the data now have "
            f"{gene_count:,} of them. Read the result before you subset, or omit that argument."
        )


def _compute_storey_columns(p_values: Floats) -> Columns:
    proportion = estimate_storey_null_proportion(p_values[~np.isnan(p_values)]) or 1.0
    return {"q_value": compute_q_values(p_values, proportion), "null_share": proportion}
