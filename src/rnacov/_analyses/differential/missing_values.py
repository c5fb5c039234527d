"""The numbers of observed values behind each test, and the features observed on one side of it only."""

import numpy as np

from rnacov._core.diagnostics import define_diagnostic
from rnacov._core.group import Group
from rnacov._core.result import Result
from rnacov._design.contrasts import Hypothesis
from rnacov._design.model import Model
from rnacov._design.terms import build_design
from rnacov._engines.projection import RANK_TOLERANCE

MISSING_VALUES = define_diagnostic(
    "missing_values", "info", "{fraction:.0%} of the values are missing; each test uses the observed ones"
)
ONE_GROUP_ONLY = define_diagnostic(
    "observed_in_one_group",
    "warning",
    "{count:#feature} with values in only one of the compared groups cannot be tested, and may be the "
    "largest changes: {names:names}. See the column observed_in of get.results.",
)


def add_observed_counts(result: Result, group: Group, model: Model) -> None:
    """Add the numbers of observed values to the tests of `result`, if `group` has missing values."""
    if group.is_missing is None:
        return
    result.diagnostics.append(MISSING_VALUES(fraction=group.is_missing.mean()))
    for hypothesis in model.hypotheses:
        if (table := result.tests.get(hypothesis.label)) is None:
            continue
        sides = _find_sides(model, hypothesis)
        counts = sides.astype(float) @ ~group.is_missing
        table["n_observed"] = counts[0]
        table["n_observed_reference"] = counts[1] if len(sides) == 2 else np.full_like(counts[0], np.nan)
        genes = np.flatnonzero((counts.min(axis=0) == 0) & (counts.max(axis=0) > 0))
        if len(genes):
            genes = genes[np.lexsort((-table["ave_expr"][genes], -counts.sum(axis=0)[genes]))]
            names = list(group.feature_names[group.genes[genes]])
            result.diagnostics.append(
                ONE_GROUP_ONLY(contrast=hypothesis.label, count=len(genes), names=names)
            )


def _find_sides(model: Model, hypothesis: Hypothesis) -> np.ndarray:
    """Return masks of the samples with positive and negative weight, or one mask of all if there are none."""
    assert model.primary is not None
    assert hypothesis.rows is not None
    if hypothesis.is_joint or not model.primary.levels:
        return np.ones((1, len(model.rows)), bool)
    weights = hypothesis.rows[0] @ np.linalg.pinv(build_design([model.primary], len(model.rows)))[1:]
    return np.array([weights, -weights]) > RANK_TOLERANCE * np.abs(weights).max()
