import os
from collections.abc import Iterator

import matplotlib.pyplot as plt
from anndata import AnnData
from jinja2 import Environment, PackageLoader, StrictUndefined

from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.formatting import pluralize
from rnacov._core.log import logger
from rnacov._core.references import find_cited_references
from rnacov._core.storage.gene_labels import find_symbol_column, get_gene_labels
from rnacov._core.storage.records import has_record
from rnacov._core.validation import check_flag
from rnacov._data_types.declaration import get_stored_data_type
from rnacov._report.analysis import ReportAnalysis, ReportRequest, collect_unless_stale
from rnacov._report.blocks import Block, BulletList, Section, Text
from rnacov._report.diagnostics import ReportDiagnostics
from rnacov._report.explorer import make_explorer_blocks
from rnacov._report.file import validate_output_path, write_atomically
from rnacov._report.findings import make_finding_blocks
from rnacov._report.libraries import read_libraries
from rnacov._report.model import make_model_blocks
from rnacov._report.other_analyses import describe_other_keys, make_composition_blocks, make_other_sections
from rnacov._report.samples import make_sample_blocks
from rnacov._version import __version__
from rnacov.get._methods import build_methods_paragraph
from rnacov.pl._stored_tests import Cutoff


@add_parameter_docs
def report(
    adata: AnnData,
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
    level: float = 0.05,
    sample_values: bool = False,
    gene_symbols: str | None = None,
    key: str | None = None,
) -> None:
    """Write all stored results to one self-contained HTML file.

    The page opens with a verdict for each comparison and every stored diagnostic. Then come the linked
    plots and table of each comparison, any other stored results, the sample checks, the model and the
    methods. The page loads no external resource, and no analysis is rerun to make it.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.analyze` or any other function of `tl` that the report shows. It may have been
        saved and read again. A stale result other than the tests is omitted, with a warning.
    path
        The file to write. An existing report is replaced atomically and keeps its mode. A read-only
        file raises `InputError`.
    title
        The heading of the page. By default it names what was tested.
    level
        A discovery has an `adj_p_value` of at most this.
    sample_values
        Embeds every tested gene's log expression in every sample, which the page then plots, also as heat
        maps. By default it has each level's mean and standard deviation, which for a level of one or two
        samples determine their values.
    {gene_symbols, key}

    Returns
    -------
    Nothing, and `adata` is not changed.

    Examples
    --------
    >>> adata = rc.datasets.simulated(n_genes=300)
    >>> rc.tl.differential_expression(adata, "condition", covariates=["batch", "rin"])
    >>> rc.report(adata, "report.html", title="Treated against control")
    """
    file = validate_output_path(path)
    check_flag("sample_values", sample_values)
    paragraph = build_methods_paragraph(adata, key)  # It raises if nothing is stored, or the tests are stale.
    get_gene_labels(adata, gene_symbols)
    request = ReportRequest(adata, key, find_symbol_column(adata, gene_symbols), Cutoff(level), sample_values)
    analysis = ReportAnalysis(request) if has_record(adata, "de", key) else None
    diagnostics = ReportDiagnostics(request, analysis)
    # The page has a light background, whatever the caller's matplotlib style.
    with plt.ioff(), plt.style.context("default"):
        sections = [
            *_make_sections(request, analysis, diagnostics),
            Section("methods", "Methods", _make_methods_blocks(request, paragraph)),
        ]
    page = _render_page(
        title=_format_default_title(analysis) if title is None else str(title),
        subtitle=f"{pluralize(adata.n_obs, 'sample')} · report written by rnacov {__version__}",
        warnings=pluralize(diagnostics.warning_count, "warning") if diagnostics.warning_count else "",
        sections=sections,
        libraries=read_libraries(),
    )
    write_atomically(file, page)
    logger.info(f"Wrote {os.fspath(path)} ({file.stat().st_size / 1e6:.1f} MB)")


def _make_sections(
    request: ReportRequest, analysis: ReportAnalysis | None, diagnostics: ReportDiagnostics
) -> Iterator[Section]:
    if analysis is not None:
        yield Section("findings", "What was found", list(make_finding_blocks(analysis, diagnostics)))
    yield Section("diagnostics", "Diagnostics", list(diagnostics.make_blocks()))
    if analysis is not None:
        yield Section("results", "Results", list(make_explorer_blocks(analysis, diagnostics)))
        if not get_stored_data_type(analysis.stored.params).is_expression:
            blocks = collect_unless_stale("the proportions", make_composition_blocks(request))
            yield Section("proportions", "Proportions", blocks)
    yield from make_other_sections(request)
    if has_record(request.adata, "sample_qc", request.key):
        blocks = collect_unless_stale("the sample checks", make_sample_blocks(request))
        yield Section("samples", "Sample checks", blocks)
    if analysis is not None:
        yield Section("model", "The model", list(make_model_blocks(analysis)))


def _make_methods_blocks(request: ReportRequest, paragraph: str) -> list[Block]:
    return [Text(paragraph), BulletList(find_cited_references(paragraph)), *describe_other_keys(request)]


def _format_default_title(analysis: ReportAnalysis | None) -> str:
    if analysis is None:
        return "Checks of the study"
    params = analysis.stored.params
    kind = "Cell type abundance" if params.get("composition") else "Differential expression"
    return f"{kind} by {params['primary']}"


def _render_page(**contents: object) -> str:
    environment = Environment(
        loader=PackageLoader("rnacov._report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["class_name"] = lambda block: type(block).__name__
    return environment.get_template("page.html").render(contents)
