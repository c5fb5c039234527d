"""The simulations of Leek and Storey (2007): 1,000 studies of 1,000 genes on 20 arrays.

    python benchmarks/calibration/sva_2007.py

Tests are ordinary t tests and q-values are Storey's, as in the paper. All studies share one draw of the
genes' effects, so that a gene's rank is comparable between studies. A strategy is a method of
`tl.surrogate_variables` or a baseline.
"""

import numpy as np
import pandas as pd
from command import build_strategy_parser, get_seeds, run_calls
from report import format_estimate, print_table
from studies import read_hedenfalk

import rnacov as rc
from rnacov._analyses.surrogates.eigengenes import (
    estimate_expression_eigengenes,
    estimate_residual_eigengenes,
)
from rnacov._analyses.surrogates.f_test import compute_f_p_values
from rnacov._engines.multiple_testing import compute_q_values, estimate_storey_null_proportion
from rnacov._engines.projection import compute_rank, residualize
from rnacov.sim._numerics.metrics import compute_ks_p_value, compute_mean_r_squared, count_discoveries

STRATEGIES = ["unadjusted", "two_step", "irw", "eigengenes", "residual_eigengenes", "oracle"]
# The percentage of studies with one surrogate, and its correlation with the factor.
PAPER = {"Independent": ("99.5", "0.95 (0.05)"), "Confounded": ("94.5", "0.94 (0.22)")}
STUDIES_PER_CALL = 50


def make_scenarios(data):
    """Return the options of `sim.gaussian` for each scenario."""
    return {
        "No factor": {"affected": None},
        "Independent": {},
        "Confounded": {"confounding": 0.5},
        "Widespread": {"affected": (0.2, 1)},
        "Hedenfalk's residuals": {"residuals": compute_hedenfalk_residuals(data)},
    }


def compute_hedenfalk_residuals(data):
    """Return residuals scaled to unit mean variance, so that effect sizes match the other scenarios."""
    adata = read_hedenfalk(data)
    residuals = residualize(adata.X, pd.get_dummies(adata.obs["mutation"]).to_numpy(float))
    return residuals / residuals.std()


def estimate_factors(strategy, adata, design, seed):
    rng = np.random.default_rng(seed)
    if strategy == "unadjusted":
        return np.empty((adata.n_obs, 0))
    if strategy == "oracle":
        return adata.obsm["hidden"]
    if strategy == "eigengenes":
        return estimate_expression_eigengenes(adata.X, design, design[:, :1], rng)
    if strategy == "residual_eigengenes":
        return estimate_residual_eigengenes(adata.X, design, rng)
    rc.tl.surrogate_variables(adata, "group", method=strategy, log_input=True, rng=seed, n_jobs=1)
    return rc.get.surrogate_variables(adata).to_numpy(float)


def compute_ordinary_p_values(values, group, factors):
    null_design = np.column_stack([np.ones(len(group)), factors])
    values, group = residualize(values, null_design), residualize(group, null_design)
    df = len(group) - compute_rank(null_design) - 1
    return compute_f_p_values((group @ values) ** 2 / (group @ group), (values**2).sum(axis=0), 1, df)


def score_study(strategy, adata, seed):
    is_de, latent = adata.var["is_de"].to_numpy(), adata.obsm["hidden"]
    group = (adata.obs["group"] == "treated").to_numpy(float)
    factors = estimate_factors(strategy, adata, np.column_stack([np.ones(len(group)), group]), seed)
    p = compute_ordinary_p_values(adata.X, group, factors)
    null_proportion = estimate_storey_null_proportion(p)
    q = compute_q_values(p, null_proportion)
    true, false = count_discoveries(q, is_de, 0.05)
    return {
        "n_sv": factors.shape[1],
        "correlation": np.sqrt(compute_mean_r_squared(factors[:, :1], latent)),
        "confounding": np.corrcoef(group, latent[:, 0])[0, 1] if latent.size else np.nan,
        "ks_p": compute_ks_p_value(p[~is_de]),
        "null_rejections": np.mean(p[~is_de] <= 0.05),
        "null_proportion": null_proportion,
        "fdr": false / max(true + false, 1),
        "true_positives": true,
        "ranks": np.argsort(np.argsort(p))[is_de],
        "q_values": q[is_de],
    }


def run_studies(strategy, scenario, population, seeds):
    return [
        score_study(strategy, rc.sim.gaussian(**scenario, effects_rng=population, rng=seed), seed)
        for seed in seeds
    ]


def format_sample_mean(values, decimals):
    return format_estimate(values.mean(), values.std(), decimals)


def build_surrogate_row(scenario, strategy, studies):
    paper = PAPER.get(scenario, ("", "")) if strategy == "two_step" else ("", "")
    return {
        "Factor with group": format_sample_mean(studies["confounding"], 2),
        "Exactly one, %": f"{100 * (studies['n_sv'] == 1).mean():.1f}",
        "Paper, %": paper[0],
        "First surrogate with factor": format_sample_mean(studies["correlation"], 3),
        "Paper": paper[1],
    }


def build_null_row(scenario, strategy, studies):
    return {
        "Nested KS p": f"{rc.sim.nested_ks(studies['ks_p']):.2g}",
        "Studies with KS p ≤ 0.05, %": f"{100 * (studies['ks_p'] <= 0.05).mean():.1f}",
        "Null p ≤ 0.05, %": format_sample_mean(100 * studies["null_rejections"], 1),
    }


def build_stability_row(scenario, strategy, studies):
    rank_sd = np.stack(studies["ranks"]).std(axis=0)
    return {
        "SD of a changed gene's rank": f"{rank_sd.mean():.1f}",
        "Of their last third, which the factor affects": f"{rank_sd[-len(rank_sd) // 3 :].mean():.1f}",
        "SD of its q-value": f"{np.stack(studies['q_values']).std(axis=0).mean():.3f}",
        "π0": format_sample_mean(studies["null_proportion"], 3),
        "FDP at q ≤ 0.05": format_sample_mean(studies["fdr"], 3),
        "True positives": format_sample_mean(studies["true_positives"], 0),
    }


def print_rows(title, build_row, results):
    rows = [
        {"Scenario": key[0], "Strategy": key[1], **build_row(*key, studies)}
        for key, studies in results.items()
    ]
    print_table(f"{title}; standard deviations over studies in brackets", rows)


def main():
    arguments = build_strategy_parser(
        __doc__, repeats=1000, strategies=STRATEGIES, others=["aligned"]
    ).parse_args()
    seeds, results = get_seeds(arguments), {}
    batches = [seeds[start : start + STUDIES_PER_CALL] for start in range(0, len(seeds), STUDIES_PER_CALL)]
    for label, scenario in make_scenarios(arguments.data).items():
        for strategy in arguments.strategies:
            batch_results = run_calls(
                arguments, run_studies, strategy, [(scenario, arguments.seed, batch) for batch in batches]
            )
            results[label, strategy] = pd.DataFrame([study for batch in batch_results for study in batch])
    print(f"# Leek and Storey's simulations: {arguments.repeats} studies a scenario, seed {arguments.seed}")
    estimated = {key: studies for key, studies in results.items() if key[1] not in ("unadjusted", "oracle")}
    print_rows("Surrogates and their correlations", build_surrogate_row, estimated)
    print_rows("P-values of unchanged genes", build_null_row, results)
    print_rows("Stability", build_stability_row, results)


if __name__ == "__main__":
    main()
