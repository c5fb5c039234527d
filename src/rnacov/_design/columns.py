"""Reading a column of `obs` as a factor or a continuous variable. An ambiguous column raises an error."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from natsort import natsorted

from rnacov._core.arrays import Floats, Integers
from rnacov._core.errors import InputError, suggest_names
from rnacov._core.formatting import format_names
from rnacov._design.numerals import EXPORTED_MISSING, TYPED_MISSING, is_number, is_plain_number

_CODE_COLUMN_NAME = re.compile(
    r"(?i:(^|[\W_])(id|donor|patient|subject|individual|batch|plate))$|[a-z]I[Dd]$"
)


@dataclass(frozen=True)
class Column:
    """`values` are continuous or, for a factor, indices into `levels`. Missing values are NaN."""

    name: str
    values: Floats
    levels: tuple[str, ...] | None = None

    def count_df(self, rows: Integers) -> int:
        """Return the number of columns that it adds to a design of `rows`."""
        values = self.values[rows]
        return 1 if self.levels is None else max(len(np.unique(values[~np.isnan(values)])) - 1, 0)


def get_obs_column(obs: pd.DataFrame, name: str) -> pd.Series:
    if not isinstance(name, str):
        raise InputError(f"Expected the name of a column of obs, not a {type(name).__name__}.")
    if name not in obs.columns:
        raise InputError(f"obs has no column {name!r}. {suggest_names(name, obs.columns)}")
    series = obs[name]
    if isinstance(series, pd.DataFrame):
        raise InputError(f"obs has {series.shape[1]} columns named {name!r}. Rename or drop all but one.")
    # Arrow's dictionary type is its categorical.
    if isinstance(series.dtype, pd.ArrowDtype) and hasattr(series.dtype.pyarrow_dtype, "index_type"):
        return pd.Series(series.array.__arrow_array__().to_pandas().array, series.index)
    is_mixed = series.dtype == object and pd.api.types.infer_dtype(series) == "mixed"
    if is_mixed and not all(map(pd.api.types.is_scalar, series)):
        raise InputError(f"obs[{name!r}] holds lists or other objects. Give each sample one value.")
    return series


def read_labels(obs: pd.DataFrame, name: str) -> Column:
    """Read `obs[name]` as a factor, whatever its dtype."""
    series = get_obs_column(obs, name)
    if isinstance(series.dtype, pd.CategoricalDtype):
        codes = series.array.codes
        distinct = list(series.dtype.categories)
        ordered = [format_label(distinct[code]) for code in np.unique(codes[codes >= 0])]
    else:
        codes, distinct = pd.factorize(series)
        # Natural order is what anndata gives text when it saves it as categories.
        is_text = pd.api.types.infer_dtype(distinct) in ("string", "mixed", "mixed-integer")
        ordered = (
            natsorted(map(format_label, distinct)) if is_text else list(map(format_label, sorted(distinct)))
        )
    levels = tuple(dict.fromkeys(label for label in ordered if label.strip()))
    _check_near_duplicate_levels(name, levels)
    index_by_level = {level: index for index, level in enumerate(levels)}
    indices = np.array([*(index_by_level.get(format_label(value), np.nan) for value in distinct), np.nan])
    return Column(name, indices[codes], levels)


def read_factor(obs: pd.DataFrame, name: str) -> Column:
    """Read `obs[name]` as a factor for a model, raising if a level is a missing value converted to text."""
    column = read_labels(obs, name)
    _check_missing_markers(column, is_declared=True)
    return column


def read_column(obs: pd.DataFrame, name: str, replicates: Integers | None = None) -> Column:
    """Infer the type of `obs[name]`. Repeated values are counted in the rows `replicates`, by default all."""
    series = get_obs_column(obs, name)
    if series.dtype == np.float64:
        return Column(name, series.to_numpy())
    replicated = series if replicates is None or len(replicates) == len(series) else series.iloc[replicates]
    kind = pd.api.types.infer_dtype(series, skipna=True)
    if kind == "integer" and series.nunique() <= 2:  # As a factor or as a slope, the model is the same.
        return read_labels(obs, name)
    if kind in ("integer", "floating", "mixed-integer-float", "decimal"):
        if kind == "integer" and _could_be_codes(name, series.dropna(), replicated.dropna()):
            raise InputError(
                _describe_ambiguous_type(
                    name, f"the integers {format_names(sorted(series.dropna().unique()))}"
                )
            )
        return _to_continuous_column(name, series)
    if kind in ("datetime64", "datetime", "date") and not _has_repeated_values(replicated):
        dates = pd.to_datetime(series.astype(object), utc=True)
        return _to_continuous_column(name, (dates - dates.min()) / pd.Timedelta(days=1))
    if kind in ("timedelta64", "timedelta"):
        return _to_continuous_column(name, pd.to_timedelta(series.astype(object)) / pd.Timedelta(days=1))
    column = read_labels(obs, name)
    is_declared = kind == "categorical"
    if is_declared and "psbulk_cells" in obs and "n_cells" not in obs:  # pp.pseudobulk writes both.
        _check_decoupler_categories(column, series)
    _check_numeric_strings(column, is_declared=is_declared)
    _check_missing_markers(column, is_declared=is_declared)
    return column


def require_complete(column: Column, rows: Integers, sample_names: pd.Index, remedy: str = "") -> None:
    missing = rows[~np.isfinite(column.values[rows])]
    if len(missing):
        raise InputError(
            f"obs[{column.name!r}] is missing or infinite for {format_names(sample_names[missing])}. "
            f"Provide the values, or remove those samples.{remedy}"
        )


def format_label(value: object) -> str:
    if isinstance(value, pd.Timestamp) and value == value.normalize():
        return str(value.date())
    return value.decode() if isinstance(value, bytes) else str(value)


def _to_continuous_column(name: str, series: pd.Series) -> Column:
    return Column(name, series.astype("Float64").to_numpy(float, na_value=np.nan))


def _has_repeated_values(series: pd.Series) -> bool:
    return len(series) >= 2 * series.nunique()


def _could_be_codes(name: str, series: pd.Series, replicated: pd.Series) -> bool:
    distinct = series.nunique()
    minimum = int(series.min())
    maximum = int(series.max())
    if distinct == len(series):
        return False
    is_numbering = minimum in (0, 1) and maximum - minimum + 1 == distinct
    are_few = distinct <= 3 or (distinct <= 12 and _has_repeated_values(replicated))
    is_balanced = _has_repeated_values(replicated) and replicated.value_counts().nunique() == 1
    return is_numbering or are_few or is_balanced or bool(_CODE_COLUMN_NAME.search(name))


def _describe_ambiguous_type(name: str, content: str, as_factor: str = "astype('category')") -> str:
    column = f"adata.obs[{name!r}]"
    return (
        f"obs[{name!r}] holds {content}, which could be codes or a continuous variable. Declare which: "
        f"{column} = {column}.{as_factor} for a factor, or {column} = {column}.astype(float) for a slope."
    )


def _check_decoupler_categories(column: Column, series: pd.Series) -> None:
    """Raise for numeric categories, since decoupler's pseudobulk makes every column categorical."""
    categories = series.cat.categories
    if len(column.levels or ()) > 2 and pd.api.types.is_numeric_dtype(categories.infer_objects()):
        content = "numbers that decoupler may have turned into categories"
        raise InputError(_describe_ambiguous_type(column.name, content, "cat.rename_categories(str)"))


