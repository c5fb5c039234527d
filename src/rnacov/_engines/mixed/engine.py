"""The mixed-model engine: voom weights, and gene-specific variances between the levels of each block."""

from dataclasses import replace

import numpy as np

from rnacov._core.errors import DesignError
from rnacov._core.formatting import format_names
from rnacov._engines.blocks.replication import RandomEffect, is_estimable
from rnacov._engines.fitted_zeros import FittedZeros
from rnacov._engines.mixed.components import VarianceComponents
from rnacov._engines.mixed.model import MixedModel
from rnacov._engines.mixed.rank import MIN_WITHIN_DF, count_residual_df
from rnacov._engines.mixed.strata import Strata
from rnacov._engines.moderation import ModeratedVariances, moderate_variances
from rnacov._engines.protocol import EngineInput, EngineResult, compute_wald_tests
from rnacov._engines.voom.engine import FIT_TEMPLATES

# The relative weight of a zero that the model fits exactly. A smaller one would lose precision.
_EXCLUDED_WEIGHT = 1e-4


class MixedEngine:
    name = "mixed"
    option = "voom"
    fit_templates = FIT_TEMPLATES
    moderation_template = (
        "Variance components were moderated across {feature}s by rnacov's own method, which applies "
        "empirical Bayes (Smyth 2004) to the mean squares between and within blocks{robust}."
    )

    def find_limitation(self, inputs: EngineInput) -> str | None:
        if inputs.group.options.correlation is not None or inputs.create_correction is not None:
            return "it takes neither a fixed correlation nor aligned surrogates"
        if not (effects := _find_estimable_effects(inputs)):
            return "it needs a block with an estimable variance"
        if count_residual_df(inputs.fit.design, list(effects.values())) < MIN_WITHIN_DF:
            return f"it needs {MIN_WITHIN_DF} residual df within the blocks"
        return None

    def is_default(self, inputs: EngineInput) -> bool:
        return True

    def test_hypotheses(self, inputs: EngineInput) -> EngineResult:
        fit = inputs.fit
        zeros = FittedZeros.from_group(inputs.group, fit.design)
        if inputs.is_missing is not None:
            zeros = FittedZeros.from_missing_values(inputs.is_missing, fit.design)
        blocks = list(_find_estimable_effects(inputs).values())
        model = MixedModel(fit.expression.centred, fit.weights, fit.design, blocks)
        components, residual = _estimate_components(inputs, model, zeros)
        estimates = model.estimate_contrasts(components, list(inputs.contrasts.values()))
        return compute_wald_tests(inputs, estimates, zeros.df, residual)


def _find_estimable_effects(inputs: EngineInput) -> dict[str, RandomEffect]:
    effects = inputs.model.random_effects
    return {name: effect for name, effect in effects.items() if is_estimable(inputs.fit.design, effect)}


def _estimate_components(
    inputs: EngineInput, model: MixedModel, zeros: FittedZeros
) -> tuple[VarianceComponents, ModeratedVariances]:
    """Return the moderated variance components, and the moderated residual variances."""
    reml = model.fit_reml()
    if len(zeros.genes):
        weights = model.weights[:, zeros.genes] * np.where(zeros.excluded, _EXCLUDED_WEIGHT, 1)
        without_zeros = replace(model, values=model.values[:, zeros.genes], weights=weights)
        reml.update_genes(zeros.genes, without_zeros.fit_reml(np.maximum(zeros.df[zeros.genes], 1)))
    if len(zeros.df) == 1:  # A single gene gives no information about the prior.
        return reml.compute_components(), moderate_variances(reml.rss / reml.df, reml.df)
    strata = Strata.from_reml_fit(reml, model.weights.mean(axis=0), zeros.df > 0)
    if not np.median(strata.df[zeros.df > 0], axis=0).all():
        blocks = format_names(_find_estimable_effects(inputs))
        raise DesignError(
            f"Too few samples to separate the variances of {blocks} from the residual variance. "
            "Remove a block or a term, or move a block with few levels to covariates."
        )
    options = inputs.group.options
    return strata.moderate_components(
        follows_expression=inputs.fit.trend is not None,
        robust=options.robust,
        max_prior_df=options.data_type.max_prior_df,
        pooled_strata=inputs.model.find_pooled_slopes(_find_estimable_effects(inputs)),
    )
