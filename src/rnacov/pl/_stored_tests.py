"""Read the stored differential expression tests for plotting."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from statistics import mode
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov._core.arrays import Booleans, Integers
from rnacov._core.errors import InputError, suggest_names
from rnacov._core.formatting import format_percent
from rnacov._core.loading import get_feature_labels
from rnacov._core.storage.records import read_record, read_test_table
from rnacov._core.storage.stored_analysis import parse_stored_contrasts
from rnacov._core.validation import check_choice, check_number
from rnacov._data_types.base import FeatureLabels
from rnacov._design.columns import read_labels
from rnacov._design.contrasts import parse_level_contrasts
from rnacov.pl._panels import Panel, make_panels_by_group, make_untested_panel
from rnacov.pl._style import BLUE, RED, read_stored_colors

_CRITERION_LABELS = {"adj_p_value": "FDR", "q_value": "q", "global_adj_p_value": "global FDR"}


@dataclass(frozen=True)
class Cutoff:
    """A discovery has a value of at most `level` in the result column `criterion`."""

    level: float = 0.05
    criterion: str = "adj_p_value"

    def __post_init__(self) -> None:
        check_number("level", self.level, above=0, at_most=1)
        check_choice("criterion", self.criterion, tuple(_CRITERION_LABELS))

    def __str__(self) -> str:
        return f"{_CRITERION_LABELS[self.criterion]} ≤ {format_percent(self.level)}"

    def is_significant(self, table: pd.DataFrame) -> Booleans:
        if self.criterion not in table:
            raise InputError(f"Only an analysis with groupby= has {self.criterion!r}.")
        return table[self.criterion].to_numpy() <= self.level


@dataclass(frozen=True)
class StoredTest:
    """One contrast in one group. `table` has a row for every gene, with NaN where it was not tested."""

    group: str | None
    contrast: str
    is_signed: bool  # False for an F test.
    has_threshold: bool  # True after `min_log_fc`.
    table: pd.DataFrame
    levels: tuple[str, str] | None  # The tested level and the reference of a pairwise contrast.
    colors: tuple[str, str]  # For positive and negative fold changes.
    labels: FeatureLabels

    @cached_property
    def ranking(self) -> Integers:
        """The indices of the tested genes, by increasing p-value."""
        p_values = self.table["p_value"].to_numpy()
        return np.lexsort((-self.table["stat"].abs(), p_values))[: np.sum(~np.isnan(p_values))]

    def split_discoveries(self, cutoff: Cutoff) -> tuple[Booleans, Booleans]:
        """Return masks of the positive and negative discoveries. Those of an F test count as positive."""
        is_significant = cutoff.is_significant(self.table)
        is_negative = self.table["log_fc"].to_numpy() < 0
        return is_significant & ~is_negative, is_significant & is_negative


def read_tests(adata: AnnData, group: str | None, key: str | None) -> dict[str, StoredTest]:
    """Return the tests of `group` under `key`, by contrast."""
    record = read_record(adata, "de", key)
    pairs = _get_level_pairs(adata, record)
    level_colors = read_stored_colors(adata, record["params"]["primary"]) if pairs else {}
    labels = get_feature_labels(adata, record["params"])
    has_threshold = record["params"]["min_log_fc"] > 0
    index = record["tests"]
    tests = {}
    for row in index[(index["group"] == (group or "")) & (index["status"] == "ok")].itertuples():
        pair = pairs.get(row.contrast)
        table = read_test_table(adata, row.key)
        colors = (level_colors[pair[0]], level_colors[pair[1]]) if pair and level_colors else (RED, BLUE)
        test = StoredTest(group, row.contrast, row.test == "t", has_threshold, table, pair, colors, labels)
        tests[row.contrast] = test
    return tests


def _get_level_pairs(adata: AnnData, record: Mapping[str, Any]) -> dict[str, tuple[str, str]]:
    """Map the name of each pairwise contrast to its tested level and its reference."""
    primary = record["params"]["primary"]
    is_factor = (record["terms"]["kind"][record["terms"]["role"] == "primary"] == "factor").all()
    levels = read_labels(adata.obs, primary).levels if is_factor and primary in adata.obs else ()
    contrasts = parse_stored_contrasts(record["params"].get("contrasts"))
    if levels and isinstance(contrasts, Mapping):  # The caller chose the names, so only the weights count.
        return _find_named_pairs(primary, levels, contrasts)
    known = set(levels or ())
    pairs = {}
    for name in record["tests"]["contrast"]:
        parts = name.split(" vs ")  # A level may itself contain the separator.
        for index in range(1, len(parts)):
            pair = " vs ".join(parts[:index]), " vs ".join(parts[index:])
            if known.issuperset(pair):
                pairs[name] = pair
    return pairs


def _find_named_pairs(
    primary: str, levels: Sequence[str], contrasts: Mapping[str, Any]
) -> dict[str, tuple[str, str]]:
    """Map the name of each of `contrasts` that is one level minus another to those two `levels`."""
    pairs = {}
    for name, contrast in contrasts.items():
        with suppress(InputError):  # The level may have been removed from obs.
            (weights,) = parse_level_contrasts(primary, levels, None, {name: contrast}).values()
            if isinstance(weights, dict) and sorted(weights.values()) == [-1, 1]:
                reference, tested = sorted(weights, key=weights.__getitem__)
                pairs[name] = tested, reference
    return pairs


def find_reference_level(adata: AnnData, column: str, key: str | None) -> str | None:
    """Return the level of `column` that is the reference of the most tests, or None."""
    try:
        record = read_record(adata, "de", key)
    except InputError:  # Samples and surrogates are also drawn without tests.
        return None
    pairs = _get_level_pairs(adata, record) if column == record["params"]["primary"] else {}
    references = [pairs[name][1] for name in record["tests"]["contrast"] if name in pairs]
    return mode(references) if references else None


def select_contrasts(adata: AnnData, contrast: str | None, key: str | None) -> list[str]:
    """Validate `contrast` and return it in a list. For None, return every contrast of any group."""
    index = read_record(adata, "de", key)["tests"]
    tested = list(dict.fromkeys(index["contrast"][index["status"] == "ok"]))
    if contrast is not None and contrast not in tested:
        raise InputError(f"{contrast!r} was not tested. {suggest_names(contrast, tested)}")
    return tested if contrast is None else [contrast]


def select_main_test(tests: Mapping[str, StoredTest], contrasts: Sequence[str]) -> StoredTest | None:
    """Return the F test among `contrasts` if `tests` has one, or else the first that it has."""
    candidates = [tests[name] for name in contrasts if name in tests]
    return min(candidates, key=lambda test: test.is_signed, default=None)


def make_panels_by_test(
    adata: AnnData, group: str | None, contrast: str | None, key: str | None, make: Callable[..., Panel]
) -> list[Panel]:
    """Call `make(test, title)` for the selected `group` and `contrast`. None selects all."""
    contrasts = select_contrasts(adata, contrast, key)

    def make_panels(label: str | None) -> list[Panel]:
        tests = read_tests(adata, label, key)
        return [make(tests[name], name) if name in tests else make_untested_panel(name) for name in contrasts]

    return make_panels_by_group(read_record(adata, "de", key), group, make_panels)
