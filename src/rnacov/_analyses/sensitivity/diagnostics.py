"""The diagnostics of a sensitivity analysis."""

from collections.abc import Iterator

import pandas as pd

from rnacov._analyses.strategies.model_variants import MIN_DISCOVERIES_TO_WARN
from rnacov._core.diagnostics import Diagnostic, define_diagnostic

MODEL_RANGE = define_diagnostic(
    "sensitivity_to_model", "info", "{final:,.0f} discoveries; {min:,.0f} to {max:,.0f} over {count:#model}"
)
LEAVE_ONE_OUT_RANGE = define_diagnostic(
    "sensitivity_leave_one_out", "info", "{min:,.0f} to {max:,.0f} discoveries without one of {count} {unit}s"
)
INFLUENTIAL_SAMPLE = define_diagnostic("most_influential_sample", "info", "Most changes without {term!r}")
DEPENDS_ON_UNIT = define_diagnostic(
    "discoveries_depend_on_one_sample",
    "warning",
    "Only {n_shared:,.0f} of the {total:,.0f} discoveries remain without the {change} {term!r}. Check that "
    "{change}. In a small study, the cause may also be a loss of power.",
)
DEPENDS_ON_N_SV = define_diagnostic(
    "discoveries_depend_on_n_sv",
    "info",
    "Only {n_shared:,.0f} of the {total:,.0f} discoveries remain with {n_sv:#surrogate variable}",
)


def diagnose_contrast(contrast: str, models: pd.DataFrame, unit: str) -> Iterator[Diagnostic]:
    """Summarize the `models` of `contrast`, final model first. `unit` is "sample" or "block"."""
    counts = models.loc[models["change"] != unit, "n_discoveries"]
    total = counts.iloc[0]
    yield MODEL_RANGE(contrast=contrast, final=total, min=counts.min(), max=counts.max(), count=len(counts))
    refits = models[(models["change"] == unit) & (models["reason"] == "")]
    if len(refits):
        counts = refits["n_discoveries"]
        yield LEAVE_ONE_OUT_RANGE(
            contrast=contrast, min=counts.min(), max=counts.max(), count=len(counts), unit=unit
        )
        if (changes := refits["n_lost"] + refits["n_gained"]).any():
            yield INFLUENTIAL_SAMPLE(contrast=contrast, term=refits["term"][changes.idxmax()])
    for change, template in (unit, DEPENDS_ON_UNIT), ("n_sv", DEPENDS_ON_N_SV):
        losses = models.loc[models["change"] == change, "n_lost"]
        if MIN_DISCOVERIES_TO_WARN <= total < 2 * losses.max():
            yield template(total=total, **models.loc[losses.idxmax()])
