"""The registry of surrogate variable methods."""

from collections.abc import Callable
from typing import NamedTuple

from rnacov._analyses.surrogates.aligned import estimate_aligned
from rnacov._analyses.surrogates.controls import estimate_ruv4, estimate_supervised
from rnacov._analyses.surrogates.estimate import SurrogateEstimate
from rnacov._analyses.surrogates.irw import estimate_irw
from rnacov._analyses.surrogates.two_step import estimate_two_step
from rnacov._core.options import CountMethod


class SurrogateMethod(NamedTuple):
    estimate: Callable[..., SurrogateEstimate]
    """Called as `estimate(values, design, null_design, n_sv)`, with all three whitened by any blocks."""
    default_count_method: CountMethod = "permutation"
    """The count method that n_sv=None selects."""
    needs_controls: bool = False
    """If so, `estimate` also gets a mask of the control genes."""
    is_aligned: bool = False
    """If so, `estimate` gets a `FactorAligner` instead, and tests treat its surrogates as estimates."""


METHODS = {
    "aligned": SurrogateMethod(estimate_aligned, default_count_method="spectral", is_aligned=True),
    "irw": SurrogateMethod(estimate_irw),
    "two_step": SurrogateMethod(estimate_two_step),
    "supervised": SurrogateMethod(estimate_supervised, needs_controls=True),
    "ruv4": SurrogateMethod(estimate_ruv4, needs_controls=True),
}
