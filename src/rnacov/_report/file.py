"""Validate the report's path, and write the file atomically."""

import os
import shutil
from pathlib import Path
from uuid import uuid4

from rnacov._core.errors import InputError


def validate_output_path(path: str | os.PathLike[str]) -> Path:
    """Resolve `path`. Raise `InputError` if the report cannot or must not be written there."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be a file name such as 'report.html', not a {type(path).__name__}.")
    file = Path(path).expanduser().resolve()
    if file.is_dir():
        raise InputError(f"path={str(file)!r} is a directory. Name a file in it, such as 'report.html'.")
    if not file.parent.is_dir():
        raise InputError(f"There is no directory {str(file.parent)!r}. Create it, or pass another path.")
    if file.exists() and file.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"path={str(file)!r} exists and is not an HTML file. Pass a name that ends in .html."
        )
    # Renaming over a file ignores its permissions, and for root so does os.access.
    if file.exists() and not (file.stat().st_mode & 0o222 and os.access(file, os.W_OK)):
        raise InputError(f"path={str(file)!r} is read-only. Make it writable, or pass another path.")
    return file


def write_atomically(file: Path, text: str) -> None:
    """Write `text` to `file`. An existing file is replaced only on success, and keeps its mode."""
    temporary = file.with_name(f".{uuid4().hex}.part")
    try:
        temporary.touch(0o600 if file.exists() else 0o666)  # The existing file may be private.
        temporary.write_text(text, "utf-8", errors="replace")
        if file.exists():
            shutil.copymode(file, temporary)
        temporary.replace(file)
    finally:
        temporary.unlink(missing_ok=True)
