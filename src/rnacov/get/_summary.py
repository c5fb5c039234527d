"""One row for each contrast of a stored analysis."""

import pandas as pd
from anndata import AnnData

from rnacov._analyses.differential.step import FDR
from rnacov._analyses.strategies.schema import SUMMARY
from rnacov._core.docstrings import add_column_docs, add_parameter_docs
from rnacov._core.storage.records import is_grouped, read_test_table, select_groups
from rnacov._core.storage.stored_analysis import StoredAnalysis
from rnacov.get._diagnostics import diagnostics


@add_column_docs(columns=SUMMARY)
@add_parameter_docs
def summary(adata: AnnData, *, group: str | None = None, key: str | None = None) -> pd.DataFrame:
    """Return a row for each contrast, with its discoveries at a false discovery rate of 0.05 and its model.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.analyze` or :func:`rnacov.tl.differential_expression`.
    {group, key}

    Returns
    -------
    <columns>

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.analyze(adata, "condition", candidates=["batch", "rin"])
    >>> rc.get.summary(adata)["contrast"].tolist()
    ['treated vs control']
    """
    analysis = StoredAnalysis(adata, key)
    warnings = diagnostics(adata, key=key).query("severity == 'warning'")
    tests = analysis.record["tests"]
    if group is not None:
        tests = tests[tests["group"].isin(select_groups(analysis.record, group))]
    rows = []
    for test in tests.itertuples():
        surrogates = analysis.get_surrogates(test.group)
        covariates = [name for name in analysis.get_covariates(test.group) if name not in surrogates]
        is_relevant = warnings["group"].isin([test.group, ""])
        is_relevant &= warnings["contrast"].isin([test.contrast, ""])
        row = {"group": test.group, "contrast": test.contrast, "status": test.status}
        if test.status == "ok":
            row |= _count_discoveries(read_test_table(adata, test.key))
        row |= {"covariates": ", ".join(covariates), "n_sv": len(surrogates)}
        rows.append(row | {"warnings": ", ".join(warnings["code"][is_relevant].unique())})
    counts = [column.name for column in SUMMARY.columns if column.dtype is int]
    table = pd.DataFrame(rows, columns=SUMMARY.names).astype(dict.fromkeys(counts, "Int64"))
    return table if is_grouped(analysis.record) else table.drop(columns="group")


def _count_discoveries(table: pd.DataFrame) -> dict[str, int]:
    discoveries = table[table["adj_p_value"] <= FDR]
    counts = {"n_tested": table["p_value"].count(), "n_discoveries": len(discoveries)}
    if table["log_fc"].notna().any():
        counts |= {"n_up": sum(discoveries["log_fc"] > 0), "n_down": sum(discoveries["log_fc"] < 0)}
    if "adj_p_value_plain" in table:
        counts["n_plain"] = sum(table["adj_p_value_plain"] <= FDR)
        counts["n_shared"] = sum(discoveries["adj_p_value_plain"] <= FDR)
        counts["n_strict"] = sum(table["adj_p_value_strict"] <= FDR)
    return counts
