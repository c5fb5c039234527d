"""The log-scale counterpart of a count model, for the analyses that need the residuals of a linear model."""

from copy import replace

from rnacov._analyses.differential.step import run_differential_tests
from rnacov._core.group import Group
from rnacov._core.schema import Columns
from rnacov._design.model import Model
from rnacov._engines.depth_bias import remove_depth_bias
from rnacov._engines.voom.weights import LinearFit


def refit_on_log_scale(
    group: Group, model: Model, fit: LinearFit, tables: dict[str, Columns]
) -> tuple[Model, LinearFit, dict[str, Columns]]:
    """Return `model`, `fit` and `tables`. For a count model, refit them by voom without depth bias."""
    corrected = remove_depth_bias(group)
    if corrected is group and group.options.engine in (None, "voom"):
        return model, fit, tables
    corrected = replace(corrected, options=replace(group.options, engine="voom"))
    fit = corrected.fit_weights(model)
    return model, fit, run_differential_tests(corrected, model, fit).tests
