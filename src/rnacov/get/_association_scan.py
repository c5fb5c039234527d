from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov._analyses.association_scan.schema import BEST_MARKER
from rnacov._core.docstrings import add_column_docs, add_parameter_docs
from rnacov._core.options import prefix_key
from rnacov._core.storage.records import read_group_rows, read_record, read_slot
from rnacov._core.validation import validate_value
from rnacov.get._by_gene import add_gene_symbols, select_gene_rows, stack_groups

type ScanTable = Literal["pairs", "genes", "markers"]


@add_parameter_docs
@add_column_docs(genes=BEST_MARKER)
def association_scan(
    adata: AnnData,
    table: ScanTable = "pairs",
    *,
    gene_symbols: str | None = None,
    group: str | None = None,
    key: str | None = None,
) -> pd.DataFrame:
    """Return the gene-marker pairs under the threshold, by p-value, or a summary by gene or by marker.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.association_scan`, which describes the columns.
    table
        `"pairs"`; `"genes"` for each tested gene's best marker; or `"markers"`.
    {gene_symbols, group, key}

    Returns
    -------
    For pairs: `variable`, `marker`, `slope`, `stat`, `p_value` and `adj_p_value`; with positions also `cis`,
    `gene_chromosome`, `gene_position`, `marker_chromosome` and `marker_position`. Genes that were since
    removed from `adata` have no rows, but adjusted p-values and counts by marker stay those of the whole
    scan. After `groupby` and without `group`, every table has a `group` column. With `gene_symbols`, that
    column follows `variable`. For genes, these follow, and with positions again with the prefix `cis_`:

    <genes>

    Examples
    --------
    >>> import numpy as np
    >>> adata = rc.datasets.simulated()
    >>> adata.obsm["genotypes"] = np.random.default_rng(0).binomial(2, 0.3, (adata.n_obs, 100))
    >>> rc.tl.association_scan(adata, "genotypes", covariates=["condition", "batch"])
    >>> hot_spots = rc.get.association_scan(adata, "markers").nlargest(3, "n_pairs")
    """
    validate_value("table", table, ScanTable)
    record = read_record(adata, "association_scan", key)
    if table == "markers":
        return read_group_rows(record, "markers", group)
    stored = read_slot(adata, "varm", prefix_key("association_scan", key))

    def read_rows(label: str, suffix: str) -> pd.DataFrame:
        selected = (
            _read_pairs(record, stored, label) if table == "pairs" else _read_best_markers(stored, suffix)
        )
        return add_gene_symbols(selected, adata, gene_symbols)

    return stack_groups(record, group, read_rows)


def _read_best_markers(stored: pd.DataFrame, suffix: str) -> pd.DataFrame:
    prefixes = ["", "cis_"] if "chromosome" in stored else [""]
    names = [prefix + name for prefix in prefixes for name in BEST_MARKER.names]
    tested = select_gene_rows(stored, names, suffix).dropna(subset="p_value")
    return tested.iloc[np.argsort(-tested["stat"].abs().to_numpy(), kind="stable")]


def _read_pairs(record: Mapping[str, Any], stored: pd.DataFrame, label: str) -> pd.DataFrame:
    pairs, markers = (record[name][record[name]["group"] == label] for name in ("pairs", "markers"))
    gene_indices = np.flatnonzero(~stored["gene"].duplicated())
    genes = stored.iloc[gene_indices]
    rows = pd.Index(genes["gene"]).get_indexer(pairs["gene"])
    pairs = pairs[rows >= 0]
    rows = rows[rows >= 0]
    columns = pairs["marker"].to_numpy()
    table = {"variable": genes.index.to_numpy()[rows], "marker": markers["marker"].to_numpy()[columns]}
    table |= {name: pairs[name].to_numpy() for name in pairs.columns.drop(["group", "gene", "marker"])}
    if "cis" in pairs:
        for side, loci, indices in ("gene", genes, rows), ("marker", markers, columns):
            table |= {f"{side}_{name}": loci[name].to_numpy()[indices] for name in ("chromosome", "position")}
    return pd.DataFrame(table, gene_indices[rows])
