"""Repeat the three analyses of real data in Leek and Storey (2007), and compare with the published values.

python benchmarks/calibration/sva_2007_data.py [DATA_DIRECTORY]

The directory must contain `brem_yeast`, `hedenfalk` and `rodwell_kidney`.
"""

import time

import numpy as np
import pandas as pd
from command import build_parser, suppress_diagnostics
from report import print_table
from studies import read_hedenfalk, read_study

import rnacov as rc
from rnacov._engines.multiple_testing import compute_q_values, estimate_storey_null_proportion

# The paper's lists. Its text has VIII among the hot spots, and its Figure 3 has VII.
HOT_CHROMOSOMES = [2, 3, 8, 12, 14, 15]
QUIET_CHROMOSOMES = [1, 4, 5, 6, 7, 9, 10, 11, 13]
LINKAGE_P = 1e-7
WINDOW_CM = 3
LEVELS = (0.01, 0.05, 0.10)
AGE = "~cr(age, df=4)"


def read_yeast(data):
    directory = data / "brem_yeast"
    adata = read_study(data, "brem_yeast")
    adata.obsm["genotypes"] = pd.read_csv(directory / "genotypes.csv.gz", index_col=0).T.loc[adata.obs_names]
    return adata, pd.read_csv(directory / "markers.csv.gz", index_col=0)


def estimate_bases_per_centimorgan(genotypes, markers):
    """Estimate the map scale from Haldane's distances between adjacent markers, summed over the genome."""
    markers = markers.sort_values(["chr", "pos"])
    is_linked = np.diff(markers["chr"]) == 0
    recombinant = np.mean(np.diff(genotypes[markers.index].to_numpy(), axis=1) != 0, axis=0)[is_linked]
    return np.diff(markers["pos"])[is_linked].sum() / np.sum(-50 * np.log(1 - 2 * recombinant))


def compute_storey_estimates(p_values):
    null_proportion = estimate_storey_null_proportion(p_values)
    return null_proportion, compute_q_values(p_values, null_proportion)


def compute_linkage_statistics(adata, markers, covariates, window):
    options = {
        "covariates": covariates,
        "gene_positions": ["chr", "start", "end"],
        "marker_positions": markers,
        "cis_window": window,
        "log_input": True,
        "n_jobs": 1,
    }
    start = time.perf_counter()
    rc.tl.association_scan(adata, "genotypes", p_threshold=LINKAGE_P, **options)
    seconds = time.perf_counter() - start
    pairs = rc.get.association_scan(adata)
    trans = pairs[pairs["gene_chromosome"] != pairs["marker_chromosome"]]
    by_chromosome = trans.groupby("marker_chromosome")["variable"].nunique()

    quiet = adata[:, adata.var["chr"].isin(QUIET_CHROMOSOMES)].copy()
    rc.tl.association_scan(quiet, "genotypes", cis_only=True, p_threshold=0.05, key_added="cis", **options)
    genes, cis_pairs = (rc.get.association_scan(quiet, table, key="cis") for table in ("genes", "pairs"))
    return {
        **{f"trans {number}": by_chromosome.get(str(number), 0) for number in HOT_CHROMOSOMES},
        "largest hot spot": trans["marker"].value_counts().max(),
        "strong cis": pairs["variable"][pairs["cis"]].nunique(),
        "quiet genes": len(genes),
        "cis genes": np.sum(genes["adj_p_value"] <= 0.05),
        "cis genes, nominal": np.sum(compute_storey_estimates(genes["p_value"].to_numpy())[1] <= 0.05),
        "cis pairs": np.sum(cis_pairs["adj_p_value"] <= 0.05),
        "seconds": round(seconds, 2),
    }


