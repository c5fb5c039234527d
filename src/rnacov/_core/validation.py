"""Constraints on parameters, declared in the type annotations of a dataclass."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real
from typing import Annotated, Any, Literal, TypeAliasType, Union, get_args, get_origin, get_type_hints

import numpy as np

from rnacov._core.errors import InputError, suggest_names

type Seed = int | np.random.Generator | None


@dataclass(frozen=True)
class AtLeast:
    """An integer of at least `minimum`."""

    minimum: int

    def __call__(self, name: str, value: object) -> None:
        if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < self.minimum:
            raise InputError(f"{name} must be an integer of at least {self.minimum}, not {value!r}.")


@dataclass(frozen=True)
class Interval:
    """A number above `lower`, or equal to it if `includes_lower`, and at most `upper`."""

    lower: float
    upper: float
    includes_lower: bool = False

    def __call__(self, name: str, value: object) -> None:
        number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else np.nan
        if not (self.lower < number <= self.upper or (self.includes_lower and number == self.lower)):
            bounds = f"{'of at least' if self.includes_lower else 'above'} {self.lower:g}"
            raise InputError(f"{name} must be a number {bounds} and at most {self.upper:g}, not {value!r}.")


def validate_fields(instance: Any) -> None:
    """Check each field of the dataclass `instance` against its annotation.

    `bool`, `Literal[...]`, `Annotated[type, constraint]` and unions of those with None are checked.
    A constraint is called with the field's name and value, and raises `InputError`.
    """
    for name, annotation in _get_annotations(type(instance)).items():  # type: ignore[arg-type]
        validate_value(name, getattr(instance, name), annotation)


def validate_value(name: str, value: object, annotation: Any) -> None:
    """Check the `value` of the parameter `name` against `annotation`, as `validate_fields` does."""
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if isinstance(annotation, TypeAliasType):
        validate_value(name, value, annotation.__value__)
    elif origin is Union and (value is not None or type(None) not in arguments):
        # Of a name or a number, the type of the value chooses which is checked.
        matching = [option for option in arguments if _is_literal(option) == isinstance(value, str)]
        validate_value(
            name, value, next(option for option in (*matching, *arguments) if option is not type(None))
        )
    elif origin is Annotated:
        arguments[1](name, value)
    elif origin is Literal:
        check_choice(name, value, arguments)
    elif annotation is bool and not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")


def resolve_seed(rng: Seed) -> int:
    """Return the integer from which every group and step derives its own random stream."""
    if rng is None or isinstance(rng, np.random.Generator):
        return int(np.random.default_rng(rng).integers(2**63))
    AtLeast(0)("rng", rng)
    return int(rng) % 2**63


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name}={value!r} is not known. {suggest_names(value, choices)}")


def check_count(name: str, value: object, *, minimum: int) -> None:
    AtLeast(minimum)(name, value)


def check_number(name: str, value: object, *, above: float, at_most: float) -> None:
    Interval(above, at_most)(name, value)


def check_flag(name: str, value: object) -> None:
    validate_value(name, value, bool)


def check_jobs(n_jobs: object) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of cores, or None or -1 for all, not {n_jobs!r}.")


@cache
def _get_annotations(cls: type) -> dict[str, Any]:
    return get_type_hints(cls, include_extras=True)


def _is_literal(annotation: Any) -> bool:
    return get_origin(getattr(annotation, "__value__", annotation)) is Literal
