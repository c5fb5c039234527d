"""Sensitivity and false positive rates of the sample checks.

Subsets of public studies are checked unmodified, with one pair of labels swapped, and with one sample
replaced by a copy or a technical replicate of another. Then every public study is screened for technical
replicates.
"""

import numpy as np
import pandas as pd
from command import build_parser, suppress_diagnostics
from studies import read_cells, read_study

import rnacov as rc

PRIMARIES = {"schurch_yeast": "strain", "tcga_kidney": "tissue", "bottomly": "strain"}
SIZES = (3, 6, 10, 20)
# In the full study, the samples of p35 appear swapped, and the tumour of p3 resembles normal tissue.
SUSPECT_PATIENTS = ["p35", "p3"]
COUNT_STUDIES = (
    "bottomly fission gilad_encode gtex_brain kuppe_heart_pseudobulk pasilla rfi schurch_yeast tb_hiv"
)
COUNT_STUDIES += " tcga_kidney zebrafish_abamectin zebrafish_ercc adams_cell_counts"
LOG_STUDIES = "brem_yeast rodwell_kidney variance_partition hedenfalk"
CELL_STUDIES = {
    "kang_ifnb": ("sample_id", "cell_type"),
    "kang_ctrl_8donors": ("donor", "cell_type"),
    "pig_airway": ("pig", "celltype"),
    "zhao_glioblastoma": ("sample_id", None),
}


def run_sample_qc(adata, primary=None, **options):
    rc.tl.sample_qc(adata, primary, n_jobs=1, **options)
    return rc.get.sample_qc(adata)


def draw_subset(adata, primary, size, rng):
    """Draw `size` samples from each level of `primary`, ordered by level."""
    levels = adata.obs.groupby(primary, observed=True).indices.values()
    return adata[np.concatenate([rng.choice(rows, size, replace=False) for rows in levels])].copy()


def score_subset(adata, primary, size, rng):
    clean = draw_subset(adata, primary, size, rng)
    table = run_sample_qc(clean, primary)
    flags = {"clean: label": table["mislabelled"].any(), "clean: duplicate": table["duplicate"].any()}
    flags["clean: outlier"] = table["outlier"].any()

    swapped = clean.copy()
    swapped.X[[0, -1]] = swapped.X[[-1, 0]]
    flags["swap flagged"] = run_sample_qc(swapped, primary)["mislabelled"].iloc[[0, -1]].all()

    copied = clean.copy()
    copied.X[1] = copied.X[0]
    flags["copy flagged"] = run_sample_qc(copied, primary)["duplicate"].iloc[:2].all()

    split = clean.copy()
    split.X[1] = rng.binomial(split.X[0], 0.4)
    split.X[0] -= split.X[1]
    flags["technical replicates flagged"] = run_sample_qc(split, primary)["duplicate"].iloc[:2].all()
    return flags


def score_injected_faults(studies, repeats, rng):
    rows = []
    for name, (adata, primary) in studies.items():
        for size in (size for size in SIZES if size <= adata.obs[primary].value_counts().min()):
            runs = pd.DataFrame([score_subset(adata, primary, size, rng) for _ in range(repeats)])
            rows.append({"study": name, "size": f"{size} v {size}", **runs.sum()})
    return pd.DataFrame(rows)


def score_random_groups(studies, repeats, rng):
    """Count the runs that flag a label when the labels are random, so that every flag is false."""
    rows = []
    for name, adata in studies.items():
        row = {"study": name}
        for size in 3, 6, 10:
            parts = (adata[rng.choice(adata.n_obs, 2 * size, replace=False)].copy() for _ in range(repeats))
            row[f"{size} v {size}"] = sum(_flags_random_label(part) for part in parts)
        rows.append(row)
    return pd.DataFrame(rows)


def _flags_random_label(adata):
    adata.obs["random_group"] = np.resize(["a", "b"], adata.n_obs)
    return run_sample_qc(adata, "random_group")["mislabelled"].any()


