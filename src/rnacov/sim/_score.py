"""The scores of one analysis against the ground truth, and their summary over a study."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from rnacov import get
from rnacov._core.arrays import Floats
from rnacov._core.docstrings import add_column_docs, add_parameter_docs
from rnacov._core.errors import InputError
from rnacov._core.formatting import format_names
from rnacov._core.schema import Column, TableSchema
from rnacov._core.storage.records import has_record, is_grouped, read_record, read_slot, read_test_table
from rnacov._core.validation import check_number
from rnacov.sim._numerics import metrics
from rnacov.sim._truth import has_covariate_truth, read_latent_factors, read_truth

type Scores = dict[str, float]
type Record = Mapping[str, Any]

MAX_FALSE_POSITIVE_RATE = 0.05
CONFIRMATION_P_VALUE = 0.05
SCORES = TableSchema(
    Column(
        "fdr", "The false proportion of the discoveries (`adj_p_value <= level`), or 0 if there are none."
    ),
    Column("true_positives", "The number of true discoveries."),
    Column("any_discovery", "1 if there is a discovery."),
    Column("fdr_q", "`fdr` by `q_value`."),
    Column("true_positives_q", "`true_positives` by `q_value`."),
    Column("any_discovery_q", "`any_discovery` by `q_value`."),
    Column(
        "partial_auc", "The ROC area up to a false positive rate of 0.05: 0.00125 by chance, 0.05 at best."
    ),
    Column("null_ks_p", "The Kolmogorov-Smirnov p-value of the null genes' p-values. See :func:`nested_ks`."),
    Column("fsr", "Irrelevant selected candidates over one plus all selected, without surrogates."),
    Column("relevant_found", "The number of relevant covariates of `obs` in the final model."),
    Column("n_sv", 'The number of surrogates, including those that `"svaall_fsr"` dropped.'),
    Column("sv_r2", "The mean R² of a surrogate on all latent factors."),
    Column("hidden_r2", "The mean R² of a latent factor on all surrogates."),
    Column("n_tested", "The number of genes with a p-value."),
    Column("fdr_strict", "`fdr` by `adj_p_value_strict`."),
    Column("true_positives_strict", "`true_positives` by `adj_p_value_strict`."),
    Column("confirmed", "The number of discoveries with the same sign and p < 0.05 in the reference fit."),
    Column("wrong_sign", "The proportion of discoveries with the opposite sign in the reference fit."),
    Column("log_fc_rmse", "The root mean square difference of the tested `log_fc` from the reference fit."),
)


@add_column_docs(scores=SCORES)
@add_parameter_docs
def score(adata: AnnData, *, key: str | None = None, level: float = 0.05) -> pd.Series:
    """Compare an analysis of simulated data with the ground truth.

    A primary of several levels or columns is scored by its F test. A changed gene that was not tested is a
    false negative, and ranks last. After `min_log_fc`, only genes beyond it count as changed.

    Parameters
    ----------
    adata
        The analysed result of a simulator or of :func:`rnacov.datasets.simulated`.
    {key}
    level
        The nominal false discovery rate.

    Returns
    -------
    The scores of this data set, which are NaN where they do not apply.

    <scores>

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.differential_expression(adata, "condition", covariates=["batch", "rin"])
    >>> int(rc.sim.score(adata)["relevant_found"])
    2
    """
    check_number("level", level, above=0, at_most=1)
    truth = read_truth(adata)
    record = read_record(adata, "de", key)
    table = _read_scored_test(adata, record, truth)
    scores = {
        "n_tested": table["p_value"].notna().sum(),
        "any_discovery": (table["adj_p_value"] <= level).any(),
        "any_discovery_q": (table["q_value"] <= level).any(),
        **(_score_against_truth(table, adata, record, level) if truth.get("knows_genes", True) else {}),
        **(_score_against_reference(table, adata.var, level) if "reference_log_fc" in adata.var else {}),
        **_score_covariates(adata, record, truth, key),
        **score_surrogates(_read_surrogates(adata, record, key), read_latent_factors(adata)),
    }
    return pd.Series({name: scores.get(name, np.nan) for name in SCORES.names}, dtype=float)


def nested_ks(p_values: ArrayLike) -> float:
    """Test that null p-values are uniform in every study, by the nested test of Leek and Storey (2007).

    Parameters
    ----------
    p_values
        `null_ks_p` of :func:`score` for many independent data sets. NaN is ignored.

    Returns
    -------
    The Kolmogorov-Smirnov p-value of `p_values`. It is small if null p-values are biased within studies, even
    if the biases cancel over all, and also if genes are correlated.

    Examples
    --------
    >>> rc.sim.nested_ks([0.001, 0.003, 0.02, 0.0001, 0.01]) < 0.001
    True
    """
    values = np.asarray(p_values, float)
    if values.ndim != 1 or np.any((values < 0) | (values > 1)):
        raise InputError("p_values must hold one p-value, from 0 to 1, for each data set.")
    return metrics.compute_ks_p_value(values)


def summarize(repeats: pd.DataFrame) -> pd.DataFrame:
    """Compute the means and standard errors of a study's scores.

    Parameters
    ----------
    repeats
        The result of :func:`study` with `per_repeat=True`.

    Returns
    -------
    A row for each `scenario` and `strategy`, with `n_repeats`, the `n_failed` among them, and each score's
    mean and standard error (`fdr`, `fdr_se` and so on) over the data sets that have it. `null_ks_p` is
    summarized by :func:`nested_ks`, as `nested_ks_p`.

    Examples
    --------
    >>> repeats = rc.sim.study({"plain": rc.sim.gaussian}, "oracle", n_repeats=3, per_repeat=True, n_jobs=1)
    >>> table = rc.sim.summarize(repeats)
    """
    if missing := [name for name in ("scenario", "strategy", "error", *SCORES.names) if name not in repeats]:
        raise InputError(f"repeats lacks {format_names(missing)}. Pass that of sim.study(per_repeat=True).")
    # An empty error becomes NaN in a CSV file.
    repeats = repeats.assign(has_failed=repeats["error"].notna() & (repeats["error"] != ""))
    groups = repeats.groupby(["scenario", "strategy"], sort=False, observed=True)
    columns = {"n_repeats": groups.size(), "n_failed": groups["has_failed"].sum()}
    for name in SCORES.names:
        if name == "null_ks_p":
            columns["nested_ks_p"] = groups[name].agg(nested_ks)
        else:
            columns |= {name: groups[name].mean(), f"{name}_se": groups[name].sem()}
    return pd.DataFrame(columns).reset_index()


def score_surrogates(surrogates: Floats, factors: Floats) -> Scores:
    factor_r2 = metrics.compute_mean_r_squared(factors, surrogates)
    return {
        "n_sv": surrogates.shape[1],
        "sv_r2": metrics.compute_mean_r_squared(surrogates, factors),
        "hidden_r2": 0 if factors.size and not surrogates.size else factor_r2,
    }


def _read_scored_test(adata: AnnData, record: Record, truth: Record) -> pd.DataFrame:
    """Return the table of the test whose null hypothesis is that of `var["is_de"]`."""
    if is_grouped(record):
        raise InputError("The truth describes all samples together. Analyse them without groupby=.")
    primary = record["params"]["primary"]
    if primary != truth.get("primary", primary):
        raise InputError(f"The truth describes {truth['primary']!r}, but {primary!r} was tested.")
    terms = record["terms"]
    tests = record["tests"][record["tests"]["status"] == "ok"]
    if terms["df"][terms["role"] == "primary"].iloc[0] > 1:
        tests = tests[tests["test"] == "F"]
    if tests.empty:
        raise InputError(
            f"var['is_de'] marks genes with any effect of {primary!r}, so its F test is needed. "
            "Analyse without contrasts= and min_log_fc=."
        )
    contrast = tests["contrast"].iloc[0]
    if contrast != truth.get("contrast", contrast):
        raise InputError(
            f"The reference is of {truth['contrast']!r}, but {contrast!r} was tested. "
            "Analyse without reference= and contrasts=."
        )
    return read_test_table(adata, tests["key"].iloc[0])


def _score_against_truth(table: pd.DataFrame, adata: AnnData, record: Record, level: float) -> Scores:
    is_de = adata.var["is_de"].to_numpy()
    if min_log_fc := record["params"]["min_log_fc"]:
        is_de = np.abs(read_slot(adata, "var", "true_log_fc").to_numpy()) > min_log_fc
    p_values = table["p_value"].to_numpy()
    scores = {
        "partial_auc": metrics.compute_partial_auc(p_values, is_de, MAX_FALSE_POSITIVE_RATE),
        "null_ks_p": metrics.compute_ks_p_value(p_values[~is_de]),
    }
    for column, suffix in ("adj_p_value", ""), ("q_value", "_q"), ("adj_p_value_strict", "_strict"):
        if column in table and table[column].notna().any():
            true_count, false_count = metrics.count_discoveries(table[column].to_numpy(), is_de, level)
            scores[f"fdr{suffix}"] = false_count / max(true_count + false_count, 1)
            scores[f"true_positives{suffix}"] = true_count
    return scores


def _score_against_reference(table: pd.DataFrame, var: pd.DataFrame, level: float) -> Scores:
    log_fc = table["log_fc"].to_numpy()
    reference = var["reference_log_fc"].to_numpy()
    is_discovery = table["adj_p_value"].to_numpy() <= level
    has_same_sign = np.sign(log_fc) == np.sign(reference)
    is_confirmed = has_same_sign & (var["reference_p_value"].to_numpy() < CONFIRMATION_P_VALUE)
    return {
        "confirmed": np.sum(is_discovery & is_confirmed),
        "wrong_sign": np.sum(is_discovery & ~has_same_sign) / max(is_discovery.sum(), 1),
        "log_fc_rmse": np.sqrt(np.nanmean((log_fc - reference) ** 2)),
    }


def _score_covariates(adata: AnnData, record: Record, truth: Record, key: str | None) -> Scores:
    relevant = set(truth.get("relevant", ()))
    model_terms = set(record["terms"]["term"])
    scores: Scores = {}
    if relevant or has_covariate_truth(truth):
        scores["relevant_found"] = len(relevant & model_terms)
    if has_record(adata, "covariates", key) and (has_covariate_truth(truth) or "irrelevant" in truth):
        rows = get.selection(adata, key=key)
        rows = rows[rows["relevance"].notna() & (rows["kind"] != "surrogate")]
        selected = set(rows["covariate"][rows["selected"]])
        # The test may since have been rerun in a model that this selection did not choose.
        if len(rows) and selected <= model_terms:
            irrelevant = set(truth.get("irrelevant", selected - relevant))
            scores["fsr"] = len(selected & irrelevant) / (1 + len(selected))
    return scores


def _read_surrogates(adata: AnnData, record: Record, key: str | None) -> Floats:
    if not has_record(adata, "sva", key):
        return np.empty((adata.n_obs, 0))
    table = get.surrogate_variables(adata, key=key)
    if record["params"].get("strategy") != "svaall_fsr":
        table = table.loc[:, table.columns.isin(record["terms"]["term"])]
    return table.to_numpy(float)
