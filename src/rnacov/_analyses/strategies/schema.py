"""The table of `get.summary`."""

from rnacov._core.schema import Column, TableSchema

SUMMARY = TableSchema(
    Column("group", "The group, after `groupby`.", object),
    Column("contrast", "What was compared.", object),
    Column("status", 'Either `"ok"`, or `"skipped"` with missing counts.', object),
    Column("n_tested", "The number of tested genes.", int),
    Column("n_discoveries", "Those significant by `adj_p_value`. This is the number to report.", int),
    Column("n_up", "The discoveries with a positive `log_fc`. It is missing for an F test.", int),
    Column("n_down", "The discoveries with a negative `log_fc`.", int),
    Column("n_plain", "The genes significant by `adj_p_value_plain`, after `tl.analyze`.", int),
    Column("n_shared", "The discoveries that are among those.", int),
    Column("n_strict", "The genes significant by `adj_p_value_strict`.", int),
    Column("covariates", "The measured covariates of the final model.", object),
    Column("n_sv", "The number of its surrogate variables.", int),
    Column("warnings", "The codes of the warnings that apply, as in :func:`rnacov.get.diagnostics`.", object),
)
