"""Error rates and power of tl.shared_effects: simulated cell types of the same donors, and real cells.

    python benchmarks/calibration/shared_effects.py

The real cells need kang_ctrl_8donors, kang_ifnb and pig_airway, each with its cells.h5ad, in the data
directory. Every balanced split of the control donors is run, regardless of --repeats. A discovery has an
adjusted p-value of at most 0.05. Simulated rates are means, with their standard errors in brackets.
"""

import logging
import sys
import warnings
from dataclasses import dataclass

import anndata as ad
import numpy as np
import pandas as pd
from command import build_strategy_parser, get_seeds, run_calls
from report import FDR_LEVEL, Targets, compute_fdp, format_estimate, print_table
from studies import list_balanced_splits, read_cells

import rnacov as rc

N_GENES = 1500
# The first three types form one lineage, and the others another.
READS = np.array([60, 15, 5, 40, 10, 3])
N_TYPES = len(READS)
LINEAGES = np.array([0, 0, 0, 1, 1, 1])


@dataclass(frozen=True)
class Scenario:
    n_controls: int = 4
    n_treated: int = 4
    is_paired: bool = False
    missing: float = 0.0
    """The probability that a type other than the first lacks a sample."""
    n_factors: int = 0
    """The number of sample-level latent factors, with loadings that differ by type."""
    is_disjoint: bool = False
    per_donor: int = 1


SCENARIOS = {
    "3 v 3": Scenario(3, 3),
    "4 v 4": Scenario(),
    "10 v 10": Scenario(10, 10),
    "15 v 3": Scenario(15, 3),
    "6 v 6, donors missing": Scenario(6, 6, missing=0.3),
    "5 pairs, block": Scenario(5, 5, is_paired=True, missing=0.1),
    "8 v 8, latent factors": Scenario(8, 8, n_factors=2, missing=0.1),
    "4 v 4, no shared donor": Scenario(is_disjoint=True),
    "4 v 4 with 3 samples each, a latent factor, block": Scenario(12, 12, n_factors=1, per_donor=3),
}


def main():
    arguments = build_strategy_parser(__doc__, repeats=20, strategies=["plain", "joint"]).parse_args()
    logging.getLogger("rnacov").setLevel("WARNING")
    targets = Targets()
    for strategy in arguments.strategies:
        report_simulations(arguments, strategy, targets)
        report_null_splits(arguments, strategy, targets)
        report_real_effects(arguments, strategy)
    return targets.report()


def run_analysis(strategy, bulk, primary, groupby, sample=None, **roles):
    """Return the table by gene and the table by gene and type."""
    function = rc.tl.differential_expression if strategy == "plain" else rc.tl.analyze
    with warnings.catch_warnings(action="ignore", category=rc.RnacovWarning):
        function(bulk, primary, groupby=groupby, n_jobs=1, **roles)
        rc.tl.shared_effects(bulk, sample=sample, n_jobs=1)
    return rc.get.shared_effects(bulk).set_index("variable"), rc.get.shared_effects(bulk, by_group=True)


def report_simulations(arguments, strategy, targets):
    means = {}
    rows = []
    for name in SCENARIOS:
        calls = [(name, seed) for seed in get_seeds(arguments)]
        scores = pd.DataFrame(run_calls(arguments, score_simulation, strategy, calls))
        means[name] = scores.mean()
        cells = {
            score: format_estimate(values.mean(), values.sem(), 3)
            if "FDR" in score
            else f"{values.mean():.0f}"
            for score, values in scores.items()
        }
        rows.append({"Donors": name, **cells})
    print_table(f"{strategy}: FDR and true positives (TP) in {arguments.repeats} simulations", rows)
    means = pd.DataFrame(means).T
    targets.check_at_most(f"{strategy}: pooled FDR", means["Pooled FDR"], 0.06)
    targets.check_at_most(f"{strategy}: heterogeneity FDR", means["Heterogeneity FDR"], 0.06)
    gain = means["Pooled TP"] - means["TP, significant in every type"]
    targets.check_at_least(f"{strategy}: pooled TP beyond those significant in every type", gain, 1)


