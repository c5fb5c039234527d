"""The slots and tables that surrogate variable estimation writes."""

from rnacov._core.options import Options
from rnacov._core.schema import Column, TableSchema
from rnacov._design.planning import MAX_SAMPLES

SPECTRUM = TableSchema(
    Column("component", "The rank of a residual eigengene, from 1.", int),
    Column("observed", "Its proportion of the residual variance."),
    Column("null", "The proportion that a factor must exceed."),
    Column("p_value", "The permutation p-value, or NaN for another count method."),
)
FACTORS = TableSchema(
    Column("factor", "The rank of a latent factor by its variance, from 1.", int),
    Column("surrogate", "Its column of `obs`, or an empty string if it is excluded.", object),
    Column("weight", "The fraction of its slope that is removed from the effects, from 0 to 1."),
    Column("slope_excess", "Its squared slope on the primary, over that expected under randomization."),
    Column("dispersion", "The variance of that slope between genes, in the same unit."),
)


def list_surrogate_slots(options: Options) -> list[tuple[str, str]]:
    n_columns = 1 if isinstance(options.n_sv, str) else min(options.n_sv, MAX_SAMPLES)
    return [*(("obs", f"sv{index + 1}") for index in range(n_columns)), ("varm", "sva"), ("uns", "sva")]
