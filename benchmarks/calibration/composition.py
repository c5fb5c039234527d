"""Differential composition on real cell counts, permuted labels, and simulations with a known change.

Usage: python benchmarks/calibration/composition.py [data] [--repeats N] [--seed N] [--parts ...]

The real data are the 38 cell types of Adams et al. (2020), with default options. "As genes" sets
uns["cell_counts"] = False, and "surrogates" passes n_sv="spectral".
"""

from dataclasses import dataclass

import anndata as ad
import numpy as np
import pandas as pd
from command import build_parser, suppress_diagnostics
from report import FDR_LEVEL, print_table
from studies import read_study

import rnacov as rc

# The function, its options, and whether the table is declared as gene counts.
ANALYSES = {
    "plain": (rc.tl.differential_expression, {}, False),
    "default": (rc.tl.analyze, {}, False),
    "surrogates": (rc.tl.analyze, {"n_sv": "spectral"}, False),
    "as genes": (rc.tl.analyze, {}, True),
}


@dataclass(frozen=True)
class Scenario:
    """The most abundant type changes by `fold` in the treated group, which has `depth` times the cells."""

    n_types: int
    per_group: int
    fold: float = 1.0
    n_changed: int = 1
    depth: float = 1.0
    n_shallow_samples: int = 0
    donor_sd: float = 0.0
    """SD of the log proportions. If positive, each donor is in both groups and is a covariate."""
    batch_fold: float = 1.0
    """Fold change of the second type in a candidate batch with 80% of one group and 20% of the other."""

    @property
    def roles(self):
        covariates = {"covariates": "donor"} if self.donor_sd else {}
        return covariates | ({"candidates": ["batch", "age", "rin"]} if self.batch_fold != 1 else {})

    def draw_study(self, rng):
        """Draw counts. Abundances span a 1,000-fold range (10-fold for few types) and vary by 20% to 70%."""
        n_samples = 2 * self.per_group
        is_treated = np.repeat([False, True], self.per_group)
        donors = np.tile(np.arange(self.per_group), 2)
        in_batch = (donors < 0.8 * self.per_group) == is_treated
        proportions = np.geomspace(1, 1e-3 if self.n_types > 10 else 0.1, self.n_types)
        proportions = proportions * rng.lognormal(
            0, rng.uniform(0.2, 0.7, self.n_types), (n_samples, self.n_types)
        )
        proportions *= rng.lognormal(0, self.donor_sd, (self.per_group, self.n_types))[donors]
        proportions[is_treated, : self.n_changed] *= self.fold
        proportions[in_batch, 1] *= self.batch_fold
        totals = rng.lognormal(np.log(3000), 0.5, n_samples) * np.where(is_treated, self.depth, 1)
        totals[rng.choice(n_samples, self.n_shallow_samples, replace=False)] = 8
        counts = rng.multinomial(totals.astype(int), proportions / proportions.sum(axis=1, keepdims=True))
        obs = pd.DataFrame(rng.normal(size=(n_samples, 2)), columns=["age", "rin"]).rename(index=str)
        obs = obs.assign(arm=np.where(is_treated, "treated", "control"), batch=in_batch)
        return ad.AnnData(counts, obs.assign(donor=pd.Categorical(donors)), uns={"cell_counts": True})


SCENARIOS = {
    "3 types, 3 v 3, no change": Scenario(3, 3),
    "6 types, 3 v 3, no change": Scenario(6, 3),
    "5 types, 10 v 10, no change": Scenario(5, 10),
    "30 types, 4 v 4, no change": Scenario(30, 4),
    "30 types, 30 v 30, no change, a tenth of the cells in one group": Scenario(30, 30, depth=0.1),
    "3 types, 10 v 10, the largest x4": Scenario(3, 10, 4),
    "8 types, 10 v 10, the largest x4": Scenario(8, 10, 4),
    "8 types, 10 v 10, the largest x4, two samples of 8 cells": Scenario(8, 10, 4, n_shallow_samples=2),
    "30 types, 30 v 30, the largest x10": Scenario(30, 30, 10),
    "30 types, 10 v 10, the largest six x3": Scenario(30, 10, 3, n_changed=6),
    "8 types, 10 pairs, the largest x3": Scenario(8, 10, 3, donor_sd=1),
    "8 types, 20 v 20, the largest x3, a confounder among the candidates": Scenario(8, 20, 3, batch_fold=4),
}


def run_analysis(adata, analysis, primary, **roles):
    function, options, as_genes = ANALYSES[analysis]
    adata = adata.copy()
    adata.uns["cell_counts"] = not as_genes
    function(adata, primary, n_jobs=1, **options, **roles)
    return rc.get.results(adata)


def analyze_fibrosis(arguments):
    adams = read_study(arguments.data, "adams_cell_counts")
    tables = {"all samples": adams, "without COPD": adams[adams.obs["Disease_Identity"] != "COPD"]}
    for samples, adata in tables.items():
        for analysis in arguments.analyses:
            results = run_analysis(adata, analysis, "Disease_Identity", contrasts=[("IPF", "Control")])
            ranks = {name: rank for rank, name in enumerate(results["variable"], start=1)}
            yield {
                "samples": samples,
                "analysis": analysis,
                "tested": len(results),
                "discoveries": (results["adj_p_value"] <= FDR_LEVEL).sum(),
                "rank of aberrant basaloid": ranks.get("Aberrant_Basaloid", "not tested"),
            }


def run_permutations(arguments):
    adams = read_study(arguments.data, "adams_cell_counts")
    adams = adams[adams.obs["Disease_Identity"] != "COPD"].copy()
    for n_samples in adams.n_obs, 12:
        for analysis in arguments.analyses:
            rng = np.random.default_rng(arguments.seed)
            has_discovery = []
            for _ in range(arguments.repeats):
                adata = adams[rng.permutation(adams.n_obs)[:n_samples]].copy()
                labels = adams.obs["Disease_Identity"].sort_values().to_numpy()
                adata.obs["label"] = labels[np.linspace(0, adams.n_obs - 1, n_samples).astype(int)]
                has_discovery.append(run_analysis(adata, analysis, "label")["adj_p_value"].min() <= FDR_LEVEL)
            yield {
                "samples": n_samples,
                "analysis": analysis,
                "proportion with a discovery": np.mean(has_discovery),
            }


def run_simulations(arguments):
    for name, scenario in SCENARIOS.items():
        for analysis in [key for key in arguments.analyses if key in ("default", "as genes")]:
            rng = np.random.default_rng(arguments.seed)
            changed = [str(index) for index in range(scenario.n_changed if scenario.fold != 1 else 0)]
            scores = []
            for _ in range(arguments.repeats):
                results = run_analysis(scenario.draw_study(rng), analysis, "arm", **scenario.roles)
                results = results[results["adj_p_value"] <= FDR_LEVEL]
                n_true = results["variable"].isin(changed).sum()
                power = n_true / len(changed) if changed else np.nan
                scores.append(((len(results) - n_true) / max(len(results), 1), power))
            fdr, power = np.mean(scores, axis=0)
            yield {"scenario": name, "analysis": analysis, "FDR": fdr, "power": power}


@suppress_diagnostics()
def main():
    parts = {"fibrosis": analyze_fibrosis, "permutations": run_permutations, "simulations": run_simulations}
    parser = build_parser(__doc__, repeats=200, parts=parts)
    parser.add_argument("--analyses", nargs="+", choices=ANALYSES, default=list(ANALYSES))
    arguments = parser.parse_args()
    for name in arguments.parts:
        print_table(name, pd.DataFrame(parts[name](arguments)).round(3))


if __name__ == "__main__":
    main()