def score_simulation(strategy, name, seed):
    scenario = SCENARIOS[name]
    bulk, truth = simulate_pseudobulk(scenario, np.random.default_rng(seed))
    roles = {"block": "donor"} if scenario.is_paired or scenario.per_donor > 1 else {}
    genes, by_type = run_analysis(strategy, bulk, "treated", "cell_type", "sample", **roles)
    p_by_type = by_type.pivot(index="variable", columns="group", values="adj_p_value").loc[genes.index]
    # The truth is that of the types in which a gene was tested.
    effects = truth.loc[p_by_type.index, p_by_type.columns].where(p_by_type.notna())
    is_changed = effects.abs().max(axis=1) > 0
    differs = effects.max(axis=1) > effects.min(axis=1)
    is_significant = p_by_type <= FDR_LEVEL
    in_every = is_significant.sum(axis=1) == p_by_type.count(axis=1)
    in_some = is_significant.any(axis=1) & ~in_every
    pooled = genes["adj_p_value"] <= FDR_LEVEL
    heterogeneous = genes["heterogeneity_adj_p_value"] <= FDR_LEVEL
    outlying_genes = by_type["variable"][by_type["difference_adj_p_value"] <= FDR_LEVEL]
    return {
        "Pooled FDR": compute_fdp(pooled, is_changed),
        "Pooled TP": (pooled & is_changed).sum(),
        "TP, significant in every type": (in_every & is_changed).sum(),
        "FDR, significant in any type": compute_fdp(is_significant.any(axis=1), is_changed),
        "TP, significant in any type": (is_significant.any(axis=1) & is_changed).sum(),
        "Equal in all types: pooled TP": (pooled & is_changed & ~differs).sum(),
        "Equal in all types: TP in any type": (is_significant.any(axis=1) & is_changed & ~differs).sum(),
        "Heterogeneity FDR": compute_fdp(heterogeneous, differs),
        "Heterogeneity TP": (heterogeneous & differs).sum(),
        "FDR, significant in some types only": compute_fdp(in_some, differs),
        "Against the others, FDR": (~differs[outlying_genes]).sum() / max(len(outlying_genes), 1),
    }


def simulate_pseudobulk(scenario, rng):
    """Return pseudobulk counts and the true log2 fold changes, genes x types."""
    n_samples = scenario.n_controls + scenario.n_treated
    is_treated = np.arange(n_samples) >= scenario.n_controls
    donors = np.arange(n_samples) % scenario.n_controls if scenario.is_paired else np.arange(n_samples)
    donors //= scenario.per_donor
    effects = draw_effects(rng)
    logs = rng.normal(0, 1.5, N_GENES) + rng.normal(0, 0.8, (N_TYPES, N_GENES))
    logs = logs + is_treated[:, None, None] * effects + draw_variation(scenario, donors, rng)
    depths = READS * rng.lognormal(0, 0.4, (n_samples, 1)) * rng.lognormal(0, 0.5, (n_samples, N_TYPES))
    counts = rng.poisson(depths[:, :, None] * 2**logs)

    samples, types = np.nonzero(draw_presence(scenario, is_treated, rng))
    names = [f"type {index}" for index in range(N_TYPES)]
    obs = pd.DataFrame(
        {
            "sample": pd.Categorical(samples + n_samples * types * scenario.is_disjoint),
            "donor": pd.Categorical(donors[samples]),
            "treated": is_treated[samples],
            "cell_type": np.array(names)[types],
            "n_cells": np.nan,
        }
    )
    bulk = ad.AnnData(counts[samples, types], obs=obs.rename(index=str))
    return bulk, pd.DataFrame(effects.T, bulk.var_names, names)


def draw_effects(rng):
    """Draw types x genes effects: 8% of genes change equally in all types, 4% in one, 3% in one lineage."""
    kinds = rng.choice(4, N_GENES, p=[0.85, 0.08, 0.04, 0.03])
    in_type = np.arange(N_TYPES)[:, None] == rng.integers(N_TYPES, size=N_GENES)
    in_lineage = LINEAGES[:, None] == rng.integers(2, size=N_GENES)
    is_changed = (kinds == 1) | (kinds == 2) & in_type | (kinds == 3) & in_lineage
    sizes = np.where(kinds == 1, rng.uniform(0.5, 1.5, N_GENES), rng.uniform(1, 2.5, N_GENES))
    return is_changed * sizes * rng.choice([-1, 1], N_GENES)


