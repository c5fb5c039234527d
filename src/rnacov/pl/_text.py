"""Shorten, wrap and escape user-supplied strings for use in figures."""

import textwrap
from collections.abc import Iterable

from matplotlib import rcParams

# The width of an average character, in ems.
CHARACTER_WIDTH = 0.58
_MAX_LABEL_LENGTH = 32


def escape_mathtext(text: object) -> str:
    """Escape the dollar signs in `text`, which matplotlib would parse as mathtext."""
    return str(text).replace("$", r"\$") if rcParams["text.parse_math"] else str(text)


def shorten_text(text: object, width: int = _MAX_LABEL_LENGTH) -> str:
    """Truncate `text` to `width` characters in the middle, since long names tend to differ at their ends."""
    line = " ".join(str(text).split())
    if len(line) <= width:
        return line
    if len(sides := line.split(" vs ")) == 2:  # The direction of a contrast must stay readable.
        widths = [max(width - 4 - len(other), (width - 4) // 2) for other in sides[::-1]]
        return " vs ".join(map(shorten_text, sides, widths, strict=True))
    return f"{line[: width // 2]}…{line[-((width - 1) // 2) :]}"


def shorten_labels(names: Iterable[object], width: int = _MAX_LABEL_LENGTH) -> list[str]:
    """Shorten and escape `names`, increasing `width` until distinct names have distinct labels."""
    lines = [" ".join(str(name).split()) for name in names]
    while len({shorten_text(line, width) for line in lines}) < len(set(lines)):
        width += 4
    return [escape_mathtext(shorten_text(line, width)) for line in lines]


def estimate_label_width(names: Iterable[object]) -> float:
    """Return the width in ems of the longest label for `names`."""
    return CHARACTER_WIDTH * max(map(len, shorten_labels(names)), default=0)


def wrap_text(text: object, width: int, max_lines: int = 2) -> str:
    """Wrap and escape `text`, truncating it to `max_lines` lines of `width` characters."""
    lines = textwrap.wrap(str(text), width, break_on_hyphens=False)
    if len(lines) > max_lines:
        lines[max_lines - 1 :] = [shorten_text(" ".join(lines[max_lines - 1 :]), width)]
    return escape_mathtext("\n".join(lines))
