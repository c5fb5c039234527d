"""The columns of `get.shared_effects`."""

from rnacov._core.schema import Column, TableSchema

NAME = "shared_effects"

OVERALL = TableSchema(
    Column("log_fc", "The precision-weighted mean of those groups' log2 fold changes."),
    Column("se", "Its standard error."),
    Column("p_value", "Its p-value."),
    Column("adj_p_value", "Adjusted by Benjamini-Hochberg, over the genes."),
    Column("heterogeneity_p_value", "Tests that the log fold changes differ. NaN if `n_groups` is 1."),
    Column("heterogeneity_adj_p_value", "Adjusted likewise."),
)
DIFFERENCES = TableSchema(
    Column("difference", "The group's log2 fold change minus the weighted mean of the other groups'."),
    Column("difference_se", "Its standard error."),
    Column("difference_p_value", "Its p-value."),
    Column("difference_adj_p_value", "Adjusted by Benjamini-Hochberg, over the group's genes."),
)
