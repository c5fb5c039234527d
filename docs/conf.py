"""Sphinx settings. The build runs the tutorials, and fetches nothing but the data of the RFI tutorial."""

import os
from importlib.metadata import version as installed_version
from pathlib import Path

from rnacov._core.references import load_references

project = "rnacov"
author = "The rnacov developers"
release = installed_version("rnacov")

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "jupyter_execute", "**/.ipynb_checkpoints"]
templates_path = ["_templates"]
default_role = "literal"
html_theme = "furo"
html_title = f"rnacov {release}"
html_show_copyright = False

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

autodoc_typehints = "none"
autosummary_ignore_module_all = False
napoleon_google_docstring = False
# A Returns section lists slots and columns, which napoleon would otherwise take for types.
napoleon_custom_sections = ["Returns"]

nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_timeout = 900
nb_execution_raise_on_error = True
nb_execution_show_tb = True
nb_merge_streams = True


def can_load_rfi():
    cache = os.environ.get("RNACOV_DATA_DIR")
    return os.environ.get("RNACOV_OFFLINE") != "1" or bool(cache and Path(cache, "counts.rda").exists())


nb_execution_excludepatterns = [] if can_load_rfi() else ["rfi.ipynb"]


def append_references(app, docname, source):
    """Append the package's bibliography to the page `references`."""
    if docname == "references":
        for topic, references in load_references().items():
            source[0] += f"\n## {topic}\n\n" + "".join(f"- {entry}\n" for entry in references.values())


def setup(app):
    app.connect("source-read", append_references)
