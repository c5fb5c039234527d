import logging
import warnings
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import rnacov as rc
from rnacov.sim import _study

SCENARIOS = {"confounded": partial(rc.sim.gaussian, n_genes=200, confounding=0.5, factor_sd=3)}


def run_study(strategies=("unadjusted", "sva0"), scenarios=SCENARIOS, **options):
    return rc.sim.study(
        scenarios, strategies, **({"n_repeats": 3, "n_jobs": 1, "per_repeat": True} | options)
    )


@pytest.fixture
def analyses(monkeypatch):
    """Record the strategy of each analysis that is not read from the checkpoint."""
    strategies_run, real = [], _study.analyze_and_score

    def record_call(adata, settings, level):
        strategies_run.append(settings["strategy"])
        return real(adata, settings, level)

    monkeypatch.setattr(_study, "analyze_and_score", record_call)
    return strategies_run


def test_the_table_has_means_and_standard_errors_of_the_repeats():
    rows, table = run_study(), run_study(per_repeat=False).set_index("strategy")
    fdr = rows.query("strategy == 'unadjusted'")["fdr"].to_numpy()
    assert len(set(fdr)) == 3
    expected = [3, 0, fdr.mean(), fdr.std(ddof=1) / np.sqrt(3)]
    assert table.loc["unadjusted", ["n_repeats", "n_failed", "fdr", "fdr_se"]].tolist() == pytest.approx(
        expected
    )


def test_baselines_behave_as_the_2007_paper_says():
    strategies = ["oracle", "unadjusted", "eigengenes", "residual_eigengenes"]
    table = run_study(strategies, n_repeats=12, per_repeat=False).set_index("strategy")
    assert table.loc["oracle", "fdr"] < 0.1
    assert (table.loc[strategies[1:], "fdr"] > 0.15).all()
    assert table.loc["oracle", "nested_ks_p"] > 0.01 > table.loc["residual_eigengenes", "nested_ks_p"]
    assert table["n_sv"].round().tolist() == [0, 0, 1, 1]


def test_each_strategy_is_the_analysis_of_a_direct_call():
    real = rc.datasets.simulated(n_genes=400)
    adata = rc.sim.from_fit(real, "condition", relevant=["batch", "rin"], hidden=["rin"])
    direct_options = {
        "oracle": {"covariates": ["batch", "rin"]},
        "unadjusted": {},
        "all_covariates": {"covariates": ["batch", "age"]},
        "own": {"covariates": "sex", "normalization": "total", "strategy": "sva0", "n_sv": 2},
    }
    strategies = {name: name for name in direct_options} | {"own": direct_options["own"]}
    shared = {"candidates": ["batch", "rin", "age"], "options": {"normalization": "rle"}}
    rows = run_study(strategies, {"fixed": lambda rng: adata}, n_repeats=1, **shared).set_index("strategy")
    assert list(adata.uns) == ["truth"]
    adata.obs["rin"] = real.obs["rin"]
    for name, options in direct_options.items():
        rc.tl.analyze(adata, "condition", **({"strategy": "fsr", "normalization": "rle"} | options))
        scores = ["fdr", "partial_auc", "null_ks_p", "n_sv"]
        assert rows.loc[name, scores].tolist() == pytest.approx(rc.sim.score(adata)[scores].tolist())


def test_worker_processes_give_the_same():
    assert_frame_equal(run_study(n_jobs=2), run_study(), check_exact=True)


def test_dask_gives_the_same():
    distributed = pytest.importorskip("distributed")
    cluster = {"processes": False, "n_workers": 1, "threads_per_worker": 2}
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.Client(**cluster, **loopback),
        joblib.parallel_config(backend="dask"),
    ):
        on_dask = run_study(n_jobs=-1)
    assert_frame_equal(on_dask, run_study(), check_exact=True)


def test_analyses_are_silent_and_later_ones_are_not(caplog):
    adata = rc.sim.gaussian(n_genes=100)
    adata.obs["twin"] = adata.obs["group"].cat.codes + np.linspace(0, 0.01, 20)
    with caplog.at_level(logging.INFO, "rnacov"), warnings.catch_warnings(action="error"):
        rows = run_study("all_covariates", {"fixed": lambda rng: adata}, candidates="twin")
    assert set(rows["error"]) == {""}
    assert not caplog.records
    with caplog.at_level(logging.INFO, "rnacov"), pytest.warns(rc.RnacovWarning):
        rc.tl.differential_expression(adata, "group", covariates="twin", log_input=True)
    assert caplog.records