def _check_near_duplicate_levels(name: str, levels: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for level in levels:
        normalized = "".join(unicodedata.normalize("NFKC", level).casefold().replace("\u200b", "").split())
        normalized = normalized.rstrip(".,;") or normalized
        if seen.setdefault(normalized, level) != level:
            raise InputError(
                f"obs[{name!r}] has the levels {seen[normalized]!r} and {level!r}, which differ only by case "
                "or spaces, or by a final period or the encoding of a letter. Merge them if they are the "
                "same, or give them distinct names."
            )


def _check_numeric_strings(column: Column, *, is_declared: bool) -> None:
    """Raise if the levels of `column` are all or mostly numbers stored as text."""
    levels = column.levels or ()
    non_numeric = [level for level in levels if not is_plain_number(level.strip())]
    if not non_numeric:
        if len(levels) > 2 and not is_declared:
            raise InputError(_describe_ambiguous_type(column.name, "numbers as text"))
        return
    n_numerals = len(levels) - sum(not is_number(level.strip("<>~% ")) for level in non_numeric)
    # Saving turns text into categories, so a factor of many numerals is as ambiguous as text.
    min_numerals = min(max(6, len(column.values) // 3), 20) if is_declared else 3
    are_names = is_declared and all(
        re.search(r"\d[^\W\d]|[^\W\d]-?\d", level) for level in non_numeric
    )  # "1488b"
    if n_numerals >= min_numerals and n_numerals >= 0.7 * len(levels) and not are_names:
        as_factor = "give its levels names that are not numbers" if is_declared else "use .astype('category')"
        raise InputError(
            f"obs[{column.name!r}] looks numeric but has the values {format_names(non_numeric)}. Correct "
            "them and convert it with pd.to_numeric (pd.read_csv takes decimal=',' and na_values=). If it is "
            f"a factor, {as_factor}."
        )


def _check_missing_markers(column: Column, *, is_declared: bool) -> None:
    for level in column.levels or ():
        if EXPORTED_MISSING.fullmatch(level.strip()):
            remedy = "rename it"
        elif not is_declared and TYPED_MISSING.fullmatch(level.strip()):
            remedy = "convert the column with .astype('category')"
        else:
            continue
        raise InputError(
            f"obs[{column.name!r}] has the value {level!r}, which may mean missing. Replace it with the real "
            f"value or with NaN; if it is a real level, {remedy}."
        )
