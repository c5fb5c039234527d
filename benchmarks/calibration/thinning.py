"""False discovery rates on real counts, with effects added by binomial thinning.

    python benchmarks/calibration/thinning.py --checkpoint thinning

Four data sets, each with 12 samples and with all; none, 10% or 30% of 3,000 genes changed; groups random or
confounded with the first principal component (ρ = 0.6). No covariates are offered, so "sva0" is IRW and
"joint" the default surrogates, both with rnacov's other defaults. Exits with 1 if the default misses a
target.
"""

import sys
from functools import partial
from itertools import product

import pandas as pd
from command import build_strategy_parser, run_study
from report import Targets, get_strategy_scores, print_failures, print_scores
from studies import read_study

import rnacov as rc

TUNING_STUDIES = {
    "RFI": "rfi",
    "GTEx": "gtex_brain",
    "Bottomly": "bottomly",
    "Kuppe": "kuppe_heart_pseudobulk",
}
# These data sets were not used to tune the default.
HELD_OUT_STUDIES = {"Zebrafish": "zebrafish_abamectin", "Gilad": "gilad_encode"}
CONFOUNDED = 0.6


def read_counts(data, name):
    adata = read_study(data, (TUNING_STUDIES | HELD_OUT_STUDIES)[name])
    return adata[adata.obs["cell_type"] == "CM"].copy() if name == "Kuppe" else adata


def make_scenarios(data, names, sizes):
    scenarios = {}
    for name in names:
        adata = read_counts(data, name)
        for n_samples, changed, rho in product(sizes or (12, adata.n_obs), (0, 0.1, 0.3), (0, CONFOUNDED)):
            scenarios[f"{name}, {n_samples} samples, {changed:.0%} changed, ρ = {rho}"] = partial(
                rc.sim.thin, adata, n_samples=n_samples, changed=changed, confounding=rho
            )
    return scenarios


def evaluate_targets(summary, settings):
    targets = Targets()
    joint = get_strategy_scores(summary, "joint")
    n_samples = settings["n_samples"]
    has_effects = settings["changed"] > 0
    is_random = has_effects & (settings["confounding"] == 0)
    is_confounded = has_effects & ~is_random
    targets.check_at_most("Failed analyses", joint["n_failed"], 0)
    targets.check_at_most("FDR, random groups", joint["fdr"][is_random], 0.07)
    targets.check_at_most(
        "FDR, confounded, from 20 samples", joint["fdr"][is_confounded & (n_samples >= 20)], 0.10
    )
    target = "FDR less IRW's, confounded, 12 samples"
    if "sva0" in set(summary["strategy"]):
        excess = joint["fdr"] - get_strategy_scores(summary, "sva0")["fdr"]
        targets.check_at_most(target, excess[is_confounded & (n_samples == 12)], 0)
    else:
        targets.skip(target, ["sva0"])
    targets.check_at_most(
        "Strict FDR, from 12 samples", joint["fdr_strict"][has_effects & (n_samples >= 12)], 0.06
    )
    return targets


def evaluate_secondary_targets(summary, settings):
    targets = Targets()
    joint = get_strategy_scores(summary, "joint")
    is_null = settings["changed"] == 0
    is_random = settings["confounding"] == 0
    targets.check_at_most("FDR, confounded, any size", joint["fdr"][~is_null & ~is_random], 0.10)
    targets.check_at_most(
        "Any discovery with nothing changed, random", joint["any_discovery"][is_null & is_random], 0.10
    )
    targets.check_at_most("The same, confounded", joint["any_discovery"][is_null & ~is_random], 0.10)
    if "sva0" in set(summary["strategy"]):
        ratio = joint["true_positives"] / get_strategy_scores(summary, "sva0")["true_positives"]
        targets.check_at_least("True positives over IRW's, random groups", ratio[~is_null & is_random], 0.9)
    return targets


def main():
    eigengenes = ["eigengenes", "residual_eigengenes"]
    parser = build_strategy_parser(
        __doc__, repeats=100, strategies=["unadjusted", "sva0", "joint"], others=eigengenes
    )
    parser.add_argument(
        "--datasets",
        nargs="+",
        choices=TUNING_STUDIES | HELD_OUT_STUDIES,
        default=TUNING_STUDIES,
        help="default: the first four",
    )
    parser.add_argument("--samples", nargs="+", type=int, help="default: 12, and all")
    arguments = parser.parse_args()
    scenarios = make_scenarios(arguments.data, arguments.datasets, arguments.samples)
    settings = pd.DataFrame([scenario.keywords for scenario in scenarios.values()], index=list(scenarios))
    summary = rc.sim.summarize(run_study(arguments, scenarios, {}))
    is_null = summary["scenario"].map(settings["changed"]) == 0
    print(f"# Thinning: {arguments.repeats} data sets a scenario, seed {arguments.seed}")
    print_scores(summary[~is_null], ["fdr", "true_positives", "fdr_strict", "true_positives_strict"])
    print_scores(summary[is_null], ["any_discovery"])
    print_scores(summary, ["n_sv"])
    print_failures(summary)
    if "joint" not in arguments.strategies:
        print('\nThe targets need "joint", and were skipped.')
        return 0
    evaluate_secondary_targets(summary, settings).report("Other statistics, which do not set the exit status")
    return evaluate_targets(summary, settings).report()


if __name__ == "__main__":
    sys.exit(main())
