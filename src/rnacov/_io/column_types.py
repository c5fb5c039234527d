"""Inferring the type and the number format of a column of strings."""

import re
from collections import Counter
from collections.abc import Collection
from math import isnan

import numpy as np
import pandas as pd
from natsort import natsorted

from rnacov._core.errors import InputError, warn
from rnacov._core.formatting import format_names
from rnacov._core.log import logger
from rnacov._design.numerals import are_mostly_numbers, is_missing, is_number, parse_number

# Strings that do not survive conversion to a number: zero-padded codes, long barcodes and wells such as 1E3.
_CODE = re.compile(r"0[0-9]+|[0-9]{16,}|[0-9]+E[0-9]+")


def parse_column(strings: list[str], location: str, *, assume_point: bool) -> pd.Series:
    """Return `strings` as numbers, categories, booleans or strings. Messages name the `location`."""
    present = [string for string in strings if not is_missing(string)]
    if all(string.casefold() in ("true", "false") for string in strings):
        return pd.Series([string.casefold() == "true" for string in strings])
    if not present or not are_mostly_numbers(present):
        return to_string_column(strings)
    if all(map(is_number, present)) and any(map(_CODE.fullmatch, present)):
        if not all(map(str.isalnum, present)):
            return to_string_column(strings)
        codes = [None if is_missing(string) else string for string in strings]
        return pd.Series(pd.Categorical(codes, natsorted(sorted(set(present)))))
    decimal = infer_decimal_mark(present, location, assume_point=assume_point)
    numbers = {string: parse_number(string, decimal) for string in present}
    # Labels such as 1.1 and 1.10 would become the same number.
    fractions = Counter(number for number in numbers.values() if number % 1)
    if invalid := [string for string, number in numbers.items() if isnan(number) or fractions[number] > 1]:
        warn(f"Most values in {location} are numbers, but it stays text because of {format_names(invalid)}.")
        return to_string_column(strings)
    if decimal == ",":
        logger.info(f"In {location}, commas are read as decimal marks")
    column = pd.Series([numbers.get(string, np.nan) for string in strings])
    if fractions or max(map(abs, numbers.values())) > 2**53:
        return column
    # Integers stay integers despite missing values, so that the analysis asks whether they are codes.
    return column.astype("Int64" if column.hasnans else "int64")


def to_string_column(strings: list[str]) -> pd.Series:
    """Return strings instead of categories, so that the analysis still questions a level such as `NA`."""
    return pd.Series([string or np.nan for string in strings])


def infer_decimal_mark(strings: Collection[str], location: str, *, assume_point: bool) -> str:
    """Return the decimal mark that fits most `strings`, or raise an error that names `location`.

    With `assume_point`, `1.234` is a fraction unless other values show thousands separators.
    """
    marked = [string for string in strings if ("." in string or "," in string) and is_number(string)]
    n_point = sum(is_number(string, ".") for string in marked)
    n_comma = sum(is_number(string, ",") for string in marked)
    if min(n_point, n_comma) < len(marked):
        return "." if n_point >= n_comma else ","
    assume_point = assume_point and not has_thousands_marks(strings)
    if ambiguous := [string for string in marked if "," in string or not assume_point]:
        low, high = sorted(parse_number(ambiguous[0], decimal) for decimal in ".,")
        raise InputError(
            f"In {location}, {ambiguous[0]!r} could mean {low:g} or {high:g}. Save the numbers without "
            "thousands separators, and any fractions with four decimals."
        )
    return "."


def has_thousands_marks(strings: Collection[str]) -> bool:
    """Return True for values like `1.200` and `850`: a decimal format would pad both or neither."""
    marks = {mark for mark in ".," if any(mark in string for string in strings)}
    marked = [string for string in strings if not marks.isdisjoint(string)]
    return (
        len(marks) == 1
        and all(is_number(string, ".") and is_number(string, ",") for string in marked)
        and any(string.endswith("0") for string in marked)
        and any(len(string) == 3 and string.isdigit() for string in strings)
    )
