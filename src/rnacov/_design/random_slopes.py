"""Random slopes: the variation of the primary's effect between the levels of a block."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from scipy import sparse

from rnacov._core.arrays import Floats, Integers
from rnacov._design.terms import Term, build_design
from rnacov._engines.blocks.replication import RandomEffect
from rnacov._engines.mixed.rank import MIN_WITHIN_DF, count_residual_df
from rnacov._engines.projection import RANK_TOLERANCE, compute_column_basis, residualize

# With fewer df, a gene's own estimate of a slope's variance is too imprecise to test against.
MIN_SLOPE_DF = 3


def add_random_slopes(
    blocks: Mapping[str, Integers], primary: Term, covariates: Sequence[Term]
) -> dict[str, RandomEffect]:
    """Return `blocks` and their estimable slopes on `primary`, by name, from coarsest to finest."""
    design = build_design([*covariates, primary], len(primary.columns))
    margins = [term for term in covariates if term.name in primary.margins]
    effects: dict[str, RandomEffect] = dict(blocks)
    for name, levels in reversed(list(blocks.items())):
        slope = _build_slope(levels, primary, margins)
        if _is_duplicate(slope, effects.values()):
            continue
        slope_name = f"{name}:{primary.name.removeprefix('~')}"
        if count_residual_df(design, [*effects.values(), slope]) < MIN_WITHIN_DF:
            continue  # Without replicates, the slope is a part of the residual.
        slope_df = count_slope_df(design, [levels], slope)
        # A block of two levels has no more than one df for either variance.
        is_separable = slope_df >= min(MIN_WITHIN_DF, int(levels.max()))
        if isinstance(slope, np.ndarray) and not is_separable and count_slope_df(design, [], slope):
            # The two variances are not separable, as with one donor in both arms. Attributing both to the
            # interaction is conservative, whereas omitting it would test that donor's own response.
            del effects[name]
            effects[slope_name] = slope
        elif slope_df:
            effects[slope_name] = slope
    return dict(sorted(effects.items(), key=lambda item: _count_levels(item[1])))


def count_slope_df(design: Floats, intercepts: Sequence[RandomEffect], slope: RandomEffect) -> int:
    """Return the df of the variance of `slope`, beyond `design` and the random `intercepts`."""
    return count_residual_df(design, intercepts) - count_residual_df(design, [*intercepts, slope])


def _build_slope(levels: Integers, primary: Term, margins: Sequence[Term]) -> RandomEffect:
    """Cross the block `levels` with the factors of `primary`, and multiply by its numeric columns."""
    factor_codes = [term.level_codes for term in (primary, *margins) if term.level_codes is not None]
    cells = np.unique([levels, *factor_codes], axis=1, return_inverse=True)[1].ravel()
    if primary.level_codes is not None:
        return cells
    # For `~group:day`, each donor has a slope on the main effect `day`.
    numeric = [term.basis for term in margins if term.level_codes is None]
    numeric = numeric or [residualize(primary.columns, build_design(margins, len(levels)))]
    first_rows = np.unique(cells, return_index=True)[1][cells]
    varying = [part for part in numeric if np.abs(part - part[first_rows]).max() > RANK_TOLERANCE]
    if not varying:
        return cells
    # On an orthonormal basis, one variance for all columns is invariant to their parametrization.
    basis = compute_column_basis(np.hstack(varying))
    sample_count, column_count = basis.shape
    values: Floats = basis * np.sqrt(sample_count / column_count)
    indices = cells[:, None] * column_count + np.arange(column_count)
    return sparse.csr_array((values.ravel(), indices.ravel(), np.arange(sample_count + 1) * column_count))


def _is_duplicate(slope: RandomEffect, effects: Iterable[RandomEffect]) -> bool:
    """Return True if `slope` is an interaction that partitions the samples as one of `effects` does."""
    if not isinstance(slope, np.ndarray):
        return False
    partitions = [effect for effect in effects if _count_levels(effect) == _count_levels(slope)]
    return any(np.unique([slope, levels], axis=1).shape[1] == _count_levels(slope) for levels in partitions)


def _count_levels(effect: RandomEffect) -> float:
    """Return the number of levels of `effect`, or infinity for a numeric slope, which sorts last."""
    return effect.max() + 1 if isinstance(effect, np.ndarray) else np.inf
