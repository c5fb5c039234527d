"""Resolution of the options that depend on the surrogate method."""

from copy import replace

import pandas as pd
from numpy.typing import ArrayLike

from rnacov._analyses.surrogates.registry import METHODS
from rnacov._core.errors import InputError
from rnacov._core.options import CountMethod, Options
from rnacov._core.validation import check_choice, check_count
from rnacov._design.genes import resolve_gene_mask


def resolve_surrogate_method(
    options: Options,
    var: pd.DataFrame,
    method: str,
    n_sv: int | CountMethod | None,
    controls: str | ArrayLike | None,
) -> Options:
    """Return `options` with `method`, its default for `n_sv`, and `controls` as a mask of `var`."""
    check_choice("method", method, METHODS)
    check_count("n_permutations", options.n_permutations, minimum=10)
    n_sv = METHODS[method].default_count_method if n_sv is None else n_sv
    if (controls is None) == METHODS[method].needs_controls:
        names = " and ".join(repr(name) for name, entry in METHODS.items() if entry.needs_controls)
        raise InputError(f"controls= is required by method={names}, and invalid with any other.")
    if options.assume is not None and not (METHODS[method].is_aligned and isinstance(n_sv, str)):
        raise InputError(
            "assume= chooses which of the counted factors to adjust for. It needs method='aligned', "
            "and no integer for n_sv."
        )
    mask = None if controls is None else resolve_gene_mask(var, controls, "controls")
    return replace(options, method=method, n_sv=n_sv, controls=mask)
