from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from anndata import AnnData
from natsort import natsorted

from rnacov._analyses.association_scan import methods_text as association_scan
from rnacov._analyses.batch_genes import methods_text as batch_genes
from rnacov._analyses.covariate_association import methods_text as covariate_association
from rnacov._analyses.differential.methods_text import describe_log_scale_analyses, describe_model
from rnacov._analyses.gene_sets import methods_text as gene_sets
from rnacov._analyses.ruv_genes import methods_text as ruv_genes
from rnacov._analyses.sample_qc import methods_text as sample_qc
from rnacov._analyses.selection.methods_text import format_term_frequencies
from rnacov._analyses.sensitivity import methods_text as sensitivity
from rnacov._analyses.shared_effects import methods_text as shared_effects
from rnacov._analyses.strategies.methods_text import describe_adjustment
from rnacov._analyses.surrogates.methods_text import list_surrogate_methods
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import StaleResultError
from rnacov._core.formatting import join_words, pluralize_range
from rnacov._core.loading import get_feature_labels
from rnacov._core.references import find_cited_references
from rnacov._core.storage.keys import list_analysis_keys
from rnacov._core.storage.records import has_record, read_group_rows, read_record
from rnacov._core.storage.stored_analysis import StoredAnalysis
from rnacov.get._adjustment import GroupAdjustment, read_adjustments
from rnacov.get._data_methods import describe_data
from rnacov.get._sample_qc_tables import read_sample_table

# By record name, in paragraph order.
METHODS_TEXT_BY_RECORD = {
    "sample_qc": sample_qc.describe_methods,
    "shared_effects": shared_effects.describe_methods,
    "gene_sets": gene_sets.describe_methods,
    "sensitivity": sensitivity.describe_methods,
    "covariate_association": covariate_association.describe_methods,
    "batch_genes": batch_genes.describe_methods,
    "ruv_genes": ruv_genes.describe_methods,
    "association_scan": association_scan.describe_methods,
}


@add_parameter_docs
def methods(adata: AnnData, *, key: str | None = None) -> str:
    """Return a methods paragraph for a paper, and the references that it cites.

    It describes what is stored: the steps that led to the tests, their options, and the version of rnacov
    that ran them. It cannot know what you did before, such as aligning reads or removing samples.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.analyze` or :func:`rnacov.tl.differential_expression`. Other results under the
        same key get a sentence each, unless they are stale.
    {key}

    Returns
    -------
    The paragraph, an empty line, and then the references, one to a line.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.differential_expression(adata, "condition", covariates=["batch", "rin"])
    >>> print(rc.get.methods(adata))
    The data were analysed with rnacov ... a linear model of condition, adjusted for batch and rin, ...
    """
    paragraph = build_methods_paragraph(adata, key)
    return "\n".join([paragraph, "", *find_cited_references(paragraph)])


def build_methods_paragraph(adata: AnnData, key: str | None) -> str:
    further = list(_iter_current_records(adata, key))
    records = [record for _, record in further]
    sentences: list[str] = []
    if has_record(adata, "de", key) or not further:
        stored = StoredAnalysis(adata, key)
        groups = read_adjustments(stored)
        records += [
            stored.record,
            *(step for group in groups for step in (group.selection, group.sva) if step),
        ]
        sentences += describe_data(stored)
        sentences += describe_adjustment(stored, groups)
        sentences += _describe_final_model(stored, groups)
        sentences += describe_log_scale_analyses(stored.record, [name for name, _ in further])
    sentences += [METHODS_TEXT_BY_RECORD[name](record) for name, record in further]
    versions = join_words(natsorted({record["version"] for record in records}))
    software = (
        f"The data were analysed with rnacov {versions}, a Python package that implements the methods below."
    )
    return " ".join([software, *sentences])


def _describe_final_model(stored: StoredAnalysis, groups: Sequence[GroupAdjustment]) -> Iterator[str]:
    terms = format_term_frequencies([[*group.specified, *group.selected] for group in groups])
    if any(group.surrogates for group in groups):
        terms.append(pluralize_range([len(group.surrogates) for group in groups], "surrogate variable"))
    aligned = {group.group or "" for group in groups if "aligned" in list_surrogate_methods(stored, [group])}
    feature = get_feature_labels(stored.adata, stored.params).noun
    has_zeros = not stored.params.get("log_input") and any(
        _has_fitted_zeros(stored, group.group) for group in groups
    )
    return describe_model(stored.record, feature, terms, aligned, has_fitted_zeros=has_zeros)


def _has_fitted_zeros(stored: StoredAnalysis, group: str | None) -> bool:
    model_df = read_group_rows(stored.record, "groups", group)["residual_df"].item()
    table = next(iter(stored.read_test_tables(group).values()))
    return bool((table["residual_df"] < model_df).any())


def _iter_current_records(adata: AnnData, key: str | None) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Yield the further records under `key` that are not stale and derive from the current tests."""
    stored = StoredAnalysis(adata, key) if has_record(adata, "de", key) else None
    checksum = stored and stored.checksum
    for name in METHODS_TEXT_BY_RECORD:
        for record_key in list_analysis_keys(adata, name, key):
            with suppress(StaleResultError):
                record = read_record(adata, name, record_key)
                if name == "sample_qc" and stored:
                    read_sample_table(adata, None, record_key)  # Raises if the samples have changed.
                    if not stored.has_same_comparison(record):
                        continue
                if record.get("analysis", checksum) == checksum:
                    yield name, record
