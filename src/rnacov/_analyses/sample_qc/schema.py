"""The slots and columns of `tl.sample_qc`."""

from rnacov._core.schema import Column, TableSchema

SLOTS = [("uns", "sample_qc"), ("obsm", "sample_qc")]

FLAGS = TableSchema(
    Column("shallow", "It has less than a tenth of the median sample's counts.", bool),
    Column("outlier", "Its `distance` is above 2.", bool),
    Column("mislabelled", "It fits another level of the primary better than its own.", bool),
    Column("duplicate", "It is an exact duplicate or a technical replicate of another sample.", bool),
    Column("high_leverage", "It has an extreme value of a term, or is alone in its level.", bool),
    Column("sex_mismatch", "`expressed_sex` contradicts `obs`.", bool),
)
SAMPLES = TableSchema(
    Column("flag", 'The reasons that the sample is flagged, joined by semicolons, or `""`.', object),
    *FLAGS.columns,
    Column("total_counts", "The number of reads. NaN for log input."),
    Column("n_genes", "The number of genes with any read. NaN for log input."),
    Column("distance", "Its root mean square residual, relative to that of the median sample."),
    Column("correlation", "Pearson's correlation with the mean of the rest of its level of the primary."),
    Column("leverage", "Its diagonal element of the hat matrix, from 0 to 1."),
    Column("expressed_sex", '`"female"` or `"male"` by its genes, or `""` if unknown or unchecked.', object),
    Column("pc1", "Its score on the first principal component of the 500 most variable genes."),
    Column("pc2", "Its score on the second."),
)
