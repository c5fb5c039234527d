"""The zebrafish analysis and simulation of Noorzahan, Jeon and Nguyen (2025).

    python benchmarks/calibration/zebrafish.py --checkpoint zebrafish

The paper reports them in a supplement that could not be obtained, and says only that the strategies perform
as on the pigs. So there are no published values for comparison. The settings are those of the authors'
scripts (github.com/ntyet/csrnaseq and
github.com/Farzana001-Noorzahan/covariate-selection-hidden-factor-rnaseq): the F test of Treatment, the
candidates Batch and RIN, and 100 data sets of 2,000 genes in which Batch is relevant, and measured or hidden.
The scenario with no relevant covariate is from the first of the two.

For "svaall_fsr" the authors draw the count of surrogates again until it is at most 3, and use fewer
pseudo-variables if there are too few samples. This command does neither.
Every strategy has the paper's library sizes, span and genes.
"""

from functools import partial

from command import build_strategy_parser, run_calls, run_study
from report import print_failures, print_scores, print_table
from studies import AS_IN_PAPER, BASELINES, PAPER_VOOM, PUBLISHED, ZEBRAFISH_CANDIDATES, read_study

import rnacov as rc

FIXED_MODELS = {"unadjusted": [], "all_covariates": ZEBRAFISH_CANDIDATES}


def run_analysis(strategy, adata, options):
    adata = adata.copy()
    if strategy in FIXED_MODELS:
        model = {"strategy": "fsr", "covariates": FIXED_MODELS[strategy]}
    else:
        model = {"strategy": strategy, "candidates": ZEBRAFISH_CANDIDATES}
    rc.tl.analyze(adata, "Treatment", **model, **options, n_jobs=1)
    genes = rc.get.results(adata, contrast="Treatment (F test)")
    return {
        "Strategy": strategy,
        "Adjusted for": ", ".join(rc.get.covariates(adata)),
        "Surrogates estimated": rc.get.surrogate_variables(adata).shape[1],
        "Genes tested": len(genes),
        "adj_p_value ≤ 0.05": int((genes["adj_p_value"] <= 0.05).sum()),
        "q_value ≤ 0.05": int((genes["q_value"] <= 0.05).sum()),
    }


def main():
    arguments = build_strategy_parser(
        __doc__, repeats=100, strategies=[*PUBLISHED, "fsr", "joint", *BASELINES]
    ).parse_args()
    zebrafish = read_study(arguments.data, "zebrafish_abamectin")
    print(f"# Zebrafish: {arguments.repeats} data sets a scenario, seed {arguments.seed}")
    rows = [
        run_calls(
            arguments, run_analysis, name, [(zebrafish, AS_IN_PAPER.get(name, {}) | {"rng": arguments.seed})]
        )[0]
        for name in arguments.strategies
        if name != "oracle"
    ]
    print_table("The real counts, F test of Treatment", rows)

    simulate = partial(rc.sim.from_fit, zebrafish, "Treatment", as_published=True, **PAPER_VOOM)
    scenarios = {
        "None relevant": partial(simulate, relevant=[]),
        "Batch, measured": partial(simulate, relevant=["Batch"]),
        "Batch, hidden": partial(simulate, relevant=["Batch"], hidden=["Batch"]),
    }
    summary = rc.sim.summarize(run_study(arguments, scenarios, AS_IN_PAPER, candidates=ZEBRAFISH_CANDIDATES))
    scores = ["fdr", "fdr_q", "true_positives_q", "partial_auc", "fsr", "relevant_found", "n_sv", "sv_r2"]
    print_scores(summary, scores)
    print_failures(summary)


if __name__ == "__main__":
    main()
