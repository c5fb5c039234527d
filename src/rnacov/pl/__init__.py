"""Plotting functions. Each returns its Axes or Figure, and none shows it, saves it or modifies `adata`."""

from rnacov.pl._association import covariate_association, variance_explained
from rnacov.pl._association_scan import association_scan
from rnacov.pl._batch_genes import batch_genes
from rnacov.pl._compare import compare, groups
from rnacov.pl._composition import composition
from rnacov.pl._expression import gene, heatmap
from rnacov.pl._gene_sets import gene_sets
from rnacov.pl._mean_variance import mean_variance
from rnacov.pl._results import ma, pvalue_histogram, volcano
from rnacov.pl._samples import samples
from rnacov.pl._selection import fsr_curve, selection_path
from rnacov.pl._sensitivity import sensitivity
from rnacov.pl._shared_effects import shared_effects
from rnacov.pl._study import study
from rnacov.pl._summary import summary
from rnacov.pl._surrogates import surrogate_spectrum, surrogates

__all__ = [
    "association_scan",
    "batch_genes",
    "compare",
    "composition",
    "covariate_association",
    "fsr_curve",
    "gene",
    "gene_sets",
    "groups",
    "heatmap",
    "ma",
    "mean_variance",
    "pvalue_histogram",
    "samples",
    "selection_path",
    "sensitivity",
    "shared_effects",
    "study",
    "summary",
    "surrogate_spectrum",
    "surrogates",
    "variance_explained",
    "volcano",
]
