"""Atomic writes that never overwrite a value that rnacov did not write.

The manifest, `uns["rnacov"]`, lists each written slot, oldest first, with its owner and its checksum.
"""

from collections.abc import Iterable, Mapping
from threading import RLock
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.experimental.backed import Dataset2D

from rnacov._core.arrays import to_dense
from rnacov._core.errors import InputError
from rnacov._core.storage.checksums import (
    Checksum,
    ColumnChecksum,
    MatrixChecksum,
    TableChecksum,
    convert_to_table,
    hash_gene_names,
)
from rnacov._core.storage.format_1 import MaximaChecksum, migrate_manifest
from rnacov._version import __version__

FORMAT_VERSION = 2
MANIFEST_KEY = "rnacov"
_CHECKSUM_TYPES = {cls.kind: cls for cls in (ColumnChecksum, MatrixChecksum, TableChecksum, MaximaChecksum)}
_MANIFEST_COLUMNS = ["container", "key", "owner", "n_rows", "n_columns", "kind", "length"]
# Without it, threads would lose each other's manifest entries, and read a container during a write.
_LOCK = RLock()


class Slot(NamedTuple):
    """A location in an AnnData, such as `Slot("layers", "log_cpm")`."""

    container: str
    key: str

    def __str__(self) -> str:
        return f"{self.container}[{self.key!r}]"


class ManifestEntry(NamedTuple):
    """The key of the result that wrote a slot, and the checksum of the value."""

    owner: str
    checksum: Checksum


type Manifest = dict[Slot, ManifestEntry]
type SlotsByOwner = dict[str, dict[Slot, Any]]


def get_version_fields() -> dict[str, Any]:
    return {"version": __version__, "format_version": FORMAT_VERSION}


def read_manifest(adata: AnnData, key: str | None = None) -> Manifest:
    """Return the entry of each slot that rnacov wrote to `adata`, oldest first, or of those with `key`."""
    validate_anndata(adata)
    if MANIFEST_KEY not in adata.uns:
        return {}
    stored = get_slot_value(adata, Slot("uns", MANIFEST_KEY))
    if not isinstance(stored, Mapping) or "format_version" not in stored:
        raise InputError(f"uns[{MANIFEST_KEY!r}] was not written by rnacov, which needs that key. Rename it.")
    if stored["format_version"] > FORMAT_VERSION:
        raise InputError(f"These results were stored by rnacov {stored['version']}. Upgrade to use them.")
    if {"slots", "marks"} <= stored.keys() and "kind" not in stored["slots"]:
        stored = migrate_manifest(stored)
    if not {"slots", "checksums"} <= stored.keys():  # anndata.concat drops entries that differ.
        return {}
    slots = stored["slots"]
    ends = np.cumsum(slots["length"].to_numpy(int))
    indices = np.arange(len(slots)) if key is None else np.flatnonzero(slots["key"] == key)
    manifest = {}
    for index, row in zip(indices, slots.iloc[indices].to_numpy(object), strict=True):
        container, name, owner, row_count, column_count, kind, length = row
        data = stored["checksums"][ends[index] - length : ends[index]]
        checksum = _CHECKSUM_TYPES[kind](row_count, column_count, data)
        manifest[Slot(container, name)] = ManifestEntry(owner, checksum)
    return manifest


def get_slot_owners(adata: AnnData) -> dict[Slot, str]:
    """Return the owner of each slot that rnacov wrote to `adata`, oldest first."""
    return {slot: entry.owner for slot, entry in read_manifest(adata).items()}


def get_slot_value(adata: AnnData, slot: Slot) -> Any:
    """Return the value of `slot`, or None. Only a layer stays on disk. A table may have old gene names."""
    with _LOCK:
        container = getattr(adata, slot.container)
        value = (container.to_memory() if isinstance(container, Dataset2D) else container).get(slot.key)
    return value if slot.container == "layers" else _load_into_memory(value)


def _load_into_memory(value: Any) -> Any:
    """Load the tables and arrays in `value`, which `read_lazy` leaves on disk even inside `uns`."""
    if type(value) is dict:
        loaded = {name: _load_into_memory(item) for name, item in value.items()}
        # One call reads a record many times, so its tables stay in memory once they are loaded.
        value |= {name: loaded[name] for name, item in value.items() if _is_lazy(item)}
        return loaded
    if not _is_lazy(value):
        return value
    return value.to_memory() if isinstance(value, Dataset2D) else to_dense(value)


def _is_lazy(value: Any) -> bool:
    return isinstance(value, Dataset2D) or hasattr(value, "compute")


