"""The step that ranks genes associated with the outcome and not with the unwanted factors."""

from scipy.stats import rankdata

from rnacov._analyses.ruv_genes.diagnostics import UNWANTED_FACTORS
from rnacov._analyses.ruv_genes.statistics import compute_ruv_scores, select_empirical_controls
from rnacov._analyses.surrogates.controls import estimate_ruv4
from rnacov._analyses.surrogates.step import count_factors
from rnacov._core.group import Group
from rnacov._core.result import Result


def rank_ruv_genes(group: Group, n_features: int) -> Result:
    model = group.model
    options = group.options
    whiten = group.estimate_covariance(model.design).whiten
    values, design, null_design = map(whiten, (group.expression.centred, model.design, model.null_design))
    n_sv = options.n_sv
    if isinstance(n_sv, str):
        n_sv = count_factors(group, values, design, n_sv, options.n_permutations).n_sv
    if options.controls is None:
        controls = select_empirical_controls(values, design, null_design)
    else:
        controls = options.controls[group.genes]
    factors = estimate_ruv4(values, design, null_design, n_sv, controls).factors
    scores = compute_ruv_scores(values, design, null_design, factors)
    ranks = rankdata(-scores["score"], "ordinal")
    n_controls = int(controls.sum())
    return Result(
        "ruv_genes",
        model,
        {"n_features": n_features, "n_sv": options.n_sv, "controls_given": options.controls is not None},
        summary_statistics={"n_sv": n_sv, "n_controls": n_controls},
        var={"ruv_gene": ranks <= n_features},
        varm={"ruv_genes": scores | {"rank": ranks, "control": controls}},
        diagnostics=[UNWANTED_FACTORS(model=model, n_sv=n_sv, n_controls=n_controls)],
    )
