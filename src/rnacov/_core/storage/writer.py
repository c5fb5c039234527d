"""Combine the results of all groups into slots, and write them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov._core.arrays import Floats, Integers
from rnacov._core.options import prefix_key
from rnacov._core.result import Result, to_string_array
from rnacov._core.schema import Column, Columns, TableSchema
from rnacov._core.storage.manifest import Slot, commit_slots
from rnacov._core.storage.records import build_record
from rnacov._design.model import Model
from rnacov._design.planning import UNGROUPED

# A group's rows and tested genes, as indices into the AnnData, with all of its results or with one.
type GroupOutput = tuple[Integers, Integers, list[Result]]
type _ResultsByGroup = Mapping[str, tuple[Integers, Integers, Result]]
# By container and by name, without the prefix of `key_added`.
type _SlotValues = dict[tuple[str, str], Any]

_TERMS = TableSchema(
    Column("term", "The column of `obs`, or the formula.", object),
    Column("role", '`"primary"` or `"covariate"`.', object),
    Column("kind", "How the term is encoded.", object),
    Column("df", "Its degrees of freedom.", int),
    Column("n_filled", "The number of imputed values.", int),
)


def write_results(
    adata: AnnData,
    outputs: Mapping[str, GroupOutput],
    skip_reasons: Mapping[str, str],
    params: Mapping[str, Any],
) -> None:
    """Write `outputs`, with `params` in every record. `skip_reasons` has "" for each fitted group.

    The tables in each result's `tests` are emptied.
    """
    # Keys hold suffixes instead of labels, which may contain any character.
    suffixes = {label: "" if label == UNGROUPED else f"_{index}" for index, label in enumerate(skip_reasons)}
    key = params["key_added"]
    writes = {}
    for index, first in enumerate(next(iter(outputs.values()))[2]):
        parts = {label: (rows, genes, results[index]) for label, (rows, genes, results) in outputs.items()}
        owner = prefix_key(first.name, key)
        values = _build_sample_slots(adata, parts) | _build_gene_slots(adata, parts, suffixes)
        slots = {Slot(container, prefix_key(name, key)): value for (container, name), value in values.items()}
        if first.tables or first.model:
            tables = {"groups": _build_groups_table(parts, skip_reasons, suffixes)} | _concatenate_tables(
                parts
            )
            if first.tests:
                tables["tests"] = _assign_test_keys(tables["tests"], skip_reasons, owner)
                slots |= _build_test_tables(adata, parts, tables["tests"])
            slots[Slot("uns", owner)] = build_record(
                adata.n_obs, {**params, **first.params}, **tables, **first.sources
            )
        writes[owner] = slots
    commit_slots(adata, writes)


def _build_sample_slots(adata: AnnData, parts: _ResultsByGroup) -> _SlotValues:
    blocks = defaultdict(list)
    for container in "obs", "obsm", "layers":
        for rows, _, result in parts.values():
            for name, array in getattr(result, container).items():
                blocks[container, name].append((rows, array))
    values = {}
    for slot, arrays in blocks.items():
        is_full_layer = slot[0] == "layers" and len(arrays[0][0]) == adata.n_obs
        values[slot] = (
            _sort_rows_in_place(*arrays[0]) if is_full_layer else _scatter_rows(arrays, adata.n_obs)
        )
    return values


def _scatter_rows(blocks: Sequence[tuple[Integers, Floats]], row_count: int) -> Floats:
    """Return an array with the values of `blocks` at their row indices, and NaN elsewhere."""
    shape = (row_count, *max(values.shape[1:] for _, values in blocks))
    is_complete = sum(values.size for _, values in blocks) == np.prod(shape)
    result = np.empty(shape) if is_complete else np.full(shape, np.nan)
    for rows, values in blocks:
        columns = result if values.ndim == 1 else result[:, : values.shape[1]]
        columns[rows] = values
    return result


def _sort_rows_in_place(rows: Integers, values: Floats) -> Floats:
    """Move the rows of `values` to the indices `rows`, one permutation cycle at a time, without a copy."""
    sources = np.argsort(rows).tolist()
    for start in range(len(sources)):
        if sources[start] == start:
            continue
        first_row = values[start].copy()
        target = start
        while (source := sources[target]) != start:
            values[target] = values[source]
            sources[target] = target
            target = source
        values[target] = first_row
        sources[target] = target
    return values


def _build_gene_slots(adata: AnnData, parts: _ResultsByGroup, suffixes: Mapping[str, str]) -> _SlotValues:
    """Join the groups' columns into one table, and give each group's flags and arrays their own slots."""
    values: _SlotValues = {}
    tables = defaultdict(list)
    for label, (_, genes, result) in parts.items():
        for name, flags in result.var.items():
            values["var", name + suffixes[label]] = np.isin(np.arange(adata.n_vars), genes[flags])
        for name, value in result.varm.items():
            if isinstance(value, dict):
                columns = {column + suffixes[label]: array for column, array in value.items()}
                tables[name].append(_build_gene_table(adata, genes, columns))
            else:
                values["varm", name + suffixes[label]] = _scatter_rows([(genes, value)], adata.n_vars)
    for name, group_tables in tables.items():
        values["varm", name] = pd.concat(group_tables, axis=1).assign(**result.annotation)
    return values


def _build_gene_table(adata: AnnData, genes: Integers, columns: Columns) -> pd.DataFrame:
    """Return `columns` as a table of all genes, with NaN outside `genes`."""
    numbers = np.full((len(columns), adata.n_vars), np.nan)
    for row, values in zip(numbers, columns.values(), strict=True):
        row[genes] = values.codes if isinstance(values, pd.Categorical) else values
    table = pd.DataFrame(numbers.T, adata.var_names, list(columns), copy=False)
    for name, values in columns.items():
        if isinstance(values, pd.Categorical):
            table[name] = pd.Categorical.from_codes(table[name].fillna(-1).astype(int), values.categories)
    return table


def _build_groups_table(
    parts: _ResultsByGroup, skip_reasons: Mapping[str, str], suffixes: Mapping[str, str]
) -> pd.DataFrame:
    table = []
    for label, reason in skip_reasons.items():
        row: Columns = {"group": label, "status": "skipped" if reason else "ok", "reason": reason}
        row["suffix"] = suffixes[label]
        if label in parts:
            rows, genes, result = parts[label]
            row |= {"n_samples": len(rows), "n_genes": len(genes), **result.summary_statistics}
        table.append(row)
    # A skipped group has no summary statistics, and a string column with missing values cannot be saved.
    string_columns = {name: "" for row in table for name, value in row.items() if isinstance(value, str)}
    return pd.DataFrame([row | {name: "" for name in string_columns if name not in row} for row in table])


def _concatenate_tables(parts: _ResultsByGroup) -> dict[str, pd.DataFrame]:
    """Return each table of the record with the rows of all groups."""
    by_group = [result.tables | _build_terms_table(result.model) for _, _, result in parts.values()]
    tables = {}
    for name, first in by_group[0].items():
        lengths = [len(next(iter(group[name].values()))) for group in by_group]
        columns = {column: np.concatenate([group[name][column] for group in by_group]) for column in first}
        tables[name] = pd.DataFrame({"group": np.repeat(to_string_array(parts), lengths), **columns})
    return tables


def _build_terms_table(model: Model | None) -> dict[str, Columns]:
    if model is None:
        return {}
    rows = [
        (term.name, "primary" if term is model.primary else "covariate", term.kind, term.df, term.n_imputed)
        for term in model.terms_primary_first
    ]
    return {"terms": _TERMS.build_columns(rows)}


def _assign_test_keys(tests: pd.DataFrame, skip_reasons: Mapping[str, str], prefix: str) -> pd.DataFrame:
    """Add a row for each skipped group to `tests`, and the `key` of each test's table in `varm`."""
    fitted = tests.to_dict("records")
    skipped = {"contrast": "", "test": "", "status": "skipped", "n_discoveries": 0}
    rows = []
    for label, reason in skip_reasons.items():
        rows += (
            [skipped | {"group": label, "reason": reason}]
            if reason
            else [row for row in fitted if row["group"] == label]
        )
    is_single = len(rows) == 1 and UNGROUPED in skip_reasons
    for index, row in enumerate(rows):
        row["key"] = "" if row["status"] != "ok" else prefix if is_single else f"{prefix}_{index}"
    return pd.DataFrame(rows, columns=[*tests.columns, "key"])


def _build_test_tables(adata: AnnData, parts: _ResultsByGroup, tests: pd.DataFrame) -> dict[Slot, Any]:
    tables = {}
    for label, contrast, key in zip(tests["group"], tests["contrast"], tests["key"], strict=True):
        if key:
            _, genes, result = parts[label]
            tables[Slot("varm", key)] = _build_gene_table(adata, genes, result.tests[contrast])
            result.tests[contrast].clear()  # Otherwise the tables of a screen would be in memory twice.
    return tables
