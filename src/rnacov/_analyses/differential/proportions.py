"""The observed proportions of a composition, on each side of a contrast."""

import numpy as np

from rnacov._core.group import Group
from rnacov._core.schema import Columns
from rnacov._design.contrasts import Hypothesis
from rnacov._design.model import Model
from rnacov._design.sample_coefficients import compute_sample_coefficients


def compute_proportions(group: Group, model: Model, hypothesis: Hypothesis) -> Columns:
    """Return each tested type's mean proportion: overall, and in the levels that `hypothesis` compares."""
    assert model.primary is not None
    counts = group.get_matrix().astype(float)
    proportions = (counts / counts.sum(axis=1, keepdims=True))[:, group.genes]
    sides = np.full((2, len(group.genes)), np.nan)
    if model.primary.kind == "factor" and not hypothesis.is_joint:
        weights = np.maximum(np.outer([1, -1], compute_sample_coefficients(model, hypothesis)), 0)
        sides = weights @ proportions / weights.sum(axis=1, keepdims=True)
    return {
        "proportion": sides[0],
        "proportion_reference": sides[1],
        "proportion_overall": proportions.mean(axis=0),
    }
