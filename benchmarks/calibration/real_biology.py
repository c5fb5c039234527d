"""Whether the default is ever worse than the plain model ("unadjusted") on ordinary studies.

    python benchmarks/calibration/real_biology.py --checkpoint real_biology
    python benchmarks/calibration/real_biology.py --parts real labels --repeats 20

real             a real effect in a subsample, validated on the remaining samples
unclear          the same, where mediator and confounder are not identifiable; it has no target
labels           mislabelled samples, validated against the correct labels
errors           unequal group variances; one-directional effects; undeclared repeated measures
null             null splits of real donors, with block=
noise            irrelevant candidates and a real effect
sex              sex is a candidate, confounded 80/20 with simulated groups
pairing          4 donors in both conditions; only "paired" has the donor as a covariate
stability        leave-one-out on Kuppe's cardiomyocytes, independent of --repeats
held_out_real    as real and labels, on other comparisons; only "fission early or late" and the
held_out_labels  mislabelled Kuppe samples were used to tune the default

A run has a severe loss if the plain model has at least 50 confirmed genes and the strategy under 50%.
Exits with 1 if the default ("joint") misses a target.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
import real_scenarios
from command import build_strategy_parser, run_calls, run_study
from real_signal import get_discoveries, rank_genes
from report import Targets, get_strategy_scores, print_failures, print_scores, print_table
from studies import read_study

import rnacov as rc

PLAIN = "unadjusted"
DEFAULT = "joint"
PAIRED = {"paired": {"strategy": PLAIN, "covariates": ["donor"]}}
MIN_CONFIRMED_GENES = 50


def run_part(arguments, part, targets, scores, extra=None):
    """Print `scores`, and return the table of repeats and its summary."""
    scenarios = real_scenarios.BUILDERS[part](arguments.data)
    repeats = run_study(arguments, scenarios, {}, extra=extra)
    summary = rc.sim.summarize(repeats)
    print_scores(summary, scores)
    print_failures(summary)
    targets.check_at_most(f"{part}: failed analyses", summary.groupby("scenario")["n_failed"].sum(), 0)
    return repeats, summary


def compute_ratio(values, baseline):
    """Return `values / baseline`, with 0 / 0 defined as 1."""
    return (values / baseline).mask((values == 0) & (baseline == 0), 1)


def compare_with_plain(repeats, summary):
    """Compare the default with the plain model, both validated against the reference."""
    default = get_strategy_scores(summary, DEFAULT)
    plain = get_strategy_scores(summary, PLAIN)
    confirmed = repeats.pivot(index=["scenario", "repeat"], columns="strategy", values="confirmed")
    has_severe_loss = (confirmed[PLAIN] >= MIN_CONFIRMED_GENES) & (confirmed[DEFAULT] < confirmed[PLAIN] / 2)
    columns = {
        "confirmed genes over plain's": compute_ratio(default["confirmed"], plain["confirmed"]),
        "error in fold changes over plain's": default["log_fc_rmse"] / plain["log_fc_rmse"],
        "wrong signs, points above plain": 100 * (default["wrong_sign"] - plain["wrong_sign"]),
        "proportion of runs with a severe loss": has_severe_loss.groupby("scenario").mean(),
    }
    return pd.DataFrame(columns, index=default.index)


def report_confirmed(arguments, part, targets, *, at_least, at_most):
    """Report a part whose limits `at_least` and `at_most` are keyed by column of `compare_with_plain`."""
    table = compare_with_plain(
        *run_part(arguments, part, targets, ["confirmed", "wrong_sign", "log_fc_rmse"])
    )
    print_table("The default against the plain model", table.round(3).reset_index())
    for name, limit in at_least.items():
        targets.check_at_least(f"{part}: {name}", table[name], limit)
    for name, limit in at_most.items():
        targets.check_at_most(f"{part}: {name}", table[name], limit)
    if part == "real":
        gain = table.loc[["Bottomly 5 v 5"], "confirmed genes over plain's"]
        targets.check_at_least("real: the gain on Bottomly", gain, 1.25)


def report_errors(arguments, part, targets):
    scores = ["fdr", "true_positives", "fdr_strict", "true_positives_strict"]
    _, summary = run_part(arguments, part, targets, scores)
    allowed = np.maximum(0.07, get_strategy_scores(summary, PLAIN)["fdr"] + 0.02)
    excess = get_strategy_scores(summary, DEFAULT)["fdr"] - allowed
    targets.check_at_most(f"{part}: FDR less the larger of 0.07 and plain's plus 0.02", excess, 0)


def report_null(arguments, part, targets):
    _, summary = run_part(arguments, part, targets, ["any_discovery"])
    excess = (
        get_strategy_scores(summary, DEFAULT)["any_discovery"]
        - get_strategy_scores(summary, PLAIN)["any_discovery"]
    )
    # Rounded, since exactly 3 points can come out as 3.0000000000000004.
    targets.check_at_most(
        f"{part}: data sets with a discovery, points above plain", (100 * excess).round(9), 3
    )


def report_noise(arguments, part, targets):
    _, summary = run_part(arguments, part, targets, ["fsr"])
    targets.check_at_most(f"{part}: false selection rate", get_strategy_scores(summary, DEFAULT)["fsr"], 0.07)


def report_sex(arguments, part, targets):
    _, summary = run_part(arguments, part, targets, ["relevant_found", "fdr", "true_positives"])
    targets.check_at_least(
        f"{part}: proportion of runs that select it",
        get_strategy_scores(summary, DEFAULT)["relevant_found"],
        0.9,
    )


def report_pairing(arguments, part, targets):
    _, summary = run_part(arguments, part, targets, ["true_positives", "fdr", "confirmed"], extra=PAIRED)
    summary["genes"] = summary["true_positives"].fillna(summary["confirmed"])
    ratio = compute_ratio(
        get_strategy_scores(summary, DEFAULT)["genes"], get_strategy_scores(summary, "paired")["genes"]
    )
    targets.check_at_least(f"{part}: genes over the paired model's", ratio, 0.8)


def report_stability(arguments, part, targets):
    heart = real_scenarios.subset_by(
        read_study(arguments.data, "kuppe_heart_pseudobulk"), "cell_type", ["CM"]
    )
    calls = [(heart, sample, arguments.seed) for sample in heart.obs_names]
    counts = pd.DataFrame(
        {
            name: run_calls(arguments, count_leave_one_out_discoveries, name, calls)
            for name in arguments.strategies
        }
    )
    print_table("Discoveries", counts.agg(["min", "median", "max"]).T.reset_index(names="Strategy"))
    targets.check_below(
        f"{part}: maximum over minimum discovery count", (counts.max() / counts.min())[[DEFAULT]], 2
    )


def count_leave_one_out_discoveries(strategy, heart, sample, seed):
    genes, _ = rank_genes(strategy, heart[heart.obs_names != sample], "patient_group", rng=seed)
    return len(get_discoveries(genes))


report_real = partial(
    report_confirmed,
    at_least={"confirmed genes over plain's": 0.95},
    at_most={
        "error in fold changes over plain's": 1.1,
        "wrong signs, points above plain": 2,
        "proportion of runs with a severe loss": 0.05,
    },
)
report_labels = partial(
    report_confirmed,
    at_least={"confirmed genes over plain's": 0.9},
    at_most={"proportion of runs with a severe loss": 0.05},
)
PARTS = {
    "real": report_real,
    "unclear": partial(report_confirmed, at_least={}, at_most={}),
    "labels": report_labels,
    "errors": report_errors,
    "null": report_null,
    "noise": report_noise,
    "sex": report_sex,
    "pairing": report_pairing,
    "stability": report_stability,
    "held_out_real": report_real,
    "held_out_labels": report_labels,
}


def main():
    others = ["sva0", "fsr", "fsr_sva", "svaall_fsr"]
    parser = build_strategy_parser(
        __doc__, repeats=100, strategies=[PLAIN, DEFAULT], others=others, parts=PARTS
    )
    arguments = parser.parse_args()
    # Every target compares these two strategies, so they always run.
    arguments.strategies = list(dict.fromkeys([PLAIN, DEFAULT, *arguments.strategies]))
    targets = Targets()
    for part in arguments.parts:
        print(f"\n# {part}: {arguments.repeats} data sets a scenario, seed {arguments.seed}")
        PARTS[part](arguments, part, targets)
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
