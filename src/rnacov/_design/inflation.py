"""The variance inflation of the primary's effect by the covariates."""

import numpy as np

from rnacov._design.model import Model
from rnacov._design.terms import build_design, sum_df
from rnacov._engines.projection import compute_column_basis, residualize


def compute_variance_inflation(model: Model) -> float:
    """Return the largest ratio, over the primary's contrasts, of the variance with and without covariates."""
    assert model.primary is not None
    # An interaction requires its main effects, so they are part of the baseline.
    margins = [term for term in model.covariates if term.name in model.primary.margins]
    others = [term for term in model.covariates if term.name not in model.primary.margins]
    if not others:
        return 1.0
    # The smallest angle between two spaces is found from either, and sooner from the smaller one.
    smaller, larger = sorted([[model.primary], others], key=sum_df)
    columns = np.hstack([term.columns for term in smaller])
    basis = compute_column_basis(residualize(columns, build_design(margins, len(model.rows))))
    residuals = residualize(basis, build_design([*margins, *larger], len(model.rows)))
    return float(np.linalg.svd(residuals, compute_uv=False).min() ** -2)


def find_inflating_covariates(model: Model) -> list[str]:
    """Return the covariates whose removal cuts the inflation to a quarter, the most inflating first."""
    assert model.primary is not None
    removable = [term.name for term in model.covariates if term.name not in model.primary.margins]
    target = compute_variance_inflation(model) / 4
    names = []
    while removable and compute_variance_inflation(model) > target:
        inflations = [compute_variance_inflation(model.drop_covariates([name])) for name in removable]
        names.append(removable.pop(int(np.argmin(inflations))))
        model = model.drop_covariates(names)
    return names
