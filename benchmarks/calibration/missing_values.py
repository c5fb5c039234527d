"""The false discovery rate and power of `tl.analyze` on log input with values missing at random."""

import argparse
import logging
import warnings

import numpy as np
import pandas as pd
from anndata import AnnData

import rnacov as rc

FEATURE_COUNT = 1500
CHANGED_COUNT = 150
# The number of samples, the number of latent factors, and whether the samples are paired.
SCENARIOS = {
    "6 vs 6": (12, 0, False),
    "12 vs 12, latent factors": (24, 2, False),
    "12 pairs": (24, 0, True),
    "12 pairs, latent factors": (24, 2, True),
}


def simulate_study(seed: int, sample_count: int, factor_count: int, is_paired: bool) -> AnnData:
    """Return complete log values. The first latent factor differs by one SD between the groups."""
    rng = np.random.default_rng(seed)
    groups = np.arange(sample_count) % 2
    donors = np.arange(sample_count) // 2
    sd = np.sqrt(0.36 / rng.chisquare(4, FEATURE_COUNT))
    values = rng.normal(24, 2, FEATURE_COUNT) + sd * rng.normal(size=(sample_count, FEATURE_COUNT))
    effects = rng.choice([-1, 1], CHANGED_COUNT) * rng.uniform(0.4, 1.2, CHANGED_COUNT)
    values[:, :CHANGED_COUNT] += np.outer(groups, effects)
    for index in range(factor_count):
        loadings = rng.normal(0, 0.3, FEATURE_COUNT) * (rng.random(FEATURE_COUNT) < 0.6)
        values += np.outer(rng.normal(size=sample_count) + (index == 0) * groups, loadings)
    if is_paired:
        values += (rng.normal(size=values.shape) * sd * rng.uniform(0, 2, FEATURE_COUNT))[donors]
    obs = pd.DataFrame({"group": pd.Categorical(groups), "donor": pd.Categorical(donors)})
    return AnnData(values, obs.rename(index=str))


def score_analysis(adata: AnnData, is_paired: bool) -> tuple[float, float]:
    """Return the false discovery proportion and the power."""
    rc.tl.analyze(adata, "group", log_input=True, block="donor" if is_paired else None, n_jobs=1)
    discoveries = rc.get.results(adata).query("adj_p_value <= 0.05")["variable"].astype(int)
    true_count = (discoveries < CHANGED_COUNT).sum()
    return (len(discoveries) - true_count) / max(len(discoveries), 1), true_count / CHANGED_COUNT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=40)
    repeat_count = parser.parse_args().repeats
    warnings.simplefilter("ignore", rc.RnacovWarning)
    logging.disable(logging.WARNING)
    for name, scenario in SCENARIOS.items():
        for fraction in 0, 0.2:
            scores = []
            for seed in range(100, 100 + repeat_count):
                adata = simulate_study(seed, *scenario)
                adata.X[np.random.default_rng([seed, 1]).random(adata.shape) < fraction] = np.nan
                scores.append(score_analysis(adata, scenario[-1]))
            fdr, power = np.mean(scores, axis=0)
            se = np.std(scores, axis=0, ddof=1)[0] / np.sqrt(repeat_count)
            print(
                f"{name}, {fraction:.0%} missing: FDR {fdr:.3f} (SE {se:.3f}), power {power:.2f}", flush=True
            )


if __name__ == "__main__":
    main()
