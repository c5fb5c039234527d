import pandas as pd
from anndata import AnnData

from rnacov._analyses.gene_sets.schema import SETS
from rnacov._core.docstrings import add_column_docs, add_parameter_docs
from rnacov._core.errors import InputError, suggest_names
from rnacov._core.storage.records import read_group_rows
from rnacov._core.storage.stored_analysis import read_current_record


@add_parameter_docs
@add_column_docs(sets=SETS)
def gene_sets(
    adata: AnnData, *, group: str | None = None, contrast: str | None = None, key: str | None = None
) -> pd.DataFrame:
    """Return the gene set tests: a row for each set and contrast, sorted by p-value within each contrast.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.gene_sets`.
    {group}
    contrast
        One value of the `contrast` column.
    key
        The `key_added` that :func:`rnacov.tl.gene_sets` was given or, if it had none, its `key`.

    Returns
    -------
    <sets>

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.differential_expression(adata, "condition", covariates=["batch", "rin"])
    >>> rc.tl.gene_sets(adata, {"repressed": adata.var_names[adata.var["true_log_fc"] < 0]})
    >>> rc.get.gene_sets(adata)[["gene_set", "contrast", "direction"]]
        gene_set            contrast direction
    0  repressed  treated vs control      down
    """
    record = read_current_record(adata, "gene_sets", key)
    sets = read_group_rows(record, "sets", group)
    if "group" in sets:
        sets.insert(2, "group", sets.pop("group"))
    if contrast is None:
        return sets
    if contrast not in set(sets["contrast"]):
        known = sets["contrast"].unique()
        raise InputError(f"No set was tested for {contrast!r}. {suggest_names(contrast, known)}")
    return sets[sets["contrast"] == contrast].reset_index(drop=True)
