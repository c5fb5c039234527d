"""The exceptions and warnings that rnacov raises."""

import os
import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

from rnacov._core.formatting import format_names

_PACKAGE_PREFIX = f"{Path(__file__).parents[1]}{os.sep}"


class InputError(ValueError):
    """The data or an option cannot be used as given. The message names the cause and the remedy."""


class DesignError(InputError):
    """The model cannot be fitted to these samples. Under `groupby`, only that group is skipped."""


class StaleResultError(InputError):
    """A stored result was computed from other samples than the object now holds."""


class RnacovWarning(UserWarning):
    """The result was written, but something in it needs your attention."""


def warn(message: str) -> None:
    """Issue `message` from the line that called into rnacov, so that each call shows its own warnings."""
    warnings.warn(message, RnacovWarning, skip_file_prefixes=(_PACKAGE_PREFIX,))


def suggest_names(name: object, known: Iterable[object]) -> str:
    """Return a sentence with the `known` names that are closest to `name`, or else with all of them."""
    names = list(map(str, known))
    if not names:
        return "There are none."
    matches = get_close_matches(str(name).casefold(), map(str.casefold, names))
    closest = [candidate for candidate in names if candidate.casefold() in matches]
    return f"Did you mean {format_names(closest)}?" if closest else f"Choose from {format_names(names, 20)}."
