"""Readers of the public data sets, and the settings of the covariate selection paper."""

from itertools import combinations

import anndata as ad
import numpy as np
import pandas as pd

PAPER_VOOM = {"normalization": "upper_quartile", "span": 0.5, "filter_genes": False}
PUBLISHED = ("sva0", "fsr_sva", "svaall_fsr")
BASELINES = ("oracle", "unadjusted", "all_covariates")
# Every strategy gets the paper's genes and library sizes, so that their ROC curves can be compared.
AS_IN_PAPER = {name: PAPER_VOOM | {"n_replicates": 100} for name in (*PUBLISHED, "fsr", *BASELINES)}
AS_IN_PAPER |= {"joint": PAPER_VOOM, "all_defaults": {"strategy": "joint"}}

BLOOD_COUNTS = ["Baso", "Eosi", "Lymp", "Mono", "Neut"]
RFI_CANDIDATES = ["Diet", "RFI", "Block", "Order", "RINa", "RINb", "Conca", "Concb", *BLOOD_COUNTS]
ZEBRAFISH_CANDIDATES = ["Batch", "RIN"]


def read_cells(data, name):
    return ad.read_h5ad(_get_study_directory(data, name) / "cells.h5ad")


def read_study(data, name, *, factors=()):
    """Read `counts.csv.gz` or `expression.csv.gz`, `samples.csv` and the optional `genes.csv.gz`."""
    directory = _get_study_directory(data, name)
    matrix = next(
        path for kind in ("counts", "expression") if (path := directory / f"{kind}.csv.gz").exists()
    )
    values = pd.read_csv(matrix, index_col=0).T
    obs = pd.read_csv(directory / "samples.csv", index_col=0).loc[values.index]
    genes = directory / "genes.csv.gz"
    var = pd.read_csv(genes, index_col=0).loc[values.columns] if genes.exists() else None
    return ad.AnnData(values, obs=obs.astype(dict.fromkeys(factors, "category")), var=var)


def read_hedenfalk(data):
    """Read the log2 ratios of the 3,170 genes that Leek and Storey (2007) analyse."""
    adata = read_study(data, "hedenfalk")
    adata = adata[:, adata.var["in_3170"]].copy()
    adata.X = np.log2(adata.X)
    return adata


def list_balanced_splits(donors):
    """Return one half of each balanced split of `donors`, omitting complements, which give the same test."""
    first, *others = unique = sorted(set(donors))
    return [(first, *rest) for rest in combinations(others, len(unique) // 2 - 1)]


def _get_study_directory(data, name):
    directory = data / name
    if not directory.is_dir():
        raise SystemExit(f"{directory} does not exist. Pass the data directory as the first argument.")
    return directory
