"""The diagnostics that the stored results hold."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import pandas as pd
from anndata import AnnData

from rnacov._core.diagnostics import Message
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import InputError, StaleResultError, suggest_names
from rnacov._core.options import prefix_key
from rnacov._core.storage.manifest import Slot, get_slot_owners
from rnacov._core.storage.records import has_record, read_record, select_groups
from rnacov._core.storage.staleness import get_slots_written_after
from rnacov._core.storage.stored_analysis import StoredAnalysis, read_current_record
from rnacov.get._sample_qc_tables import read_sample_table


@add_parameter_docs
def diagnostics(adata: AnnData, *, key: str | None = None, group: str | None = None) -> pd.DataFrame:
    """List the log lines and the warnings of every stored result that is still current.

    A selection or a set of surrogate variables is omitted if later tests did not use it.

    Parameters
    ----------
    {adata, key, group}

    Returns
    -------
    One row for each diagnostic, with the warnings first.

    `code`
        A stable identifier of the kind of finding.
    `severity`
        `"warning"` or `"info"`.
    `group`, `contrast`
        What the finding concerns. Each is empty if it concerns all.
    `message`
        The finding, in words.
    `result`
        The entry of `uns` that holds it, such as `"de"`.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.analyze(adata, "condition", candidates=["batch", "rin"])
    >>> warnings = rc.get.diagnostics(adata).query("severity == 'warning'")
    """
    records = dict(_read_current_records(adata, key))
    if not records:
        read_record(adata, "de", key)  # Raises the error for a missing or stale analysis.
    rows: dict[Message, str] = {}
    for name, record in records.items():
        rows |= dict.fromkeys(_read_messages(record), name)
    table = pd.DataFrame(
        [(*message, name) for message, name in rows.items()], columns=[*Message._fields, "result"]
    )
    if group is not None:
        labels = {
            label for record in records.values() if "groups" in record for label in record["groups"]["group"]
        }
        if str(group) not in labels:
            raise InputError(f"There is no group {group!r}. {suggest_names(group, sorted(labels - {''}))}")
        table = table[table["group"].isin([str(group), ""])]
    return table.astype(str).sort_values("severity", ascending=False, kind="stable", ignore_index=True)


def _read_current_records(adata: AnnData, key: str | None) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for slot in get_slot_owners(adata):
        is_record = slot.container == "uns" and has_record(adata, slot.key, None)
        if is_record and adata.uns[slot.key]["params"].get("key_added") == key:
            name = slot.key.removeprefix(prefix_key("", key))
            with suppress(StaleResultError):
                if name == "sample_qc":
                    read_sample_table(adata, None, key)  # Raises if a sample was relabeled.
                if not _is_superseded(adata, name, key):
                    yield slot.key, read_current_record(adata, name, key)


def _is_superseded(adata: AnnData, name: str, key: str | None) -> bool:
    """Return True if the record `name` proposes a model, and later tests under `key` used another."""
    if name not in ("covariates", "sva") or not has_record(adata, "de", key):
        return False
    if Slot("uns", prefix_key("de", key)) not in get_slots_written_after(adata, prefix_key(name, key)):
        return False
    analysis = StoredAnalysis(adata, key)
    return not any(analysis.read_step_record(name, group) for group in select_groups(analysis.record, None))


def _read_messages(record: Mapping[str, Any]) -> list[Message]:
    if "diagnostics" in record:
        return [Message(*row) for row in record["diagnostics"][list(Message._fields)].itertuples(index=False)]
    # Version 0.3.0 stored its warnings and the reasons for skipped groups without a code.
    groups = record["groups"].to_dict("records") if "groups" in record else []
    return [
        Message("unclassified", "warning", row["group"], "", line)
        for row in groups
        for line in (row["reason"] or row.get("warnings", "")).splitlines()
    ]
