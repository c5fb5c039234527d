"""The count engines: quasi-likelihood F tests in a negative binomial model (Lund et al. 2012)."""

from collections.abc import Iterator, Mapping
from copy import replace
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rnacov._core.arrays import Floats, Integers
from rnacov._core.errors import DesignError
from rnacov._data_types.base import DataType
from rnacov._data_types.counts import Counts
from rnacov._data_types.library_sizes import NORMALIZATION_METHODS
from rnacov._design.contrasts import Hypothesis
from rnacov._design.model import Model
from rnacov._engines.blocks.covariance import INDEPENDENT
from rnacov._engines.depth_bias import correct_library_sizes, has_depth_bias
from rnacov._engines.mixed.engine import MixedEngine
from rnacov._engines.moderated_tests import ContrastEstimates
from rnacov._engines.negative_binomial import likelihood_ratio
from rnacov._engines.negative_binomial.dispersion import (
    fit_quasi_likelihood,
    moderate_quasi_dispersions,
    round_residual_df,
)
from rnacov._engines.negative_binomial.glm import CountFit, CountModel
from rnacov._engines.protocol import Engine, EngineInput, EngineResult, VarianceCorrection, compute_wald_tests
from rnacov._engines.voom.engine import VoomEngine
from rnacov._engines.voom.weights import LinearFit

# Added to each count in proportion to its library size, which keeps fold changes finite and null ones zero.
PRIOR_COUNT = 0.125
# A primary with more levels is absorbed, and its contrasts are refitted to the compared samples only.
MAX_DENSE_LEVELS = 8
_LOG_2 = np.log(2)

FIT_TEMPLATES: Mapping[type[DataType], str] = {
    Counts: "Each {feature}'s counts were fitted with {model}, on the log scale of a negative binomial mean "
    "with the library sizes as offsets. The test statistics were quasi-likelihood ratios "
    "(Lund et al. 2012), or their signed square roots for a single contrast, "
    "with deviances adjusted for small counts (Chen et al. 2025).",
}


class NegativeBinomialEngine:
    name = "negative_binomial"
    option = "negative_binomial"
    fit_templates = FIT_TEMPLATES
    moderation_template = (
        "Quasi-dispersions were moderated across {feature}s by empirical Bayes (Smyth 2004){robust}, and no "
        "variance was allowed below that of Poisson counts."
    )
    linear_engine: Engine = VoomEngine()
    """Tests the working values if the samples are correlated or weighted."""

    def find_limitation(self, inputs: EngineInput) -> str | None:
        return self.linear_engine.find_limitation(inputs)

    def is_default(self, inputs: EngineInput) -> bool:
        return has_depth_bias(inputs.group)

    def test_hypotheses(self, inputs: EngineInput) -> EngineResult:
        correction = inputs.create_correction and inputs.create_correction(np.ones(len(inputs.group.genes)))
        fitted = _FittedCounts.from_inputs(inputs, correction)
        df = round_residual_df(fitted.fit)
        if np.count_nonzero(df) < min(2, len(df)):
            raise DesignError(
                "The genes have so many zeros that too few residual degrees of freedom are left."
            )
        prior, trend = moderate_quasi_dispersions(
            fitted.fit, inputs.fit.expression.means, robust=inputs.group.options.robust
        )
        unscaled = fitted.estimate_contrasts(fitted.linear.weights)
        estimates = [ContrastEstimates(*pair, prior.df) for pair in unscaled]
        estimates = [_scale_variances(estimate, prior.variances * trend) for estimate in estimates]
        poisson = fitted.estimate_contrasts(np.exp(fitted.fit.log_means) * _LOG_2**2)
        if inputs.model.blocks or inputs.group.options.sample_weights:
            estimates = list(self._estimate_under_covariance(fitted, trend, poisson))
        if correction is not None:
            estimates = list(_correct_for_surrogates(inputs, correction, estimates))
        tested = [
            fitted.convert_to_likelihood_ratio(*arguments)
            for arguments in zip(inputs.contrasts, estimates, unscaled, poisson, strict=True)
        ]
        prior = replace(prior, prior_variance=prior.prior_variance * float(np.median(trend)))
        return compute_wald_tests(inputs, tested, df, prior)

    def _estimate_under_covariance(
        self, fitted: _FittedCounts, trend: Floats, poisson: list[_Unscaled]
    ) -> Iterator[ContrastEstimates]:
        """Fit the blocks and sample weights to the working values, as in penalized quasi-likelihood."""
        working = fitted.add_residuals(trend)
        estimates = _estimate_linear(self.linear_engine, fitted.inputs, fit=working, create_correction=None)
        nominal = fitted.estimate_contrasts(working.weights * trend)
        for estimate, expected, noise in zip(estimates, nominal, poisson, strict=True):
            # A small residual variance scales down the Poisson part of the nominal variance. Restore it.
            deficit = 1 - 1 / np.maximum(_compute_variance_ratio(expected, estimate), 1)
            yield _scale_variances(estimate, 1 + deficit * _compute_variance_ratio(noise, estimate))


