from typing import Literal

import pandas as pd
from anndata import AnnData

from rnacov._analyses.sample_qc.schema import SAMPLES
from rnacov._core.docstrings import add_column_docs, add_parameter_docs
from rnacov._core.errors import InputError
from rnacov._core.validation import validate_value
from rnacov.get._sample_qc_tables import read_correlations, read_sample_table

type SampleTable = Literal["samples", "correlations"]


@add_parameter_docs
@add_column_docs(samples=SAMPLES)
def sample_qc(
    adata: AnnData, table: SampleTable = "samples", *, group: str | None = None, key: str | None = None
) -> pd.DataFrame:
    """Return the quality metrics and flags of each sample, or its correlations, indexed by sample name.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.sample_qc` or :func:`rnacov.tl.analyze`.
    table
        `"samples"`, or `"correlations"` for each sample's correlation with every other. Of more than 100
        samples, 100 have a column, and the flagged ones are chosen first.
    {group, key}

    Returns
    -------
    <samples>
    `group`
        After `groupby` and without `group`. The samples of a skipped group have no row.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.sample_qc(adata, "condition")
    >>> flagged = rc.get.sample_qc(adata).query("flag != ''")
    """
    validate_value("table", table, SampleTable)
    samples = read_sample_table(adata, group, key)
    if table == "correlations":
        if "group" in samples:
            raise InputError("Samples were correlated within each group. Choose one with group=.")
        return read_correlations(adata, samples, key)
    return samples.sort_values("row").drop(columns=["row", "level", "is_correlated"])
