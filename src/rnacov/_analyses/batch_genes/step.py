"""The step that ranks genes associated with the batch and not with the outcome."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.stats import rankdata

from rnacov._analyses import pca
from rnacov._analyses.batch_genes import diagnostics, schema, statistics
from rnacov._core.errors import DesignError
from rnacov._core.group import Group
from rnacov._core.result import Result, to_string_array
from rnacov._core.schema import Columns
from rnacov._core.validation import AtLeast, Interval, validate_fields
from rnacov._design.aliasing import check_design_size
from rnacov._design.columns import Column
from rnacov._design.model import Model
from rnacov._design.terms import Term, build_term


@dataclass(frozen=True)
class BatchOptions:
    n_features: Annotated[int, AtLeast(1)]
    n_pcs: Annotated[int, AtLeast(1)]
    batch_pvalue_threshold: Annotated[float, Interval(0, 1)]
    biology_pvalue_threshold: Annotated[float, Interval(0, 1, includes_lower=True)]
    biology_penalty_quantile: Annotated[float, Interval(0, 1, includes_lower=True)]

    def __post_init__(self) -> None:
        validate_fields(self)


def validate_batches(batch: Column, model: Model) -> None:
    """Raise `DesignError` unless `batch` has several levels in the rows of `model`, and one repeats."""
    df = batch.count_df(model.rows)
    if df == 0:
        raise DesignError(
            f"All {len(model.rows)} samples are in one batch of {batch.name!r}: two are needed."
        )
    if df == len(model.rows) - 1:
        raise DesignError(
            f"{batch.name!r} has a different value for each of the {len(model.rows)} samples, so it defines "
            "no batches. For a continuous variable, use tl.covariate_association."
        )
    check_design_size({batch.name: df})


def find_batch_genes(group: Group, column: Column, options: BatchOptions) -> Result:
    """Rank the genes of `group`. In the result's model, the batch `column` may alias the primary."""
    batch = build_term(column, group.model.rows)
    centered, means = group.center_log_values()
    components = pca.compute_principal_components(centered, options.n_pcs)
    loadings = components.compute_loadings(centered)
    rule, table = _test_components(components, batch, group.model.primary, options)
    is_batch = table["is_batch"]
    quantile = options.biology_penalty_quantile
    proportions = components.variance_proportions
    scores = statistics.score_genes(loadings, proportions, is_batch, table["is_biology"], quantile)
    ranks = rankdata(-(scores.batch if quantile == 1 else scores.ratio), "ordinal")
    if not is_batch.any():
        ranks = np.full(len(ranks), np.nan)
    genes = {"batch_score": scores.batch, "biology_score": scores.biology, "ratio": scores.ratio}
    assert batch.level_codes is not None
    distances, n_significant = statistics.compare_one_vs_rest(
        components.scores[:, is_batch], batch.level_codes
    )
    cohorts = {"cohort": to_string_array(batch.levels), "n_samples": np.bincount(batch.level_codes)}
    cohorts |= {"mean_distance": distances, "n_significant": n_significant}
    result = Result(
        "batch_genes",
        group.model.add_covariates([batch]),
        vars(options),
        tables={"components": table, "one_vs_rest": cohorts},
        obsm={"batch_genes_pca": components.scores},
        var={"batch_gene": ranks <= options.n_features},
        varm={"batch_genes": genes | {"rank": ranks, "ave_expr": means}, "batch_genes_loadings": loadings},
    )
    _add_summary(result, batch, rule, scores.epsilon)
    return result


def _test_components(
    components: pca.PrincipalComponents, batch: Term, outcome: Term | None, options: BatchOptions
) -> tuple[str, Columns]:
    """Return the rule that selected the batch components, and the table of all `components`."""
    scores = components.scores
    indices = np.arange(scores.shape[1])
    by_batch = pca.compute_anova(batch.columns, scores)
    by_outcome = None if outcome is None else pca.compute_anova(outcome.columns, scores)
    thresholds = options.batch_pvalue_threshold, options.biology_pvalue_threshold
    rule, selected = statistics.select_batch_components(
        scores, batch.columns, by_batch, by_outcome, *thresholds
    )
    biology = by_outcome or pca.AnovaResult(*np.full((2, len(indices)), np.nan))
    return rule, {
        "component": indices + 1,
        "sd": scores.std(axis=0, ddof=1),
        "variance_share": components.variance_proportions,
        "batch_r2": by_batch.r2,
        "batch_p_value": by_batch.p_values,
        "biology_r2": biology.r2,
        "biology_p_value": biology.p_values,
        "is_batch": np.isin(indices, selected),
        "is_biology": biology.p_values < statistics.BIOLOGY_P_THRESHOLD,
    }


def _add_summary(result: Result, batch: Term, rule: str, epsilon: float) -> None:
    """Add the table `summary` and the diagnostics to `result`."""
    outcome = result.final_model.primary
    is_batch = result.tables["components"]["is_batch"]
    cohort = ""
    if is_batch.any():
        # Two batches are equally distant, and rounding error must not break the tie.
        cohort = batch.levels[np.argmax(result.tables["one_vs_rest"]["mean_distance"].round(10))]
        proportion = result.tables["components"]["variance_share"][is_batch].sum()
        values = {"rule": rule, "numbers": np.flatnonzero(is_batch) + 1, "proportion": proportion}
        result.diagnostics.append(diagnostics.BATCH_COMPONENTS(**values, cohort=cohort))
    overlap = p_value = np.nan
    if outcome is not None:
        overlap, p_value = pca.compute_term_association(batch.columns, outcome.columns)
        if p_value < 0.05:
            names = {"batch": batch.name, "outcome": outcome.name}
            result.diagnostics.append(diagnostics.BATCH_CONFOUNDED(**names, overlap=overlap, p_value=p_value))
    if rule in diagnostics.FALLBACKS:
        result.diagnostics.append(diagnostics.FALLBACKS[rule]())
    row = rule, is_batch.sum(), epsilon, cohort, overlap, p_value, p_value < 0.05
    result.tables["summary"] = schema.SUMMARY.build_columns([row])
