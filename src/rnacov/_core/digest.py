"""The SHA-256 digest of nested values, for cache keys and for the identity of an analysis."""

import json
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

import numpy as np
import pandas as pd


def compute_digest(value: Any) -> str:
    """Return the digest of `value`, which may hold arrays and data frames. Stored results depend on it."""
    return sha256(json.dumps(value, default=_convert_to_json).encode()).hexdigest()


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return [value.index, [[str(name), column] for name, column in value.items()]]
    if isinstance(value, pd.Series):
        levels = value.cat.categories if isinstance(value.dtype, pd.CategoricalDtype) else None
        return [levels, value.to_numpy(), None if isinstance(value.index, pd.RangeIndex) else value.index]
    if isinstance(value, pd.Index | np.ndarray):
        array = np.asarray(value)
        if array.dtype.kind not in "biuf":
            return array.tolist()
        return [array.dtype.str, array.shape, sha256(array.tobytes()).hexdigest()]
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    return value.item() if isinstance(value, np.generic) else repr(value)
