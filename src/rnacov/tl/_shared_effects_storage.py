"""The storage of shared effects: a record, and a table in `varm` for each contrast."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from anndata import AnnData

from rnacov._analyses.shared_effects.schema import NAME
from rnacov._analyses.shared_effects.step import PooledEffects
from rnacov._core.diagnostics import Message
from rnacov._core.errors import InputError, suggest_names
from rnacov._core.messages import tabulate_messages
from rnacov._core.options import prefix_key
from rnacov._core.storage.manifest import Slot, commit_slots
from rnacov._core.storage.records import build_record, read_slot, read_test_table
from rnacov._core.storage.stored_analysis import StoredAnalysis, read_current_record


def write_shared_effects(
    analysis: StoredAnalysis,
    pooled: Mapping[str, PooledEffects],
    params: Mapping[str, Any],
    messages: list[Message],
) -> None:
    adata = analysis.adata
    owner = prefix_key(NAME, analysis.key)
    suffixes = get_group_suffixes(analysis)
    keys = [f"{owner}_{number}" for number in range(len(pooled))]
    values: dict[Slot, Any] = {}
    for key, effects in zip(keys, pooled.values(), strict=True):
        columns = dict(effects.overall)
        for label, table in effects.by_group.items():
            columns |= {name + suffixes[label]: column for name, column in table.items()}
        values[Slot("varm", key)] = pd.DataFrame(columns, adata.var_names)
    contrasts = pd.DataFrame({"contrast": list(pooled), "key": keys}, dtype=object)
    contents = {"analysis": analysis.checksum, "diagnostics": tabulate_messages(messages)}
    params = {**params, "key_added": analysis.key}
    values[Slot("uns", owner)] = build_record(adata.n_obs, params, contrasts=contrasts, **contents)
    commit_slots(adata, {owner: values})


def read_shared_effects(
    adata: AnnData, contrast: str | None, key: str | None
) -> tuple[StoredAnalysis, dict[str, pd.DataFrame]]:
    """Return the analysis and the table of `contrast`, or of each. Raise if the analysis was rerun."""
    record = read_current_record(adata, NAME, key)
    analysis = StoredAnalysis(adata, key)
    keys = dict(zip(record["contrasts"]["contrast"], record["contrasts"]["key"], strict=True))
    if contrast is not None and contrast not in keys:
        raise InputError(f"{contrast!r} was not compared between groups. {suggest_names(contrast, keys)}")
    return analysis, {name: read_slot(adata, "varm", keys[name]) for name in keys if contrast in (None, name)}


def read_group_tests(analysis: StoredAnalysis, group: str, contrast: str) -> pd.DataFrame:
    """Return a row for every gene, with no columns if `group` did not test `contrast`."""
    tests = analysis.record["tests"]
    is_match = (tests["group"] == group) & (tests["contrast"] == contrast) & (tests["status"] == "ok")
    keys = tests["key"][is_match]
    if keys.empty:
        return pd.DataFrame(index=analysis.adata.var_names)
    return read_test_table(analysis.adata, keys.iloc[0])


def get_group_suffixes(analysis: StoredAnalysis) -> dict[str, str]:
    """Return the suffix of each group's columns. A label may contain any character, so it is not used."""
    groups = analysis.record["groups"]
    return dict(zip(groups["group"], groups["suffix"], strict=True))