class MixedNegativeBinomialEngine(NegativeBinomialEngine):
    name = "negative_binomial_mixed"
    moderation_template = MixedEngine.moderation_template
    linear_engine = MixedEngine()


# The estimates of one hypothesis and their unscaled variances, as independent contrasts x genes.
type _Unscaled = tuple[Floats, Floats]


@dataclass(frozen=True)
class _FittedCounts:
    """`linear` has the fitted log2 rates and their weights, so least squares on it gives Wald tests."""

    inputs: EngineInput
    model: CountModel
    fit: CountFit
    dispersion: float
    linear: LinearFit

    @classmethod
    def from_inputs(cls, inputs: EngineInput, correction: VarianceCorrection | None) -> Self:
        group = inputs.group
        sizes = correct_library_sizes(group)
        sizes = sizes / sizes.mean()
        offsets = np.log(sizes)
        if correction is not None and group.options.normalization in NORMALIZATION_METHODS:
            offsets += _LOG_2 * inputs.fit.design @ correction.shift
        counts = np.asarray(group.get_matrix(group.genes), float)
        model = CountModel(counts, PRIOR_COUNT * sizes, offsets[:, None], inputs.fit.design)
        levels = _get_absorbed_levels(inputs.model)
        absorbed = model if levels is None else replace(model, design=inputs.model.null_design, levels=levels)
        fit, dispersion = fit_quasi_likelihood(absorbed, inputs.fit.expression.means)
        rates = fit.log_means - model.offsets
        rates -= rates.mean(axis=0)
        rates /= _LOG_2
        expression = replace(inputs.fit.expression, centred=rates)
        linear = replace(
            inputs.fit, expression=expression, weights=fit.weights * _LOG_2**2, covariance=INDEPENDENT
        )
        return cls(inputs, model, fit, dispersion, linear)

    def estimate_contrasts(self, weights: Floats) -> list[_Unscaled]:
        sizes = [len(rows) for rows in self.inputs.contrasts.values()]
        tests = np.repeat(np.arange(len(sizes)), sizes)
        contrasts = np.vstack(list(self.inputs.contrasts.values()))
        result = replace(self.linear, weights=weights).estimate_contrasts(contrasts, tests)
        ends = np.cumsum(sizes)[:-1]
        return list(zip(np.split(result.estimates, ends), np.split(result.variances, ends), strict=True))

    def convert_to_likelihood_ratio(
        self, hypothesis: Hypothesis, estimate: ContrastEstimates, unscaled: _Unscaled, poisson: _Unscaled
    ) -> ContrastEstimates:
        """Return `estimate` with the variances at which its Wald test is the quasi-likelihood ratio test."""
        # A quasi-dispersion below 1 reflects little biological variation, and cannot reduce Poisson noise.
        floor = _compute_variance_ratio(poisson, estimate)
        ratios = self._compute_ratios(hypothesis, *unscaled)
        if not hypothesis.is_joint:
            # The adjustment for blocks is proportional to the standard error, so both are rescaled.
            adjustment = (estimate.estimates - unscaled[0]) * np.sqrt(np.minimum(ratios, 1))
            estimate = replace(estimate, estimates=unscaled[0] + adjustment)
        return _scale_variances(estimate, ratios * np.maximum(floor, 1))

    def _compute_ratios(self, hypothesis: Hypothesis, estimates: Floats, variances: Floats) -> Floats:
        """Return Wald / LR at the boundary of the null hypothesis that is nearest to the `estimates`."""
        assert hypothesis.rows is not None
        boundaries = np.sign(estimates) * self.inputs.group.options.min_log_fc
        levels = _get_absorbed_levels(self.inputs.model)
        if levels is None or hypothesis.is_joint:
            wald = _compute_wald(estimates - boundaries, variances)
            contrasts = self.inputs.contrasts[hypothesis]
            return likelihood_ratio.compute_refit_ratios(
                self.model, self.fit, self.dispersion, contrasts, _LOG_2 * boundaries, wald
            )
        primary = self.inputs.model.primary
        assert primary is not None
        weights = hypothesis.level_weights[0]
        signs = np.sign(np.round(weights / np.abs(weights).max(), 9))
        differences = _LOG_2 * (estimates - boundaries)[0] / weights[signs > 0].sum()
        return likelihood_ratio.compute_conditional_ratios(
            self.model, self.fit, self.dispersion, signs[primary.level_codes], differences
        )

    def add_residuals(self, trend: Floats) -> LinearFit:
        """Return working values with deviance residuals, and the weights and covariance within blocks."""
        covariance = self.inputs.fit.covariance
        means = np.exp(self.fit.log_means)
        signs = np.sign(self.model.counts + self.model.prior_counts[:, None] - means)
        residuals = signs * np.sqrt(self.fit.unit_deviances / self.linear.weights)
        expression = replace(self.linear.expression, centred=residuals)
        design = self.linear.design
        projection = replace(self.linear, expression=expression).estimate_contrasts(np.eye(design.shape[1]))
        residuals -= design @ projection.estimates
        # Small counts have small deviances, for which the quasi-dispersions are adjusted.
        target = self.fit.quasi_dispersions * self.inputs.model.residual_df
        residuals *= np.sqrt(target / np.maximum(projection.rss, 1e-12))
        within = self.dispersion * (1 - np.clip(covariance.correlation, 0, 0.99))
        weights = _LOG_2**2 * (means + 1e-9) / (1 + within * means) / trend
        if covariance.sample_weights is not None:
            weights *= covariance.sample_weights[:, None]
        expression = replace(expression, centred=self.linear.expression.centred + residuals)
        return replace(self.linear, expression=expression, weights=weights, covariance=covariance)


