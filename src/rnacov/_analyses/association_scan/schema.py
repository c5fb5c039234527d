"""The slots and columns of `tl.association_scan`."""

from rnacov._core.schema import Column, TableSchema

SLOTS = [("uns", "association_scan"), ("varm", "association_scan")]

BEST_MARKER = TableSchema(
    Column("marker", "The gene's best marker.", object),
    Column("slope", "The change in log expression for one unit of that marker."),
    Column("stat", "Its t statistic."),
    Column("p_value", "Its nominal p-value."),
    Column("adj_p_value", "Bonferroni over the gene's markers, then Benjamini-Hochberg over the genes."),
    Column("n_tests", "The number of markers tested.", int),
)
