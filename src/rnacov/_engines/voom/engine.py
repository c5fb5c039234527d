"""The voom-limma engine: weighted least squares under one sample covariance for all genes."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from rnacov._data_types.base import DataType
from rnacov._data_types.composition import Composition
from rnacov._data_types.counts import Counts
from rnacov._data_types.library_sizes import NORMALIZATION_METHODS
from rnacov._data_types.log_expression import LogExpression
from rnacov._engines.fitted_zeros import FittedZeros
from rnacov._engines.moderated_tests import ContrastEstimates
from rnacov._engines.moderation import moderate_variances
from rnacov._engines.protocol import EngineInput, EngineResult, compute_wald_tests

FIT_TEMPLATES: Mapping[type[DataType], str] = {
    Counts: "Each {feature}'s log2 counts per million were fitted with {model}, under precision weights from "
    "the mean-variance trend (voom; Law et al. 2014){span}.",
    Composition: "Each cell type's log2 relative abundance was fitted with {model}, under precision weights "
    "that add the sampling variance of cell counts to one biological variance (after voom; Law et al. 2014).",
    LogExpression: "Each {feature} was fitted with {model}.",
}


class VoomEngine:
    name = "voom"
    option = "voom"
    fit_templates = FIT_TEMPLATES
    moderation_template = (
        "Variances were moderated across {feature}s by empirical Bayes (Smyth 2004){robust}, as in limma "
        "(Ritchie et al. 2015)."
    )

    def find_limitation(self, inputs: EngineInput) -> str | None:
        return None

    def is_default(self, inputs: EngineInput) -> bool:
        return True

    def test_hypotheses(self, inputs: EngineInput) -> EngineResult:
        fit = inputs.fit
        options = inputs.group.options
        zeros = FittedZeros.from_group(inputs.group, fit.design)
        hypotheses = list(inputs.contrasts.values())
        correction = None
        if inputs.create_correction is not None:
            correction = inputs.create_correction(zeros.df / inputs.model.residual_df)
            hypotheses = [correction.rotate_to_strata(rows) for rows in hypotheses]
        contrasts = np.vstack(hypotheses)
        tests = np.repeat(np.arange(len(hypotheses)), [len(rows) for rows in hypotheses])
        unscaled = fit.estimate_contrasts(contrasts, tests)
        variances = zeros.compute_variances(fit, unscaled.rss)
        moderated = moderate_variances(
            variances, zeros.df, robust=options.robust, max_prior_df=options.data_type.max_prior_df
        )
        scales = [(moderated.variances, moderated.df)] * len(hypotheses)
        if correction is not None:
            scales = [correction.estimate_variances(rows) for rows in hypotheses]
            if options.data_type.has_counts and options.normalization in NORMALIZATION_METHODS:
                unscaled = fit.subtract_effects(correction.shift).estimate_contrasts(contrasts, tests)
        edges = np.searchsorted(tests, np.arange(len(scales) + 1))
        estimates = []
        for (start, stop), (scale, df) in zip(pairwise(edges), scales, strict=True):
            unscaled.variances[start:stop] *= scale
            estimates.append(
                ContrastEstimates(unscaled.estimates[start:stop], unscaled.variances[start:stop], df)
            )
        if correction is not None:
            estimates = correction.interpolate_variances(hypotheses, estimates)
        return compute_wald_tests(inputs, estimates, zeros.df, moderated)
