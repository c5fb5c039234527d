"""Output of rendered diagnostics: as warnings, as the log, and as the table that a record stores."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from rnacov._core.diagnostics import Message
from rnacov._core.errors import warn
from rnacov._core.formatting import format_names
from rnacov._core.log import logger

# With more groups or contrasts, the groups share one table, and each code gives one warning.
MAX_SEPARATE_MESSAGES = 3


@dataclass
class GroupLogSummary:
    """The log of one group: a heading and `lines`, or one row of `cells` and `notes` in a shared table."""

    heading: str
    cells: dict[str, str]
    lines: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """The `lines` that no cell summarizes."""


def report_messages(messages: Sequence[Message]) -> None:
    """Log or warn of each of `messages`, according to its severity."""
    issue_warnings(messages)
    for message in messages:
        if message.severity == "info":
            logger.info(str(message))


def issue_warnings(messages: Iterable[Message]) -> None:
    """Issue those of `messages` that are warnings, with the frequent codes merged."""
    by_code: dict[str, list[Message]] = {}
    for message in messages:
        if message.severity == "warning":
            by_code.setdefault(message.code, []).append(message)
    for same_code in by_code.values():
        if len(same_code) > MAX_SEPARATE_MESSAGES:
            warn(_merge_messages(same_code))
            continue
        for message in same_code:
            warn(str(message))


def tabulate_messages(messages: Iterable[Message]) -> pd.DataFrame:
    """Return `messages` as the table `diagnostics` of a record."""
    return pd.DataFrame(list(messages), columns=Message._fields, dtype=object)


def log_groups(summaries: Mapping[str, GroupLogSummary], caption: str = "") -> None:
    """Log the `summaries` by group label. Many groups share one table, under `caption`."""
    uses_table = len(summaries) > MAX_SEPARATE_MESSAGES
    if uses_table:
        logger.info(_format_group_table(summaries, caption))
    for label, summary in summaries.items():
        heading = f"{label}: {summary.heading}" if label else summary.heading
        logger.log(logging.DEBUG if uses_table else logging.INFO, "\n  ".join([heading, *summary.lines]))


def _merge_messages(messages: Sequence[Message]) -> str:
    first, *others = messages
    scopes = [": ".join(filter(None, [other.group, other.contrast])) for other in others]
    names = format_names(dict.fromkeys(filter(None, scopes)), 20) or f"{len(others)} more cases"
    return f"{first} The same holds for {names}. rc.get.diagnostics has the message of each."


def _format_group_table(summaries: Mapping[str, GroupLogSummary], caption: str) -> str:
    """Return one row for each group, under the lines that are the same in all groups."""
    first, *others = summaries.values()
    common_lines = [line for line in first.lines if all(line in other.lines for other in others)]
    rows = [
        {
            "group": label,
            **summary.cells,
            "notes": "; ".join(note for note in summary.notes if note not in common_lines),
        }
        for label, summary in summaries.items()
    ]
    return "\n  ".join([f"{len(summaries)} groups{caption}", *common_lines, *format_table(rows)])


def format_table(rows: Sequence[Mapping[str, str]]) -> list[str]:
    """Return the aligned lines of `rows` under a header, with any notes last and without empty columns."""
    table = pd.DataFrame(rows).fillna("-")
    names = sorted(table, key=lambda name: name == "notes")
    columns = [[name, *table[name]] for name in names if table[name].any()]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]
