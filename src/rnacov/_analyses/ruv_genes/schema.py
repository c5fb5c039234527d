"""The slots and columns of `tl.ruv_genes`."""

from rnacov._core.schema import Column, TableSchema

SLOTS = [("uns", "ruv_genes"), ("varm", "ruv_genes"), ("var", "ruv_gene")]

SCORES = TableSchema(
    Column("abs_t", "The outcome's absolute t statistic or, if it has several columns, the root of F."),
    Column("loading_norm", "The norm of the gene's loadings on the unwanted factors."),
    Column("score", "`abs_t / (loading_norm + 0.01)`."),
)
