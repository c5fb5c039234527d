"""A section for each stored result other than the tests and the sample checks."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

import pandas as pd

from rnacov import get, pl
from rnacov._analyses.association_scan.schema import BEST_MARKER
from rnacov._analyses.batch_genes.schema import SCORES as BATCH_SCORES
from rnacov._analyses.covariate_association.schema import TERMS
from rnacov._analyses.gene_sets.schema import SETS
from rnacov._analyses.ruv_genes.schema import SCORES as RUV_SCORES
from rnacov._analyses.sensitivity.schema import MODELS
from rnacov._analyses.shared_effects.schema import OVERALL
from rnacov._core.formatting import join_words, pluralize
from rnacov._core.loading import get_feature_labels
from rnacov._core.storage.keys import list_analysis_keys, list_stored_keys
from rnacov._core.storage.records import read_record
from rnacov._report.analysis import (
    MAX_STATIC_FIGURES,
    ReportRequest,
    collect_unless_stale,
    make_images_by_group,
)
from rnacov._report.blocks import Block, DataTable, Image, Section, Text
from rnacov._report.columns import describe_columns
from rnacov._report.packing import pack_column

_MAX_NAMES = 5
# A scan may keep millions of pairs.
_MAX_PAIRS = 50_000


def make_other_sections(request: ReportRequest) -> Iterator[Section]:
    for name, (title, make_blocks) in _SECTIONS.items():
        for index, key in enumerate(list_analysis_keys(request.adata, name, request.key)):
            blocks = collect_unless_stale(f"the result of tl.{name}", make_blocks(replace(request, key=key)))
            anchor = name.replace("_", "-") + (f"-{index}" if index else "")
            yield Section(anchor, title if key == request.key else f"{title}: {key}", blocks)


def make_composition_blocks(request: ReportRequest) -> Iterator[Block]:
    caption = (
        "The proportions as counted. The tests are relative to the reference cell types, so a type's "
        "proportion can rise although its fold change is negative."
    )
    yield from make_images_by_group(request, "de", pl.composition, caption)


def describe_other_keys(request: ReportRequest) -> Iterator[Block]:
    """Name the keys of the stored results that the report does not show."""
    others = [
        f"key={key!r}"
        for name in ("de", "sample_qc", *_SECTIONS)
        for key in list_stored_keys(request.adata, name)
        if key not in list_analysis_keys(request.adata, name, request.key)
    ]
    if others:
        keys = join_words(dict.fromkeys(others))
        yield Text(f"The data also hold results that this report does not show, under {keys}.", "aside")


def _describe_shared_effects(request: ReportRequest) -> Iterator[Block]:
    pooled = request.read_table(get.shared_effects)
    level = request.cutoff.level
    noun = _get_noun(request, "de")
    for contrast, rows in islice(pooled.groupby("contrast", sort=False), MAX_STATIC_FIGURES):
        n_pooled = (rows["adj_p_value"] <= level).sum()
        n_differing = (rows["heterogeneity_adj_p_value"] <= level).sum()
        yield Text(
            f"For {contrast}, the pooled effect is significant in {pluralize(n_pooled, noun)}. "
            f"The groups differ significantly from each other in {pluralize(n_differing, noun)}."
        )
    yield Text(
        "One group with a strong effect can make the pooled effect significant. Only the test of "
        "heterogeneity shows that an effect is specific to some groups.",
        "aside",
    )
    for contrast in pooled["contrast"].unique()[:MAX_STATIC_FIGURES]:
        plot = pl.shared_effects(
            request.adata, level=level, contrast=contrast, gene_symbols=request.gene_symbols, key=request.key
        )
        caption = (
            f"Each group's log2 fold change, in the top shared and specific {noun}s. A bold frame marks "
            "the group that differs most significantly from the others."
        )
        yield Image.from_plot(plot, caption)
    yield DataTable.from_frame(
        "shared_effects", pooled, describe_columns(OVERALL), noun=noun, hidden=["se", "heterogeneity_p_value"]
    )


def _describe_gene_sets(request: ReportRequest) -> Iterator[Block]:
    sets = get.gene_sets(request.adata, key=request.key).sort_values("p_value", kind="stable")
    level = request.cutoff.level
    sets["discovery"] = sets["adj_p_value"] <= level
    significant = sets["gene_set"][sets["discovery"]].unique()
    tested = pluralize(sets["gene_set"].nunique(), "tested set")
    text = f"Of {tested}, {len(significant) or 'none'} changed significantly"
    text += " in at least one comparison." if sets["gene_set"].duplicated().any() else "."
    if len(significant):
        text += f" The evidence is strongest for {join_words(significant[:_MAX_NAMES])}."
    yield Text(text)
    caption = "The sets with the smallest p-values. The coloured ones are discoveries."
    record = read_record(request.adata, "gene_sets", request.key)
    hidden = ["discovery", "gene_correlation", "stat"]
    descriptions = describe_columns(SETS)
    table = DataTable.from_frame(
        "gene_sets", sets, descriptions, menus=["direction", "discovery"], hidden=hidden
    )
    if "members" in record:
        table.data["members"] = _pack_members(record["members"], request.adata.var_names)
        yield Text(
            "Click a set to see its genes, ranked, in the plots and the table of its comparison.", "aside"
        )
    else:
        yield Text("Run rc.tl.gene_sets again to store the members of each set.", "aside")
    yield table
    if sets["contrast"].nunique() <= MAX_STATIC_FIGURES:
        yield from make_images_by_group(request, "gene_sets", pl.gene_sets, caption, level=level)


def _pack_members(members: pd.DataFrame, names: pd.Index) -> dict[str, object]:
    """Return the set, the index in `names` and the weight of each member."""
    genes = pd.DataFrame({"variable": names, "gene": range(len(names))})
    rows = members.astype({"variable": str}).merge(genes.astype({"variable": str}))
    return {name: pack_column(rows[name]) for name in ("gene_set", "gene", "weight")}


def _describe_sensitivity(request: ReportRequest) -> Iterator[Block]:
    models = get.sensitivity(request.adata, key=request.key)
    yield Text(
        "The tests were repeated in models that each differ from the final one in one way. A discovery that "
        "most of them share does not depend on one choice."
    )
    yield from make_images_by_group(request, "sensitivity", pl.sensitivity, "The discoveries of each model.")
    yield DataTable.from_frame("sensitivity", models, describe_columns(MODELS), menus=["change"])


def _describe_covariate_association(request: ReportRequest) -> Iterator[Block]:
    name = "covariate_association"
    noun = _get_noun(request, name)
    terms = get.covariate_association(request.adata, "terms", key=request.key)
    yield Text("These figures show which columns of obs are associated with the variation between samples.")
    component_caption = "The fraction of each principal component that a column explains by itself."
    gene_caption = f"The fraction of a {noun}'s variance that a column explains."
    if "median_component" in terms:
        yield from _describe_variance_components(terms, noun)
        component_caption += " The tests account for the blocks, so even a small fraction can be significant."
        gene_caption = f"Each {noun}'s variance, split by a mixed model. The residual is unexplained."
    yield from make_images_by_group(request, name, pl.covariate_association, component_caption)
    gene_caption += " A dot is the median, a bar spans the central 50% and a line the central 90%."
    yield from make_images_by_group(request, name, pl.variance_explained, gene_caption)
    yield DataTable.from_frame(name, terms, describe_columns(TERMS))


def _describe_variance_components(terms: pd.DataFrame, noun: str) -> Iterator[Block]:
    estimated = terms.dropna(subset="median_component").sort_values("median_component", ascending=False)
    if "group" not in estimated and len(estimated):
        fractions = [
            f"{row.median_component:.0%} for {row.term}" for row in estimated[:_MAX_NAMES].itertuples()
        ]
        yield Text(f"The median fraction of a {noun}'s variance is {join_words(fractions)}.")
    yield Text(
        "In the table, median_component is the fraction from the mixed model. Prefer it to median_marginal, "
        "which chance alone makes large for a column with many levels.",
        "aside",
    )


def _describe_batch_genes(request: ReportRequest) -> Iterator[Block]:
    batch = read_record(request.adata, "batch_genes", request.key)["params"]["batch"]
    noun = _get_noun(request, "batch_genes")
    yield Text(f"These {noun}s are associated with {batch}. They are ranked, not tested.")
    caption = "The components associated with the batch, the samples' scores, and the batch scores."
    yield from make_images_by_group(
        request, "batch_genes", pl.batch_genes, caption, gene_symbols=request.gene_symbols
    )
    yield DataTable.from_frame(
        "batch_genes", request.read_table(get.batch_genes), describe_columns(BATCH_SCORES), noun=noun
    )


def _describe_ruv_genes(request: ReportRequest) -> Iterator[Block]:
    outcome = read_record(request.adata, "ruv_genes", request.key)["params"]["outcome"]
    noun = _get_noun(request, "ruv_genes")
    yield Text(f"These {noun}s are associated with {outcome}, and little else. They are ranked, not tested.")
    yield DataTable.from_frame(
        "ruv_genes", request.read_table(get.ruv_genes), describe_columns(RUV_SCORES), noun=noun
    )


def _describe_association_scan(request: ReportRequest) -> Iterator[Block]:
    record = read_record(request.adata, "association_scan", request.key)
    pairs = request.read_table(get.association_scan).sort_values("p_value", kind="stable")[:_MAX_PAIRS]
    noun = _get_noun(request, "association_scan")
    n_pairs = record["groups"]["n_pairs"].sum()
    text = (
        f"Every {noun} was tested against the markers. This gave {pluralize(n_pairs, 'pair')} with a "
        f"p-value of at most {record['params']['p_threshold']:g}, which is not adjusted for multiple testing."
    )
    yield Text(text + (f" The table has the strongest {len(pairs):,}." if len(pairs) < n_pairs else ""))
    yield from make_images_by_group(request, "association_scan", pl.association_scan, "The pairs.")
    overrides = {"marker": "The marker.", "adj_p_value": "Adjusted for all the pairs that were tested."}
    yield DataTable.from_frame(
        "association_scan", pairs, describe_columns(BEST_MARKER, **overrides), noun=noun
    )


def _get_noun(request: ReportRequest, name: str) -> str:
    return get_feature_labels(request.adata, read_record(request.adata, name, request.key)["params"]).noun


# Maps the name of a record to the title of its section and the function that yields its blocks.
_SECTIONS: dict[str, tuple[str, Callable[[ReportRequest], Iterator[Block]]]] = {
    "shared_effects": ("Shared or specific effects", _describe_shared_effects),
    "gene_sets": ("Gene sets", _describe_gene_sets),
    "sensitivity": ("Sensitivity", _describe_sensitivity),
    "covariate_association": ("Sources of variation", _describe_covariate_association),
    "batch_genes": ("Batch genes", _describe_batch_genes),
    "ruv_genes": ("Genes free of unwanted variation", _describe_ruv_genes),
    "association_scan": ("Association scan", _describe_association_scan),
}
