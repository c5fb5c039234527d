"""The methods text of `tl.covariate_association`."""

from collections.abc import Mapping
from typing import Any

from rnacov._core.formatting import join_words
from rnacov._design.roles import to_name_tuple


def describe_methods(record: Mapping[str, Any]) -> str:
    terms = join_words(record["terms"].query("number >= 0")["term"].unique())
    blocks = to_name_tuple(record["params"].get("block"), "block")
    mixed = f"mixed models with random intercepts for {join_words(blocks)}"
    method = mixed if blocks else "linear regression"
    return f"The proportions of variance explained by {terms} were estimated by {method}."