def report_yeast(data):
    adata, markers = read_yeast(data)
    window = round(WINDOW_CM * estimate_bases_per_centimorgan(adata.obsm["genotypes"], markers), -2)
    rc.tl.surrogate_variables(adata, method="two_step", log_input=True, n_jobs=1)
    surrogates = rc.get.covariates(adata)
    before, after = (compute_linkage_statistics(adata, markers, terms, window) for terms in ([], surrogates))
    labels = {
        **{
            f"trans {n}": (f"Genes on other chromosomes that link to chromosome {n}", "")
            for n in HOT_CHROMOSOMES
        },
        "largest hot spot": ("Most such genes at one marker", "hot spots eliminated"),
        "strong cis": ("Genes that link in cis", "not reduced"),
        "quiet genes": ("Quiet chromosomes: genes with a marker in the window", ""),
        "cis genes, nominal": (
            "... linked at q <= 0.05, by their unadjusted minimum p-value",
            "1,604 to 1,894",
        ),
        "cis genes": ("... at `adj_p_value` <= 0.05, which allows for several markers", ""),
        "cis pairs": ("... pairs of a gene and a marker at `adj_p_value` <= 0.05", ""),
        "seconds": ("Seconds for the full scan, one core", ""),
    }
    print(
        f"\n#  Yeast\n\nLinkage is p <= {LINKAGE_P:g}. The window of {WINDOW_CM} cM is {window:,.0f} bases.\n"
    )
    rows = [[label, before[name], after[name], paper] for name, (label, paper) in labels.items()]
    rows.insert(0, ["Surrogates", 0, len(surrogates), 14])
    print_table("Yeast linkage", np.array(rows, object), ["", "Unadjusted", "Adjusted", "Paper"])


def build_discovery_row(label, adata, primary, covariates):
    rc.tl.differential_expression(adata, primary, covariates=covariates, log_input=True, n_jobs=1)
    table = rc.get.results(adata, null_share="storey")
    counts = [np.sum(table["q_value"] <= level) for level in LEVELS]
    return [label, f"{table['null_share'].iloc[0]:.2f}", *counts]


def generate_adjusted_rows(adata, primary, covariates):
    """Yield rows without surrogates, with the first surrogate, and with each estimated count."""
    yield build_discovery_row("Unadjusted", adata, primary, covariates)
    for n_sv in 1, "permutation", "leek":
        rc.tl.surrogate_variables(
            adata, primary, covariates=covariates, method="two_step", n_sv=n_sv, log_input=True, n_jobs=1
        )
        n_estimated = rc.get.surrogate_variables(adata).shape[1]
        label = "The first surrogate" if n_sv == 1 else f"`n_sv={n_sv!r}`: {n_estimated}"
        yield build_discovery_row(label, adata, primary, rc.get.covariates(adata))


def generate_ordinary_rows(adata):
    """Yield rows of unmoderated tests, as in the paper, from a scan with the mutation as its only marker."""
    adata.obsm["mutation"] = (adata.obs[["mutation"]] == "BRCA2").astype(int)
    rc.tl.surrogate_variables(adata, "mutation", method="two_step", n_sv=1, log_input=True, n_jobs=1)
    for label, covariates in ("Unadjusted", []), ("The first surrogate", ["sv1"]):
        rc.tl.association_scan(adata, "mutation", covariates=covariates, log_input=True, n_jobs=1)
        null_proportion, q = compute_storey_estimates(
            rc.get.association_scan(adata, "genes")["p_value"].to_numpy()
        )
        yield [f"{label}, ordinary t", f"{null_proportion:.2f}", *(np.sum(q <= level) for level in LEVELS)]


def report_hedenfalk(data):
    print("\n#  Hedenfalk\n\nThe paper finds one surrogate, and fewer genes with it than without.\n")
    adata = read_hedenfalk(data)
    print_tests([*generate_ordinary_rows(adata), *generate_adjusted_rows(adata, "mutation", [])])


def report_kidney(data):
    adata = read_study(data, "rodwell_kidney")
    adata.obs["age"] = adata.obs["age"].astype(float)
    print(
        f"\n#  Kidney\n\n{adata.n_vars} genes in {adata.n_obs} samples, against `{AGE}`, given sex. "
        "In 34,061 genes and 133 samples, the paper finds 422 genes at q <= 0.05, and 538 with the first "
        "surrogate, which is associated with 84% of the genes.\n"
    )
    print_tests(generate_adjusted_rows(adata, AGE, ["sex"]))
    rc.tl.surrogate_variables(adata, AGE, covariates="sex", method="two_step", n_sv=1, log_input=True)
    print(f"The first surrogate is built from {adata.varm['sva']['weight'].mean():.0%} of the genes.")


def print_tests(rows):
    print_table("Discoveries", rows, ["Model", "π0", *(f"Genes at q <= {level}" for level in LEVELS)])


@suppress_diagnostics()
def main():
    data = build_parser(__doc__).parse_args().data
    report_yeast(data)
    report_hedenfalk(data)
    report_kidney(data)


if __name__ == "__main__":
    main()
