"""Synthetic groups, and the known effects that simulators add between them."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from rnacov._core.arrays import Booleans, Floats, Integers
from rnacov._core.errors import InputError
from rnacov._core.validation import Interval
from rnacov.datasets._draws import draw_mask

PROPORTION = Interval(0, 1, includes_lower=True)
STANDARD_DEVIATION = Interval(0, 100)


def label_groups(is_treated: Booleans) -> pd.Categorical:
    return pd.Categorical.from_codes(is_treated.astype(int), ["control", "treated"])


def reject_overwrite(column: str, required_columns: Collection[str | None]) -> None:
    """Raise `InputError` if the simulated `column` of obs is among the caller's `required_columns`."""
    if column in required_columns:
        raise InputError(f"The simulated labels would overwrite obs[{column!r}]. Rename that column.")


def draw_log_fold_changes(changed: float, effect_sd: float, n_genes: int, rng: np.random.Generator) -> Floats:
    """Draw normal log2 fold changes for the proportion `changed` of the genes. The others are 0."""
    PROPORTION("changed", changed)
    STANDARD_DEVIATION("effect_sd", effect_sd)
    return np.where(draw_mask(changed, n_genes, rng), rng.normal(0, effect_sd, n_genes), 0)


def thin_counts(counts: Integers, is_treated: Booleans, log_fc: Floats, rng: np.random.Generator) -> Integers:
    """Apply `log_fc` by binomial thinning of the lower group (Gerard 2020). The other group is unchanged."""
    log_probabilities = np.minimum(np.outer(np.where(is_treated, 1, -1), log_fc), 0)
    return rng.binomial(counts, 2.0**log_probabilities)
