"""The diagnostics of sample quality control."""

from rnacov._core.diagnostics import define_diagnostic

OVERRIDE_HINT = "If they are biological replicates, pass duplicates='ignore'."

REPLICATES_SUMMED = define_diagnostic(
    "technical_replicates_summed",
    "warning",
    "Technical replicates were summed, so {n_samples} samples count as {n_libraries}: {libraries}. "
    + OVERRIDE_HINT,
)
SAMPLES_FLAGGED = define_diagnostic(
    "samples_flagged",
    "warning",
    "Flagged {count:#sample}: {flags}. None was dropped or relabeled; rc.get.sample_qc has the reasons.",
)
SEX_NOT_CHECKED = define_diagnostic("sex_not_checked", "info", "Sex was not checked: {reason}")
NO_SAMPLES_FLAGGED = define_diagnostic("no_samples_flagged", "info", "No sample is flagged")