def is_adjusted_matrix(adata: AnnData, layer: str | None, matrix: np.ndarray) -> bool:
    """Return True if `matrix`, the value of `layer`, is an output of `pp.remove_effects` or a copy of one."""
    for slot, entry in read_manifest(adata).items():
        if slot.container == "layers" and entry.owner.endswith("adjusted"):
            resembles = entry.checksum.resembles(matrix)
            if resembles or (resembles is None and slot.key == layer):
                return True
    return False


def validate_anndata(adata: AnnData) -> None:
    if not isinstance(adata, AnnData):
        raise InputError(f"Expected an AnnData of samples x genes, not a {type(adata).__name__}.")


def validate_tables_in_memory(adata: AnnData) -> None:
    validate_anndata(adata)
    if not isinstance(adata.obs, pd.DataFrame) or not isinstance(adata.var, pd.DataFrame):
        raise InputError(
            "obs and var are still on disk. Load them, and leave the matrix on disk, with "
            "adata.obs = adata.obs.to_memory() and adata.var = adata.var.to_memory()."
        )


def validate_writable(adata: AnnData, slots: Iterable[Slot]) -> None:
    """Raise `InputError` if one of `slots` holds a value that rnacov did not write."""
    validate_tables_in_memory(adata)
    if adata.is_view and adata.isbacked:
        raise InputError("Results cannot be written to a view of a backed object. Use adata.to_memory().")
    manifest = read_manifest(adata)
    for slot in slots:
        if get_slot_value(adata, slot) is not None and not _is_owned(adata, slot, manifest):
            raise InputError(
                f"{slot} exists, and rnacov did not write its values. "
                "Pass key_added='name' to write to other slots, or rename or delete it."
            )


def commit_slots(adata: AnnData, writes: SlotsByOwner) -> None:
    """Assign the slots in `writes`, and remove the other slots of the same owners."""
    values = {slot: value for slots in writes.values() for slot, value in slots.items()}
    entries = {
        slot: ManifestEntry(owner, _compute_checksum(adata, slot, value))
        for owner, slots in writes.items()
        for slot, value in slots.items()
    }
    with _LOCK:
        validate_writable(adata, values)
        manifest = read_manifest(adata)
        kept = {
            slot: entry
            for slot, entry in manifest.items()
            if entry.owner not in writes and slot not in values
        }
        obsolete = [
            slot for slot in manifest.keys() - kept - values.keys() if _is_owned(adata, slot, manifest)
        ]
        values[Slot("uns", MANIFEST_KEY)] = _serialize_manifest(kept | entries)
        if adata.is_view:
            adata.uns = dict(adata.uns)  # Setting an attribute turns a view into a copy.
        _assign_atomically(adata, values | dict.fromkeys(obsolete))


def _compute_checksum(adata: AnnData, slot: Slot, value: Any) -> Checksum:
    if slot.container == "varm":
        return TableChecksum.from_value(convert_to_table(value), hash_gene_names(adata.var_names))
    if slot.container in ("layers", "obsm"):
        return MatrixChecksum.from_value(value)
    return ColumnChecksum.from_value([] if slot.container == "uns" else value)


def _is_owned(adata: AnnData, slot: Slot, manifest: Manifest) -> bool:
    value = get_slot_value(adata, slot)
    if slot.container == "uns":
        return isinstance(value, Mapping) and "format_version" in value
    if slot not in manifest or value is None:
        return False
    matches = manifest[slot].checksum.matches(value)
    return slot.container == "layers" if matches is None else matches  # Only layers are subset on both axes.


def _assign_atomically(adata: AnnData, values: Mapping[Slot, Any]) -> None:
    # Each access to an attribute such as `varm` takes time in proportion to its entries.
    containers = {name: getattr(adata, name) for name in {slot.container for slot in values}}
    previous = {slot: containers[slot.container].get(slot.key) for slot in values}
    frames = {name: getattr(adata, name).copy(deep=False) for name in ("obs", "var")}
    try:
        for slot, value in values.items():
            _assign_slot(containers[slot.container], slot, value)
    except BaseException:  # KeyboardInterrupt must roll back too.
        for slot, value in previous.items():
            _assign_slot(containers[slot.container], slot, value)
        for name, frame in frames.items():  # This restores the column order.
            setattr(adata, name, frame)
        raise


def _assign_slot(container: Any, slot: Slot, value: Any) -> None:
    if value is not None:
        container[slot.key] = value
    elif slot.key in container:
        del container[slot.key]


def _serialize_manifest(manifest: Manifest) -> dict[str, Any]:
    rows = [
        (*slot, owner, checksum.row_count, checksum.column_count, checksum.kind, len(checksum.data))
        for slot, (owner, checksum) in manifest.items()
    ]
    checksums = np.concatenate([entry.checksum.data for entry in manifest.values()])
    return {
        "slots": pd.DataFrame(rows, columns=_MANIFEST_COLUMNS),
        "checksums": checksums,
        **get_version_fields(),
    }