def draw_variation(scenario, donors, rng):
    """Draw samples x types x genes noise, with a gene-specific variance for each source."""
    n_samples = len(donors)

    def draw_noise(typical_sd, *shape):
        return rng.normal(size=(*shape, N_GENES)) * typical_sd * rng.lognormal(0, 0.5, N_GENES)

    # 10% of the genes have a large donor effect that is equal in all types.
    donor_effects = draw_noise(np.where(rng.random(N_GENES) < 0.1, 0.8, 0.2), n_samples, 1)[donors]
    shared = donor_effects + draw_noise(0.1, n_samples, 1) + draw_noise(0.12, n_samples, 2)[:, LINEAGES]
    if scenario.is_disjoint:
        shared = draw_noise(0.25, n_samples, N_TYPES)
    shape = scenario.n_factors, N_TYPES, N_GENES
    loadings = rng.normal(0, 0.4, (scenario.n_factors, 1, N_GENES)) + rng.normal(0, 0.3, shape)
    loadings *= rng.random((scenario.n_factors, 1, N_GENES)) < 0.4
    latent = np.tensordot(rng.normal(size=(n_samples, scenario.n_factors)), loadings, 1)
    return shared + latent + draw_noise(0.15, n_samples, N_TYPES)


def draw_presence(scenario, is_treated, rng):
    """Draw a samples x types mask with at least two samples of each group in every type."""
    while True:
        is_present = rng.random((len(is_treated), N_TYPES)) >= scenario.missing
        is_present[:, 0] = True
        if min(is_present[arm].sum(axis=0).min() for arm in (is_treated, ~is_treated)) >= 2:
            return is_present


def report_null_splits(arguments, strategy, targets):
    bulk = rc.pp.pseudobulk(read_cells(arguments.data, "kang_ctrl_8donors"), "donor", groupby="cell_type")
    calls = [(bulk, half) for half in list_balanced_splits(bulk.obs["donor"])]
    discovery_counts = pd.DataFrame(run_calls(arguments, count_split_discoveries, strategy, calls))
    rows = [
        {"Test": name, "Splits with a discovery": (counts > 0).sum(), "Most genes": counts.max()}
        for name, counts in discovery_counts.items()
    ]
    print_table(f"{strategy}: {len(calls)} null splits of the Kang controls", rows)
    null_rates = (discovery_counts[["Pooled", "Heterogeneity", "Either"]] > 0).mean()
    targets.check_at_most(f"{strategy}: proportion of null splits with a discovery", null_rates, 0.1)


def count_split_discoveries(strategy, bulk, half):
    bulk = bulk.copy()
    bulk.obs["half"] = bulk.obs["donor"].isin(half)
    genes, by_type = run_analysis(strategy, bulk, "half", "cell_type")
    is_discovery = genes[["adj_p_value", "heterogeneity_adj_p_value"]] <= FDR_LEVEL
    return {
        "Pooled": is_discovery["adj_p_value"].sum(),
        "Heterogeneity": is_discovery["heterogeneity_adj_p_value"].sum(),
        "Either": is_discovery.any(axis=1).sum(),
        "Any type by itself": by_type.query("adj_p_value <= @FDR_LEVEL")["variable"].nunique(),
    }


def report_real_effects(arguments, strategy):
    bulk = rc.pp.pseudobulk(read_cells(arguments.data, "kang_ifnb"), "sample_id", groupby="cell_type")
    tables = run_analysis(strategy, bulk, "condition", "cell_type", block="donor")
    print_real_effect(f"{strategy}: interferon", *tables, ["ISG15", "CXCL10"])
    bulk = rc.pp.pseudobulk(read_cells(arguments.data, "pig_airway"), "pig", groupby="celltype")
    tables = run_analysis(strategy, bulk, "Genotype", "celltype", reference="WT")
    print_real_effect(f"{strategy}: CFTR knockout", *tables, ["CFTR"])


def print_real_effect(title, genes, by_type, gene_names):
    n_significant = by_type.query("adj_p_value <= @FDR_LEVEL")["variable"].value_counts()
    in_one = genes.loc[n_significant.index[n_significant == 1]]
    counts = {
        "Tested": len(genes),
        "Significant in any type": len(n_significant),
        "Pooled": (genes["adj_p_value"] <= FDR_LEVEL).sum(),
        "Heterogeneous": (genes["heterogeneity_adj_p_value"] <= FDR_LEVEL).sum(),
        "Significant in one type": len(in_one),
        "Of those, tested in no other": (in_one["n_groups"] == 1).sum(),
        "Of those, heterogeneous": (in_one["heterogeneity_adj_p_value"] <= FDR_LEVEL).sum(),
    }
    print_table(f"{title}, numbers of genes", [counts])
    for table in genes.reset_index(), by_type:
        print_table(title, table[table["variable"].isin(gene_names)].map(_format_cell))


def _format_cell(value):
    return f"{value:.3g}" if isinstance(value, float) and not np.isnan(value) else value


if __name__ == "__main__":
    sys.exit(main())
