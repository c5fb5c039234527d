"""Reading a text file or an Excel workbook, possibly gzipped, as delimited text."""

import csv
import gzip
import io
import unicodedata
import zlib
from collections.abc import Collection, Iterable
from datetime import datetime
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from charset_normalizer import from_bytes

from rnacov._core.errors import InputError
from rnacov._core.formatting import format_names
from rnacov._core.log import logger
from rnacov._io.headers import Rows, count_nonempty, find_named_header

MAX_BYTES = 10**9
MAX_WORKSHEET_CELLS = 50_000_000


def read_text(path: Path, key_names: Collection[str] = ()) -> tuple[str, bool]:
    """Return the text of `path`, and whether it is from a worksheet that stores fractions as numbers.

    The format is recognized by the content. `key_names` are column names that identify the worksheet.
    """
    data = _read_bytes(path)
    if data.startswith(b"PK\x03\x04"):
        return _read_workbook(path, data, key_names)
    # Tables are not prose, so the library's measure of disorder must neither reject nor rank the encodings.
    matches = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=float("inf"))
    text = str(min(matches, key=lambda match: match.encoding == "cp1252", default="\0"))
    if "\0" in text:
        raise InputError(
            f"{str(path)!r} is not an .xlsx workbook, nor text in UTF-8, UTF-16 or Windows-1252. Save it as "
            ".xlsx or as CSV UTF-8."
        )
    return text, False


def format_cell(cell: object) -> str:
    """Return `cell` as a stripped string in Unicode normal form C."""
    if isinstance(cell, datetime):
        return str(cell).removesuffix(" 00:00:00")
    return unicodedata.normalize("NFC", str(cell).strip())


def join_rows(rows: Iterable[Iterable[str]]) -> str:
    """Return `rows` as tab-separated text."""
    buffer = io.StringIO()
    csv.writer(buffer, delimiter="\t").writerows(rows)
    return buffer.getvalue()


def check_size(path: Path, size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise InputError(
            f"{str(path)!r} exceeds the limit of {limit:,} {unit}. Delete the rows and columns that you do "
            "not need, or load it yourself and build an AnnData."
        )


def _read_bytes(path: Path) -> bytes:
    if not path.is_file():
        problem = "is a directory" if path.is_dir() else "does not exist"
        raise InputError(f"{str(path)!r} {problem}. Pass the path of a file.")
    check_size(path, path.stat().st_size, MAX_BYTES, "bytes")
    data = path.read_bytes()
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{str(path)!r} is a truncated or corrupt gzip file. Copy it again.") from error
        check_size(path, len(data), MAX_BYTES, "bytes after decompression")
    return data


def _read_workbook(path: Path, data: bytes, key_names: Collection[str]) -> tuple[str, bool]:
    from openpyxl import load_workbook

    try:
        size = sum(member.file_size for member in ZipFile(io.BytesIO(data)).infolist())
        check_size(path, size, MAX_BYTES, "bytes after decompression")
        workbook = load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        worksheets = {worksheet.title: _read_worksheet(path, worksheet) for worksheet in workbook.worksheets}
    except (BadZipFile, KeyError, OSError, SyntaxError, zlib.error) as error:
        raise InputError(f"{str(path)!r} is not a valid Excel workbook. Save it as .xlsx.") from error
    heads = {name: rows[:100] for name, (rows, _) in worksheets.items()}
    tables = [name for name, head in heads.items() if sum(count_nonempty(row) > 1 for row in head) > 1]
    tables = [name for name in tables if find_named_header(heads[name], key_names) is not None] or tables
    if len(tables) > 1:
        raise InputError(
            f"{str(path)!r} has tables in the worksheets {format_names(tables)}. Save the intended one as a "
            "separate file."
        )
    name = (tables or list(worksheets))[0]
    if len(worksheets) > 1:
        logger.info(f"Read the worksheet {name!r} of {str(path)!r}")
    rows, has_fractions = worksheets[name]
    column_count = max(map(len, rows), default=0)
    check_size(path, column_count * len(rows), MAX_WORKSHEET_CELLS, "cells in a worksheet")
    return join_rows(row + [""] * (column_count - len(row)) for row in rows), has_fractions


def _read_worksheet(path: Path, worksheet: Any) -> tuple[Rows, bool]:
    """Return the non-blank rows without trailing blanks, and whether any cell holds a fractional number."""
    # With the declared dimensions, one stray cell would pad every row to its column.
    worksheet.reset_dimensions()
    rows = []
    n_cells = 0
    has_fractions = False
    for values in worksheet.iter_rows(values_only=True):
        n_cells += len(values) or 1
        check_size(path, n_cells, MAX_WORKSHEET_CELLS, "cells in a worksheet")
        has_fractions = has_fractions or any(isinstance(value, float) and value % 1 for value in values)
        row = ["" if value is None else format_cell(value) for value in values]
        while row and not row[-1]:
            row.pop()
        if row:
            rows.append(row)
    return rows, has_fractions
