"""Formatting of numbers and lists for use in a sentence."""

from collections.abc import Iterable


def pluralize(count: float, noun: str) -> str:
    """Return `count` with `noun`, as in "1 gene" or "2,000 genes"."""
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def format_percent(proportion: float) -> str:
    return f"{100 * proportion:g}%"


def join_words(items: Iterable[object], limit: int | None = None) -> str:
    """Return "a, b and c" or, with more than `limit` items, "a, b and 3 more"."""
    words = [str(item) for item in items]
    if limit is not None and len(words) > limit:
        words[limit:] = [f"{len(words) - limit:,} more"]
    return " and ".join([", ".join(words[:-1]), words[-1]]) if len(words) > 1 else "".join(words)


def format_names(names: Iterable[object], limit: int = 8) -> str:
    """Quote `names` as a comma-separated list, truncated to `limit` of them."""
    quoted = [repr(str(name)) for name in names]
    return join_words(quoted, limit) if len(quoted) > limit else ", ".join(quoted)


def format_range(numbers: Iterable[float]) -> str:
    """Return "3", or "2 to 5" if the `numbers` differ."""
    ordered = sorted(numbers)
    return " to ".join(dict.fromkeys([f"{ordered[0]:,.0f}", f"{ordered[-1]:,.0f}"]))


def pluralize_range(numbers: Iterable[float], noun: str) -> str:
    formatted = format_range(numbers)
    return f"{formatted} {noun}{'' if formatted == '1' else 's'}"
