"""Agreement between the approximate and the exact backward search.

    python benchmarks/calibration/search_approximations.py

Each seeded data set has strong, borderline and irrelevant candidates. Both searches get the same
pseudo-variables. Exits with 1 if a row agrees in fewer than 95 of 100 data sets.
"""

import argparse
import sys

import anndata as ad
import joblib
import numpy as np
import pandas as pd
from command import suppress_diagnostics
from report import print_table

from rnacov._analyses.selection.joint import select_terms_jointly
from rnacov._analyses.selection.search import DF_PER_FACTOR, MIN_APPROXIMATION_DF, MIN_SUBSAMPLE_GENES
from rnacov._analyses.selection.step import select_terms
from rnacov._analyses.surrogates.factors import MAX_FACTORS
from rnacov._core.options import Options
from rnacov._core.parallel import use_cores
from rnacov._core.preparation import prepare_single_group
from rnacov._design.roles import Roles

# The SD of each candidate's effects, in standard errors, on the 30% of genes that it affects.
EFFECT_SIZES = [6, 3, 1.5, 1, 0, 0, 0, 0]
MIN_SAMPLES = MIN_APPROXIMATION_DF + len(EFFECT_SIZES) + 5
MIN_SAMPLES_AT_MAX_FACTORS = (DF_PER_FACTOR + 1) * MAX_FACTORS + len(EFFECT_SIZES) + 5
# The selection function and the numbers of samples, genes, candidates and latent factors. Each approximation
# is run in its worst case: single precision in a nearly saturated model, the others at the minimum gene or
# sample count that enables them. Gene subsampling applies only where latent factors push a relevance below 1.
SCENARIOS = {
    "single": (select_terms, 30, 1000, len(EFFECT_SIZES), 0),
    "single_full": (select_terms, 30, 1000, 20, 0),
    "subsampled": (select_terms, 30, 4 * MIN_SUBSAMPLE_GENES, len(EFFECT_SIZES), 2),
    "approximate": (select_terms, MIN_SAMPLES, 1000, len(EFFECT_SIZES), 0),
    "approximate_joint": (select_terms_jointly, MIN_SAMPLES + 2, 1000, len(EFFECT_SIZES), 2),
    "approximate_decaying": (select_terms_jointly, MIN_SAMPLES_AT_MAX_FACTORS, 1000, len(EFFECT_SIZES), 40),
}


def simulate_counts(n_samples, n_genes, n_candidates, n_factors, seed):
    rng, effect_sizes = (
        np.random.default_rng(seed),
        np.pad(EFFECT_SIZES, (0, n_candidates - len(EFFECT_SIZES))),
    )
    obs = pd.DataFrame(rng.normal(size=(n_samples, n_candidates)) + 0.5 * rng.normal(size=(n_samples, 1)))
    obs = obs.rename(columns="x{}".format, index=str)
    baseline = rng.normal(5, 1.5, n_genes)
    dispersion = 0.05 * rng.lognormal(0, 0.5, n_genes)
    error = np.sqrt((dispersion + np.exp(-baseline)) / n_samples)
    effects = rng.normal(size=(n_candidates, n_genes)) * (rng.random((n_candidates, n_genes)) < 0.3)
    logs = baseline + rng.normal(0, 0.3, (n_samples, 1)) + (obs * effect_sizes).to_numpy() @ (effects * error)
    # The spectrum decays, as in real cohorts, so some factors remain in the residuals.
    latent = rng.normal(size=(n_samples, n_factors)) / np.sqrt(np.arange(n_factors) + 1)
    logs += latent @ rng.normal(0, 0.2, (n_factors, n_genes))
    counts = rng.poisson(rng.gamma(1 / dispersion, np.exp(logs) * dispersion))
    return ad.AnnData(counts, obs=obs.assign(group=np.arange(n_samples) % 2 == 1))


def compare_searches(search, sizes, seed):
    adata = simulate_counts(*sizes, seed)
    roles = Roles.from_arguments("group", candidates=adata.obs.columns.drop("group"))
    with use_cores(1), suppress_diagnostics():
        group = prepare_single_group(adata, roles, Options(rng=seed, n_replicates=100, filter_genes=False))
        approximate, exact = (search(group, group.model, exact=exact) for exact in (False, True))
    is_same = np.array_equal(*(result.tables["selection"]["selected"] for result in (approximate, exact)))
    return is_same, abs(
        approximate.summary_statistics["threshold"] / exact.summary_statistics["threshold"] - 1
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data-sets", type=int, default=100)
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    seeds = range(arguments.seed * arguments.data_sets, (arguments.seed + 1) * arguments.data_sets)
    rows = []
    agreement_rates = []
    for name in arguments.only:
        search, *sizes = SCENARIOS[name]
        calls = (joblib.delayed(compare_searches)(search, sizes, seed) for seed in seeds)
        same, changes = np.transpose(joblib.Parallel(arguments.jobs)(calls))
        rows.append([name, *sizes[:3], f"{same.sum():.0f} of {len(same)}", f"{np.median(changes):.2%}"])
        agreement_rates.append(same.mean())
    columns = ["Approximation", "Samples", "Genes", "Candidates", "Same selection", "Median threshold change"]
    print_table("Approximate against exact search", rows, columns)
    return int(min(agreement_rates) < 0.95)


if __name__ == "__main__":
    sys.exit(main())
