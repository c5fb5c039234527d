"""Error rates in null splits of real donors, repeated measures, and over-parameterized candidate sets.

    python benchmarks/calibration/designs.py --checkpoint designs

The null splits need kang_ctrl_8donors/cells.h5ad in the data directory: the control cells of Kang et
al. (2018), with `donor` and `cell_type`. Every balanced split of the donors is run, regardless of --repeats.
A discovery has adj_p_value <= 0.05. Simulated rates are means, with their standard errors in brackets.
"""

import sys

import anndata as ad
import numpy as np
import pandas as pd
from command import build_strategy_parser, get_seeds, run_calls
from report import FDR_LEVEL, Targets, format_estimate, print_table
from studies import list_balanced_splits

import rnacov as rc

N_GENES = 2000


def main():
    others = ["fsr", "fsr_sva", "svaall_fsr"]
    arguments = build_strategy_parser(__doc__, repeats=100, strategies=["joint"], others=others).parse_args()
    targets = Targets()
    for strategy in arguments.strategies:
        report_null_splits(arguments, strategy, targets)
        report_simulations(arguments, strategy, targets)
    return targets.report()


def report_null_splits(arguments, strategy, targets):
    path = arguments.data / "kang_ctrl_8donors" / "cells.h5ad"
    target = f"{strategy}: points above unadjusted in null splits"
    if not path.exists():
        targets.skip(target, [path.parent.name])
        return
    bulk = rc.pp.pseudobulk(ad.read_h5ad(path), "donor", groupby="cell_type")
    calls = [(bulk, half, arguments.seed) for half in list_balanced_splits(bulk.obs["donor"])]
    tests = pd.concat(run_calls(arguments, analyze_split, strategy, calls))
    rows = [
        {"Cell type": name, "Tests": len(part), **{key: f"{part[key].mean():.1%}" for key in part}}
        for name, part in [*tests.groupby("group"), ("All", tests)]
    ]
    print_table(f"{strategy}: proportion of tests with a discovery in {len(calls)} null splits", rows)
    excess = 100 * (tests["analyze"].mean() - tests["unadjusted"].mean())
    targets.check_at_most(target, pd.Series({"all cell types": excess}), 3)


def analyze_split(strategy, bulk, half, seed):
    """Return whether each analysis has a discovery, for each cell type that both can fit."""
    bulk = bulk.copy()
    bulk.obs["half"] = bulk.obs["donor"].isin(half)
    options = {"groupby": "cell_type", "n_jobs": 1}
    rc.tl.differential_expression(bulk, "half", key_added="unadjusted", **options)
    rc.tl.analyze(bulk, "half", strategy=strategy, rng=seed, key_added="analyze", **options)
    has_discovery = {
        key: rc.get.results(bulk, key=key).groupby("group")["adj_p_value"].min() <= FDR_LEVEL
        for key in ("unadjusted", "analyze")
    }
    return pd.concat(has_discovery, axis=1, join="inner")


def report_simulations(arguments, strategy, targets):
    repeated = {
        f"{n_donors} donors x {samples_per_donor}, primary by {level}": (
            simulate_repeated_measures,
            (n_donors, samples_per_donor, level),
        )
        for n_donors, samples_per_donor in [(12, 2), (10, 4)]
        for level in ("donor", "sample")
    }
    overparameterized = {
        f"{n_relevant} relevant": (simulate_many_candidates, (n_relevant,)) for n_relevant in (0, 2, 4)
    }
    for title, scenarios, block, has_targets in [
        ("repeated measures with block", repeated, "donor", True),
        ("the same without block", repeated, None, False),
        ("25 candidate columns on 16 samples", overparameterized, None, True),
    ]:
        means, rows = {}, []
        for name, scenario in scenarios.items():
            calls = [(*scenario, block, seed) for seed in get_seeds(arguments)]
            scores = pd.DataFrame(run_calls(arguments, score_simulation, strategy, calls))
            means[name] = scores.mean()
            cells = {key: format_estimate(scores[key].mean(), scores[key].sem(), 3) for key in scores}
            rows.append({"Scenario": name, **cells})
        print_table(f"{strategy}: {title}", rows)
        if has_targets:
            for rate, limit in ("FDR", 0.06), ("FSR", 0.10):
                targets.check_at_most(f"{strategy}: {rate}, {title}", pd.DataFrame(means).loc[rate], limit)


