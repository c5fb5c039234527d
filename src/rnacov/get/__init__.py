"""Results as tables."""

from rnacov.get._association_scan import association_scan
from rnacov.get._covariate_association import covariate_association
from rnacov.get._diagnostics import diagnostics
from rnacov.get._gene_sets import gene_sets
from rnacov.get._methods import methods
from rnacov.get._model import covariates, selection, surrogate_variables
from rnacov.get._ranked_genes import batch_genes, ruv_genes
from rnacov.get._results import results, statistics
from rnacov.get._sample_qc import sample_qc
from rnacov.get._sensitivity import sensitivity
from rnacov.get._shared_effects import shared_effects
from rnacov.get._summary import summary

__all__ = [
    "association_scan",
    "batch_genes",
    "covariate_association",
    "covariates",
    "diagnostics",
    "gene_sets",
    "methods",
    "results",
    "ruv_genes",
    "sample_qc",
    "selection",
    "sensitivity",
    "shared_effects",
    "statistics",
    "summary",
    "surrogate_variables",
]
