"""The simulation study of Noorzahan, Jeon and Nguyen (2025), extended with the default strategy.

    python benchmarks/calibration/paper_study.py --checkpoint paper_study

Eight sets of relevant covariates, each with the five blood counts measured and hidden. Every strategy has the
paper's upper quartile, span of 0.5 and no gene filter, and the published ones its 100 replicates.
"all_defaults" is "joint" with TMM and the gene filter. Run it with --centred, since in the authors' variant
one gene can take most of the reads. Exits with 1 if "joint" misses a target.
"""

import sys
from functools import partial

import pandas as pd
from command import build_strategy_parser, run_study
from report import Targets, format_estimate, get_strategy_scores, print_failures, print_scores, print_table
from studies import AS_IN_PAPER, BASELINES, BLOOD_COUNTS, PAPER_VOOM, PUBLISHED, RFI_CANDIDATES, read_study

import rnacov as rc

# The paper's Table 1: the set of size k is the first k covariates.
RELEVANT = ["Mono", "Concb", "Neut", "Block", "RINa", "Baso", "Lymp", "RFI"]
# The paper's Table 2, by set: means and standard deviations. The paper calls the latter standard errors, but
# the authors' script computes standard deviations over data sets.
TABLE_2 = {
    "fsr_sva": (
        [0.347, 0.294, 0.532, 0.518, 0.458, 0.401, 0.468, 0.491],
        [0.226, 0.118, 0.099, 0.104, 0.101, 0.083, 0.091, 0.081],
    ),
    "sva0": (
        [0.416, 0.344, 0.534, 0.338, 0.292, 0.298, 0.355, 0.392],
        [0.261, 0.091, 0.084, 0.035, 0.032, 0.033, 0.035, 0.035],
    ),
    "svaall_fsr": (
        [0.638, 0.393, 0.597, 0.565, 0.507, 0.486, 0.560, 0.619],
        [0.235, 0.099, 0.103, 0.098, 0.134, 0.126, 0.101, 0.098],
    ),
}


def make_scenarios(rfi, sizes, as_published):
    rfi.obs["Line"] = pd.Categorical(rfi.obs["Line"], ["LRFI", "HRFI"])  # The authors' reference.
    simulate = partial(rc.sim.from_fit, rfi, "Line", as_published=as_published, **PAPER_VOOM)
    return {
        f"{size}, {label}": partial(simulate, relevant=RELEVANT[:size], hidden=hidden)
        for label, hidden in (("measured", []), ("hidden", BLOOD_COUNTS))
        for size in sizes
    }


def print_table_2(repeats, sizes):
    rows = []
    for size in sizes:
        row = {"Relevant covariates": size}
        for strategy, (means, sds) in TABLE_2.items():
            r_squared = repeats["sv_r2"][
                (repeats["scenario"] == f"{size}, hidden") & (repeats["strategy"] == strategy)
            ]
            row[f"{strategy}, paper"] = format_estimate(means[size - 1], sds[size - 1], 3)
            row[f"{strategy}, rnacov"] = format_estimate(r_squared.mean(), r_squared.std(), 3)
        rows.append(row)
    print_table("The paper's Table 2, R² of surrogates on hidden covariates: mean (standard deviation)", rows)


def evaluate_targets(summary):
    targets, strategies = Targets(), set(summary["strategy"])
    if "joint" not in strategies:
        targets.skip("All", ["joint"])
        return targets
    joint = get_strategy_scores(summary, "joint")
    targets.check_at_most("Failed analyses", joint["n_failed"], 0)
    targets.check_at_most("FDR by adj_p_value", joint["fdr"], 0.055)
    targets.check_at_most("FDR by q_value", joint["fdr_q"], 0.065)
    targets.check_at_most("FSR", joint["fsr"], 0.10)
    if not strategies >= set(PUBLISHED):
        targets.skip("Partial AUC", PUBLISHED)
        return targets
    best = pd.concat([get_strategy_scores(summary, name)["partial_auc"] for name in PUBLISHED], axis=1).max(
        axis=1
    )
    targets.check_at_least("Partial AUC over the best published", joint["partial_auc"] / best, 0.98)
    hidden = [label for label in best.index if label.endswith("hidden")]
    gain = joint["partial_auc"][hidden].mean(skipna=False) / best[hidden].mean()
    targets.check_at_least(
        "The same, of the means", pd.Series({f"{len(hidden)} hidden scenarios": gain}), 1.15
    )
    return targets


def main():
    parser = build_strategy_parser(
        __doc__, repeats=100, strategies=[*PUBLISHED, "fsr", "joint", *BASELINES], others=["all_defaults"]
    )
    sizes = range(1, len(RELEVANT) + 1)
    parser.add_argument(
        "--sizes", nargs="+", type=int, choices=sizes, default=sizes, help="default: all sets"
    )
    parser.add_argument("--centred", action="store_true", help="use rnacov's variant of the simulator")
    arguments = parser.parse_args()
    scenarios = make_scenarios(read_study(arguments.data, "rfi"), arguments.sizes, not arguments.centred)
    repeats = run_study(arguments, scenarios, AS_IN_PAPER, candidates=RFI_CANDIDATES)
    summary = rc.sim.summarize(repeats)
    print(f"# The paper's study: {arguments.repeats} data sets a scenario, seed {arguments.seed}")
    print_scores(
        summary, ["fdr", "fdr_q", "true_positives_q", "partial_auc", "fsr", "relevant_found", "n_sv"]
    )
    print_table_2(repeats, arguments.sizes)
    print_failures(summary)
    return evaluate_targets(summary).report()


if __name__ == "__main__":
    sys.exit(main())
