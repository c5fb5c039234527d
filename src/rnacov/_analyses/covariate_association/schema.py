"""The slots and tables of `tl.covariate_association`."""

from rnacov._core.schema import Column, TableSchema

NAME = "covariate_association"
SLOTS = [("uns", NAME), ("varm", NAME), ("obsm", f"{NAME}_pca")]

TERMS = TableSchema(
    Column("term", "The column or formula term.", object),
    Column("kind", "Its kind, such as a factor.", object),
    Column("df", "Its degrees of freedom.", int),
    Column("unique_df", "Those that are not aliased with other terms.", int),
    Column("chance_share", "Its expected proportion of variance under the null hypothesis."),
    Column("median_marginal", "The median gene's marginal proportion."),
    Column("median_unique", "Its unique proportion. With `block`, the table also has `median_component`."),
    Column("number", "Its index in the column names of `varm`, or -1.", int),
    Column("reason", "Why it was excluded, if it was.", object),
)
