"""The spellings of numbers and of missing values in text."""

import re
from collections.abc import Iterable

# Programs write these for a missing value. Those that people type can also be real levels.
EXPORTED_MISSING = re.compile(r"nan|NaN|<NA>|NaT|#(N/A|VALUE!|DIV/0!|REF!|NUM!|NAME\?)")
TYPED_MISSING = re.compile(r"(?i:n/?a|n\.a\.|nan|\?)|NULL")

_SPACES = " \u00a0\u202f'’"
_THOUSANDS_MARKS = {".": "," + _SPACES, ",": "." + _SPACES}
_NUMBER = {
    decimal: re.compile(
        rf"[-+−]?(([0-9]+|[1-9][0-9]{{0,2}}([{marks}][0-9]{{3}})+)([{decimal}][0-9]*)?|[{decimal}][0-9]+)"
        r"([eE](\+?[0-9]{1,2}|-[0-9]{1,3}))?"
    )
    for decimal, marks in _THOUSANDS_MARKS.items()
}
_TO_PLAIN = {
    decimal: str.maketrans(f"{decimal}−", ".-", marks) for decimal, marks in _THOUSANDS_MARKS.items()
}


def is_missing(string: str) -> bool:
    """Return True if `string`, in a column of numbers, stands for a missing value."""
    return not string or bool(EXPORTED_MISSING.fullmatch(string) or TYPED_MISSING.fullmatch(string.upper()))


def is_number(string: str, decimals: str = ".,") -> bool:
    """Return True if `string` is a number with one of the decimal marks in `decimals`."""
    return any(_NUMBER[decimal].fullmatch(string) for decimal in decimals)


def is_plain_number(string: str) -> bool:
    """Return True if `string` is a number that `float` can parse as it is."""
    return is_number(string, ".") and string == string.translate(_TO_PLAIN["."])


def are_mostly_numbers(strings: Iterable[str]) -> bool:
    """Return True unless most of the non-missing `strings` are not numbers."""
    present = [string for string in strings if not is_missing(string)]
    return 2 * sum(map(is_number, present)) >= len(present)


def has_decimal_comma(string: str) -> bool:
    return "," in string and is_number(string, ",") and not is_number(string, ".")


def parse_number(string: str, decimal: str) -> float:
    """Return the value of `string`, or NaN if it is not a number with the mark `decimal`."""
    return float(string.translate(_TO_PLAIN[decimal]) if is_number(string, decimal) else "nan")
