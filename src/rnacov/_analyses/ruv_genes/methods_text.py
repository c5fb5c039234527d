"""The methods text of `tl.ruv_genes`."""

from collections.abc import Mapping
from typing import Any


def describe_methods(record: Mapping[str, Any]) -> str:
    outcome = record["params"]["outcome"]
    return f"Genes were ranked by their association with {outcome}, penalized by their unwanted variation."
