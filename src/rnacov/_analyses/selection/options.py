"""Resolution of the options of a covariate selection."""

from copy import replace

import numpy as np
from numpy.typing import ArrayLike

from rnacov._core.errors import InputError
from rnacov._core.options import Options, PseudoVariableGenerator
from rnacov._core.validation import validate_value


def resolve_pseudo_variables(
    options: Options, pseudo_variables: str | ArrayLike, sample_count: int
) -> Options:
    """Return `options` with `pseudo_variables`, which is a generator's name or the caller's array."""
    if isinstance(pseudo_variables, str):
        validate_value("pseudo_variables", pseudo_variables, PseudoVariableGenerator)
        return replace(options, pseudo_variables=pseudo_variables)
    try:
        values = np.asarray(pseudo_variables, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"pseudo_variables must be a generator's name or numbers: {error}") from error
    if (
        values.ndim != 3
        or values.shape[1] != sample_count
        or values.size == 0
        or not np.isfinite(values).all()
    ):
        raise InputError(
            f"pseudo_variables must be finite and of shape replicates x {sample_count} samples x n_pseudo, "
            f"not {values.shape}."
        )
    replicate_count = options.n_replicates or len(values)
    if replicate_count > len(values):
        raise InputError(
            f"n_replicates={replicate_count}, but pseudo_variables has only {len(values)} replicates."
        )
    return replace(
        options,
        pseudo_variables="given",
        given_pseudo_variables=values,
        n_pseudo=values.shape[2],
        n_replicates=replicate_count,
    )
