"""The methods text of the samples and their preprocessing."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from rnacov._core.formatting import join_words, pluralize, pluralize_range
from rnacov._core.loading import get_feature_labels
from rnacov._core.storage.manifest import Slot, get_slot_value
from rnacov._core.storage.records import has_record, is_grouped, read_group_rows
from rnacov._core.storage.stored_analysis import StoredAnalysis
from rnacov._data_types.composition import MIN_SAMPLE_COUNT, Composition
from rnacov._data_types.counts import Counts
from rnacov._data_types.declaration import get_stored_data_type
from rnacov._data_types.log_expression import LogExpression

_MAX_LISTED_NAMES = 8
_NORMALIZATIONS = {
    "tmm": "Library sizes were normalized by the trimmed mean of M-values (TMM; Robinson and Oshlack 2010).",
    "tmmwsp": "Library sizes were normalized by the trimmed mean of M-values (Robinson and Oshlack 2010), "
    "with singleton pairing (TMMwsp).",
    "rle": "Library sizes were normalized by relative log expression (Anders and Huber 2010).",
    "upper_quartile": "The upper quartile of each sample's counts served as its library size.",
    "total": "Each sample's total count served as its library size.",
}
_LOG_NORMALIZATIONS = {
    "median": "shifted to equalize the medians of the samples",
    "quantile": "quantile normalized (Bolstad et al. 2003)",
}


def describe_data(stored: StoredAnalysis) -> Iterator[str]:
    yield from _describe_aggregation(stored)
    yield _describe_samples(stored)
    yield from _describe_missing_values_and_replicates(stored)
    params = stored.params
    noun = get_feature_labels(stored.adata, params).noun
    tested = pluralize_range(read_group_rows(stored.record, "groups", None)["n_genes"], noun)
    yield from _DESCRIBERS[type(get_stored_data_type(params))](params, tested)


def _describe_log_expression(params: Mapping[str, Any], tested: str) -> Iterator[str]:
    normalized = _LOG_NORMALIZATIONS.get(params["normalization"], "taken as normalized")
    yield f"The values, on a log scale, were {normalized}, and {tested} were analysed."


def _describe_counts(params: Mapping[str, Any], tested: str) -> Iterator[str]:
    if params.get("lengths"):
        yield "Counts were scaled to each gene's average length, from its length in each sample."
    if params["filter_genes"]:
        yield f"Weakly expressed genes were excluded by edgeR's rule (Chen et al. 2016), leaving {tested}."
    else:  # The caller may have filtered the table, so this gives no reason for the genes that it lacks.
        yield f"The test included the {tested} of the supplied table that had a nonzero count."
    yield _describe_library_sizes(params["normalization"])


def _describe_missing_values_and_replicates(stored: StoredAnalysis) -> Iterator[str]:
    if stored.params.get("missing") == "drop":
        yield "Any sample with a missing value in a variable of the given model was excluded."
    fitted = read_group_rows(stored.record, "groups", None)
    if "n_libraries" in fitted and (fitted["n_libraries"] < fitted["n_samples"]).any():
        libraries = pluralize_range(fitted["n_libraries"], "independent sample")
        operation = "expression and averaged" if stored.params.get("log_input") else "counts and summed"
        yield f"Technical replicates were detected from the {operation}, leaving {libraries}."
    for name in stored.params.get("candidate_blocks", ()):
        yield f"The candidate {name} identified repeated samples, and was therefore used as a block."
    terms = stored.record["terms"]
    if "n_filled" in terms and len(imputed := terms[terms["n_filled"] > 0]):
        descriptions = [
            f"{name} ({pluralize_range(n, 'missing value')})"
            for name, n in imputed.groupby("term", observed=True)["n_filled"]
        ]
        primary = stored.params["primary"]
        yield f"Values of {join_words(descriptions)} were imputed by linear prediction from {primary}."


def _describe_library_sizes(method: str) -> str:
    return _NORMALIZATIONS.get(method, f"Library sizes were given, in the column {method}.")


def _describe_composition(params: Mapping[str, Any], tested: str) -> Iterator[str]:
    min_samples = MIN_SAMPLE_COUNT if params["filter_genes"] else 1
    yield f"The {tested} that occurred in at least {pluralize(min_samples, 'sample')} were tested."
    if "reference_types" not in params:
        yield _describe_library_sizes(params["normalization"])
        return
    references = list(json.loads(params["reference_types"]).values())
    named = f" ({join_words(references[0], _MAX_LISTED_NAMES)})" if len(references) == 1 else ""
    yield (
        "Numbers of cells were taken relative to a reference: the smallest majority of the common cell types "
        f"whose response was most typical{named}."
    )


_DESCRIBERS = {
    Counts: _describe_counts,
    Composition: _describe_composition,
    LogExpression: _describe_log_expression,
}


def _describe_aggregation(stored: StoredAnalysis) -> Iterator[str]:
    if has_record(stored.adata, "pseudobulk", None):
        record = get_slot_value(stored.adata, Slot("uns", "pseudobulk"))
        sentence = (
            f"The counts of single cells were summed by {join_words([*record['sample'], *record['groupby']])}"
        )
        if record["min_cells"] > 1:
            sentence += f", and sums of fewer than {record['min_cells']} cells were excluded"
        yield f"{sentence}."
    if has_record(stored.adata, "cell_counts", None):
        record = get_slot_value(stored.adata, Slot("uns", "cell_counts"))
        yield f"Cells were counted by {join_words([*record['sample'], *record['groupby']])}."
    if has_record(stored.adata, "sum_replicates", None):
        columns = join_words(list(get_slot_value(stored.adata, Slot("uns", "sum_replicates"))["by"]))
        operation = "averaged" if stored.params.get("log_input") else "summed"
        yield f"Technical replicates were {operation} by {columns}."
    if has_record(stored.adata, "log_ratios", None):
        yield "The variables were log ratios of pairs of genes."


def _describe_samples(stored: StoredAnalysis) -> str:
    fitted = read_group_rows(stored.record, "groups", None)
    samples = pluralize_range(fitted["n_samples"], "sample")
    if not is_grouped(stored.record):
        return f"The analysis had {samples}."
    n_skipped = len(stored.record["groups"]) - len(fitted)
    skipped = f"; {n_skipped} more could not be fitted" if n_skipped else ""
    return (
        f"Each level of {stored.params['groupby']} was analysed separately "
        f"({pluralize(len(fitted), 'group')} of {samples}{skipped})."
    )
