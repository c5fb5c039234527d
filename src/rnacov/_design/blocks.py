"""Validation of the blocks of repeated measures, which need enough levels to serve as replicates."""

from collections.abc import Collection
from copy import replace

import numpy as np

from rnacov._core.arrays import Floats
from rnacov._core.errors import DesignError, InputError
from rnacov._core.formatting import format_names
from rnacov._design.estimability import drop_aliased_columns, reduce_to_estimable
from rnacov._design.model import Model, encode_blocks
from rnacov._design.terms import Term
from rnacov._engines.blocks.replication import build_indicator_matrix, is_saturated
from rnacov._engines.mixed.rank import MIN_WITHIN_DF, count_residual_df
from rnacov._engines.projection import RANK_TOLERANCE

# The time of a fit grows with the square of the number of blocks,
MAX_BLOCKS = 6
# and with up to the cube of the number of levels outside the block that has the most.
MAX_SECONDARY_LEVELS = 2_500
# At this correlation, a pair of samples has twice the weight of two independent ones.
MAX_UNMEASURED_CORRELATION = 0.5


def add_blocks(model: Model, labels: dict[str, Floats], surrogates: Collection[str] = ()) -> Model:
    """Return `model` with the validated blocks in `labels`, the samples' levels by block name."""
    if labels and all(np.ptp(values) == 0 for values in labels.values()):
        raise DesignError(f"All samples are in one block of {format_names(labels)}, so none is independent.")
    model = replace(model, blocks=encode_blocks(labels))
    n_secondary = sum(levels.max() + 1 for levels in list(model.blocks.values())[:-1])
    if len(model.blocks) > MAX_BLOCKS or n_secondary > MAX_SECONDARY_LEVELS:
        raise InputError(
            f"block= takes up to {MAX_BLOCKS} columns, with up to {MAX_SECONDARY_LEVELS:,} levels outside "
            f"the one that has the most. These are {len(model.blocks)}, with {n_secondary:,}. Name fewer."
        )
    convert_saturated_blocks(_drop_surrogates(model, surrogates))
    return model


def convert_saturated_blocks(model: Model) -> Model:
    """Return `model` with each block that has no between-level df as a fixed effect.

    Raise `DesignError` if no contrast remains estimable.
    """
    for name, levels in model.blocks.items():
        if model.primary is None or not is_saturated(model.drop_aligned_surrogates().design, levels):
            continue
        factor = Term(name, "factor", build_indicator_matrix(levels).toarray()[:, 1:])
        if not (fixed_effect := drop_aliased_columns(factor, model.drop_aligned_surrogates().null_design)).df:
            continue
        try:
            model = reduce_to_estimable(replace(model, covariates=(fixed_effect, *model.covariates)))
        except DesignError:
            raise DesignError(
                "Too few blocks: the model, with "
                f"{format_names(term.name for term in model.terms_primary_first)}, fits the means of all "
                f"{levels.max() + 1} levels of {name!r}, so none is an independent replicate. More blocks or "
                "fewer terms are needed."
            ) from None
    return model


def limit_correlations(model: Model, correlations: tuple[float, ...]) -> tuple[float, ...]:
    """Limit the sum of the consensus `correlations` if the primary varies within only one or two levels.

    A high correlation would rest the estimate on those levels, whose variance no gene has the df to measure.
    """
    if model.primary is None or sum(correlations) <= MAX_UNMEASURED_CORRELATION:
        return correlations
    within_df = count_residual_df(model.drop_aligned_surrogates().design, [*model.random_effects.values()])
    indicators = build_indicator_matrix(list(model.blocks.values())[-1])
    between = np.sum((indicators.T @ model.primary.basis) ** 2 / indicators.sum(axis=0)[:, None])
    if within_df >= MIN_WITHIN_DF or not RANK_TOLERANCE < between < model.primary.df - RANK_TOLERANCE:
        return correlations
    return tuple(value * MAX_UNMEASURED_CORRELATION / sum(correlations) for value in correlations)


def has_block_replicates(model: Model, surrogates: Collection[str] = ()) -> bool:
    try:
        convert_saturated_blocks(_drop_surrogates(model, surrogates))
    except DesignError:
        return False
    return True


def _drop_surrogates(model: Model, names: Collection[str]) -> Model:
    """Drop the estimated surrogates and the stored ones in `names`, which may fit the blocks' means."""
    estimated = [term.name for term in model.covariates if term.kind == "surrogate"]
    return model.drop_covariates([*names, *estimated])
