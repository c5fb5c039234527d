"""The methods text of `tl.sensitivity`."""

from collections.abc import Mapping
from typing import Any

from rnacov._core.formatting import join_words

_CHANGES = {
    "n_sv": "with other numbers of surrogate variables",
    "left_out": "without each term in turn",
    "unadjusted": "without adjustment",
    "sample": "without single samples",
    "block": "without single blocks",
}


def describe_methods(record: Mapping[str, Any]) -> str:
    changes = record["models"].query("reason == ''")["change"].unique()
    descriptions = [description for change, description in _CHANGES.items() if change in changes]
    is_partial = record["models"]["reason"].str.startswith("Not tried").any()
    scope = " (the most influential ones)" if is_partial else ""
    return f"In a sensitivity analysis, the tests were repeated {join_words(descriptions)}{scope}."
