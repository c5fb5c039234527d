"""The section on the sample checks."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from rnacov import get
from rnacov._analyses.sample_qc.schema import SAMPLES
from rnacov._core.formatting import pluralize
from rnacov._core.storage.records import read_record, select_groups
from rnacov._report.analysis import MAX_STATIC_FIGURES, ReportRequest, wrap_group
from rnacov._report.blocks import Block, DataTable, Details, Gallery, Image, Scatter, Table, Text
from rnacov._report.columns import describe_columns
from rnacov._report.packing import pack_values
from rnacov.pl._samples import SampleQcPlots
from rnacov.pl._style import BLUE

# Further flagged samples appear only in the table of all samples.
_MAX_LISTED_SAMPLES = 50
_COLUMNS = "group", "flag", "total_counts", "n_genes", "distance", "correlation", "leverage", "expressed_sex"
_SCATTERS = {
    "Principal components": ("pc1", "pc2"),
    "Depth": ("total_counts", "n_genes"),
    "Cells and reads": ("n_cells", "total_counts"),
    "Outliers": ("correlation", "distance"),
}


def make_sample_blocks(request: ReportRequest) -> Iterator[Block]:
    checks = get.sample_qc(request.adata, key=request.key)
    checks = checks.filter(_COLUMNS).dropna(axis=1, how="all")
    if (checks.get("expressed_sex", pd.Series()) == "").all():
        checks = checks.drop(columns="expressed_sex", errors="ignore")
    checks = checks.rename_axis("sample").reset_index()
    descriptions = describe_columns(
        SAMPLES, flag="Why it is flagged.", n_genes="The number of features detected."
    )
    flagged = checks[checks["flag"] != ""]
    if flagged.empty:
        yield Text(f"None of the {pluralize(len(checks), 'sample')} is flagged.")
    else:
        yield Text(
            f"The checks flagged {len(flagged):,} of the {pluralize(len(checks), 'sample')}. A flag is a "
            "reason to check the lab records. No sample was dropped or relabelled because of it."
        )
        listed = flagged[:_MAX_LISTED_SAMPLES].filter(["sample", "group", "flag"])
        yield Table.from_frame(listed, descriptions)
    if len(flagged) > _MAX_LISTED_SAMPLES:
        yield Text(
            f"The other {len(flagged) - _MAX_LISTED_SAMPLES:,} are in the table of every sample, below."
        )
    groups = select_groups(read_record(request.adata, "sample_qc", request.key), None)
    caption = "Each point is a sample, and a cross is a flagged one. Point at one for its name."
    for group in groups:
        plots = SampleQcPlots(request.adata, group or None, request.key)
        figures: list[Image | Scatter] = list(_make_scatters(plots))
        if len(groups) <= MAX_STATIC_FIGURES:
            figures += Gallery.from_panels([plots.make_correlation_panel()], "").figures
        yield from wrap_group(group, [Gallery(figures, caption)])
    all_samples = checks.assign(flagged=checks["flag"] != "")
    table = DataTable.from_frame("samples", all_samples, descriptions, menus=["flagged"], hidden=["flagged"])
    yield Details("Every sample", [table])


def _make_scatters(plots: SampleQcPlots) -> Iterator[Scatter]:
    table = plots.table
    levels, colors, codes = (
        plots.axis.bin_samples() if plots.axis else ([""], [BLUE], np.zeros(len(table), int))
    )
    labels = {
        "pc1": f"PC1 ({plots.statistics['pc1_share']:.0%} of the variance)",
        "pc2": f"PC2 ({plots.statistics['pc2_share']:.0%})",
        "total_counts": plots.data_type.count_noun.capitalize(),
        "n_genes": f"{plots.labels.noun.capitalize()}s detected",
        "n_cells": "Cells",
        "correlation": "Correlation with its level",
        "distance": "Distance from the model",
    }
    samples = {"names": list(table.index), "flags": list(table["flag"]), "codes": codes.tolist()}
    for title, (x, y) in _SCATTERS.items():
        if x in table and table[[x, y]].notna().all(axis=1).any():
            axes = {"x": pack_values(table[x]), "y": pack_values(table[y]), "labels": [labels[x], labels[y]]}
            yield Scatter({"title": title, "levels": levels, "colors": colors, **samples, **axes})
