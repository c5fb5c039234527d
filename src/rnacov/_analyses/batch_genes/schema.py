"""The slots and tables of `tl.batch_genes`."""

from rnacov._core.schema import Column, TableSchema

SLOTS = [("uns", "batch_genes"), ("var", "batch_gene"), ("obsm", "batch_genes_pca")]
SLOTS += [("varm", "batch_genes"), ("varm", "batch_genes_loadings")]

SCORES = TableSchema(
    Column("batch_score", "The variance-weighted mean absolute loading on the batch components."),
    Column("biology_score", "The same on the components associated with the outcome."),
    Column("ratio", "The batch score divided by the sum of the biology score and `biology_epsilon`."),
)
SUMMARY = TableSchema(
    Column("rule", 'The selection rule: `"pure"`, `"dominant"`, `"lda"`, `"weak"` or `"none"`.', object),
    Column("n_batch_components", "The number that it selected.", int),
    Column("biology_epsilon", "The value added to each biology score."),
    Column("problematic_cohort", "The batch most distant from the others.", object),
    Column("overlap", "The mean squared canonical correlation of batch and outcome."),
    Column("overlap_p_value", "Its p-value."),
    Column("confounded", "Whether that is under 0.05.", bool),
)