def _get_absorbed_levels(model: Model) -> Integers | None:
    primary = model.primary
    if primary is None or primary.kind != "factor" or primary.df < MAX_DENSE_LEVELS:
        return None
    return primary.column_codes


def _compute_wald(estimates: Floats, variances: Floats) -> Floats:
    return np.sum(estimates**2 / variances, axis=0)


def _compute_variance_ratio(reference: _Unscaled, estimate: ContrastEstimates) -> Floats:
    """Return the variance of `reference` over that of `estimate`: for an F test, along the gene's effect."""
    if len(estimate.estimates) == 1:
        return reference[1][0] / estimate.variances[0]
    return _compute_wald(estimate.estimates, estimate.variances) / (_compute_wald(*reference) + 1e-300)


def _scale_variances(estimate: ContrastEstimates, factors: Floats) -> ContrastEstimates:
    return replace(estimate, variances=estimate.variances * factors)


def _estimate_linear(engine: Engine, inputs: EngineInput, **changes: Any) -> list[ContrastEstimates]:
    estimates = engine.test_hypotheses(replace(inputs, **changes)).estimates
    assert estimates is not None
    return estimates


def _correct_for_surrogates(
    inputs: EngineInput, correction: VarianceCorrection, estimates: list[ContrastEstimates]
) -> Iterator[ContrastEstimates]:
    """Inflate the variances of `estimates` as the surrogates' estimation error does on the log scale."""
    corrected = _estimate_linear(VoomEngine(), inputs, create_correction=lambda _: correction)
    uncorrected = _estimate_linear(VoomEngine(), inputs, create_correction=None)
    for estimate, after, before in zip(estimates, corrected, uncorrected, strict=True):
        inflation = np.maximum(after.variances.sum(axis=0) / before.variances.sum(axis=0), 1)
        yield replace(_scale_variances(estimate, inflation), df=np.minimum(estimate.df, after.df))
