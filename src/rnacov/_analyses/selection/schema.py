"""The slots and tables that a covariate selection writes."""

from rnacov._core.schema import Column, TableSchema

SELECTION_SLOTS = [("uns", "covariates")]
SELECTION = TableSchema(
    Column("covariate", "The name of the candidate.", object),
    Column("relevance", "Its relevance when it was removed; about 1 for an irrelevant variable."),
    Column(
        "selected", "Whether it is in the model: `survival` exceeds the threshold, or see `reason`.", bool
    ),
    Column("frequency", "The proportion of bootstrap resamples of the replicates that select it."),
    Column("tie", "Whether `frequency` indicates that another seed could reverse `selected`.", bool),
    Column("survival", "The maximum relevance at any removal up to and including its own."),
    Column("kind", "The type of the term.", object),
    Column("df", "Its number of design columns."),
    Column(
        "reason", "Why the threshold did not decide. Candidates excluded from the search come first.", object
    ),
)
CURVE = TableSchema(
    Column("threshold", "A relevance threshold at which `rate` changes."),
    Column("rate", "The estimated proportion of pseudo-variables in the selection."),
)
PSEUDO = TableSchema(
    Column("replicate", "The replicate of the pseudo-variable, numbered from 1.", int),
    Column("relevance", "Its relevance when it was removed."),
    Column("survival", "The maximum relevance at any removal up to and including its own."),
)
