"""The methods text of sample quality control."""

from collections.abc import Mapping
from typing import Any

from rnacov._core.formatting import pluralize


def describe_methods(record: Mapping[str, Any]) -> str:
    n_flagged = (record["samples"]["flag"] != "").sum()
    outcome = f"flagged {pluralize(n_flagged, 'sample')}, and removed none" if n_flagged else "flagged none"
    depth = "shallow, " if record["samples"]["total_counts"].notna().any() else ""
    return f"Checks for {depth}outlying, high-leverage, mislabelled and duplicated samples {outcome}."
