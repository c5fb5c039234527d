"""The methods text of `tl.association_scan`."""

from collections.abc import Mapping
from typing import Any

from rnacov._core.formatting import pluralize


def describe_methods(record: Mapping[str, Any]) -> str:
    markers = pluralize(record["markers"]["marker"].nunique(), "marker")
    return f"Each gene was tested against each of {markers} by linear regression."
