from copy import replace
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from rnacov._analyses.differential.log_scale import refit_on_log_scale
from rnacov._analyses.differential.step import validate_tests
from rnacov._analyses.gene_sets.schema import SLOTS
from rnacov._analyses.gene_sets.step import GeneSetOptions, GeneSetTester, SetTestName
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import InputError
from rnacov._core.formatting import format_names
from rnacov._core.group import Group
from rnacov._core.result import Result
from rnacov._core.runner import run_step
from rnacov._core.storage.gene_labels import find_symbol_column, get_display_labels, get_gene_labels
from rnacov._core.storage.stored_analysis import StoredAnalysis
from rnacov._design.columns import read_labels
from rnacov._io.gene_sets import Net, read_gene_sets
from rnacov._io.set_members import map_weights_to_genes
from rnacov.tl._stored_fit import load_stored_fit


@add_parameter_docs
def gene_sets(
    adata: AnnData,
    net: Net,
    *,
    gene_symbols: str | None = None,
    method: SetTestName = "additive",
    min_genes: int = 5,
    gene_correlation: float | None = None,
    n_jobs: int | None = None,
    key: str | None = None,
    key_added: str | None = None,
) -> None:
    """Test sets of genes, such as pathways, in the model of a stored analysis.

    The genes of a pathway are correlated across samples, so a test that assumes independence gives false
    positives. These tests estimate each set's correlation from the residuals. They use the analysis's genes,
    weights, covariates, surrogates and blocks, for each contrast in each group except the unsigned F tests.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.analyze` or :func:`rnacov.tl.differential_expression`, with the same genes.
    net
        The sets, in one of three forms: decoupler's table, with the columns `source`, `target` and perhaps
        `weight`; a mapping from each set's name to its genes, or to their weights by gene; or the path of a
        GMT file. A gene with a negative weight counts for its set when it goes down.
    {gene_symbols}
    method
        `"additive"` tests whether a set's genes changed more in one direction than the other genes.
        `"camera"` (Wu and Smyth 2012) tests the same, with less power when many genes change. `"fry"`
        (Wu et al. 2010) tests whether the set changed at all, like limma's with `standardize="none"`.
    min_genes
        Sets with fewer members among the tested genes are excluded.
    gene_correlation
        For `"camera"`: one correlation for all sets, in place of each set's own. limma's default is 0.01.
        That ranks sets well, but its p-values are far too small.
    {n_jobs, key}
    key_added
        Stores the result under this prefix, so that one analysis can have several collections of sets. By
        default the prefix is `key`.

    Returns
    -------
    `uns["gene_sets"]`
        The table of `sets`, which :func:`rnacov.get.gene_sets` returns, their `members` and the parameters.
        The analysis itself is not changed.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.differential_expression(adata, "condition", covariates=["batch", "rin"])
    >>> net = {"induced": adata.var_names[adata.var["true_log_fc"] > 0], "other": adata.var_names[:50]}
    >>> rc.tl.gene_sets(adata, net)
    >>> list(rc.get.gene_sets(adata).query("adj_p_value <= 0.05")["gene_set"])
    ['induced']
    """
    options = GeneSetOptions(method, min_genes, gene_correlation)
    analysis = StoredAnalysis(adata, key)
    stored = load_stored_fit(analysis, n_jobs, key_added)
    _validate_signed_contrast(analysis)
    sets = read_gene_sets(net)
    if gene_symbols is None:
        gene_symbols = _choose_symbol_column(adata, sets.members)
    labels = get_gene_labels(adata, gene_symbols)
    weights = map_weights_to_genes(sets, labels, partial(_list_gene_labels, adata))
    blocks = [read_labels(adata.obs, name).values for name in stored.roles.blocks]
    codes = [np.nan_to_num(values, nan=-1).astype(int) for values in blocks]
    tester = GeneSetTester(sets.names, weights, get_display_labels(adata, gene_symbols), codes, options)
    sources = {"analysis": analysis.checksum, "members": _list_members(sets.names, weights, adata.var_names)}

    def step(group: Group) -> list[Result]:
        if method == "fry" and group.is_missing is not None:  # Its variances would come from imputed values.
            raise InputError(
                "method='fry' cannot test log input with missing values. Use the default method."
            )
        model, fit, tables = refit_on_log_scale(group, *stored.refit_model(group))
        return [replace(tester.test_sets(group.genes, model, fit, tables), sources=sources)]

    params = {"key": key, "gene_symbols": gene_symbols, **vars(options), "n_sets": len(sets.names)}
    run_step(
        adata,
        stored.roles,
        stored.options,
        step,
        slots=SLOTS,
        checks=[validate_tests],
        params=params,
        allows_nan=True,
    )


def _validate_signed_contrast(analysis: StoredAnalysis) -> None:
    tests = analysis.record["tests"]
    tests = tests[tests["status"] == "ok"]
    if (tests["test"] == "F").all():
        raise InputError(
            f"The analysis has only the F test {format_names(tests['contrast'].unique())}, which has no "
            "direction. Run it again with contrasts= that compare two levels, or with a slope as the primary."
        )


def _choose_symbol_column(adata: AnnData, members: pd.Index) -> str | None:
    """Return the conventional symbol column if it matches more `members` than `var_names` do."""
    columns = None, find_symbol_column(adata, None)
    return max(columns, key=lambda column: members.isin(get_gene_labels(adata, column)).sum())


def _list_members(names: np.ndarray, weights: sparse.csc_array, genes: pd.Index) -> pd.DataFrame:
    entries = weights.tocsr().tocoo()
    labels = {"gene_set": names[entries.row], "variable": genes.to_numpy(object)[entries.col]}
    return pd.DataFrame(labels, dtype="category").assign(weight=entries.data)


def _list_gene_labels(adata: AnnData) -> dict[str | None, np.ndarray]:
    columns = [name for name in adata.var if isinstance(name, str) and adata.var[name].dtype.kind in "OU"]
    return {name: get_gene_labels(adata, name) for name in [None, *columns]}
