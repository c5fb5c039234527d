"""Labels for the columns of a formula, which state what each estimates."""

import re
from typing import Any

from rnacov._core.errors import InputError


def expand_label(label: str, model_spec: Any) -> str:
    """Turn formulaic's `dose[T.high]` into `dose[high vs control]`, and add what it is conditional on."""
    conditions = [
        _describe_condition(factor, model_spec) for factor in _find_interacting_factors(label, model_spec)
    ]
    for factor, state in model_spec.factor_contrasts.items():
        base = _get_base_level(state)
        for level in state.levels:
            label = label.replace(f"{factor}[T.{level}]", f"{factor}[{level} vs {base}]")
    return f"{label} at {', '.join(conditions)}" if conditions else label


def require_reference(model_spec: Any, reference: str | None) -> None:
    for factor, state in model_spec.factor_contrasts.items():
        if _is_treatment_coded(state) and reference in state.levels and _get_base_level(state) != reference:
            raise InputError(
                f"{factor.expr} compares with {_get_base_level(state)!r}, but reference={reference!r}. "
                "Give the reference in one place."
            )


def _find_interacting_factors(label: str, model_spec: Any) -> list[Any]:
    """Return the other factors of the interactions that contain the column `label`."""
    scoped = [term for row in model_spec.structure for term in row.scoped_terms]
    terms = [[part.factor.factor for part in term.factors] for term in scoped]
    factors = [factor for term in terms for factor in term]
    in_label = {factor for factor in factors if re.search(rf"(^|:){re.escape(factor.expr)}([:[]|$)", label)}
    others = [factor for term in terms if in_label < set(term) for factor in term if factor not in in_label]
    return list(dict.fromkeys(others))


def _describe_condition(factor: Any, model_spec: Any) -> str:
    state = model_spec.factor_contrasts.get(factor)
    if state is None:
        return f"{factor.expr} = 0"
    if _is_treatment_coded(state):
        return f"{factor.expr} = {_get_base_level(state)}"
    return f"the mean over {factor.expr}"


def _is_treatment_coded(state: Any) -> bool:
    from formulaic.transforms.contrasts import TreatmentContrasts

    return isinstance(state.contrasts, TreatmentContrasts)


def _get_base_level(state: Any) -> Any:
    """Return the level that has no column."""
    coded = state.contrasts.get_coding_column_names(state.levels, reduced_rank=True)
    return next((level for level in state.levels if level not in coded), None)
