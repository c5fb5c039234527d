"""The checks that every registered engine must pass, and the registration of a new one."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rnacov as rc
from rnacov._data_types.counts import Counts
from rnacov._engines import registry
from rnacov._engines.protocol import EngineResult

CHANGED_COUNT = 60
OPTIONS = {"covariates": "rin", "block": "donor", "normalization": "size", "n_jobs": 1}


def simulate_study():
    """Return 8 donors x 3 doses. The first genes are four times as high at dose c as at doses a and b."""
    rng = np.random.default_rng(0)
    obs = pd.DataFrame({"donor": np.repeat(list("stuvwxyz"), 3), "dose": list("abc") * 8})
    obs["rin"] = rng.normal(size=24)
    obs["size"] = rng.uniform(0.5, 2, 24) * 1e6
    logs = rng.normal(0, 0.2, (24, 800)) + np.repeat(rng.normal(0, 0.1, (8, 800)), 3, axis=0)
    logs[obs["dose"] == "c", :CHANGED_COUNT] += 2
    means = np.outer(obs["size"] / 1e6, rng.lognormal(5.5, 0.7, 800)) * 2**logs
    return ad.AnnData(rng.poisson(means), obs.rename(index=str))


@pytest.fixture(params=registry.ENGINES, ids=lambda engine: engine.name)
def engine(request, monkeypatch):
    monkeypatch.setattr(registry, "ENGINES", [request.param])
    return request.param


def fit_study(adata, engine, **options):
    """Return the results by contrast and gene. An engine that takes no block is run without one."""
    options = OPTIONS | options | {"engine": engine.option}
    try:
        rc.tl.differential_expression(adata, "dose", **options)
    except rc.DesignError:
        rc.tl.differential_expression(adata, "dose", **options | {"block": None})
    results = rc.get.results(adata)
    return results.set_index(["contrast", results["variable"].astype(int)]).sort_index()


def test_effects_are_recovered_and_null_p_values_are_uniform(engine):
    results = fit_study(simulate_study(), engine)
    changed = results.loc["c vs a"].iloc[:CHANGED_COUNT]
    assert changed["log_fc"].mean() == pytest.approx(2, abs=0.05)
    assert ((changed["log_fc_low"] < 2) & (changed["log_fc_high"] > 2)).mean() > 0.85
    for contrast in "c vs a", "dose (F test)":
        table = results.loc[contrast]
        assert (table["adj_p_value"].iloc[:CHANGED_COUNT] < 0.05).all()
        assert stats.kstest(table["p_value"].iloc[CHANGED_COUNT:], "uniform").pvalue > 0.001


def test_p_values_follow_from_the_statistics_and_their_df(engine):
    results = fit_study(simulate_study(), engine)
    single = results.loc["b vs a"]
    np.testing.assert_allclose(single["p_value"], 2 * stats.t.sf(single["stat"].abs(), single["df"]))
    np.testing.assert_array_equal(np.sign(single["stat"]), np.sign(single["log_fc"]))
    joint = results.loc["dose (F test)"]
    np.testing.assert_allclose(joint["p_value"], stats.f.sf(joint["stat"], 2, joint["df"]))
    assert joint[["log_fc", "se"]].isna().all(axis=None)


def test_results_do_not_depend_on_the_sample_order_or_the_reference(engine):
    expected = fit_study(simulate_study(), engine)
    actual = fit_study(simulate_study()[::-1].copy(), engine, reference="c")
    np.testing.assert_allclose(actual.loc["a vs c", "stat"], -expected.loc["c vs a", "stat"], rtol=1e-4)
    np.testing.assert_allclose(
        actual.loc["dose (F test)", "stat"], expected.loc["dose (F test)", "stat"], 1e-4
    )


def test_min_log_fc_is_applied(engine):
    below, above = (fit_study(simulate_study(), engine, min_log_fc=threshold) for threshold in (1, 3))
    assert list(below.query("adj_p_value < 0.05")["variable"].astype(int)) == list(range(CHANGED_COUNT))
    assert above["adj_p_value"].min() > 0.05


def test_the_engine_is_recorded_and_described_and_the_counts_are_unmodified(engine):
    adata = simulate_study()
    fit_study(adata, engine)
    assert list(adata.uns["de"]["groups"]["engine"]) == [engine.name]
    assert engine.moderation_template.format(feature="gene", robust="") in rc.get.methods(adata)
    np.testing.assert_array_equal(adata.X, simulate_study().X)


@pytest.mark.parametrize("option", [None, "voom"])
@pytest.mark.parametrize(
    ("options", "expected"), [({"block": None}, "voom"), ({}, "mixed"), ({"correlation": 0.2}, "voom")]
)
def test_the_engine_is_selected_by_the_model(option, options, expected):
    adata = simulate_study()
    rc.tl.differential_expression(adata, "dose", engine=option, **OPTIONS | options)
    assert list(adata.uns["de"]["groups"]["engine"]) == [expected]


def test_an_unknown_engine_raises_and_changes_nothing():
    adata = simulate_study()
    with pytest.raises(rc.InputError, match="Did you mean 'voom'"):
        rc.tl.differential_expression(adata, "dose", engine="vom")
    assert not adata.uns


class RateRatioEngine:
    """A Poisson Wald test of two levels, which uses only the counts and their offsets."""

    name = option = "rate_ratio"
    moderation_template = "No variance was moderated."

    def __init__(self):
        self.fit_templates = {Counts: "Rates were compared in {model}."}

    def find_limitation(self, inputs):
        return "it takes no block" if inputs.model.blocks else None

    def is_default(self, inputs):
        return False

    def test_hypotheses(self, inputs):
        levels = np.eye(2)[:, inputs.model.primary.level_codes]
        totals = levels @ inputs.group.get_matrix(inputs.group.genes)
        log_fc = np.diff(np.log2(totals.T / (levels @ inputs.group.library_sizes)))[:, 0]
        se = np.sqrt((1 / totals).sum(axis=0)) / np.log(2)
        df = np.full_like(se, inputs.model.residual_df)
        p_values = 2 * stats.t.sf(abs(log_fc / se), df)
        table = {"log_fc": log_fc, "se": se, "stat": log_fc / se, "df": df, "p_value": p_values}
        return EngineResult([table], df, 1.0, 0.0)


def test_a_count_engine_needs_only_its_class_and_a_registry_entry(monkeypatch):
    monkeypatch.setattr(registry, "ENGINES", [RateRatioEngine(), *registry.ENGINES])
    adata = simulate_study()
    is_high = adata.obs["high"] = adata.obs["dose"] == "c"
    rc.tl.differential_expression(adata, "high", engine="rate_ratio", normalization="size")
    high, low = (adata.X[rows].sum(axis=0) / adata.obs["size"][rows].sum() for rows in (is_high, ~is_high))
    np.testing.assert_allclose(adata.varm["de"]["log_fc"], np.log2(high / low))
    assert "Rates were compared" in rc.get.methods(adata)
    assert "voom" not in rc.get.methods(adata)
    with pytest.raises(rc.DesignError, match="engine='rate_ratio' cannot test this model: it takes no block"):
        rc.tl.differential_expression(adata, "high", engine="rate_ratio", block="donor")
    rc.tl.differential_expression(adata, "high")
    assert list(adata.uns["de"]["groups"]["engine"]) == ["voom"]
