"""The tables of a differential analysis.

To add a result column, declare it in `RESULTS`. Then compute it in `step._build_table` to store it, or in
`derive_result_columns` if it follows from stored columns.
"""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from rnacov._core.arrays import Floats, Integers
from rnacov._core.errors import InputError, suggest_names
from rnacov._core.schema import Column, Columns, TableSchema

# The columns of `get.results` that follow the labels, in order.
RESULTS = TableSchema(
    Column("log_fc", "The log2 fold change. NaN for an F test."),
    Column(
        "log_fc_low", "The lower bound of its 95% confidence interval, not adjusted for multiple testing."
    ),
    Column("log_fc_high", "The upper bound of that interval."),
    Column("log_fc_shrunk", "With `shrink`: the posterior mean of `log_fc`."),
    Column("lfsr", "With `shrink`: the probability that the effect is zero or has the other sign."),
    Column("se", "The standard error of `log_fc`."),
    Column("stat", "The moderated t or F statistic."),
    Column("df", "The (denominator) degrees of freedom of `stat`."),
    Column("p_value", "The p-value of `stat`."),
    Column("adj_p_value", "The Benjamini-Hochberg adjusted p-value, within the test."),
    Column("q_value", "`adj_p_value` times the estimated proportion of true nulls, π0."),
    Column("ave_expr", "The mean log expression, in log2 CPM for counts."),
    Column("proportion", "For cell counts: the type's mean proportion in the tested level, unadjusted."),
    Column("proportion_reference", "The same in the reference level. NaN for an F test or a slope."),
    Column("proportion_overall", "For cell counts: the type's mean proportion in all samples."),
    Column("log_fc_plain", "After `tl.analyze`: `log_fc` without selected covariates and surrogates."),
    Column("adj_p_value_plain", "After `tl.analyze`: `adj_p_value` in that model."),
    Column(
        "adj_p_value_strict", "After `tl.analyze`: for an effect that is independent of all latent factors."
    ),
    Column(
        "global_adj_p_value",
        "Adjusted over all t tests of a screen, or else over the contrast in all groups.",
    ),
    Column("n_observed", "With missing values: the observed ones in the tested levels, or in all samples."),
    Column("n_observed_reference", "The observed ones in the reference levels of a t test."),
    Column(
        "observed_in",
        '`"both"`, or `"tested only"` or `"reference only"` without a test.',
        object,
    ),
    Column("null_share", 'With `"storey"`: π0, or 1 if no p-value is large enough to estimate it.'),
)
# The columns of the tables in `varm`. Each table has those that were computed.
STORED_NAMES = [*RESULTS.names, "residual_df"]

TESTS = TableSchema(
    Column("contrast", "The label of the hypothesis.", object),
    Column("test", '`"t"` or `"F"`.', object),
    Column("status", '`"ok"` or `"skipped"`.', object),
    Column("reason", "Why the test was skipped.", object),
    Column("n_discoveries", "The number of genes with `adj_p_value` of at most 0.05.", int),
)
COMPONENTS = TableSchema(
    Column("block", "The column of `obs`.", object),
    Column("share", "Its proportion of a typical gene's variance."),
)


def compute_confidence_margin(se: Floats | float, df: Floats | float) -> Floats:
    """Return the half-width of the 95% confidence interval of an estimate with `se` and `df`."""
    # Most genes have the same df, and the quantile is slow to compute.
    distinct_df, indices = np.unique(df, return_inverse=True)
    return se * stdtrit(distinct_df, 0.975)[indices]


def derive_result_columns(stored: Columns) -> Columns:
    """Return the columns of `RESULTS` that the `stored` columns of one test contain or determine."""
    margin = compute_confidence_margin(stored["se"], stored["df"])
    columns = stored | {"log_fc_low": stored["log_fc"] - margin, "log_fc_high": stored["log_fc"] + margin}
    if "n_observed" in stored:
        tested, reference = stored["n_observed"], stored["n_observed_reference"]
        conditions = [np.isnan(reference), reference == 0, tested == 0]
        columns["observed_in"] = np.select(conditions, ["", "tested only", "reference only"], "both")
    added_by_user = [name for name in stored if name not in STORED_NAMES]
    return {name: columns[name] for name in (*RESULTS.names, *added_by_user) if name in columns}


def find_result_rows(table: pd.DataFrame) -> Integers:
    """Return the indices of the genes of a stored `table` that were tested, or observed in its levels."""
    return np.flatnonzero(table["p_value"].notna() | (_count_observed(table) > 0))


def sort_results(results: pd.DataFrame) -> pd.DataFrame:
    """Sort `results` by p-value. Of the rows without one, those complete in one group come first."""
    # The smallest p-values can underflow to zero, so the statistic breaks ties.
    keys = [-results["stat"].abs(), results["p_value"]]
    if "observed_in" in results:
        is_one_sided = results["observed_in"].str.endswith("only")
        keys[:0] = [-results["ave_expr"], -_count_observed(results), ~is_one_sided]
    return results.iloc[np.lexsort(keys)]


def _count_observed(table: pd.DataFrame) -> pd.Series:
    return table.filter(["n_observed", "n_observed_reference"]).sum(axis=1)


def select_tests(tests: pd.DataFrame, contrast: str | None) -> pd.DataFrame:
    """Return the rows of a stored `TESTS` table that were tested: those of `contrast`, or all."""
    tests = tests[tests["status"] == "ok"]
    if contrast is not None and contrast not in set(tests["contrast"]):
        suggestion = suggest_names(contrast, tests["contrast"].unique())
        raise InputError(f"{contrast!r} was not tested. {suggestion}")
    return tests if contrast is None else tests[tests["contrast"] == contrast]
