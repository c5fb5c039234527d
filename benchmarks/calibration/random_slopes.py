"""Random slopes on simulated counts, with and without donor-specific responses.

    python benchmarks/calibration/random_slopes.py

Each donor has six samples: three in each of two arms, or one on each of six days. 100 of 1,000 genes change.
Every design is analyzed with the default model and with random_slopes=False.
Exits with 1 if a target is missed.
"""

import sys
from itertools import product

import anndata as ad
import numpy as np
import pandas as pd
from command import build_strategy_parser, get_seeds, run_calls
from report import Targets, print_table

import rnacov as rc

GENE_COUNT = 1000
CHANGED_COUNT = 100
DONOR_COUNTS = [4, 8, 16, 50]
PRIMARIES = {"arm": np.repeat([False, True], 3), "day": np.arange(6.0)}
# The median SD of a donor's response. The SD between donors is 0.4, and the residual SD is 0.2.
RESPONSE_SDS = [0, 0.25]
MAX_FDR = 0.06
MIN_RETAINED = 0.85


def simulate_counts(primary, donor_count, response_sd, seed):
    rng = np.random.default_rng([seed, donor_count])
    donor = np.repeat(np.arange(donor_count), 6)
    values = np.tile(PRIMARIES[primary], donor_count)
    scaled = (values - values.mean()) / (2 * values.std())

    def draw_effects(levels, sd, log_sd):
        sds = sd * rng.lognormal(0, log_sd, GENE_COUNT)
        return rng.normal(size=(levels.max() + 1, GENE_COUNT))[levels] * sds

    logs = draw_effects(donor, 0.4, 0.7) + draw_effects(np.arange(len(donor)), 0.2, 0.3)
    logs += draw_effects(donor, response_sd, 0.7) * scaled[:, None]
    logs[:, :CHANGED_COUNT] += np.outer(scaled, rng.normal(0, 1.5 / donor_count**0.5, CHANGED_COUNT))
    means = np.outer(rng.lognormal(0, 0.4, len(donor)), rng.lognormal(5, 1.3, GENE_COUNT)) * 2**logs
    obs = pd.DataFrame({primary: values, "donor": pd.Categorical(donor)})
    return ad.AnnData(rng.poisson(means), obs.rename(index=str))


def score_simulation(strategy, scenario, random_slopes, seed):
    adata = simulate_counts(*scenario, seed)
    function = rc.tl.analyze if strategy == "joint" else rc.tl.differential_expression
    function(adata, scenario[0], block="donor", random_slopes=random_slopes, n_jobs=1)
    is_discovery = adata.varm["de"]["adj_p_value"].to_numpy() <= 0.05
    return is_discovery[CHANGED_COUNT:].sum() / max(is_discovery.sum(), 1), is_discovery[:CHANGED_COUNT].sum()


def main():
    parser = build_strategy_parser(__doc__, repeats=20, strategies=["joint"], others=["unadjusted"])
    arguments = parser.parse_args()
    rows = []
    for strategy, *scenario in product(arguments.strategies, PRIMARIES, DONOR_COUNTS, RESPONSE_SDS):
        row = [strategy, *scenario]
        for random_slopes in True, False:
            calls = [(scenario, random_slopes, seed) for seed in get_seeds(arguments)]
            row += np.mean(run_calls(arguments, score_simulation, strategy, calls), axis=0).tolist()
        rows.append(row)
    index = ["strategy", "primary", "donors", "response_sd"]
    scores = ["fdr", "true_positives", "fdr_intercepts", "true_positives_intercepts"]
    table = pd.DataFrame(rows, columns=index + scores).set_index(index)
    print_table("Random slopes, and intercepts only", table.round(3).reset_index())
    targets = Targets()
    targets.check_at_most("FDR", table["fdr"], MAX_FDR)
    uniform = table.query("response_sd == 0 and donors >= 8")
    retained = uniform["true_positives"] / uniform["true_positives_intercepts"]
    targets.check_at_least("True positives retained without donor-specific responses", retained, MIN_RETAINED)
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
