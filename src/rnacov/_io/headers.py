"""Finding the row of column names, below any titles and comments."""

import re
from collections.abc import Collection
from statistics import median_low

from rnacov._design.numerals import is_number

type Rows = list[list[str]]


def normalize_name(name: str) -> str:
    """Return `name` without case or punctuation, so that `Gene ID` equals `gene_id`."""
    return re.sub(r"[\W_]", "", name).casefold()


def count_nonempty(row: list[str]) -> int:
    return sum(map(bool, row))


def get_trimmed_length(row: list[str]) -> int:
    """Return the length of `row` without its trailing empty cells."""
    return max((index + 1 for index, cell in enumerate(row) if cell), default=0)


def find_named_header(rows: Rows, key_names: Collection[str]) -> int | None:
    """Return the index of the row with the most cells that has one of `key_names` and no number."""
    column_count = median_low(map(count_nonempty, _get_body(rows)))
    named = [
        index
        for index, row in enumerate(rows)
        if 2 * count_nonempty(row) > column_count
        and not any(map(is_number, row))
        and any(normalize_name(cell) in key_names for cell in row)
    ]
    return max(named, key=lambda index: count_nonempty(rows[index]), default=None)


def find_table_start(rows: Rows, key_names: Collection[str]) -> int | None:
    """Return the index of the header or, in a file without one, of the first row of values."""
    column_count = median_low(map(get_trimmed_length, _get_body(rows)))
    first_complete = next((index for index, row in enumerate(rows) if _spans_table(row, column_count)), None)
    named = find_named_header(rows, key_names)
    if named is None or first_complete is None:
        return first_complete if named is None else named
    # A header lies above the values, so it cannot follow a complete row that ends in a number.
    has_values_above = any(
        count_nonempty(row) >= column_count > 2 and is_number(row[-1]) for row in rows[:named]
    )
    return first_complete if has_values_above else named


def align_header(header: list[str], body: Rows, key_names: Collection[str]) -> list[str]:
    """Restore the cell above the row names, which R's `write.table` omits."""
    body = [row for row in body if any(row)]
    if not any(row[-1] for row in body) or any(len(row) != len(header) + 1 for row in body):
        return header
    # If `gene` stands above names that numbers follow, it is aligned, and another name is missing.
    is_aligned = (
        normalize_name(header[0]) in key_names and not is_number(body[0][0]) and is_number(body[0][1])
    )
    return header if is_aligned else ["", *header]


def _get_body(rows: Rows) -> Rows:
    """Return the second half of the non-empty `rows`, which has no titles."""
    nonempty = [row for row in rows if any(row)]
    return nonempty[len(nonempty) // 2 :] or [[]]


def _spans_table(row: list[str], column_count: int) -> bool:
    """Return True if `row` reaches the last of `column_count` columns. Cells before that may be empty."""
    if not any(row) or row[0].startswith(("#", "sep=", "```")):
        return False
    if get_trimmed_length(row) == 1:
        # One word above two columns is R's header, or a gene without its count. Otherwise it is a title.
        return column_count == 2 and " " not in row[0]
    return get_trimmed_length(row) >= column_count or count_nonempty(row) == len(row) == column_count - 1
