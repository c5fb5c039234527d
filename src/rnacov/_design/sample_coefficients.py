"""Express a contrast as a linear combination of the samples."""

import numpy as np

from rnacov._core.arrays import Floats
from rnacov._design.contrasts import Hypothesis
from rnacov._design.model import Model
from rnacov._design.terms import build_design


def compute_sample_coefficients(model: Model, hypothesis: Hypothesis) -> Floats:
    """Return each sample's coefficient in the unadjusted least-squares estimate of a signed `hypothesis`."""
    assert model.primary is not None
    assert hypothesis.rows is not None
    margins = [term for term in model.covariates if term.name in model.primary.margins]
    design = build_design([*margins, model.primary], len(model.rows))
    return hypothesis.rows[0] @ np.linalg.pinv(design)[-model.primary.df :]
