"""The bibliography in `references.toml`, from which `get.methods` and the manual take their references."""

import re
import tomllib
from importlib.resources import files


def load_references() -> dict[str, dict[str, str]]:
    """Return the references in Markdown, by topic and then by citation."""
    return tomllib.loads(files("rnacov._core").joinpath("references.toml").read_text("utf-8"))


def find_cited_references(paragraph: str) -> list[str]:
    """Return the references that `paragraph` cites, as plain text in alphabetical order."""
    entries = sorted(entry for topic in load_references().values() for entry in topic.items())
    return [re.sub("[*<>]", "", reference) for citation, reference in entries if citation in paragraph]
