"""The negative binomial engine, the default's choice of it, and shrunken fold changes.

    python benchmarks/calibration/count_model.py

agreement   Fold changes and discoveries on real studies, beside edgeR's.
thinning    Null discoveries after one arm of a random split of replicates is thinned, beside edgeR's.
simulated   The FDR on simulated counts, also with blocks and with a latent factor.
shrinkage   The error of raw and shrunken fold changes from 3 + 3 samples, against all other samples.

The first two need Rscript with edgeR 5. Exits with 1 if a target is missed.
"""

import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from command import build_parser, suppress_diagnostics
from report import FDR_LEVEL, Targets, compute_fdp, print_table
from studies import read_study

import rnacov as rc

PRIMARIES = {
    "rfi": "Line",
    "bottomly": "strain",
    "tb_hiv": "Disease",
    "schurch_yeast": "strain",
    "tcga_kidney": "tissue",
    "gtex_brain": "class",
}
# The default's rule was set on the other yeast strain, Snf2.
REPLICATES = {"schurch_yeast": "WT", "bottomly": "C57BL/6J", "tcga_kidney": "Non-Tumor"}
FRACTIONS = (0.0005, 0.005, 0.02, 0.1)
MAX_FDR = 0.06


def read_counts(data, name):
    """Return the counts and the groups of a study, without the samples that its authors excluded."""
    adata = read_study(data, name)
    is_kept = ~adata.obs.get("excluded", pd.Series(False, adata.obs_names)).to_numpy()
    return adata.X[is_kept].astype(int), adata.obs[PRIMARIES[name]].to_numpy(str)[is_kept]


def run_rnacov(
    counts, groups, function=rc.tl.differential_expression, *, donors=None, shrink=False, **options
):
    """Return the results, indexed by the gene's position."""
    adata = ad.AnnData(counts, pd.DataFrame({"group": groups}).rename(index=str))
    if donors is not None:
        adata.obs["donor"] = pd.Categorical(donors)
        options["block"] = "donor"
    function(adata, "group", reference=min(groups), duplicates="ignore", n_jobs=1, **options)
    results = rc.get.results(adata, shrink=shrink)
    return results.set_index(results["variable"].astype(int)).sort_index()


def run_edger(studies):
    """Return edgeR's table for each pair of counts and groups in `studies`."""
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory) / f"{index}.csv" for index in range(len(studies))]
        for path, (counts, groups) in zip(paths, studies, strict=True):
            np.savetxt(path, np.column_stack([groups != min(groups), counts]), "%d", ",")
        subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), *paths], check=True)
        return [pd.read_csv(path, index_col=0).rename(index=lambda row: row - 1) for path in paths]


def count_discoveries(adjusted):
    return int(np.sum(adjusted <= FDR_LEVEL))


def compare_with_edger(arguments, rng, targets):
    studies = [read_counts(arguments.data, name) for name in PRIMARIES]
    rows = []
    for name, study, expected in zip(PRIMARIES, studies, run_edger(studies), strict=True):
        results = run_rnacov(*study, engine="negative_binomial")
        correlation = results["log_fc"].corr(expected["logFC"])
        counts = count_discoveries(results["adj_p_value"]), count_discoveries(expected["FDR"])
        rows.append([name, round(correlation, 6), *counts])
    table = pd.DataFrame(rows, list(PRIMARIES), ["Study", "Correlation of log_fc", "Discoveries", "edgeR"])
    print_table("Agreement with edgeR", table)
    targets.check_at_least("Correlation with edgeR", table["Correlation of log_fc"], 0.999)
    targets.check_at_most(
        "Relative difference in discoveries", abs(table["Discoveries"] / table["edgeR"] - 1), 0.1
    )


def count_null_discoveries(arguments, rng, targets):
    studies = []
    rows = []
    for name, level in REPLICATES.items():
        counts, groups = read_counts(arguments.data, name)
        replicates = counts[groups == level]
        replicates = replicates[:, replicates.any(axis=0)]
        sizes = [(3, 3), (7, 3), (5, 5)] if len(replicates) < 30 else [(3, 3), (20, 3), (15, 15)]
        for fraction, (deep, shallow), _ in product(FRACTIONS, sizes, range(arguments.repeats)):
            counts = rng.permutation(replicates)[: deep + shallow]
            counts[deep:] = rng.binomial(counts[deep:], fraction)
            studies.append((counts, np.repeat(["a", "b"], [deep, shallow])))
            row = {"Reads kept": f"{fraction:.2%}", "Study": name}
            for label, engine in ("Default", None), ("voom", "voom"):
                row[label] = count_discoveries(run_rnacov(*studies[-1], engine=engine)["adj_p_value"])
            row["tl.analyze"] = count_discoveries(run_rnacov(*studies[-1], rc.tl.analyze)["adj_p_value"])
            rows.append(row)
    table = pd.DataFrame(rows).assign(edgeR=[count_discoveries(test["FDR"]) for test in run_edger(studies)])
    by_fraction = table.groupby("Reads kept", sort=False).sum(numeric_only=True)
    print_table("Null discoveries", table.groupby(["Reads kept", "Study"], sort=False).sum().reset_index())
    print_table(f"Null discoveries in {len(table) // len(FRACTIONS)} splits", by_fraction.reset_index())
    targets.check_at_most("Null discoveries beyond edgeR's", by_fraction["Default"] - by_fraction["edgeR"], 0)


