"""Compress arrays and tables for embedding in the page. `templates/data.js` decodes them."""

import base64
import zlib
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike


def compress_bytes(data: bytes, level: int = 1) -> str:
    return base64.b64encode(zlib.compress(data, level)).decode()


def pack_values(values: ArrayLike, byte_count: int = 4) -> dict[str, Any]:
    """Round `values` to the high `byte_count` bytes of a float64: 4 hold six digits, and 3 nearly four."""
    numbers = np.ascontiguousarray(values, "<f8").ravel()
    bits = numbers.view("<u8")
    low_bits = np.uint64(2 ** (64 - 8 * byte_count) - 1)
    if np.any(bits[numbers == np.round(numbers)] & low_bits):
        byte_count = 8  # Counts and positions keep every digit.
    else:
        bits = np.where(np.isnan(numbers), bits, bits + low_bits // np.uint64(2))
    # Byte shuffling: grouping the bytes by significance improves the compression.
    planes = bits.view(np.uint8).reshape(-1, 8).T[8 - byte_count :]
    return {"length": len(numbers), "bytes": compress_bytes(planes.tobytes())}


def pack_column(column: pd.Series) -> dict[str, Any]:
    """Return the `packed` values of `column`. For strings and booleans they index `labels`."""
    if column.dtype.kind == "b":
        return {"labels": ["no", "yes"], "packed": pack_values(column.to_numpy(float))}
    if column.dtype.kind in "iuf":
        return {"packed": pack_values(column.to_numpy(float, na_value=np.nan))}
    codes, labels = pd.factorize(column, use_na_sentinel=False)
    return {
        "labels": ["" if pd.isna(label) else str(label) for label in labels],
        "packed": pack_values(codes),
    }
