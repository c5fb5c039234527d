"""Retention of real effects after adjustment.

    python benchmarks/calibration/real_signal.py

On pasilla and Bottomly the batch is withheld, and each strategy's genes at adj_p_value <= 0.05 are compared
with those of the model that is given the batch. On GTEx, sex is tested with the other columns as candidates;
the top ten genes should be on Y, excluding XIST and genes of unknown chromosome. "sva0" is IRW. Values
are means over --repeats seeds. Exits with 1 if the default misses a target.
"""

import sys

import pandas as pd
from command import build_strategy_parser, get_seeds, run_calls
from report import Targets, print_table
from studies import read_study

import rnacov as rc

# The primary and the batch.
BATCHED = {"pasilla": ("condition", "type"), "bottomly": ("strain", "experiment.number")}
GTEX_CANDIDATES = ["class", "center", "age", "death"]
N_TOP_GENES = 10


def rank_genes(strategy, adata, primary, **options):
    """Return the results sorted by significance, and the number of surrogates."""
    adata = adata.copy()
    if strategy == "unadjusted":
        strategy, options = "fsr", options | {"candidates": None}
    rc.tl.analyze(adata, primary, strategy=strategy, **options, n_jobs=1)
    return rc.get.results(adata).set_index("variable"), rc.get.surrogate_variables(adata).shape[1]


def get_discoveries(genes):
    return set(genes.index[genes["adj_p_value"] <= 0.05])


def score_withheld_batch(strategy, adata, primary, batch, seed):
    expected = get_discoveries(rank_genes("unadjusted", adata, primary, covariates=batch)[0])
    genes, n_sv = rank_genes(strategy, adata, primary, rng=seed)
    actual = get_discoveries(genes)
    return {
        "Genes given the batch": len(expected),
        "Recovered, %": 100 * len(actual & expected) / len(expected),
        "Others": len(actual - expected),
        "Surrogates": n_sv,
    }


def score_sex_differences(strategy, gtex, seed):
    genes, n_sv = rank_genes(strategy, gtex, "sex", candidates=GTEX_CANDIDATES, rng=seed)
    var = gtex.var.loc[genes.index].dropna(subset="chr")
    is_y, is_discovery = var["chr"] == "Y", genes["adj_p_value"][var.index] <= 0.05
    return {
        "Y genes tested": is_y.sum(),
        "Y genes found": (is_y & is_discovery).sum(),
        "Y among the best": is_y[var["symbol"] != "XIST"].iloc[:N_TOP_GENES].sum(),
        "X genes found": (is_discovery & (var["chr"] == "X")).sum(),
        "Autosomal genes found": (is_discovery & ~var["chr"].isin(["X", "Y"])).sum(),
        "Surrogates": n_sv,
    }


def average_over_seeds(arguments, function, *call):
    calls = [(*call, seed) for seed in get_seeds(arguments)]
    means = {
        name: pd.DataFrame(run_calls(arguments, function, name, calls)).mean()
        for name in arguments.strategies
    }
    return pd.DataFrame(means).T.rename_axis("Strategy")


def evaluate_targets(batched, sex):
    targets = Targets()
    if {"joint", "sva0"} <= set(sex.index):
        difference = batched.xs("joint", level="Strategy") - batched.xs("sva0", level="Strategy")
        targets.check_at_least("Points recovered, less IRW's", difference["Recovered, %"], -5)
        targets.check_at_most("Other genes, less IRW's", difference["Others"], 0)
    else:
        targets.skip("Recovery with the batch withheld", ["joint", "sva0"])
    if "joint" in sex.index:
        targets.check_at_least(
            f"Y genes among the {N_TOP_GENES} best", sex["Y among the best"][["joint"]], N_TOP_GENES
        )
    else:
        targets.skip("Y genes rank first", ["joint"])
    return targets


def main():
    others = ["fsr", "fsr_sva", "svaall_fsr"]
    arguments = build_strategy_parser(
        __doc__, repeats=5, strategies=["unadjusted", "sva0", "joint"], others=others
    ).parse_args()
    tables = {}
    for name, (primary, batch) in BATCHED.items():
        adata = read_study(arguments.data, name, factors=[batch])
        tables[name] = average_over_seeds(arguments, score_withheld_batch, adata, primary, batch)
    batched = pd.concat(tables, names=["Data"])
    sex = average_over_seeds(
        arguments, score_sex_differences, read_study(arguments.data, "gtex_brain", factors=["death"])
    )
    print(f"# Real signal: means over {arguments.repeats} seeds from {get_seeds(arguments)[0]}")
    print_table("The batch withheld", batched.round(1).reset_index())
    print_table("Sex in GTEx", sex.round(1).reset_index())
    return evaluate_targets(batched, sex).report()


if __name__ == "__main__":
    sys.exit(main())