def score_simulation(strategy, simulator, settings, block, seed):
    adata = simulator(np.random.default_rng(seed), *settings)
    candidates = [name for name in adata.obs if name not in ("treated", "donor")]
    rc.tl.analyze(adata, "treated", candidates=candidates, strategy=strategy, block=block, rng=seed, n_jobs=1)
    results = rc.get.results(adata)
    is_true = adata.var["is_de"][results["variable"][results["adj_p_value"] <= FDR_LEVEL]]
    selected, relevant = set(rc.get.covariates(adata)) & set(candidates), set(adata.uns["relevant"])
    return {
        "FDR": (~is_true).sum() / max(len(is_true), 1),
        "Power": is_true.sum() / adata.var["is_de"].sum(),
        "FSR": len(selected - relevant) / (1 + len(selected)),
        "Relevant kept": len(selected & relevant) / len(relevant) if relevant else np.nan,
    }


def simulate_repeated_measures(rng, n_donors, samples_per_donor, primary_level):
    """Simulate four donor-level and four sample-level candidates, of which one each is relevant."""
    donors = np.repeat(np.arange(n_donors), samples_per_donor)
    treated = (donors if primary_level == "donor" else np.arange(len(donors))) % 2 == 1
    obs = pd.DataFrame({"treated": treated, "donor": [f"donor{donor}" for donor in donors]})
    for index in range(4):
        obs[f"of_donor{index}"] = add_confounding(
            rng.normal(size=n_donors), treated.reshape(n_donors, -1).mean(1)
        )[donors]
        obs[f"of_sample{index}"] = add_confounding(rng.normal(size=len(donors)), treated)
    # The between-donor proportion of a gene's biological variance has mean 0.4 and a wide range.
    return simulate_counts(
        rng, obs, ["of_donor0", "of_sample0"], donors, donor_proportion=rng.beta(1.2, 1.8, N_GENES)
    )


def simulate_many_candidates(rng, n_relevant):
    """Simulate 19 continuous candidates and three factors of three levels."""
    treated = np.arange(16) % 2 == 1
    obs = pd.DataFrame({"treated": treated})
    for index in range(19):
        obs[f"slope{index}"] = add_confounding(rng.normal(size=16), treated)
    for index in range(3):
        obs[f"factor{index}"] = rng.permutation(np.resize(["a", "b", "c"], 16))
    return simulate_counts(rng, obs, ["slope0", "factor0", "slope1", "slope2"][:n_relevant], np.arange(16), 0)


def add_confounding(noise, treated):
    return noise + 0.5 * treated


def simulate_counts(rng, obs, relevant, donors, donor_proportion):
    """Draw negative binomial counts. The primary affects 10% of the genes, and a relevant candidate 30%."""

    def draw_effects(proportion, sd, n_rows=1):
        return rng.normal(0, sd, (n_rows, N_GENES)) * (rng.random(N_GENES) < proportion)

    log_fc = draw_effects(0.1, 1.2)
    log2_means = rng.normal(7, 2, N_GENES) + rng.normal(0, 0.4, (len(obs), 1))
    log2_means += (obs[["treated"]].to_numpy() - 0.5) @ log_fc
    for name in relevant:
        columns = pd.get_dummies(obs[[name]]).to_numpy(float)
        log2_means += columns @ draw_effects(0.3, 0.4, columns.shape[1])
    variance = 0.08 * rng.lognormal(0, 0.6, N_GENES)
    donor_effects = rng.normal(size=(donors.max() + 1, N_GENES))[donors] * np.sqrt(
        donor_proportion * variance
    )
    dispersion = (1 - donor_proportion) * variance
    counts = rng.poisson(rng.gamma(1 / dispersion, dispersion * 2**log2_means * np.exp(donor_effects)))
    var = pd.DataFrame({"is_de": log_fc[0] != 0}).rename(index=str)
    return ad.AnnData(counts, obs.rename(index=str), var, uns={"relevant": relevant})


if __name__ == "__main__":
    sys.exit(main())
