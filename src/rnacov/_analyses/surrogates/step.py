"""The surrogate variable step."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rnacov._analyses.surrogates.aligned import FactorAligner
from rnacov._analyses.surrogates.count import (
    NO_COUNT,
    RESERVED_DF,
    FactorCount,
    count_asymptotically,
    count_by_permutation,
)
from rnacov._analyses.surrogates.diagnostics import (
    FACTOR_WEIGHTS,
    FACTORS_EXCLUDED,
    SURROGATE_COUNT,
    TOO_FEW_SAMPLES,
)
from rnacov._analyses.surrogates.estimate import SurrogateEstimate, Weighting, build_empty_estimate
from rnacov._analyses.surrogates.factors import FactorAnalysis
from rnacov._analyses.surrogates.registry import METHODS
from rnacov._analyses.surrogates.schema import FACTORS, SPECTRUM
from rnacov._analyses.surrogates.screening import screen_by_block_df
from rnacov._analyses.surrogates.whitening import WhitenedExpression, remove_depth_effects
from rnacov._core.arrays import Booleans, Floats
from rnacov._core.diagnostics import Diagnostic
from rnacov._core.errors import DesignError
from rnacov._core.group import Group
from rnacov._core.options import SURROGATE_OPTIONS, Options
from rnacov._core.result import Result
from rnacov._core.schema import Columns
from rnacov._design.model import Model
from rnacov._design.terms import Term, build_numeric_term
from rnacov._engines.blocks.covariance import CovarianceStructure
from rnacov._engines.projection import compute_rank


def validate_surrogate_count(model: Model, options: Options) -> None:
    if not isinstance(options.n_sv, str) and options.n_sv >= max(model.residual_df, 1):
        raise DesignError(
            f"n_sv={options.n_sv} surrogate variables do not fit: {len(model.rows)} samples and "
            f"{model.design.shape[1]} model columns allow a maximum of {max(model.residual_df - 1, 0)}."
        )


def estimate_surrogates(group: Group, model: Model, options: Options | None = None) -> Result:
    """Return a result whose model is `model` plus its surrogates. `options` default to those of `group`."""
    options = options or group.options
    validate_surrogate_count(model, options)
    estimate, count, covariance = _estimate_whitened(group, model, options)
    factors = _normalize_factors(covariance.unwhiten(estimate.factors))
    if compute_rank(np.column_stack([model.design, factors])) < model.design.shape[1] + factors.shape[1]:
        raise DesignError(
            "The surrogate variables are aliased with the model. Lower n_sv, or use another method."
        )
    weighting = estimate.weighting
    weights = np.ones(factors.shape[1]) if weighting is None else weighting.weights
    is_kept = _select_factors(factors, weights, model, covariance, options)
    adjusted = model.add_covariates(_build_terms(factors[:, is_kept], weights[is_kept], options))
    if weighting and not (is_kept.all() and np.array_equal(weights, weighting.confounder_weights)):
        confounders = _normalize_factors(covariance.unwhiten(weighting.confounders))
        terms = _build_terms(confounders, weighting.confounder_weights, options)
        adjusted = replace(adjusted, confounded_covariates=(*model.covariates, *terms))
    return _build_result(adjusted, replace(estimate, factors=factors), is_kept, count, options)


def build_empty_surrogates(group: Group, model: Model) -> Result:
    estimate = build_empty_estimate(group.expression.centred)
    return _build_result(model, estimate, np.zeros(0, bool), NO_COUNT, group.options)


def count_factors(
    group: Group, values: Floats, design: Floats, count_method: str, n_permutations: int
) -> FactorCount:
    """Count the factors in the whitened `values` by the published `count_method`, "leek" or "permutation"."""
    if count_method == "leek":
        return count_asymptotically(values, design)
    rng = group.create_rng("permutations")
    return count_by_permutation(values, design, rng, n_permutations=n_permutations)


def _estimate_whitened(
    group: Group, model: Model, options: Options
) -> tuple[SurrogateEstimate, FactorCount, CovarianceStructure]:
    """Return the estimate on the whitened scale, its count, and the covariance that whitened it."""
    corrected = remove_depth_effects(group)
    method = METHODS[options.method]
    count_method = options.n_sv if isinstance(options.n_sv, str) else method.default_count_method
    if method.is_aligned or count_method == "spectral":
        data = WhitenedExpression.from_fit(corrected.fit_weights(model))
        if method.is_aligned:
            aligner = FactorAligner(data, model, options.requested_surrogate_count)
            analysis = aligner.analysis
        else:
            analysis = FactorAnalysis(data, model.design, options.requested_surrogate_count)
    if method.is_aligned:
        covariance = analysis.data.covariance
    elif corrected is group:  # The published methods assume equal precision for all samples.
        covariance = group.estimate_covariance(model.design)
    else:
        covariance = WhitenedExpression.from_fit(corrected.fit_weights(model)).covariance
    values = analysis.data.values if method.is_aligned else covariance.whiten(corrected.expression.centred)
    design = analysis.design if method.is_aligned else covariance.whiten(model.design)
    if count_method == "spectral":
        count = analysis.count
    else:
        count = count_factors(group, values, design, count_method, options.n_permutations)
    n_sv = count.n_sv if isinstance(options.n_sv, str) else options.n_sv
    if method.is_aligned:
        assume = options.assume if isinstance(options.n_sv, str) else "confounded"
        return method.estimate(aligner, model, n_sv, assume), count, covariance
    controls = [] if options.controls is None else [options.controls[group.genes]]
    null_design = covariance.whiten(model.null_design)
    return method.estimate(values, design, null_design, n_sv, *controls), count, covariance


def _select_factors(
    factors: Floats, weights: Floats, model: Model, covariance: CovarianceStructure, options: Options
) -> Booleans:
    """Return a mask of the `factors` that enter `model`."""
    if not isinstance(options.n_sv, str) or options.assume == "confounded":
        return np.ones(len(weights), bool)
    if not METHODS[options.method].is_aligned and covariance.blocks:
        return screen_by_block_df(factors, model.design, covariance)
    return weights > 0


def _build_terms(factors: Floats, weights: Floats, options: Options) -> list[Term]:
    terms = []
    for number, (factor, weight) in enumerate(zip(factors.T, weights, strict=True), start=1):
        term = build_numeric_term(options.prefix_key(f"sv{number}"), "surrogate", factor[:, None])
        terms.append(replace(term, is_aligned=METHODS[options.method].is_aligned, weight=float(weight)))
    return terms


def _normalize_factors(factors: Floats) -> Floats:
    """Return `factors` centred, with unit norm and non-negative skewness."""
    centred = factors - factors.mean(axis=0)
    norms = np.linalg.norm(centred, axis=0)
    return centred * np.where(np.sum(centred**3, axis=0) < 0, -1, 1) / np.where(norms > 0, norms, 1)


def _build_result(
    model: Model, estimate: SurrogateEstimate, is_kept: Booleans, count: FactorCount, options: Options
) -> Result:
    n_sv = int(is_kept.sum())
    n_excluded = len(is_kept) - n_sv
    n_controls = None if options.controls is None else int(options.controls.sum())
    spectrum = zip(range(1, len(count.observed) + 1), count.observed, count.null, count.p_values, strict=True)
    weighting = estimate.weighting
    probability = weighting.confounding_probability if weighting else np.nan
    return Result(
        "sva",
        model,
        options.to_params(SURROGATE_OPTIONS) | {"n_controls": n_controls},
        summary_statistics={"n_sv": n_sv, "n_left_out": n_excluded, "confounding_probability": probability},
        tables={
            "spectrum": SPECTRUM.build_columns(spectrum),
            "factors": _build_factor_table(weighting, is_kept, options),
        },
        obs={f"sv{index + 1}": factor for index, factor in enumerate(estimate.factors.T[is_kept])},
        varm={"sva": {"weight": estimate.gene_weights}},
        diagnostics=list(_report_factors(model, weighting, is_kept)),
        log_cells={"surrogates": f"{n_sv} ({n_excluded} excluded)" if n_excluded else str(n_sv)},
    )


def _build_factor_table(weighting: Weighting | None, is_kept: Booleans, options: Options) -> Columns:
    if weighting is None:
        return FACTORS.build_columns([])
    names = np.where(is_kept, [options.prefix_key(f"sv{number}") for number in np.cumsum(is_kept)], "")
    statistics = weighting.weights, weighting.slope_excess, weighting.dispersions
    return FACTORS.build_columns(zip(range(1, len(names) + 1), names.tolist(), *statistics, strict=True))


def _report_factors(model: Model, weighting: Weighting | None, is_kept: Booleans) -> Iterator[Diagnostic]:
    if not is_kept.any() and model.residual_df <= RESERVED_DF:
        yield TOO_FEW_SAMPLES(df=model.residual_df)
    else:
        yield SURROGATE_COUNT(count=int(is_kept.sum()))
    if weighting and (weighting.weights[is_kept] < 1).any():
        yield FACTOR_WEIGHTS(weights=", ".join(f"{weight:.2f}" for weight in weighting.weights[is_kept]))
    if not is_kept.all():
        reason = "their weight is 0" if weighting else "they would exhaust the between-block df"
        yield FACTORS_EXCLUDED(count=int(np.sum(~is_kept)), reason=reason)
