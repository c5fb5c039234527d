"""Converting gene sets from a table, a mapping or a file to one sparse matrix."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from rnacov._core.arrays import Integers
from rnacov._core.errors import InputError
from rnacov._core.formatting import format_names
from rnacov._design.columns import format_label
from rnacov._io.gene_set_files import read_gene_set_file

type Net = pd.DataFrame | Mapping[Any, Any] | str | PathLike[str]
# DoRothEA's tables call their signs the mode of regulation.
_WEIGHT_COLUMNS = ("weight", "mor")
_FORMS = "a table with the columns 'source' and 'target', a mapping from names to genes, or a GMT or GMX file"


@dataclass(frozen=True)
class GeneSetCollection:
    """`weights` are sets x `members`. Both have distinct names, and a member without a weight has 1."""

    names: np.ndarray
    members: pd.Index
    weights: sparse.csc_array


def read_gene_sets(net: Net) -> GeneSetCollection:
    """Convert `net`, which is a table, a mapping or the path of a file."""
    if isinstance(net, pd.DataFrame):
        return _convert_table(net)
    if isinstance(net, str | PathLike):
        return _convert_mapping(read_gene_set_file(Path(net).expanduser()))
    if isinstance(net, Mapping | pd.Series):
        return _convert_mapping(net)
    raise InputError(f"net takes {_FORMS}, not a {type(net).__name__}.")


def _convert_table(net: pd.DataFrame) -> GeneSetCollection:
    if list(net.columns).count("source") != 1 or list(net.columns).count("target") != 1:
        raise InputError(
            f"net needs one column 'source' for the sets and one 'target' for their genes, and has "
            f"{format_names(net.columns)}. Name them with net.rename(columns=...)."
        )
    weights = next((net[name] for name in _WEIGHT_COLUMNS if name in net), None)
    return _build_collection(*_factorize_names(net["source"]), net["target"], weights)


def _convert_mapping(net: Mapping[Any, Any] | pd.Series) -> GeneSetCollection:
    codes, names = _factorize_names(pd.Series([name for name, _ in net.items()], dtype=object))
    sets = [_validate_members(name, genes) for name, genes in net.items()]
    members = np.fromiter(chain.from_iterable(sets), object)
    weights = None
    if any(isinstance(genes, Mapping) for genes in sets):
        by_set = (genes.values() if isinstance(genes, Mapping) else [1] * len(genes) for genes in sets)
        weights = pd.Series(list(chain.from_iterable(by_set)), dtype=object)
    return _build_collection(np.repeat(codes, list(map(len, sets))), names, members, weights)


def _validate_members(name: object, genes: Any) -> list[Any] | Mapping[Any, Any]:
    if isinstance(genes, list | Mapping):
        return genes
    if isinstance(genes, str | bytes | pd.DataFrame) or not isinstance(genes, Iterable):
        raise InputError(
            f"The set {name!r} must be a list of genes, or a mapping from genes to weights, and not a "
            f"{type(genes).__name__}."
        )
    if isinstance(genes, pd.Series) and genes.dtype.kind in "iuf" and genes.index.dtype.kind not in "iu":
        raise InputError(
            f"The set {name!r} is a Series of numbers. Pass its .to_dict() if they are the genes' weights, "
            "or its .tolist() if they are the genes' IDs."
        )
    return list(genes)


def _build_collection(
    sets: Integers, names: pd.Index, members: pd.Series | np.ndarray, weights: pd.Series | None
) -> GeneSetCollection:
    """Build it from parallel arrays of entries, dropping those without a set, a gene or a nonzero weight."""
    genes, distinct = _factorize_names(members)
    is_named = (sets >= 0) & (genes >= 0)
    entries = sets[is_named], genes[is_named]
    shape = len(names), len(distinct)
    if weights is None:
        matrix = sparse.csc_array((np.ones(len(entries[0])), entries), shape)
        matrix.data[:] = 1  # Repeats were summed.
    else:
        table = _deduplicate_weights(names, distinct, *entries, weights[is_named])
        matrix = sparse.csc_array((table["weight"], (table["set"], table["gene"])), shape)
        matrix.eliminate_zeros()
    if not matrix.nnz:
        raise InputError(f"net holds no set with any gene. It takes {_FORMS}.")
    return GeneSetCollection(names.to_numpy(object), distinct, matrix)


def _deduplicate_weights(
    names: pd.Index, members: pd.Index, sets: Integers, genes: Integers, weights: pd.Series
) -> pd.DataFrame:
    """Return one row for each member of each set. Raise if its weight is invalid or ambiguous."""
    numbers = pd.to_numeric(weights.astype(object), errors="coerce").to_numpy(float)
    table = pd.DataFrame({"set": sets, "gene": genes, "weight": numbers}).drop_duplicates()
    problems = {
        "has a weight that is not a finite number": ~np.isfinite(table["weight"]),
        "is listed with different weights": table.duplicated(["set", "gene"]),
    }
    for problem, is_invalid in problems.items():
        if is_invalid.any():
            first = is_invalid.idxmax()
            raise InputError(
                f"The gene {members[genes[first]]!r} of the set {names[sets[first]]!r} {problem}. Give each "
                "member one number, or omit the weights."
            )
    return table


def _factorize_names(values: pd.Series | np.ndarray) -> tuple[Integers, pd.Index]:
    """Return the index of each value among the distinct names (-1 if blank), and those names as strings."""
    try:
        codes, distinct = pd.factorize(values)
    except TypeError as error:
        raise InputError(
            "net has a list where one name belongs. Give each gene a row, as net.explode('target') does."
        ) from error
    merged, names = pd.factorize(np.array([_format_name(value) or None for value in distinct], object))
    return np.append(merged, -1)[codes], pd.Index(names, dtype=object)


def _format_name(value: object) -> str:
    if isinstance(value, str):
        return str(value).strip()
    # Integers, such as Entrez IDs, have become floats if one of them is missing.
    is_integer = isinstance(value, float | np.floating) and float(value).is_integer()
    return f"{value:.0f}" if is_integer else format_label(value).strip()
