"""The inputs of sample quality control in `obs` and `var`: sexes and their marker genes."""

import re

import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov._analyses.sample_qc.sex import FEMALE, MALE
from rnacov._analyses.sample_qc.step import SampleAnnotations
from rnacov._core.arrays import Floats, Integers
from rnacov._core.errors import InputError
from rnacov._core.formatting import format_names
from rnacov._core.storage.manifest import validate_tables_in_memory
from rnacov._design.columns import format_label, get_obs_column

# Symbols in upper case, then Ensembl's ids for human and mouse.
_XIST = ("XIST", "ENSG00000229807", "ENSMUSG00000086503")
_Y_GENES = (
    *("RPS4Y1", "DDX3Y", "KDM5D", "EIF1AY", "UTY", "USP9Y", "EIF2S3Y"),
    *("ENSG00000129824", "ENSG00000067048", "ENSG00000012817"),
    *("ENSG00000198692", "ENSG00000183878", "ENSG00000114374"),
    *("ENSMUSG00000069045", "ENSMUSG00000056673", "ENSMUSG00000068457", "ENSMUSG00000069049"),
)
_SEXES = dict.fromkeys(["f", "female", "w", "woman", "women", "xx"], FEMALE)
_SEXES |= dict.fromkeys(["m", "male", "man", "men", "xy"], MALE)
_SEX_COLUMN_PATTERN = re.compile(r"(?i)(?<![a-z])(sex|gender)(?![a-z])")
# These columns hold the sex of a relative or a host.
_RELATIVE_PATTERN = re.compile(r"(?i)child|infant|f(o?e)t(al|us)|offspring|partner|parent|recipient|host")


def read_sample_annotations(adata: AnnData, *, sex: str | bool = True) -> SampleAnnotations:
    """Read the column `sex`. With `sex=True` it is detected, and with False it is not read."""
    validate_tables_in_memory(adata)
    if not isinstance(sex, str | bool):
        raise InputError("sex= takes the name of a column of obs, or False.")
    if sex is False:
        return SampleAnnotations()
    if (column := _find_sex_column(adata.obs) if sex is True else sex) is None:
        return SampleAnnotations(unchecked_reason="no column of obs is recognized as the sex")
    annotated = _read_sexes(adata.obs, column)
    if is_coded := bool(np.isnan(annotated).all()):
        annotated = _read_codes(adata.obs, column)
    xist, y_genes = _find_markers(adata.var)
    if isinstance(sex, str) and np.isnan(annotated).all():
        raise InputError(
            f"obs[{sex!r}] has the values {format_names(adata.obs[sex].unique())}, which name no sex. "
            "Write them as 'female' and 'male', as 'F' and 'M', or as two numeric codes."
        )
    if isinstance(sex, str) and not len(y_genes):
        raise InputError(
            "Cannot check the sexes: neither var_names nor a column of var names a gene of the Y "
            "chromosome, such as DDX3Y, by its symbol or its Ensembl id. Add one, or omit sex=."
        )
    if not len(y_genes):
        return SampleAnnotations(
            unchecked_reason="neither var_names nor var names a gene of the Y chromosome"
        )
    return SampleAnnotations(column, annotated, xist, y_genes, is_coded)


def _find_sex_column(obs: pd.DataFrame) -> str | None:
    names = [name for name in obs.columns.drop_duplicates(keep=False) if isinstance(name, str)]
    names = [name for name in filter(_SEX_COLUMN_PATTERN.search, names) if not _RELATIVE_PATTERN.search(name)]
    for read_values in _read_sexes, _read_codes:
        for name in sorted(names, key=len):
            if np.isfinite(read_values(obs, name)).any():
                return name
    return None


def _read_codes(obs: pd.DataFrame, name: str) -> Floats:
    """Return a column of two integer codes as 0 and 1, and any other as NaN."""
    values = pd.to_numeric(get_obs_column(obs, name).astype(object), errors="coerce").astype(float).to_numpy()
    codes = np.unique(values[np.isfinite(values)])
    if {1, 2} < set(codes) <= {-9, 0, 1, 2, 9}:  # In PLINK and ISO 5218, the other codes mean unknown.
        codes = np.array([1, 2])
    if not 1 <= len(codes) <= 2 or (codes % 1).any():
        return np.full(len(values), np.nan)
    return np.select([values == codes[0], values == codes[-1]], [0, 1], np.nan)


def _read_sexes(obs: pd.DataFrame, name: str) -> Floats:
    labels = (format_label(value).strip().casefold() for value in get_obs_column(obs, name))
    return np.array([_SEXES.get(label, np.nan) for label in labels])


def _find_markers(var: pd.DataFrame) -> tuple[Integers, Integers]:
    """Return the indices of XIST and the Y genes, from the first index or string column that has a Y gene."""
    columns = [values for _, values in var.select_dtypes(exclude=["number", "bool"]).items()]
    for names in (var.index, *columns):
        # Ensembl's ids may end in a version, and some tools join an id and a symbol.
        identifiers = pd.Index(
            [str(name).partition(".")[0].partition("|")[0].upper() for name in names.tolist()]
        )
        if (is_y := identifiers.isin(_Y_GENES)).any():
            return np.flatnonzero(identifiers.isin(_XIST)), np.flatnonzero(is_y)
    return np.empty(0, int), np.empty(0, int)
