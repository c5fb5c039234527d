"""Diagnostics as data. A step returns a code with its values, and one table of templates renders it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from string import Formatter
from typing import Any, Literal, NamedTuple

from rnacov._core.formatting import format_names, join_words, pluralize

type Severity = Literal["info", "warning"]


class Diagnostic(NamedTuple):
    """A finding of a step. `contrast` is empty if it concerns the whole group."""

    code: str
    values: Mapping[str, Any]
    contrast: str = ""


class Message(NamedTuple):
    """A rendered diagnostic, as `get.diagnostics` lists it. `group` is empty without `groupby`."""

    code: str
    severity: Severity
    group: str
    contrast: str
    message: str

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.group, self.contrast, self.message]))


@dataclass(frozen=True)
class Template:
    """The severity and the format string of one code. Call it with the values to create a `Diagnostic`."""

    code: str
    severity: Severity
    format_string: str

    def __call__(self, *, contrast: str = "", **values: Any) -> Diagnostic:
        return Diagnostic(self.code, values, contrast)


TEMPLATES: dict[str, Template] = {}


def define_diagnostic(code: str, severity: Severity, format_string: str) -> Template:
    """Add a template to `TEMPLATES`, and return it.

    `format_string` follows `str.format`. The field `{feature}` is "gene" or "cell type", and there are three
    more format specifications: `{terms:names}` quotes a list, `{terms:words}` joins one with "and", and
    `{count:#sample}` or `{count:#feature}` gives a number with its noun in the singular or the plural.
    """
    template = Template(code, severity, format_string)
    if TEMPLATES.setdefault(code, template) != template:
        raise ValueError(f"The diagnostic code {code!r} is already defined.")
    return template


def render_diagnostics(diagnostics: Iterable[Diagnostic], feature: str, group: str = "") -> list[Message]:
    """Render the `diagnostics` of one `group`, with `feature` as the noun for a column of the matrix."""
    formatter = _MessageFormatter(feature)
    messages = []
    for code, values, contrast in diagnostics:
        template = TEMPLATES[code]
        message = formatter.format(template.format_string, feature=feature, **values)
        messages.append(Message(code, template.severity, group, contrast, message))
    return messages


@dataclass
class _MessageFormatter(Formatter):
    feature: str

    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec.startswith("#"):
            return pluralize(value, format_spec[1:].replace("feature", self.feature))
        if format_spec == "names":
            return format_names(value, 20)
        return join_words(value, 20) if format_spec == "words" else format(value, format_spec)
