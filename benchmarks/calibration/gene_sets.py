"""False and true discoveries of the gene set tests, with the Hallmark sets on real counts.

    python benchmarks/calibration/gene_sets.py

It needs tb_hiv, kang_ctrl_8donors, kang_ifnb, gtex_brain/genes.csv.gz (for the symbols of Ensembl IDs) and
gene_sets/hallmark.gmt in the data directory. A discovery has adj_p_value <= 0.05. In the Kang controls,
each cell type of each split of the donors counts as one analysis.
"""

import sys
from functools import cache, partial

import numpy as np
import pandas as pd
from command import build_parser, suppress_diagnostics
from report import Targets, print_table
from studies import list_balanced_splits, read_cells, read_study

import rnacov as rc

METHODS = {
    "additive": {},
    "camera": {"method": "camera"},
    "camera at 0.01": {"method": "camera", "gene_correlation": 0.01},
    "fry": {"method": "fry"},
}
ANALYSES = {
    "plain": rc.tl.differential_expression,
    "analyze": rc.tl.analyze,
    "irw": partial(rc.tl.analyze, strategy="sva0"),
}
INTERFERON = {"HALLMARK_INTERFERON_ALPHA_RESPONSE", "HALLMARK_INTERFERON_GAMMA_RESPONSE"}
N_CHANGED_SETS = 3
THINNING_PROBABILITY = 0.65


@cache
def read_hallmark(data):
    lines = (data / "gene_sets" / "hallmark.gmt").read_text().splitlines()
    return {name: genes for name, _, *genes in (line.split("\t") for line in lines)}


@cache
def read_tuberculosis(data):
    adata = read_study(data, "tb_hiv")
    adata.obs["arm"] = adata.obs["Disease"]
    return adata[:, adata.X.max(axis=0) >= 10].copy()


@cache
def read_blood_cells(data):
    cells = read_cells(data, "kang_ctrl_8donors")
    symbols = pd.read_csv(data / "gtex_brain" / "genes.csv.gz", index_col=0)["symbol"]
    cells.var_names = [symbols.get(name, name) for name in cells.var_names]
    return cells


def split_controls(data, rng, per_group=8):
    controls = read_tuberculosis(data)[read_tuberculosis(data).obs["Disease"] == "hiv_only"]
    adata = controls[rng.permutation(controls.n_obs)[: 2 * per_group]].copy()
    adata.obs["arm"] = np.repeat(["a", "b"], per_group)
    return adata, {}


def split_donors(data, rng):
    """Yield every balanced split of the donors, in random order."""
    bulk = rc.pp.pseudobulk(read_blood_cells(data), "donor", groupby="cell_type", n_jobs=1)
    for half in rng.permutation(list_balanced_splits(bulk.obs["donor"])):
        bulk.obs["arm"] = bulk.obs["donor"].isin(half)
        yield bulk.copy(), {"groupby": "cell_type"}


def draw_random_pairs(data, rng):
    """Pair donors at random, leaving one residual df, as kang_ifnb has with the donor as a covariate."""
    cells = read_blood_cells(data)
    donors = list(rng.permutation(sorted(cells.obs["donor"].unique()))[:4])
    bulk = rc.pp.pseudobulk(cells[cells.obs["donor"].isin(donors)], "donor", groupby="cell_type", n_jobs=1)
    bulk.obs["arm"] = bulk.obs["donor"].isin(donors[:2])
    bulk.obs["pair"] = bulk.obs["donor"].isin(donors[::2])
    return bulk, {"groupby": "cell_type", "covariates": "pair"}


def draw_repeated_measures(data, rng, *, is_paired):
    """Partition each donor's cells into four samples. The groups vary within donors if `is_paired`."""
    cells = read_blood_cells(data)
    cells = cells[cells.obs["cell_type"].isin(["CD14+ Monocytes", "CD4 T cells"])].copy()
    parts = rng.integers(4, size=cells.n_obs)
    chosen = rng.permutation(sorted(cells.obs["donor"].unique()))[:4]
    cells.obs["part"] = parts.astype(str)
    cells.obs["arm"] = parts < 2 if is_paired else cells.obs["donor"].isin(chosen)
    bulk = rc.pp.pseudobulk(cells, ["donor", "part", "arm"], groupby="cell_type", n_jobs=1)
    return bulk, {"groupby": "cell_type", "block": "donor"}


def draw_thinned_sets(data, rng):
    """Apply binomial thinning, in one group, to half the genes of `N_CHANGED_SETS` sets."""
    adata, roles = split_controls(data, rng)
    adata.uns["changed"] = rng.choice(list(read_hallmark(data)), N_CHANGED_SETS, replace=False)
    members = [gene for name in adata.uns["changed"] for gene in read_hallmark(data)[name]]
    thinned = np.ix_(
        adata.obs["arm"] == "b", adata.var_names.isin(members) & (rng.random(adata.n_vars) < 0.5)
    )
    adata.X[thinned] = rng.binomial(adata.X[thinned].astype(int), THINNING_PROBABILITY)
    return adata, roles


def subsample_patients(data, rng):
    arms = read_tuberculosis(data).obs.groupby("arm", observed=True)
    return read_tuberculosis(data)[arms.sample(6, random_state=rng).index].copy(), {}


def read_stimulated_cells(data, **roles):
    cells = read_cells(data, "kang_ifnb")
    cells.obs["arm"] = cells.obs["condition"]
    bulk = rc.pp.pseudobulk(cells, ["donor", "arm"], groupby="cell_type", n_jobs=1)
    return bulk, {"groupby": "cell_type", **roles}


