"""The diagnostics of `tl.gene_sets`."""

from rnacov._core.diagnostics import define_diagnostic

SETS_TESTED = define_diagnostic(
    "sets_tested", "info", "{count:,} of {total:#set} tested by method={method!r}"
)
SET_DISCOVERIES = define_diagnostic("set_discoveries", "info", "{count:#set} at adj_p_value <= {fdr}")
LEADING_SET = define_diagnostic("leading_set", "info", "the most significant set is {name!r}")
F_TEST_SKIPPED = define_diagnostic("set_f_test_skipped", "info", "skipped, since an F test has no direction")
CONTRAST_SKIPPED = define_diagnostic("set_contrast_skipped", "warning", "No set was tested. {reason}")
