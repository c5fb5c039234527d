"""The methods text of `tl.shared_effects`."""

from collections.abc import Mapping
from typing import Any

from rnacov._core.formatting import join_words


def describe_methods(record: Mapping[str, Any]) -> str:
    return (
        f"Each gene's effects were pooled over the levels of {record['params']['groupby']} with "
        "inverse-variance weights, and tested for heterogeneity, allowing for the correlation between groups "
        f"that share their {join_words(record['params']['unit'])}."
    )