def test_a_failed_fit_is_counted_reported_and_retried(tmp_path, analyses):
    drawn = []

    def simulate_constant_second_repeat(rng):
        adata = rc.sim.gaussian(n_genes=50, rng=rng)
        drawn.append(rng)
        adata.X = adata.X * (len(drawn) % 3 != 2)
        return adata

    for _ in range(2):
        with pytest.warns(rc.RnacovWarning, match=r"(?s)1 of 3 analyses failed.*Every gene is constant"):
            rows = run_study("unadjusted", {"flaky": simulate_constant_second_repeat}, checkpoint=tmp_path)
    assert (rows["error"] != "").tolist() == rows["fdr"].isna().tolist() == [False, True, False]
    assert len(analyses) == 3 + 1
    rows.to_csv(tmp_path / "rows.csv")
    table = rc.sim.summarize(pd.read_csv(tmp_path / "rows.csv"))
    assert table.loc[0, ["n_repeats", "n_failed"]].tolist() == [3, 1]


def test_an_interrupted_study_resumes(tmp_path, analyses):
    def simulate_until_interrupt(rng):
        if len(analyses) == 4:
            raise KeyboardInterrupt
        return SCENARIOS["confounded"](rng=rng)

    with pytest.raises(KeyboardInterrupt):
        run_study(scenarios={"confounded": simulate_until_interrupt}, checkpoint=tmp_path)
    file = tmp_path / "sva0.jsonl"
    file.write_text(file.read_text()[:-20])
    analyses.clear()
    resumed = run_study(checkpoint=tmp_path)
    assert analyses == ["sva0", "unadjusted", "sva0"]
    assert_frame_equal(run_study(checkpoint=tmp_path), resumed, check_exact=True)
    assert len(analyses) == 3
    assert_frame_equal(run_study(), resumed, check_exact=True)


def test_strategies_and_repeats_can_be_added_or_redone(tmp_path, analyses):
    run_study("sva0", n_repeats=2, checkpoint=tmp_path)
    analyses.clear()
    extended = run_study(checkpoint=tmp_path)
    assert sorted(analyses) == ["sva0", *["unadjusted"] * 3]
    (tmp_path / "sva0.jsonl").unlink()
    analyses.clear()
    assert_frame_equal(run_study(checkpoint=tmp_path), extended)
    assert analyses == ["sva0"] * 3
    assert_frame_equal(run_study(), extended)


def edit_scenario(edit):
    def simulate(rng):
        adata = SCENARIOS["confounded"](rng=rng)
        edit(adata)
        return adata

    return {"scenarios": {"confounded": simulate}}


@pytest.mark.parametrize(
    "change",
    [
        {"rng": 1},
        {"level": 0.1},
        {"options": {"robust": True}},
        {"strategies": {"sva0": {"strategy": "sva0", "method": "two_step"}}},
        edit_scenario(lambda adata: np.put(adata.X, 1000, 0)),
        edit_scenario(
            lambda adata: setattr(adata, "obs", adata.obs.assign(group=adata.obs["group"].array[::-1]))
        ),
        edit_scenario(lambda adata: setattr(adata, "var", adata.var.assign(is_de=~adata.var["is_de"]))),
        edit_scenario(lambda adata: adata.obsm.update(hidden=adata.obsm["hidden"][::-1])),
        edit_scenario(lambda adata: adata.uns["truth"].update(relevant=["age"])),
    ],
)
def test_a_change_of_settings_or_data_reuses_nothing(tmp_path, analyses, change):
    common = {"strategies": "sva0", "n_repeats": 1, "checkpoint": tmp_path}
    run_study(**common)
    run_study(**common)
    assert len(analyses) == 1
    run_study(**(common | change))
    assert len(analyses) == 2


def test_a_label_is_not_used_as_a_path(tmp_path):
    rows = run_study({"../a/b": "unadjusted"}, n_repeats=1, checkpoint=tmp_path / "kept")
    assert list(rows["strategy"]) == ["../a/b"]
    assert [path.parent.name for path in tmp_path.rglob("*.jsonl")] == ["kept"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategies": ["orakle"]}, "Did you mean 'oracle'"),
        ({"strategies": [{"fsr": 0.1}]}, "a label"),
        ({"strategies": []}, "empty"),
        ({"options": {"normalisation": "rle"}}, "Did you mean 'normalization'"),
        ({"candidates": ["age"]}, "no column 'age'"),
        ({"scenarios": {"data": rc.sim.gaussian(n_genes=10)}}, "functions that take rng"),
        ({"scenarios": {"no primary": partial(rc.datasets.simulated, n_genes=50)}}, "names no primary"),
        (
            {
                "scenarios": {"a": partial(rc.sim.thin, rc.datasets.simulated(n_genes=50))},
                "strategies": "oracle",
            },
            "no oracle",
        ),
        ({"n_repeats": 0}, "n_repeats"),
        ({"checkpoint": __file__}, "writable directory"),
    ],
)
def test_invalid_input_stops_the_study_early(options, message):
    with pytest.raises(rc.InputError, match=message):
        run_study(**options)
