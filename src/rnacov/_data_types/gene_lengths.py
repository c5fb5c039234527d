"""Gene lengths by sample. A longer isoform yields more reads from the same number of molecules."""

import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov._core.arrays import Booleans, Floats, Integers, to_dense
from rnacov._core.errors import InputError, suggest_names
from rnacov._core.formatting import format_names
from rnacov._core.matrix import get_layer_names

_REMEDY = (
    "obsm does not follow when genes are removed or reordered. Before you do that, copy {names} from "
    "adata.obsm to adata.layers. To ignore lengths, pass lengths=False."
)
# pytximport's entries of obsm.
_PYTXIMPORT_KEYS = ("length", "abundance")


def resolve_lengths_key(adata: AnnData, lengths: object, *, has_counts: bool) -> str | bool:
    """Return the key of the gene lengths that the argument `lengths` selects, or False for none."""
    if isinstance(lengths, str):
        if not has_counts:
            raise InputError("lengths= corrects counts, and cannot be used with log_input=True.")
        return lengths
    if not isinstance(lengths, bool | np.bool_):
        raise InputError("lengths= takes the name of a layer or of an entry of obsm, or False.")
    if not lengths or not has_counts:
        return False
    # With any other setting, pytximport has already scaled the counts by length.
    is_unscaled = adata.uns.get("counts_from_abundance", "absent") is None
    return "length" if is_unscaled and ("length" in adata.obsm or "length" in adata.layers) else False


def read_lengths(adata: AnnData, name: str, counts: np.ndarray, rows: Integers) -> Floats:
    """Return the lengths under the key `name`, as samples x genes. Only a gene without reads may have NaN."""
    stored = _get_stored_lengths(adata, name)
    try:
        lengths = np.array(stored, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The lengths in {name!r} must be numbers: {error}") from error
    if name == "length":
        _require_unscaled_counts(adata, counts, lengths)
    is_missing = ~(np.isfinite(lengths) & (lengths > 0))
    is_needed = (is_missing & (counts > 0))[rows].any(axis=0)
    if is_needed.any():
        raise InputError(
            f"{name!r} has no positive length for {format_names(adata.var_names[is_needed])}, which have "
            "reads. Supply the lengths, or pass lengths=False."
        )
    lengths[is_missing] = np.nan
    return lengths


def scale_to_mean_length(counts: np.ndarray, lengths: Floats) -> Floats:
    """Scale `counts` to each gene's geometric mean length over the samples."""
    logs = np.ma.masked_invalid(np.log(lengths))
    return counts * np.exp((logs.mean(axis=0) - logs).filled(0))


def subset_length_matrices(adata: AnnData, name: str | bool, kept: Booleans) -> dict[str, np.ndarray]:
    """Return the entries of `obsm` subset to the `kept` genes, which AnnData does not do itself."""
    entries = {key: adata.obsm[key] for key in adata.obsm if key in (name, *_PYTXIMPORT_KEYS)}
    return {
        key: to_dense(values)[:, kept]
        for key, values in entries.items()
        if values.shape == adata.shape and not isinstance(values, pd.DataFrame)
    }


def _get_stored_lengths(adata: AnnData, name: str) -> np.ndarray:
    if name in get_layer_names(adata):
        return to_dense(adata.layers[name])
    if name not in adata.obsm:
        known = [*get_layer_names(adata), *adata.obsm]
        raise InputError(f"lengths={name!r} is no layer and no entry of obsm. {suggest_names(name, known)}")
    stored = adata.obsm[name]
    if isinstance(stored, pd.DataFrame):
        return _align_to_genes(stored, name, adata.var_names)
    if stored.shape != adata.shape:
        raise InputError(
            f"obsm[{name!r}] has the shape {stored.shape}, and the counts {adata.shape}. "
            + _REMEDY.format(names=repr(name))
        )
    return to_dense(stored)


def _align_to_genes(table: pd.DataFrame, name: str, genes: pd.Index) -> np.ndarray:
    if not table.columns.is_unique:
        raise InputError(f"Some gene names repeat among the columns of obsm[{name!r}].")
    if len(absent := genes.difference(table.columns)):
        raise InputError(f"obsm[{name!r}] has no column for the genes {format_names(absent)}.")
    return table[genes].to_numpy()


def _require_unscaled_counts(adata: AnnData, counts: np.ndarray, lengths: Floats) -> None:
    """Raise unless `counts` are proportional to abundance times `lengths`, as a quantifier's are."""
    stored = adata.layers.get("abundance", adata.obsm.get("abundance"))
    if stored is None or isinstance(stored, pd.DataFrame) or stored.shape != counts.shape:
        return
    totals = counts.sum(axis=1)
    is_deep = totals >= np.median(totals)  # One shallow sample would leave no gene to check.
    high_counts = np.ix_(is_deep, counts[is_deep].min(axis=0) >= 50)
    if counts[high_counts].size == 0:
        return
    with np.errstate(all="ignore"):  # A zero then counts as a gene that does not fit.
        per_molecule = np.log(counts[high_counts] / to_dense(stored)[high_counts])
        per_base = per_molecule - np.log(lengths[high_counts])
        is_scaled = _compute_residual_sd(per_molecule) < _compute_residual_sd(per_base) / 2
        is_consistent = np.abs(per_base - np.median(per_base, axis=1, keepdims=True)) < np.log(1.25)
    if is_scaled:
        raise InputError("These counts are scaled for gene length already. Pass lengths=False.")
    if is_consistent.mean() < 0.9:
        raise InputError(
            "The counts are not in proportion to 'length' times 'abundance', so those seem to describe "
            "other genes. " + _REMEDY.format(names="both")
        )


def _compute_residual_sd(logs: Floats) -> float:
    """Return the standard deviation of `logs` after removing the means of genes and of samples."""
    centered = logs - logs.mean(axis=0)
    return float(np.std(centered - centered.mean(axis=1, keepdims=True)))
