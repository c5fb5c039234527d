"""The diagnostics of surrogate variable estimation."""

from rnacov._core.diagnostics import define_diagnostic

BASE_MODEL = define_diagnostic("surrogate_base_model", "info", "{model}")
SURROGATE_COUNT = define_diagnostic("surrogate_count", "info", "Surrogate variables: {count}")
TOO_FEW_SAMPLES = define_diagnostic(
    "too_few_samples_for_surrogates", "info", "Surrogate variables: 0 (too few samples: {df} residual df)"
)
FACTOR_WEIGHTS = define_diagnostic("factor_weights", "info", "Weights of the surrogate variables: {weights}")
FACTORS_EXCLUDED = define_diagnostic(
    "factors_excluded", "info", "Latent factors not adjusted for: {count}, since {reason}"
)
