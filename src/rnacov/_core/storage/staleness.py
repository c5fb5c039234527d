"""Checks that a stored result still describes the AnnData that holds it."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from rnacov._core.arrays import to_dense
from rnacov._core.errors import StaleResultError
from rnacov._core.storage.checksums import MatrixChecksum, TableChecksum, hash_gene_names
from rnacov._core.storage.manifest import Manifest, Slot, get_slot_value, read_manifest


def validate_current(adata: AnnData, record: str | None = None, *, needs: Iterable[Slot] = ()) -> None:
    """Raise `StaleResultError` if `uns[record]` is of other samples, or a slot in `needs` has changed."""
    if record is not None and (n_obs := adata.uns[record].get("n_obs", "other")) != adata.n_obs:
        raise StaleResultError(
            f"uns[{record!r}] is stale: it was computed from {n_obs} samples, and the data now have "
            f"{adata.n_obs}. Run the analysis again, or read the result before you subset."
        )
    for slot in needs:
        if change := _describe_change(adata, slot):
            raise _build_stale_error(f"{slot} was {change}")
        if record and slot in get_slots_written_after(adata, record):
            raise _build_stale_error(f"{slot} was changed by a later call")


def validate_reproduced(
    source: str,
    recomputed: ArrayLike,
    stored: ArrayLike,
    *,
    tolerance: float = 1e-3,
    redo: str = "the analysis",
) -> None:
    """Raise `StaleResultError` if `recomputed` differs from `stored`. Only floats have a `tolerance`."""
    actual = np.asarray(recomputed)
    expected = np.asarray(stored)
    if actual.shape == expected.shape and actual.dtype.kind == "f":
        is_same = np.allclose(actual, expected, rtol=tolerance, atol=1e-6)
    else:
        is_same = np.array_equal(actual, expected)
    if not is_same:
        raise _build_stale_error(f"{source} has changed", redo)


def get_slots_written_after(adata: AnnData, record: str) -> list[Slot]:
    slots = list(read_manifest(adata))
    record_slot = Slot("uns", record)
    return slots[slots.index(record_slot) + 1 :] if record_slot in slots else []


def _build_stale_error(cause: str, redo: str = "the analysis") -> StaleResultError:
    return StaleResultError(f"The result is stale: {cause}. Run {redo} again.")


def _describe_change(adata: AnnData, slot: Slot) -> str:
    """Return a past participle for what happened to `slot`, or an empty string if it is usable."""
    if (value := get_slot_value(adata, slot)) is None:
        return "removed"
    misaligned = "left in another order than var"
    if (
        slot.container == "varm"
        and isinstance(value, pd.DataFrame)
        and _is_permuted(value.index, adata.var_names)
    ):
        return misaligned
    manifest = read_manifest(adata, slot.key)
    if slot not in manifest:
        return ""
    checksum = manifest[slot].checksum
    if not isinstance(checksum, TableChecksum):
        matches = checksum.resembles(value) if slot.container == "varm" else checksum.matches(value)
        return "" if matches or (matches is None and slot.container == "layers") else "overwritten"
    if (row_sums := checksum.compare(value)) is None:
        return "overwritten"
    is_moved = _are_rows_moved(*row_sums, checksum.gene_hashes, hash_gene_names(adata.var_names))
    return (
        misaligned if is_moved and not _is_aligned_with_layer(adata, read_manifest(adata), *row_sums) else ""
    )


def _is_permuted(index: pd.Index, gene_names: pd.Index) -> bool:
    """Return True if `var` was sorted in place. After a renaming, `index` has names that `var` lacks."""
    if index.equals(gene_names):
        return False
    differs = index.to_numpy() != gene_names.to_numpy()
    return bool(differs.any() and index[differs].isin(gene_names[differs]).all())


def _are_rows_moved(
    written_rows: np.ndarray, rows: np.ndarray, written_genes: np.ndarray, genes: np.ndarray
) -> bool:
    """Return True if most relabeled rows have the name of another gene. All arguments are hashes."""
    if np.array_equal(rows + genes, written_rows + written_genes):
        return False
    is_paired = pd.Index(rows + genes).isin(written_rows + written_genes)
    unpaired = pd.Index(genes[~is_paired])
    # A new name, or a duplicate of a name that another row still has, comes from a renaming.
    is_moved = unpaired.isin(written_genes) & ~unpaired.isin(genes[is_paired])
    return bool(2 * is_moved.sum() > len(unpaired))


def _is_aligned_with_layer(
    adata: AnnData, manifest: Manifest, written_rows: np.ndarray, rows: np.ndarray
) -> bool:
    """Return True if the rows still pair with the columns of a layer, so that only the names have moved."""
    for slot, (_, checksum) in manifest.items():
        if slot.container != "layers" or slot.key not in adata.layers:
            continue
        if isinstance(checksum, MatrixChecksum) and checksum.column_count == len(written_rows):
            columns = MatrixChecksum.from_value(to_dense(adata.layers[slot.key])).column_sums
            return bool(pd.Index(rows + columns).isin(written_rows + checksum.column_sums).all())
    return False