def generate_null_studies(data, repeats, rng):
    def draw_repeats(function, **options):
        return [function(data, rng, **options) for _ in range(repeats)]

    yield "tb_hiv controls, 8 against 8", draw_repeats(split_controls), ANALYSES
    yield "tb_hiv controls, 3 against 3", draw_repeats(split_controls, per_group=3), ["plain", "analyze"]
    yield "Kang controls, 4 against 4", list(split_donors(data, rng))[:repeats], ["plain", "analyze"]
    yield (
        "Kang blocks, between donors",
        draw_repeats(draw_repeated_measures, is_paired=False),
        ["plain", "analyze"],
    )
    yield (
        "Kang blocks, within donors",
        draw_repeats(draw_repeated_measures, is_paired=True),
        ["plain", "analyze"],
    )
    yield "tb_hiv controls, 2 against 2", draw_repeats(split_controls, per_group=2), ["analyze"]
    yield "Kang controls, 2 random pairs", draw_repeats(draw_random_pairs), ["analyze"]


def generate_real_studies(data, repeats, rng):
    yield "tb_hiv, 15 against 16", [(read_tuberculosis(data).copy(), {})]
    yield "tb_hiv, 6 against 6", [subsample_patients(data, rng) for _ in range(repeats)]
    yield "kang_ifnb", [read_stimulated_cells(data)]
    yield "kang_ifnb, donor as covariate", [read_stimulated_cells(data, covariates="donor")]
    yield "kang_ifnb, donor as block", [read_stimulated_cells(data, block="donor")]


def run_set_tests(data, studies, analysis):
    """Return each method's tables by study and group, with `is_changed` marking the thinned sets."""
    tables = {method: [] for method in METHODS}
    for study, roles in studies:
        adata = study.copy()
        ANALYSES[analysis](adata, "arm", n_jobs=1, **roles)
        for method, options in METHODS.items():
            rc.tl.gene_sets(adata, read_hallmark(data), n_jobs=1, **options)
            sets = rc.get.gene_sets(adata).eval("is_discovery = adj_p_value <= 0.05")
            sets["is_changed"] = sets["gene_set"].isin(adata.uns.get("changed", []))
            tables[method] += [part for _, part in sets.groupby("group")] if "group" in sets else [sets]
    return tables


def average_scores(tables, score):
    return {
        method: np.mean([score(table) for table in method_tables]) for method, method_tables in tables.items()
    }


def build_row(study, analysis, tables, template, *scores):
    means = [average_scores(tables, score) for score in scores]
    cells = {method: template.format(*(by_method[method] for by_method in means)) for method in METHODS}
    return {"Study": study, "Analysis": analysis, "Tests": len(tables["additive"]), **cells}


def has_discovery(table):
    return table["is_discovery"].any()


def count_discoveries(table):
    return table["is_discovery"].sum()


def compute_rejection_rate(table):
    return (table["p_value"] <= 0.05).mean()


def ranks_interferon_first(table):
    return set(table["gene_set"][:2]) == INTERFERON


def report_null(arguments, targets):
    rows = []
    null_rates = {}
    for name, studies, analyses in generate_null_studies(
        arguments.data, arguments.repeats, np.random.default_rng([arguments.seed, 0])
    ):
        for analysis in analyses:
            tables = run_set_tests(arguments.data, studies, analysis)
            rows.append(
                build_row(name, analysis, tables, "{:.0%} ({:.1%})", has_discovery, compute_rejection_rate)
            )
            null_rates[f"{name}, {analysis}"] = average_scores(tables, has_discovery)["additive"]
    print_table("Null splits: analyses with any set (sets with p_value <= 0.05)", rows)
    targets.check_at_most("additive: null splits with any set", pd.Series(null_rates), 0.1)


def report_real(arguments, targets):
    rows = []
    top_rank_rates = {}
    for name, studies in generate_real_studies(
        arguments.data, arguments.repeats, np.random.default_rng([arguments.seed, 1])
    ):
        tables = run_set_tests(arguments.data, studies, "analyze")
        if name.startswith("kang"):
            rows.append(
                build_row(
                    name, "analyze", tables, "{:.1f} ({:.0%})", count_discoveries, ranks_interferon_first
                )
            )
            top_rank_rates[name] = average_scores(tables, ranks_interferon_first)["additive"]
        else:
            rows.append(build_row(name, "analyze", tables, "{:.1f}", count_discoveries))
    print_table("Real effects: sets found (cell types in which both interferon sets rank first)", rows)
    targets.check_at_least(
        "additive: cell types in which the interferon sets rank first", pd.Series(top_rank_rates), 1
    )


def report_thinned(arguments):
    rng = np.random.default_rng([arguments.seed, 2])
    studies = [draw_thinned_sets(arguments.data, rng) for _ in range(arguments.repeats)]
    rows = [
        build_row(
            "tb_hiv controls, 8 against 8",
            analysis,
            run_set_tests(arguments.data, studies, analysis),
            "{:.0%}",
            lambda table: table["is_discovery"][table["is_changed"]].mean(),
        )
        for analysis in ("plain", "analyze")
    ]
    print_table("Thinned sets: power", rows)


@suppress_diagnostics()
def main():
    arguments = build_parser(__doc__, repeats=35, parts=["null", "real", "thinned"]).parse_args()
    targets = Targets()
    if "null" in arguments.parts:
        report_null(arguments, targets)
    if "real" in arguments.parts:
        report_real(arguments, targets)
    if "thinned" in arguments.parts:
        report_thinned(arguments)
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
