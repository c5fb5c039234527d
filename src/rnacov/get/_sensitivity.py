import pandas as pd
from anndata import AnnData

from rnacov._analyses.sensitivity.schema import MODELS
from rnacov._core.docstrings import add_column_docs, add_parameter_docs
from rnacov._core.errors import InputError, suggest_names
from rnacov._core.storage.records import read_group_rows
from rnacov._core.storage.stored_analysis import read_current_record


@add_column_docs(columns=MODELS)
@add_parameter_docs
def sensitivity(
    adata: AnnData, *, group: str | None = None, contrast: str | None = None, key: str | None = None
) -> pd.DataFrame:
    """Return the discoveries of the final model and its variants, with a row for each model and contrast.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.sensitivity`.
    {group}
    contrast
        One value of the `contrast` column.
    {key}

    Returns
    -------
    <columns>
    `group`
        Present after `groupby`, unless `group` is given.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.differential_expression(adata, "condition", covariates=["batch", "rin"])
    >>> rc.tl.sensitivity(adata, n_sv=[1])
    >>> table = rc.get.sensitivity(adata)
    >>> list(table["change"])[:6]
    ['none', 'n_sv', 'left_out', 'left_out', 'unadjusted', 'sample']
    >>> most_influential = table.query("change == 'sample'").nlargest(3, "n_lost")
    """
    record = read_current_record(adata, "sensitivity", key)
    models = read_group_rows(record, "models", group)
    if contrast is None:
        return models
    if contrast not in set(models["contrast"]):
        raise InputError(
            f"{contrast!r} was not tested. {suggest_names(contrast, models['contrast'].unique())}"
        )
    return models[models["contrast"] == contrast].reset_index(drop=True)
