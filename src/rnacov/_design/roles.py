"""The columns that a call names, and their roles."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from rnacov._core.errors import InputError
from rnacov._core.formatting import format_names
from rnacov._core.validation import validate_value
from rnacov._design.columns import format_label
from rnacov._design.contrasts import Contrasts, convert_dates_to_labels

type MissingPolicy = Literal["error", "fill", "drop"]
type Names = str | Iterable[str] | None
# One list for all groups, or a list for each, as `get.covariates` returns.
type Covariates = Names | Mapping[str, Names]


@dataclass(frozen=True)
class Roles:
    primary: str | None = None
    covariates: tuple[str, ...] = ()
    covariates_by_group: Mapping[str, tuple[str, ...]] | None = None
    candidates: tuple[str, ...] = ()
    groupby: str | None = None
    blocks: tuple[str, ...] = ()
    reference: object = None
    contrasts: Contrasts | None = field(default=None, compare=False)
    missing: str | None = None
    """How to handle missing values. None if the public function has no such parameter."""
    random_slopes: bool | None = None
    """Whether blocks have slopes on the primary. None if the public function has no such parameter."""
    filled: tuple[str, ...] = ()
    """Covariates that are imputed regardless of `missing`, since they were selected as candidates."""
    candidate_blocks: tuple[str, ...] = ()
    """The `blocks` that the caller named as candidates."""
    surrogates: frozenset[str] = frozenset()
    """Columns of `obs` that hold stored surrogate variables."""

    @classmethod
    def from_arguments(
        cls,
        primary: str | None = None,
        covariates: Covariates = None,
        candidates: Names = None,
        *,
        groupby: str | None = None,
        block: Names = None,
        reference: object = None,
        contrasts: Contrasts | None = None,
        missing: str | None = None,
        random_slopes: bool | None = None,
    ) -> Roles:
        if missing is not None:
            validate_value("missing", missing, MissingPolicy)
        if not isinstance(random_slopes, bool | np.bool_ | None):
            raise InputError(f"random_slopes must be True or False, not {random_slopes!r}.")
        for role, name in ("primary", primary), ("groupby", groupby):
            if name is not None and not isinstance(name, str):
                raise InputError(f"{role}= takes the name of one column of obs, not a {type(name).__name__}.")
        shared: tuple[str, ...] = ()
        by_group = None
        if not isinstance(covariates, Mapping):
            shared = to_name_tuple(covariates, "covariates")
        elif groupby is None:
            raise InputError("covariates= maps groups to terms, so pass groupby= too.")
        else:
            by_group = {str(group): to_name_tuple(names, "covariates") for group, names in covariates.items()}
        roles = cls(
            primary,
            shared,
            by_group,
            to_name_tuple(candidates, "candidates"),
            groupby,
            to_name_tuple(block, "block"),
            None if reference is None else format_label(reference),
            convert_dates_to_labels(contrasts),
            missing,
            None if random_slopes is None else bool(random_slopes),
        )
        for names in (by_group or {"": shared}).values():
            roles._check_unique_roles(names)
        return roles

    @property
    def term_names(self) -> list[str]:
        """The terms of all groups."""
        by_group = [name for names in (self.covariates_by_group or {}).values() for name in names]
        primary = [] if self.primary is None else [self.primary]
        return list(dict.fromkeys([*primary, *self.covariates, *by_group, *self.candidates]))

    def to_dict(self) -> dict[str, object]:
        """Return the roles as they are stored in a record's parameters."""
        values = vars(self) | {"covariates": self.covariates_by_group or self.covariates}
        del values["covariates_by_group"], values["blocks"], values["filled"], values["surrogates"]
        values["candidate_blocks"] = self.candidate_blocks or None
        return values | {"block": self.blocks[0] if len(self.blocks) == 1 else self.blocks or None}

    def _check_unique_roles(self, covariates: tuple[str, ...]) -> None:
        names = Counter([self.primary, *covariates, *self.candidates, *self.blocks])
        names.update([self.groupby] if self.groupby in (self.primary, *self.blocks) else [])
        repeated = [name for name, count in names.items() if name is not None and count > 1]
        if repeated:
            raise InputError(
                f"{format_names(repeated)} is named in more than one of primary, covariates, candidates, "
                "block and groupby. Give each column one role."
            )


def to_name_tuple(names: Names, role: str) -> tuple[str, ...]:
    """Convert `names`, one or several, to a tuple without duplicates. `role` names them in errors."""
    if names is None:
        return ()
    if isinstance(names, set | frozenset):  # The order of a set changes from run to run.
        names = sorted(names, key=str)
    values = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not all(isinstance(name, str) for name in values):
        raise InputError(f"{role}= takes names of columns of obs, as strings.")
    return tuple(dict.fromkeys(map(str, values)))
