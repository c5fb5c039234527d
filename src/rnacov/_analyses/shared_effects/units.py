"""Selection of the independent units: the sets of rows whose errors are correlated, in or across groups."""

from collections.abc import Mapping, Sequence

import numpy as np

from rnacov._core.arrays import Integers
from rnacov._design.model import Model, is_nested

# Blocks are the units if more than this fraction of the effect or the residuals lies between them.
_MIN_BETWEEN_BLOCK_FRACTION = 0.15
# To qualify by the residuals alone, they must be at least this many, or be pairs.
_MIN_UNITS = 5


def select_units(
    samples: Integers, blocks: Mapping[str, Integers], models: Sequence[Model]
) -> tuple[Integers, list[str], list[str]]:
    """Return each row's unit, the `blocks` that enclose the `samples`, and the influential crossed blocks.

    All codes start at 0 and cover every row of the AnnData.
    """
    rows = np.concatenate([model.rows for model in models])
    units = samples
    enclosing = []
    crossed = []
    for name, labels in sorted(blocks.items(), key=lambda item: (-item[1].max(), item[0])):
        is_influential = any(_is_influential_block(labels, model) for model in models)
        if is_nested(labels[rows], units[rows]) or not is_influential:
            continue
        if is_nested(units[rows], labels[rows]):
            units = labels
            enclosing.append(name)
        else:
            crossed.append(name)
    codes = np.zeros(len(units), np.intp)
    codes[rows] = np.unique(units[rows], return_inverse=True)[1]
    return codes, enclosing, crossed


def has_shared_units(units: Integers, models: Sequence[Model]) -> bool:
    """Return True if any unit occurs in two groups."""
    present = np.concatenate([np.unique(units[model.rows]) for model in models])
    return len(np.unique(present)) < len(present)


def _is_influential_block(labels: Integers, model: Model) -> bool:
    """Return False for a few large blocks within which the primary varies. As units they would cost df."""
    assert model.primary is not None
    blocks = np.unique(labels[model.rows], return_inverse=True)[1]
    sizes = np.bincount(blocks)
    influences = np.linalg.pinv(model.design)[-model.primary.df :]
    effect_fraction = max(np.sum(np.bincount(blocks, row) ** 2 / sizes) / (row @ row) for row in influences)
    residual_fraction = (len(sizes) - 1) / (len(blocks) - 1)
    are_many = len(sizes) >= _MIN_UNITS or sizes.max() <= 2
    return max(effect_fraction, residual_fraction if are_many else 0) > _MIN_BETWEEN_BLOCK_FRACTION
