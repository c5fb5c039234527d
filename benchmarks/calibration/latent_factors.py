"""The default's factor weights against the plain model, on real and on known effects.

    python benchmarks/calibration/latent_factors.py --seed 2024
    python benchmarks/calibration/latent_factors.py --parts real_effects --match planted --repeats 20

real_effects   subsamples, cohorts, withheld and simulated batches and wrong labels, against a reference fit
known_effects  thinned and simulated counts, and random splits of donors
held_out       both kinds, on studies that took no part in tuning
stability      each sample of three studies left out in turn, whatever --repeats says

A discovery is true if the gene was changed, or if the reference has the same sign and p < 0.05. It is false
if the gene was not changed, or if the reference has the opposite sign. A run collapses if the plain model has
at least 30 true discoveries and the default under half as many. Exits with 1 if a target is missed.
"""

import re
import sys

import latent_scenarios
import numpy as np
import pandas as pd
from command import build_parser, suppress_diagnostics
from report import FDR_LEVEL, Targets, compute_fdp, print_table
from studies import read_study

import rnacov as rc

BUILDERS = {
    "real_effects": latent_scenarios.build_real_effects,
    "known_effects": latent_scenarios.build_known_effects,
    "held_out": latent_scenarios.build_held_out,
}
MIN_DISCOVERIES_TO_COLLAPSE = 30
STABILITY_STUDIES = {
    "Bottomly": ("bottomly", "strain", None),
    "COVID": ("covid_leukocytes", "disease", None),
    "Kuppe cardiomyocytes": ("kuppe_heart_pseudobulk", "patient_group", "cell_type == 'CM'"),
}


def score_tests(log_fc, adjusted_p_values, truth):
    """Return the number of true discoveries, the proportion of false ones, and the RMSE of `log_fc`."""
    is_discovery = adjusted_p_values <= FDR_LEVEL
    if not isinstance(truth, pd.DataFrame):
        return (is_discovery & truth).sum(), compute_fdp(is_discovery, truth), np.nan
    has_same_sign = np.sign(log_fc) == np.sign(truth["log_fc"])
    true_count = (is_discovery & has_same_sign & (truth["p_value"] < 0.05)).sum()
    return (
        true_count,
        compute_fdp(is_discovery, has_same_sign),
        ((log_fc - truth["log_fc"]) ** 2).mean() ** 0.5,
    )


def score_study(study):
    """Return the scores of the plain model and of the default. Several levels are scored by their F test."""
    rc.tl.analyze(study.adata, "group", n_jobs=1, **study.options)
    tests = study.adata.uns["de"]["tests"].sort_values("test")
    table = study.adata.varm[tests["key"].iloc[0]]
    scores = {}
    for model, suffix in ("plain", "_plain"), ("default", ""):
        values = score_tests(table[f"log_fc{suffix}"], table[f"adj_p_value{suffix}"], study.truth)
        scores |= {
            f"{name}_{model}": value for name, value in zip(("true", "false", "rmse"), values, strict=True)
        }
    can_collapse = scores["true_plain"] >= MIN_DISCOVERIES_TO_COLLAPSE
    return scores | {"collapsed": can_collapse and scores["true_default"] < scores["true_plain"] / 2}


def run_scenarios(arguments, part):
    """Return the mean scores of each scenario. Every scenario starts from the same seed."""
    means = {}
    for name, draw_study in BUILDERS[part](arguments.data).items():
        if re.search(arguments.match, name):
            rng = np.random.default_rng(arguments.seed)
            scores = pd.DataFrame(
                [score_study(draw_study(rng)) for _ in range(arguments.repeats)], dtype=float
            )
            means[name] = {**scores.mean(), "false_default_se": scores["false_default"].sem()}
            print(name, *(f"{key}={value:.4f}" for key, value in means[name].items()), file=sys.stderr)
    return pd.DataFrame.from_dict(means, orient="index")


def check_scores(scores, targets):
    """Check the targets against the plain model, for the scenarios that ran."""
    gains = scores["true_default"] / scores["true_plain"]
    errors = scores["rmse_default"] / scores["rmse_plain"]
    checks = [
        (targets.check_at_least, "True discoveries over plain's", gains, "^(real|cohort)", 0.95),
        (targets.check_at_least, "The same with wrong labels", gains, "^labels", 0.9),
        (targets.check_at_least, "The same with a simulated batch", gains, "^planted", 1),
        (targets.check_at_least, "The same without Bottomly's batch", gains, "^withheld: Bottomly", 1.35),
        (targets.check_at_most, "Collapsed runs", scores["collapsed"], "^(real|cohort|labels)", 0.05),
        (targets.check_at_most, "RMSE over plain's", errors, "^real", 1.1),
        (targets.check_at_most, "The same with a simulated batch", errors, "^planted", 1),
        (targets.check_at_most, "The same with a confounded batch", errors, "^planted: yeast, 75", 0.6),
        (targets.check_at_most, "Wrong signs", scores["false_default"], "^withheld: EGFR", 0.05),
    ]
    for check, target, values, pattern, limit in checks:
        if not (selected := values.filter(regex=pattern)).empty:
            check(target, selected, limit)


def check_stability(arguments, targets):
    ranges = {}
    for name, (directory, primary, query) in STABILITY_STUDIES.items():
        if not re.search(arguments.match, name):
            continue
        adata = read_study(arguments.data, directory)
        samples = (adata.obs if query is None else adata.obs.query(query)).index
        ratios = [compute_discovery_ratio(adata[samples.drop(sample)].copy(), primary) for sample in samples]
        ranges[name] = {"min": min(ratios), "max": max(ratios)}
    table = pd.DataFrame.from_dict(ranges, orient="index")
    print_table("Discoveries over plain's, without one sample", table.round(3).reset_index(names="Study"))
    targets.check_below("Largest ratio over smallest", table["max"] / table["min"], 2)


def compute_discovery_ratio(adata, primary):
    rc.tl.analyze(adata, primary, n_jobs=1)
    counts = rc.get.summary(adata)
    return counts["n_discoveries"].sum() / counts["n_plain"].sum()


@suppress_diagnostics()
def main():
    parser = build_parser(__doc__, repeats=100, parts=[*BUILDERS, "stability"])
    parser.add_argument("--match", default="", help="a regular expression for the names of the scenarios")
    arguments = parser.parse_args()
    targets = Targets()
    for part in arguments.parts:
        if part == "stability":
            check_stability(arguments, targets)
        elif not (scores := run_scenarios(arguments, part)).empty:
            title = f"{part}: {arguments.repeats} data sets a scenario, seed {arguments.seed}"
            print_table(title, scores.round(3).reset_index(names="Scenario"))
            check_scores(scores, targets)
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
