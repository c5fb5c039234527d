"""Tools: choose the model, and test the genes in it."""

from rnacov.tl._analyze import analyze
from rnacov.tl._association_scan import association_scan
from rnacov.tl._batch_genes import batch_genes
from rnacov.tl._covariate_association import covariate_association
from rnacov.tl._differential_expression import differential_expression
from rnacov.tl._gene_sets import gene_sets
from rnacov.tl._ruv_genes import ruv_genes
from rnacov.tl._sample_qc import sample_qc
from rnacov.tl._select_covariates import select_covariates
from rnacov.tl._sensitivity import sensitivity
from rnacov.tl._shared_effects import shared_effects
from rnacov.tl._surrogate_variables import surrogate_variables
from rnacov.tl._to_scanpy import to_scanpy

__all__ = [
    "analyze",
    "association_scan",
    "batch_genes",
    "covariate_association",
    "differential_expression",
    "gene_sets",
    "ruv_genes",
    "sample_qc",
    "select_covariates",
    "sensitivity",
    "shared_effects",
    "surrogate_variables",
    "to_scanpy",
]
