"""The methods text of `tl.batch_genes`."""

from collections.abc import Mapping
from typing import Any


def describe_methods(record: Mapping[str, Any]) -> str:
    batch = record["params"]["batch"]
    return f"Genes were ranked by their loadings on the principal components associated with {batch}."
