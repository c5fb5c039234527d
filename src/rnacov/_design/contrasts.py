"""Hypotheses about the primary: contrasts between its levels, its slopes, and the overall F test."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from rnacov._core.arrays import Floats
from rnacov._core.errors import InputError, suggest_names
from rnacov._core.formatting import format_names
from rnacov._design.columns import format_label
from rnacov._design.terms import Term
from rnacov._engines.projection import compute_column_basis

# Pairs of levels, tested minus reference; or weights of levels by the contrast's label.
type Contrasts = Sequence[Any] | Mapping[str, Any]
# The weight of each level in a contrast. Several of them make one F test.
type Weights = dict[str, float]
# As `reference`, and unless a level has this name: the mean of all other levels.
REST = "rest"


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """`rows` combine the primary's columns. They are None, with a `reason`, if it cannot be tested."""

    label: str
    rows: Floats | None
    is_joint: bool = False
    reason: str = ""
    is_overall: bool = False
    """The F test of any effect of the primary."""
    unreduced_rows: Floats | None = None
    """The `rows` before any aliased columns of the primary were dropped."""

    @property
    def level_weights(self) -> Floats:
        """For a factor, the weight of each of its levels in each contrast."""
        rows = self.rows if self.unreduced_rows is None else self.unreduced_rows
        assert rows is not None
        return np.column_stack([-rows.sum(axis=1), rows])


def convert_dates_to_labels(contrasts: Any) -> Any:
    """Replace each date in `contrasts` by its level's label, which is unchanged by storage."""
    if isinstance(contrasts, Mapping):
        return {
            convert_dates_to_labels(key): convert_dates_to_labels(item) for key, item in contrasts.items()
        }
    if isinstance(contrasts, tuple | list):
        return [convert_dates_to_labels(item) for item in contrasts]
    return format_label(contrasts) if isinstance(contrasts, pd.Timestamp) else contrasts


def parse_level_contrasts(
    name: str, levels: Sequence[str], reference: object, contrasts: Contrasts | None
) -> dict[str, Weights | list[Weights]]:
    """Return the weights of each contrast by label. A contrast against the rest has only its own level."""
    if contrasts is None and reference == REST and REST not in levels:
        return {f"{level} vs {REST}": {level: 1.0} for level in levels}
    if contrasts is None:
        base = levels[0] if reference is None else validate_level(reference, name, levels)
        contrasts = [(level, base) for level in levels if level != base]
    elif reference is not None:
        raise InputError("Pass reference= or contrasts=, not both: each contrast names its own reference.")
    elif isinstance(contrasts, str) or not isinstance(contrasts, Sequence | Mapping) or len(contrasts) == 0:
        raise InputError(_CONTRAST_USAGE)
    if isinstance(contrasts, Mapping):
        return {
            str(label): [_parse_weights(label, part, name, levels) for part in item]
            if _is_contrast_list(item)
            else _parse_weights(label, item, name, levels)
            for label, item in contrasts.items()
        }
    pairs = contrasts if all(map(_is_pair, contrasts)) else [contrasts]
    if not all(map(_is_pair, pairs)):
        raise InputError(_CONTRAST_USAGE)
    return {
        f"{tested} vs {base}": _parse_weights(f"{tested} vs {base}", (tested, base), name, levels)
        for tested, base in pairs
    }


def build_hypotheses(
    primary: Term, by_level: Mapping[str, Weights | list[Weights]] | None, *, with_joint: bool
) -> list[Hypothesis]:
    """Return the contrasts in `by_level`, or else the slopes of `primary`, and `with_joint` its F test."""
    if by_level is not None:
        single = [_build_level_hypothesis(label, weights, primary) for label, weights in by_level.items()]
    else:
        assert primary.scales is not None
        per_unit = np.diag(1 / primary.scales)
        single = [Hypothesis(label, per_unit[[index]]) for index, label in enumerate(primary.labels)]
    overall = Hypothesis(f"{primary.name} (F test)", np.eye(primary.df), is_joint=True, is_overall=True)
    reason = f"It cannot be estimated: {primary.empty_cells}."
    empty = [Hypothesis(label, None, reason=reason) for label in primary.empty_labels]
    return [*single, *empty, *([overall] if with_joint and len(single) != 1 else [])]


def validate_level(level: object, name: str, levels: Sequence[str]) -> str:
    if format_label(level) not in levels:
        raise InputError(f"No sample has the level {level!r} of {name!r}. {suggest_names(level, levels)}")
    return format_label(level)


_CONTRAST_USAGE = (
    "Give contrasts as pairs of levels, [('high', 'control')], or as named weights, "
    "{'dosed vs control': {'high': 0.5, 'low': 0.5, 'control': -1}}."
)


def _is_pair(value: object) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2


def _is_contrast_list(value: object) -> bool:
    if not isinstance(value, tuple | list) or not value:
        return False
    return all(_is_pair(item) or isinstance(item, Mapping) for item in value)


def _parse_weights(label: object, contrast: Any, name: str, levels: Sequence[str]) -> dict[str, float]:
    if not _is_pair(contrast) and not isinstance(contrast, Mapping):
        raise InputError(_CONTRAST_USAGE)
    weights: dict[str, float] = {}
    items = contrast.items() if isinstance(contrast, Mapping) else zip(contrast, (1, -1), strict=True)
    for level, weight in items:
        if not isinstance(weight, Real) or not np.isfinite(float(weight)):
            raise InputError(f"The weight of {level!r} in the contrast {label!r} is not a number.")
        level_label = validate_level(level, name, levels)
        weights[level_label] = weights.get(level_label, 0) + float(weight)
    magnitude = sum(map(abs, weights.values()))
    if magnitude == 0:
        raise InputError(f"The contrast {label!r} is zero: it compares nothing. Name two different levels.")
    if abs(sum(weights.values())) > 1e-8 * magnitude:
        raise InputError(
            f"The contrast {label!r} is not estimable as a difference: its weights sum to "
            f"{sum(weights.values()):g}. Make them sum to zero."
        )
    return {level: weight for level, weight in weights.items() if weight != 0}


def _build_level_hypothesis(label: str, weights: Weights | list[Weights], primary: Term) -> Hypothesis:
    is_joint = isinstance(weights, list)
    parts = weights if isinstance(weights, list) else [weights]
    if absent := [level for part in parts for level in part if level not in primary.levels]:
        return Hypothesis(
            label, None, is_joint, f"No sample has the level {format_names(dict.fromkeys(absent))}."
        )
    rows = np.zeros((len(parts), len(primary.levels)))
    for row, part in zip(rows, parts, strict=True):
        row[list(map(primary.levels.index, part))] = list(part.values())
    if len(parts[0]) == 1:  # Against the mean of the other levels that have samples.
        rows -= (1 - rows) / primary.df
    # A contrast that is a combination of the others adds nothing to an F test.
    return Hypothesis(label, compute_column_basis(rows[:, 1:].T).T if is_joint else rows[:, 1:], is_joint)
