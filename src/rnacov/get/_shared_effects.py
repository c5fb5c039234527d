import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov._analyses.shared_effects.schema import DIFFERENCES, OVERALL
from rnacov._core.docstrings import add_column_docs, add_parameter_docs
from rnacov._core.storage.records import select_groups
from rnacov._core.storage.stored_analysis import StoredAnalysis
from rnacov._core.validation import check_flag, check_number
from rnacov.get._by_gene import add_gene_symbols
from rnacov.tl._shared_effects_storage import get_group_suffixes, read_group_tests, read_shared_effects

_GROUP_TEST_COLUMNS = ["log_fc", "se", "adj_p_value"]


@add_parameter_docs
@add_column_docs(overall=OVERALL, differences=DIFFERENCES)
def shared_effects(
    adata: AnnData,
    *,
    by_group: bool = False,
    group: str | None = None,
    contrast: str | None = None,
    level: float = 0.05,
    gene_symbols: str | None = None,
    key: str | None = None,
) -> pd.DataFrame:
    """Return each gene's pooled effect and heterogeneity test, or each group against the others.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.shared_effects`.
    by_group
        Gives a row for each gene and group, with the largest differences from the other groups first.
        Otherwise there is a row for each gene that any group tested, with the smallest p-values first.
    group
        Gives those rows for one group alone.
    contrast
        One value of the `contrast` column.
    level
        `status` counts an `adj_p_value` of at most this as significant.
    {gene_symbols, key}

    Returns
    -------
    `variable`, `contrast`, `n_groups`
        The gene, what was compared, and the number of groups that tested the gene.
    <overall>

    With `by_group` or `group`, the first three columns are followed by:

    `group`, `status`
        The group, and what its own test found: `"higher"`, `"lower"`, `"not significant"` or `"untested"`.
        A gene is untested where it has too few reads, or where the whole group or contrast was skipped.
    `log_fc`, `se`, `adj_p_value`
        That test, as :func:`~rnacov.get.results` has it.
    <differences>

    Examples
    --------
    >>> cells = rc.datasets.simulated_cells(n_genes=300)
    >>> bulk = rc.pp.pseudobulk(cells, ["donor", "condition"], groupby="cell_type")
    >>> rc.tl.differential_expression(bulk, "condition", block="donor", groupby="cell_type")
    >>> rc.tl.shared_effects(bulk)
    >>> pooled = rc.get.shared_effects(bulk).query("adj_p_value <= 0.05")
    >>> special = rc.get.shared_effects(bulk, group="monocyte").query("difference_adj_p_value <= 0.05")
    """
    check_flag("by_group", by_group)
    check_number("level", level, above=0, at_most=1)
    analysis, tables = read_shared_effects(adata, contrast, key)
    labels = (
        list(analysis.record["groups"]["group"]) if group is None else select_groups(analysis.record, group)
    )
    is_by_group = by_group or group is not None
    parts = []
    for name, stored in tables.items():
        genes = pd.DataFrame({"variable": stored.index.to_numpy(), "contrast": name})
        genes["n_groups"] = stored["n_groups"].to_numpy(int)
        if is_by_group:
            frames = [_read_group_columns(analysis, stored, label, name, level) for label in labels]
        else:
            frames = [stored[OVERALL.names].reset_index(drop=True)]
        parts += [genes.join(columns)[genes["n_groups"] > 0] for columns in frames]
    rows = add_gene_symbols(pd.concat(parts), adata, gene_symbols)
    sort_keys = ["difference_p_value", "adj_p_value"] if is_by_group else ["p_value"]
    return rows.sort_values(sort_keys, kind="stable", ignore_index=True)


def _read_group_columns(
    analysis: StoredAnalysis, stored: pd.DataFrame, label: str, contrast: str, level: float
) -> pd.DataFrame:
    """Return a row for every gene, tested or not."""
    tests = read_group_tests(analysis, label, contrast)
    tests = tests.reindex(columns=_GROUP_TEST_COLUMNS).reset_index(drop=True)
    suffix = get_group_suffixes(analysis)[label]
    differences = stored.reindex(columns=[name + suffix for name in DIFFERENCES.names])
    tests[DIFFERENCES.names] = differences.to_numpy()
    status = np.select(
        [tests["adj_p_value"].isna(), tests["adj_p_value"] > level, tests["log_fc"] > 0],
        ["untested", "not significant", "higher"],
        "lower",
    )
    return pd.DataFrame({"group": label, "status": status.tolist()}).join(tests)