def generate_independent_studies(data, rng):
    """Yield the name, data and options of studies that have no technical replicates."""
    for name in COUNT_STUDIES.split():
        adata = read_study(data, name)
        adata.uns["cell_counts"] = name == "adams_cell_counts"
        yield name, adata, {}
        for n_genes in 12, 30, 100:
            expressed = np.flatnonzero(np.median(adata.X, axis=0) > 0)
            genes = rng.choice(expressed, min(n_genes, len(expressed)), replace=False)
            yield f"{name}, {n_genes} genes", adata[:, genes].copy(), {"filter_genes": False}
    for name in LOG_STUDIES.split():
        adata = read_study(data, name)
        adata.X = np.log2(adata.X) if name == "hedenfalk" else adata.X
        yield name, adata, {"log_input": True}
    yeast = read_study(data, "schurch_yeast")
    for proportion in 0.3, 0.1, 0.05, 0.03, 0.01, 0.001:
        thinned = yeast.copy()
        thinned.X = rng.binomial(yeast.X, proportion)
        yield f"schurch_yeast, {proportion:.1%} of the reads", thinned, {}
    yield "datasets.simulated", rc.datasets.simulated(), {}
    for name, (sample, cell_type) in (
        CELL_STUDIES | {"datasets.simulated_cells": ("donor", "cell_type")}
    ).items():
        cells = read_cells(data, name) if name in CELL_STUDIES else rc.datasets.simulated_cells()
        bulk = rc.pp.pseudobulk(cells, sample, groupby=cell_type)
        yield name, bulk, {}
        if cell_type is not None:
            yield f"{name}, by cell type", bulk, {"groupby": cell_type}
            cells = cells[cells.obs[cell_type] == cells.obs[cell_type].mode()[0]]
        yield f"{name}, partitioned cells", rc.sim.deal_cells(cells, sample, samples_per_donor=3), {}


def count_false_duplicates(data, rng):
    rows = []
    for name, adata, options in generate_independent_studies(data, rng):
        try:
            table = run_sample_qc(adata, normalization="total", **options)
        except rc.DesignError:  # Some sample has no read in so few genes.
            continue
        rows.append({"study": name, "samples": len(table), "duplicates": table["duplicate"].sum()})
    return pd.DataFrame(rows)


@suppress_diagnostics()
def main():
    arguments = build_parser(__doc__, repeats=50).parse_args()
    rng = np.random.default_rng(arguments.seed)
    yeast, kidney, mice = (read_study(arguments.data, name) for name in PRIMARIES)

    is_flagged = run_sample_qc(yeast, "strain")["flag"] != ""
    is_excluded = yeast.obs["excluded"]
    print(f"Yeast: {is_flagged[is_excluded].sum()} of the {is_excluded.sum()} excluded samples are flagged,")
    print(f"and {is_flagged[~is_excluded].sum()} of the other {(~is_excluded).sum()}.\n")
    print(run_sample_qc(kidney, "tissue").query("mislabelled")["flag"].to_string(), "\n")

    clean_kidney = kidney[~kidney.obs["patient"].isin(SUSPECT_PATIENTS)]
    studies = {
        "yeast": (yeast[~is_excluded], "strain"),
        "kidney": (clean_kidney, "tissue"),
        "kidney, all patients": (kidney, "tissue"),
        "Bottomly": (mice, "strain"),
    }
    print(f"Runs of {arguments.repeats}:")
    print(score_injected_faults(studies, arguments.repeats, rng).to_string(index=False), "\n")
    homogeneous = {
        "yeast, wild type": yeast[~is_excluded & (yeast.obs["strain"] == "WT")],
        "kidney, tumours": clean_kidney[clean_kidney.obs["tissue"] == "Tumor"],
        "rfi": read_study(arguments.data, "rfi"),
    }
    print("Runs with a flagged label, in random groups:")
    print(score_random_groups(homogeneous, arguments.repeats, rng).to_string(index=False), "\n")
    libraries = count_false_duplicates(arguments.data, rng)
    print(f"Flagged as duplicates, of {libraries['samples'].sum():,} samples in {len(libraries)} studies:")
    print(libraries.query("duplicates > 0").to_string(index=False))


if __name__ == "__main__":
    main()
