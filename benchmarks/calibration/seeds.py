"""Dependence of the results on the seed and on the reference level.

    python benchmarks/calibration/seeds.py

On RFI, --repeats seeds select among the 13 candidates. A candidate is in conflict if one seed keeps it and
another drops it, and neither reports a tie. On zebrafish, each level of Treatment in turn is the reference
and the first category, so that the design matrix changes too. All runs use rnacov's defaults. Exits with 1 if
a strategy misses a target.
"""

import sys

import numpy as np
import pandas as pd
from command import build_strategy_parser, get_seeds, run_calls
from report import Targets, print_table
from studies import RFI_CANDIDATES, ZEBRAFISH_CANDIDATES, read_study

import rnacov as rc

LEVELS = ["normal", "low", "mid", "high"]
# Iterative estimates stop short of full precision.
F_TOLERANCE = 1e-6


def run_selection(strategy, rfi, seed):
    adata = rfi.copy()
    rc.tl.analyze(adata, "Line", candidates=RFI_CANDIDATES, strategy=strategy, rng=seed, n_jobs=1)
    return rc.get.selection(adata).query("kind != 'surrogate'")


def run_f_test(strategy, zebrafish, reference, seed):
    adata = zebrafish.copy()
    order = [reference, *(level for level in LEVELS if level != reference)]
    adata.obs["Treatment"] = pd.Categorical(adata.obs["Treatment"], order)
    options = {"candidates": ZEBRAFISH_CANDIDATES, "reference": reference, "rng": seed, "n_jobs": 1}
    rc.tl.analyze(adata, "Treatment", strategy=strategy, **options)
    return rc.get.results(adata, contrast="Treatment (F test)").set_index("variable")


def count_outcomes(selections):
    rows = pd.concat(selections).set_index("covariate")
    is_decided = ~rows["tie"]
    outcomes = {"Kept": is_decided & rows["selected"], "Dropped": is_decided & ~rows["selected"]}
    outcomes |= {"Tie, kept": ~is_decided & rows["selected"], "Tie, dropped": ~is_decided & ~rows["selected"]}
    return pd.DataFrame(outcomes).groupby(level=0).sum().loc[RFI_CANDIDATES].rename_axis("Candidate")


def compare_references(tests):
    first = tests[0]["stat"]
    return pd.DataFrame(
        {
            "Reference": LEVELS,
            "Genes at adj_p_value ≤ 0.05": [(test["adj_p_value"] <= 0.05).sum() for test in tests],
            "Largest relative change in F": [
                np.abs(test["stat"] / first - 1).max(skipna=False) for test in tests
            ],
        }
    )


def main():
    parser = build_strategy_parser(
        __doc__, repeats=10, strategies=["joint"], others=["fsr", "fsr_sva", "svaall_fsr"]
    )
    arguments = parser.parse_args()
    rfi, zebrafish = (read_study(arguments.data, name) for name in ("rfi", "zebrafish_abamectin"))
    print(f"# Stability: {arguments.repeats} seeds from {get_seeds(arguments)[0]}")
    conflicts, changes = {}, {}
    for strategy in arguments.strategies:
        outcomes = count_outcomes(
            run_calls(arguments, run_selection, strategy, [(rfi, seed) for seed in get_seeds(arguments)])
        )
        print_table(f"{strategy}: seeds by their outcome on RFI", outcomes.reset_index())
        conflicts[strategy] = ((outcomes["Kept"] > 0) & (outcomes["Dropped"] > 0)).sum()
        calls = [(zebrafish, level, arguments.seed) for level in LEVELS]
        references = compare_references(run_calls(arguments, run_f_test, strategy, calls))
        print_table(f"{strategy}: the F test on zebrafish", references)
        changes[strategy] = references["Largest relative change in F"].max(skipna=False)
    targets = Targets()
    targets.check_at_most("Candidates in conflict", pd.Series(conflicts), 0)
    targets.check_at_most("Relative change in F", pd.Series(changes), F_TOLERANCE)
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
