"""A study whose names contain markup and formulas, and a parser for its report."""

import warnings
from functools import cache
from html.parser import HTMLParser

from analysis_cases import make_tissue_study

import rnacov as rc

NAMES = ["=x", "</script><b>", "007", '+1,"a"', "@SUM(A1)", "-2", "SEPT2", "µ & é", "<!--", "{{ 7 }}", "NA"]
MARKUP = '<img src=x onerror="alert(1)">'


@cache
def get_special_character_study():
    """Return a cached study of three tissues, one of them skipped, with a symbol for most genes."""
    adata = make_tissue_study(n_genes=150)
    adata = adata[(adata.obs["tissue"] != "lung") | (adata.obs["condition"] == "control")].copy()
    adata.obs["tissue"] = adata.obs["tissue"].cat.rename_categories({"gut": MARKUP})
    by_depth = adata.var_names[(-adata.X.sum(axis=0)).argsort()]
    renamed = dict(zip(by_depth, NAMES, strict=False))
    adata.var_names = [renamed.get(name, name) for name in adata.var_names]
    adata.var["symbol"] = [None if row % 5 == 0 else f"S{row // 2}" for row in range(adata.n_vars)]
    with warnings.catch_warnings(action="ignore"):
        rc.tl.differential_expression(adata, "condition", covariates="rin", groupby="tissue", n_jobs=1)
    return adata


class Page(HTMLParser):
    """The tags of a report, and the text that a reader sees in each section."""

    def __init__(self, path):
        super().__init__()
        self.tags = []
        self.sections = {"": ""}
        self._section = ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "section":
            self._section = dict(attributes)["id"]
            self.sections[self._section] = ""

    def handle_data(self, data):
        if data.strip() and self.cdata_elem not in ("script", "style"):
            self.sections[self._section] += f"{data.strip()} "
