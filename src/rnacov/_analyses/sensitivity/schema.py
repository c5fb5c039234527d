"""The slots and the table that a sensitivity analysis writes."""

from rnacov._core.schema import Column, TableSchema

SENSITIVITY_SLOTS = [("uns", "sensitivity")]
STATISTICS = (
    Column("n_discoveries", "The number of discoveries of the model."),
    Column("n_shared", "Discoveries of both this model and the final model."),
    Column("n_lost", "Discoveries of the final model only."),
    Column("n_gained", "Discoveries of this model only."),
    Column("stat_correlation", "Pearson's correlation of the t or F statistics with the final model's."),
    Column("residual_df", "The residual degrees of freedom."),
)
MODELS = TableSchema(
    Column("contrast", "The contrast that was tested.", object),
    Column(
        "change",
        '`"none"` for the final model, `"n_sv"` for re-estimated surrogates, `"left_out"` for the model '
        'without `term`, `"unadjusted"` for the primary alone (with its main effects, if it is an '
        'interaction), or `"sample"` or `"block"` for the final model without the one that `term` names.',
        object,
    ),
    Column("term", "The excluded term, sample or block.", object),
    Column("n_sv", "The number of surrogates in the model.", int),
    *STATISTICS,
    Column("reason", "Why the model was not fitted, in which case its statistics are NaN.", object),
)
