"""Mixed models on simulated counts, with variances between donors and pools that differ by gene.

    python benchmarks/calibration/mixed_models.py

Each donor has three samples, in pools that are associated with the disease. 200 of 2,000 genes change.
The models have random intercepts only.
"unmoderated" is the same fit without moderation, which the tests compare with lmerTest; lmerTest itself
would take a minute for each data set. real_biology.py has the null splits of real donors.
Exits with 1 if a target is missed.
"""

import sys

import anndata as ad
import numpy as np
import pandas as pd
from command import build_strategy_parser, get_seeds, run_calls
from report import Targets, print_table
from scipy.stats import false_discovery_control

import rnacov as rc
from rnacov._engines.mixed.model import MixedModel
from rnacov._engines.moderated_tests import compute_t_test

N_GENES = 2000
N_CHANGED = 200
# Donor count, pool count, and the median between-donor and between-pool SD. The residual SD is 0.2.
SCENARIOS = [
    (6, 3, 0.2, 0.15),
    (6, 3, 0.05, 0.05),
    (12, 4, 0.2, 0.15),
    (12, 4, 0.4, 0.3),
    (12, 4, 0.05, 0.05),
    (30, 6, 0.2, 0.15),
    (100, 20, 0.2, 0.15),
]
MAX_FDR = 0.06


def simulate_counts(n_donors, n_pools, donor_sd, pool_sd, seed):
    rng = np.random.default_rng(seed)
    donor = np.repeat(np.arange(n_donors), 3)
    is_case = donor >= n_donors // 2
    # Cases are mostly assigned to the later pools.
    pool = np.argsort(np.argsort(is_case + rng.normal(0, 0.7, len(donor)))) * n_pools // len(donor)

    def draw_effects(levels, sd, log_sd):
        return rng.normal(size=(levels.max() + 1, N_GENES))[levels] * sd * rng.lognormal(0, log_sd, N_GENES)

    logs = (
        draw_effects(donor, donor_sd, 0.7)
        + draw_effects(pool, pool_sd, 0.7)
        + draw_effects(np.arange(len(donor)), 0.2, 0.3)
    )
    logs[:, :N_CHANGED] += np.outer(is_case, rng.normal(0, 3 / n_donors**0.5, N_CHANGED))
    means = np.outer(rng.lognormal(0, 0.4, len(donor)), rng.lognormal(5, 1.3, N_GENES)) * 2**logs
    obs = pd.DataFrame({"ill": is_case, "donor": pd.Categorical(donor), "pool": pd.Categorical(pool)})
    return ad.AnnData(rng.poisson(means), obs.rename(index=str))


def run_unmoderated_tests(adata):
    """Return adjusted p-values without moderation, using the stored voom weights."""
    is_tested = adata.varm["de"]["p_value"].notna().to_numpy()
    values, weights = (adata.layers[name][:, is_tested] for name in ("log_cpm", "voom_weights"))
    design = np.column_stack([np.ones(adata.n_obs), adata.obs["ill"]])
    blocks = [adata.obs[name].cat.codes.to_numpy(int) for name in ("pool", "donor")]
    model = MixedModel(values - values.mean(axis=0), weights, design, blocks)
    tested = model.estimate_contrasts(model.fit_reml().compute_components(), [np.array([[0.0, 1.0]])])[0]
    adjusted = np.ones(adata.n_vars)
    adjusted[is_tested] = false_discovery_control(compute_t_test(tested)["p_value"])
    return adjusted


def score_simulation(strategy, scenario, seed):
    adata = simulate_counts(*scenario, seed)
    function = rc.tl.analyze if strategy == "joint" else rc.tl.differential_expression
    function(adata, "ill", block=["donor", "pool"], random_slopes=False, n_jobs=1)
    adjusted = (
        run_unmoderated_tests(adata)
        if strategy == "unmoderated"
        else adata.varm["de"]["adj_p_value"].to_numpy()
    )
    is_discovery = adjusted <= 0.05
    return is_discovery[N_CHANGED:].sum() / max(is_discovery.sum(), 1), is_discovery[:N_CHANGED].sum()


def main():
    arguments = build_strategy_parser(
        __doc__, repeats=30, strategies=["unmoderated", "unadjusted", "joint"]
    ).parse_args()
    means = {}
    for scenario in SCENARIOS:
        name = "{} donors, {} pools, SD {} and {}".format(*scenario)
        for strategy in arguments.strategies:
            calls = [(scenario, seed) for seed in get_seeds(arguments)]
            means[name, strategy] = np.mean(run_calls(arguments, score_simulation, strategy, calls), axis=0)
    table = pd.DataFrame(means, ["fdr", "true_positives"]).T.unstack(sort=False)
    print_table("FDR", table["fdr"].round(3).reset_index(names="Scenario"))
    print_table("True positives", table["true_positives"].round(1).reset_index(names="Scenario"))
    targets = Targets()
    for strategy in [name for name in arguments.strategies if name != "unmoderated"]:
        targets.check_at_most(f"{strategy}: FDR", table["fdr", strategy], MAX_FDR)
        if "unmoderated" in arguments.strategies:
            gain = (table["true_positives", strategy] - table["true_positives", "unmoderated"])[
                table["fdr", "unmoderated"] <= MAX_FDR
            ]
            targets.check_at_least(
                f"{strategy}: true positives over the unmoderated, where it controls the FDR", gain, 0
            )
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
