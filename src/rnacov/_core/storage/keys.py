"""The records that belong to an analysis."""

from anndata import AnnData

from rnacov._core.options import prefix_key
from rnacov._core.storage.records import list_stored_keys


def list_analysis_keys(adata: AnnData, name: str, key: str | None) -> list[str | None]:
    """Return the keys of the records `name` of the analysis under `key`. Gene sets may have several."""
    keys = list_stored_keys(adata, name)
    if name != "gene_sets":
        return [key] if key in keys else []
    return [added for added in keys if adata.uns[prefix_key(name, added)]["params"].get("key") == key]
