"""The slots and columns of `tl.gene_sets`."""

from rnacov._core.schema import Column, TableSchema

SLOTS = [("uns", "gene_sets")]

SETS = TableSchema(
    Column("gene_set", "The set.", object),
    Column("contrast", "The comparison. After `groupby` and without `group`, `group` follows.", object),
    Column("n_genes", "The number of members among the tested genes.", int),
    Column("direction", '`"up"` or `"down"`, relative to the other genes or, for `"fry"`, to zero.', object),
    Column("log_fc", "The mean log2 fold change of the members, with any weights that they have."),
    Column("gene_correlation", "The mean correlation of the members in the residuals."),
    Column("stat", "The set's shift divided by its standard error."),
    Column("p_value", "The two-sided p-value."),
    Column("adj_p_value", "Adjusted by Benjamini-Hochberg, over the sets of one contrast in one group."),
    Column(
        "leading_genes",
        "Up to ten members that moved most in the set's direction, by t statistic times weight, joined by "
        "commas.",
        object,
    ),
)
