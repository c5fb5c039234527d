"""Find the columns of `obs` that hold the surrogate variables in the manifest."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.stats import zscore

from rnacov._core.errors import InputError
from rnacov._core.formatting import format_names
from rnacov._core.options import Options
from rnacov._core.storage.manifest import get_slot_owners, read_manifest
from rnacov._design.roles import Roles
from rnacov._design.terms import StoredSurrogate

# In standard deviations. It covers a table that was saved with four decimals.
_ROUNDING_TOLERANCE = 1e-3


def find_stored_surrogates(adata: AnnData) -> dict[str, StoredSurrogate]:
    """Return the surrogate variable that each column of `obs` holds, under any name."""
    surrogates = [
        (checksum.data.view(np.float32), _read_surrogate(adata, adata.uns[owner], slot.key))
        for slot, (owner, checksum) in read_manifest(adata).items()
        if slot.container == "obs" and owner.endswith("sva") and owner in adata.uns
    ]
    if not surrogates:
        return {}
    return {
        name: surrogate
        for name, column in pd.DataFrame(adata.obs).select_dtypes("floating").items()
        for values, surrogate in surrogates
        if _is_rescaled_copy(column.to_numpy(float, na_value=np.nan), values)
    }


def validate_surrogates_replaceable(adata: AnnData, roles: Roles, options: Options) -> None:
    """Raise `InputError` if `roles` names a surrogate variable that this call would replace."""
    owners = {slot.key: owner for slot, owner in get_slot_owners(adata).items() if slot.container == "obs"}
    if in_use := [name for name in roles.term_names if owners.get(name) == options.prefix_key("sva")]:
        raise InputError(
            f"This call would replace the surrogate variables {format_names(in_use)}, which it uses as "
            "terms. Remove them from the model, or pass key_added= to keep both."
        )


def _read_surrogate(adata: AnnData, record: Mapping[str, Any], name: str) -> StoredSurrogate:
    """Return the surrogate `name` of `record`, with the weights of the groups that `adata` still has."""
    params = record["params"]
    if "factors" not in record:  # Version 0.3.0 had no weights.
        return StoredSurrogate(params["method"], {})
    rows = record["factors"][record["factors"]["surrogate"] == name]
    if params.get("groupby") in adata.obs:
        is_present = rows["group"].isin(adata.obs[params["groupby"]].astype(str))
        rows = rows[is_present] if is_present.any() else rows
    return StoredSurrogate(params["method"], dict(zip(rows["group"], rows["weight"], strict=True)))


def _is_rescaled_copy(column: np.ndarray, written: np.ndarray) -> bool:
    """Return True if `column` is an exact subset of `written`, or all of it rescaled and rounded."""
    column = np.sort(column[np.isfinite(column)])
    written = np.sort(written[np.isfinite(written)]).astype(float)
    if len(column) < 2 or column[0] == column[-1]:
        return False
    if len(column) != len(written):
        with np.errstate(over="ignore"):
            return bool(np.isin(column.astype(np.float32), written).all())
    scores = zscore(column / np.abs(column).max())
    differences = np.array([scores, -scores[::-1]]) - zscore(written)
    return bool(np.abs(differences).max(axis=1).min() <= _ROUNDING_TOLERANCE)
