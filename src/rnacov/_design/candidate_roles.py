"""The roles that follow from the candidates: blocks of repeated samples, and missingness indicators."""

from copy import replace

import numpy as np
import pandas as pd

from rnacov._design.aliasing import spans_term
from rnacov._design.blocks import has_block_replicates
from rnacov._design.candidates import explain_unusable
from rnacov._design.formula import is_formula
from rnacov._design.imputation import MIN_INDICATOR_FRACTION, format_indicator_name, is_imputable_candidate
from rnacov._design.model import Model
from rnacov._design.planning import ModelBuilder
from rnacov._design.roles import Roles
from rnacov._design.terms import Term, build_term
from rnacov._engines.blocks.replication import is_saturated

# A factor with this many levels identifies repeated samples if the primary is constant within the levels of
# this fraction of the samples. As a fixed effect it would discard those samples.
MIN_NESTED_LEVELS = 6
MIN_NESTED_FRACTION = 0.75


def resolve_candidate_roles(obs: pd.DataFrame, roles: Roles) -> Roles:
    """Return `roles` with repeated samples as blocks, and an indicator for each often missing candidate.

    All groups have the same roles, so a candidate becomes a block only if most groups need that.
    """
    if roles.primary is None or not roles.candidates:
        return roles
    builder = ModelBuilder(obs, roles)
    columns = [builder.get_column(name) for name in roles.candidates if not is_formula(name, obs)]
    columns = [column for column in columns if column.levels or not np.isfinite(column.values).all()]
    models = builder.build_base_models() if columns else []
    blocks = []
    indicators = []
    for column in columns:
        is_observed = np.isfinite(column.values)
        if np.mean(~is_observed[builder.rows]) > MIN_INDICATOR_FRACTION:
            if any(is_imputable_candidate(is_observed[model.rows], model.primary) for model in models):
                indicators.append(format_indicator_name(column.name))
        elif column.levels is not None and is_observed[builder.rows].all():
            terms = [(model, build_term(column, model.rows)) for model in models]
            votes = [_needs_block(model, term) for model, term in terms if 0 < term.df < len(model.rows) - 1]
            if 2 * sum(votes) > len(votes):
                blocks.append(column.name)
    candidates = [name for name in roles.candidates if name not in blocks]
    candidates += [name for name in indicators if name not in roles.term_names]
    return replace(
        roles, candidates=tuple(candidates), blocks=(*roles.blocks, *blocks), candidate_blocks=tuple(blocks)
    )


def _needs_block(model: Model, term: Term) -> bool:
    """Return True if the factor `term` can be a block of `model`, and cannot be a fixed effect."""
    assert model.primary is not None
    assert term.level_codes is not None
    levels = term.level_codes
    n_samples = len(levels)
    if spans_term(model.covariates, term, n_samples) or is_saturated(model.design, levels):
        return False
    values = np.unique(model.primary.columns, axis=0, return_inverse=True)[1].ravel()
    is_nested = pd.Series(values).groupby(levels).transform("nunique").to_numpy() == 1
    # A level that coincides with a level of the primary has no replicate, whatever the other levels have.
    is_alone = pd.Series(levels).groupby(values).transform("nunique").to_numpy() == 1
    if (
        model.primary.level_codes is not None
        and (is_nested & is_alone).any()
        and term.df + 1 < MIN_NESTED_LEVELS
    ):
        return False
    return (
        (term.df + 1 >= MIN_NESTED_LEVELS and is_nested.mean() >= MIN_NESTED_FRACTION)
        or explain_unusable(term, model.terms, n_samples) is not None
        or not has_block_replicates(model.add_covariates([term]))
    )
