"""A genotype matrix from `obsm`, read in batches of markers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from rnacov._core.arrays import Floats, Integers, to_dense
from rnacov._core.errors import InputError, suggest_names
from rnacov._core.formatting import format_names

_VALIDATION_BATCH_SIZE = 2048


@dataclass(frozen=True)
class Markers:
    """`genotypes` is samples x markers, in the user's format. The markers of an array are named by index."""

    genotypes: Any
    names: np.ndarray

    def iter_batches(self, rows: Integers, size: int) -> Iterator[tuple[int, Floats]]:
        """Yield the index of each batch's first marker, and a copy of its `rows`. Missing values are NaN."""
        for start in range(0, len(self.names), size):
            if isinstance(self.genotypes, pd.DataFrame):
                batch = self.genotypes.iloc[:, start : start + size].to_numpy(float, na_value=np.nan)
            else:
                batch = to_dense(self.genotypes[:, start : start + size])
            yield start, batch[rows].astype(float, copy=False)


def read_markers(obsm: Mapping[str, Any], key: str, rows: Integers, *, allow_missing: bool) -> Markers:
    if not isinstance(key, str):
        raise InputError(
            f"markers takes a key of obsm, not a {type(key).__name__}. Store the table of samples x markers "
            "first, as in adata.obsm['genotypes'] = table."
        )
    if key not in obsm:
        raise InputError(f"There is no obsm[{key!r}]. {suggest_names(key, obsm)}")
    genotypes = obsm[key]
    if len(genotypes.shape) != 2 or genotypes.shape[1] == 0:
        raise InputError(f"obsm[{key!r}] must be samples x markers, but its shape is {genotypes.shape}.")
    is_frame = isinstance(genotypes, pd.DataFrame)
    names = np.array(list(map(str, genotypes.columns if is_frame else range(genotypes.shape[1]))), object)
    if (is_repeated := pd.Index(names).duplicated()).any():
        raise InputError(
            f"obsm[{key!r}] repeats the markers {format_names(names[is_repeated])}. Rename or drop them."
        )
    dtypes = genotypes.dtypes if is_frame else [genotypes.dtype]
    is_numeric = np.array([dtype.kind in "biuf" for dtype in dtypes])
    if not is_numeric.all():
        raise InputError(
            f"obsm[{key!r}] has non-numeric markers: "
            f"{format_names(names[~is_numeric] if is_frame else names)}. Code each genotype as the number of "
            "copies of one allele, such as 0, 1 or 2."
        )
    markers = Markers(genotypes.tocsc() if sparse.issparse(genotypes) else genotypes, names)
    _validate_genotypes(markers, key, rows, allow_missing)
    return markers


def _validate_genotypes(markers: Markers, key: str, rows: Integers, allow_missing: bool) -> None:
    extremes = [
        (np.fmin.reduce(batch), np.fmax.reduce(batch), np.isnan(batch).any(axis=0))
        for _, batch in markers.iter_batches(rows, _VALIDATION_BATCH_SIZE)
    ]
    minima, maxima, has_missing = map(np.concatenate, zip(*extremes, strict=True))
    if (is_infinite := np.isinf(minima) | np.isinf(maxima)).any():
        raise InputError(
            f"obsm[{key!r}] is infinite at {format_names(markers.names[is_infinite])}. Use NaN if missing."
        )
    if has_missing.any() and not allow_missing:
        raise InputError(
            f"obsm[{key!r}] has missing genotypes at {format_names(markers.names[has_missing])}. Impute "
            "them, drop those markers, or pass missing='mean' to impute each marker's mean."
        )
    # Dosages range from 0 to 2, and PLINK and VCF readers use these codes for missing values.
    code = np.fmin.reduce(minima)
    if code in (-1, -9) and np.fmax.reduce(maxima) == 2:
        raise InputError(
            f"obsm[{key!r}] has {code:g} among dosages, at {format_names(markers.names[minima == code])}, "
            "which usually means missing. Replace it with NaN; if it is a real value, add 1 to the table."
        )
