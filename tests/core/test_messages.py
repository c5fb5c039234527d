"""Diagnostics in the log, in warnings and in `get.diagnostics`."""

import logging

import anndata as ad
import pytest
from analysis_cases import CANDIDATES, make_small_study, make_tissue_study

import rnacov as rc
from rnacov._core.diagnostics import TEMPLATES, Message, Template, define_diagnostic, render_diagnostics
from rnacov._core.messages import issue_warnings


@pytest.fixture(autouse=True)
def _capture_log(caplog):
    caplog.set_level(logging.INFO, "rnacov")


def test_analyze_logs_model_genes_covariates_surrogates_and_discoveries(caplog):
    adata = make_small_study()
    adata.obs["site"] = "here"
    rc.tl.analyze(adata, "condition", candidates=[*CANDIDATES, "site"], n_replicates=10, n_sv=1)
    results, kept = rc.get.results(adata), rc.get.covariates(adata)[:-1]
    assert kept == ["batch", "rin"]
    for expected in (
        f"24 samples, {len(results)} of 400 genes tested",
        "Kept 2 of 5 candidates (10 replicates): batch, rin",
        "Excluded site: constant",
        "Surrogate variables: 1",
        "Model: condition (factor, 1 df) + batch (factor, 2 df) + rin (slope, 1 df) + sv1 (surrogate, 1 df)",
        "18 residual df",
        f"treated vs control: {(results['adj_p_value'] <= 0.05).sum()} genes at adj_p_value <= 0.05",
    ):
        assert expected in caplog.text
    assert len(caplog.text.splitlines()) <= 11


def test_each_group_has_a_log_message(caplog):
    adata = make_tissue_study()
    rc.tl.differential_expression(adata, "condition", groupby="tissue", block="donor")
    for message, group in zip(caplog.messages, adata.uns["de"]["groups"].itertuples(), strict=True):
        assert message.startswith(f"{group.group}: {group.n_samples} samples")
        assert f"Correlation within blocks: {group.correlation:.3f}" in message


def test_the_log_can_be_silenced(caplog, capsys):
    logging.getLogger("rnacov").setLevel("WARNING")
    rc.tl.analyze(make_small_study(), "condition", candidates=CANDIDATES, n_replicates=10)
    assert not caplog.records
    assert capsys.readouterr() == ("", "")


def test_a_template_formats_counts_lists_and_the_feature_noun(monkeypatch):
    template = Template("example", "info", "{count:#feature} of {names:names}, in {terms:words}; a {feature}")
    monkeypatch.setitem(TEMPLATES, "example", template)
    diagnostic = template(contrast="b vs a", count=1200, names=["{x}"], terms=["u", "v"])
    [message] = render_diagnostics([diagnostic], "cell type", "lung")
    assert str(message) == "lung: b vs a: 1,200 cell types of '{x}', in u and v; a cell type"


def test_a_code_cannot_be_defined_twice():
    rc.tl.analyze  # noqa: B018  Imports the runner, which defines the code.
    with pytest.raises(ValueError, match="group_skipped"):
        define_diagnostic("group_skipped", "info", "Another message")


def test_a_diagnostic_of_many_contrasts_is_one_warning_that_names_them():
    messages = [Message("code", "warning", "", f"drug {index} vs DMSO", "A finding.") for index in range(44)]
    with pytest.warns(rc.RnacovWarning) as caught:
        issue_warnings([*messages, Message("other", "info", "", "", "A log line")])
    [warning] = caught
    assert str(warning.message).startswith("drug 0 vs DMSO: A finding. The same holds for 'drug 1 vs DMSO'")
    assert "and 23 more" in str(warning.message)


def test_stored_diagnostics_equal_the_log_and_the_warnings_also_after_saving(caplog, tmp_path):
    adata = make_tissue_study()
    adata.obs.loc[adata.obs["tissue"] == "gut", "condition"] = "control"
    adata.obs.loc[adata.obs_names[adata.obs["tissue"] == "lung"][0], "rin"] = float("nan")
    with pytest.warns(rc.RnacovWarning) as caught:
        rc.tl.analyze(adata, "condition", covariates=["rin"], groupby="tissue", missing="drop", key_added="a")
    table = rc.get.diagnostics(adata, key="a")
    assert list(table) == ["code", "severity", "group", "contrast", "message", "result"]
    assert table["severity"].is_monotonic_decreasing
    assert list(table.query("code == 'group_skipped'")["group"]) == ["gut"]
    [dropped] = table.query("code == 'samples_dropped'")["message"]
    assert dropped in [str(record.message) for record in caught]
    assert all(message in caplog.text for message in table.query("severity == 'info'")["message"])
    assert set(rc.get.diagnostics(adata, key="a", group="lung")["group"]) == {"lung", ""}
    adata.write_h5ad(tmp_path / "study.h5ad")
    assert rc.get.diagnostics(ad.read_h5ad(tmp_path / "study.h5ad"), key="a").equals(table)


def test_diagnostics_of_a_missing_or_stale_analysis_raise():
    adata = make_small_study()
    with pytest.raises(rc.InputError, match="first"):
        rc.get.diagnostics(adata)
    rc.tl.differential_expression(adata, "condition")
    with pytest.raises(rc.StaleResultError):
        rc.get.diagnostics(adata[:10])