def simulate_counts(rng, groups, depth, donors, factor_sd):
    """Return counts of 3,000 genes, of which the first 300 change. Group b has `depth` times the reads."""
    is_treated = groups == "b"
    log_means = rng.normal(4.5, 1.5, 3000) + np.log(np.where(is_treated, depth, 1))[:, None]
    log_means += rng.normal(0, 0.3, (len(groups), 1))
    log_means[is_treated, :300] += rng.choice([-1, 1], 300) * rng.uniform(0.5, 2, 300)
    log_means += np.outer(rng.normal(size=len(groups)), rng.normal(0, factor_sd, 3000))
    if donors is not None:
        log_means += (rng.normal(size=(len(groups), 3000)) * rng.uniform(0.1, 0.5, 3000))[donors]
    dispersions = 0.04 * 8 / rng.chisquare(8, 3000)
    return rng.poisson(rng.gamma(1 / dispersions, np.exp(log_means) * dispersions))


def estimate_simulated_fdr(arguments, rng, targets):
    # The size of each group, the donor of each sample, and the loadings' SD of a latent factor.
    designs = {
        "3 + 3": (3, None, 0),
        "10 + 10": (10, None, 0),
        "6 pairs": (6, np.tile(np.arange(6), 2), 0),
        "4 + 4 donors of 3 samples": (12, np.repeat(np.arange(8), 3), 0),
        "10 + 10 with a latent factor": (10, None, 0.3),
        "10 pairs with a latent factor": (10, np.tile(np.arange(10), 2), 0.3),
    }
    rows = {}
    for (name, (size, donors, factor_sd)), depth in product(designs.items(), (1, 0.02)):
        groups = np.repeat(["a", "b"], size)
        function = rc.tl.analyze if factor_sd else rc.tl.differential_expression
        scores = []
        for _ in range(4 * arguments.repeats):
            counts = simulate_counts(rng, groups, depth, donors, factor_sd)
            for engine in "negative_binomial", "voom":
                results = run_rnacov(counts, groups, function, donors=donors, engine=engine)
                is_discovery = results["adj_p_value"] <= FDR_LEVEL
                scores += [compute_fdp(is_discovery, results.index < 300), is_discovery.loc[:299].sum()]
        rows[f"{name}, one arm at {depth:.0%}"] = np.reshape(scores, (-1, 4)).mean(axis=0).round(3)
    table = pd.DataFrame(rows, ["FDR", "True positives", "voom's FDR", "voom's true positives"]).T
    print_table("Simulated counts", table.reset_index(names="Design"))
    targets.check_at_most("FDR", table["FDR"], MAX_FDR)


def compare_shrinkage(arguments, rng, targets):
    rows = {}
    for name in REPLICATES:
        counts, groups = read_counts(arguments.data, name)
        errors = []
        for _ in range(12 * arguments.repeats):
            draws = [
                rng.choice(np.flatnonzero(groups == level), 3, replace=False) for level in np.unique(groups)
            ]
            is_drawn = np.isin(np.arange(len(groups)), draws)
            estimates = run_rnacov(counts[is_drawn], groups[is_drawn], shrink=True)[
                ["log_fc", "log_fc_shrunk"]
            ]
            held_out = run_rnacov(counts[~is_drawn], groups[~is_drawn])["log_fc"]
            errors.append(estimates.sub(held_out, axis=0).pow(2).mean() ** 0.5)
        rows[name] = pd.DataFrame(errors).mean()
    table = pd.DataFrame(rows).T
    print_table("RMSE against held-out samples", table.round(3).reset_index(names="Study"))
    targets.check_below("RMSE, shrunken over raw", table["log_fc_shrunk"] / table["log_fc"], 1)


PARTS = {
    "agreement": compare_with_edger,
    "thinning": count_null_discoveries,
    "simulated": estimate_simulated_fdr,
    "shrinkage": compare_shrinkage,
}

if __name__ == "__main__":
    arguments = build_parser(__doc__, repeats=2, parts=PARTS).parse_args()
    targets = Targets()
    with suppress_diagnostics():
        for part in arguments.parts:
            PARTS[part](arguments, np.random.default_rng(arguments.seed), targets)
    sys.exit(targets.report())
