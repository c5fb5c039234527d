"""Preprocessing: from cells to samples, and from counts to log expression and weights."""

from rnacov.pp._add_composition import add_composition
from rnacov.pp._cell_counts import cell_counts
from rnacov.pp._filter_genes import filter_genes
from rnacov.pp._log_cpm import log_cpm
from rnacov.pp._log_ratios import log_ratios
from rnacov.pp._pseudobulk import pseudobulk
from rnacov.pp._remove_effects import remove_effects
from rnacov.pp._sum_replicates import sum_replicates
from rnacov.pp._voom import voom

__all__ = [
    "add_composition",
    "cell_counts",
    "filter_genes",
    "log_cpm",
    "log_ratios",
    "pseudobulk",
    "remove_effects",
    "sum_replicates",
    "voom",
]
