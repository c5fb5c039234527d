"""The methods text of gene set tests."""

from collections.abc import Mapping
from typing import Any

from rnacov._analyses.gene_sets.statistics import METHODS
from rnacov._core.formatting import pluralize


def describe_methods(record: Mapping[str, Any]) -> str:
    params = record["params"]
    fixed = f", taken to be {params['gene_correlation']:g}" if "gene_correlation" in params else ""
    return (
        f"Of {pluralize(params['n_sets'], 'gene set')}, those with at least "
        f"{pluralize(params['min_genes'], 'tested gene')} were tested in the same model by "
        f"{METHODS[params['method']].description}, which allows for the correlation of genes{fixed}."
    )
