"""Adjustment across tests, and the log of a screen: an analysis with many contrasts."""

from collections.abc import Mapping, Sequence

import numpy as np

from rnacov._analyses.differential.step import FDR, count_significant_genes
from rnacov._core.messages import format_table
from rnacov._core.result import Result
from rnacov._core.schema import Columns
from rnacov._engines.multiple_testing import adjust_p_values

MIN_SCREEN_CONTRASTS = 10
MAX_LOGGED_CONTRASTS = 20
_LOGGED_COLUMNS = ("adj_p_value", "global_adj_p_value", "adj_p_value_plain", "adj_p_value_strict")


def is_screen(results: Sequence[Result]) -> bool:
    """Return True if `results` have t tests of at least `MIN_SCREEN_CONTRASTS` contrasts."""
    return len(_list_t_contrasts(results)) >= MIN_SCREEN_CONTRASTS


def adjust_globally(results: Sequence[Result]) -> None:
    """Add `global_adj_p_value`: over each contrast in all `results`, or over all t tests of a screen."""
    pooled = _list_t_contrasts(results) if is_screen(results) else set()
    families: dict[str | None, list[Columns]] = {}
    for result in results:
        for contrast, table in result.tests.items():
            families.setdefault(None if contrast in pooled else contrast, []).append(table)
    for tables in families.values():
        adjusted = adjust_p_values(np.concatenate([table["p_value"] for table in tables]))
        ends = np.cumsum([len(table["p_value"]) for table in tables])
        for table, values in zip(tables, np.split(adjusted, ends[:-1]), strict=True):
            table["global_adj_p_value"] = values


def format_screen_table(results: Mapping[str, Result], feature: str) -> str:
    """Return the log's table of the tests with the most discoveries. `results` are by group label."""
    rows = [
        {"group": group, "contrast": contrast}
        | {name: count_significant_genes(table, name) for name in _LOGGED_COLUMNS if name in table}
        for group, result in results.items()
        for contrast, table in result.tests.items()
    ]
    rows.sort(key=lambda row: -int(row["adj_p_value"]))
    heading = (
        f"{sum(row['adj_p_value'] != 0 for row in rows):,} of {len(rows):,} tests have {feature}s at "
        f"adj_p_value <= {FDR}. Discoveries by each criterion:"
    )
    cells = [
        {name: value if isinstance(value, str) else f"{value:,}" for name, value in row.items()}
        for row in rows[:MAX_LOGGED_CONTRASTS]
    ]
    footer = [f"rc.get.summary lists the other {len(rows) - len(cells):,}."] * (len(rows) > len(cells))
    return "\n  ".join([heading, *format_table(cells), *footer])


def _list_t_contrasts(results: Sequence[Result]) -> set[str]:
    listed = [result.tables["tests"] for result in results if result.tests]
    return {
        contrast
        for tests in listed
        for contrast in tests["contrast"][(tests["test"] == "t") & (tests["status"] == "ok")]
    }
