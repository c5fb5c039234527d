"""The report shows every stored diagnostic, warnings first, and names the checks that were not run."""

import re
import warnings

import anndata as ad
import numpy as np
import pytest
from analysis_cases import make_small_study, make_tissue_study

import rnacov as rc
from rnacov._report.analysis import ReportAnalysis, ReportRequest
from rnacov._report.blocks import Notice, Table
from rnacov._report.diagnostics import ReportDiagnostics
from rnacov._report.findings import describe_direction, make_finding_blocks
from rnacov.pl._stored_tests import Cutoff

pytestmark = pytest.mark.filterwarnings("ignore::rnacov.RnacovWarning")


def read_analysis(adata):
    return ReportAnalysis(ReportRequest(adata, None, None, Cutoff()))


def get_blocks(adata):
    analysis = read_analysis(adata)
    return list(ReportDiagnostics(analysis.request, analysis).make_blocks())


def get_findings(adata):
    analysis = read_analysis(adata)
    return list(make_finding_blocks(analysis, ReportDiagnostics(analysis.request, analysis)))


def get_notices(adata, severity="warning"):
    notices = [block for block in get_blocks(adata) if isinstance(block, Notice)]
    return " ".join(f"{notice.scope}: {notice.message}" for notice in notices if notice.severity == severity)


def fit_study(adata, primary="condition", **options):
    rc.tl.differential_expression(adata, primary, n_jobs=1, **options)
    return adata


def test_a_sound_study_has_no_warning_and_its_strict_discoveries_are_counted():
    adata = rc.datasets.simulated(n_genes=600)
    rc.tl.analyze(adata, "condition", covariates=["batch", "rin"], n_jobs=1)
    assert get_notices(adata) == ""
    assert get_blocks(adata)[0].text.startswith("No warning")
    assert "not estimated" not in get_notices(adata, "info")
    discoveries = rc.get.results(adata).query("adj_p_value <= 0.05")
    expected = f"Of the {len(discoveries)} discoveries, {(discoveries['adj_p_value_strict'] <= 0.05).sum()} "
    assert any(getattr(block, "text", "").startswith(expected) for block in get_findings(adata))


def test_every_warning_that_was_raised_comes_before_the_other_messages():
    adata = make_small_study()
    adata.obs["day"] = (adata.obs["condition"] == "treated") + np.linspace(0, 0.3, 24)
    with warnings.catch_warnings(record=True, action="always") as raised:
        options = {"strategy": "fsr", "n_replicates": 2, "n_jobs": 1}
        rc.tl.analyze(adata, "condition", covariates="day", candidates=["rin"], **options)
    lead, *notices, log = get_blocks(adata)
    severities = [notice.severity for notice in notices]
    assert severities == sorted(severities, reverse=True)
    assert lead.text.startswith(f"Review {severities.count('warning')} warning")
    for warning in raised:
        assert any(notice.message in str(warning.message) for notice in notices), warning.message
    assert "'day'" in get_notices(adata)
    lines = [*log.blocks[0].items, *(notice.message for notice in notices)]
    for message in rc.get.diagnostics(adata)["message"]:
        assert any(line.endswith(message) for line in lines)


def test_a_warning_of_several_groups_is_shown_once_with_their_names():
    study = make_small_study(n_genes=100)
    study.obs["day"] = (study.obs["condition"] == "treated") + np.linspace(0, 0.3, 24)
    adata = ad.concat({"gut": study, "skin/hair": study}, label="tissue", index_unique="-")
    text = get_notices(fit_study(adata, covariates="day", groupby="tissue"))
    assert text.count("'day'") == 1
    assert text.startswith("gut and skin/hair: ")


def test_each_comparison_has_the_verdict_of_its_own_warnings():
    adata = make_tissue_study(n_genes=100)
    removed = adata.obs.query("tissue == 'gut'").groupby("condition").tail(-2).index
    adata = fit_study(adata[~adata.obs_names.isin(removed)].copy(), groupby="tissue")
    table = next(block for block in get_findings(adata) if isinstance(block, Table))
    verdicts = {row[0]: row[table.names.index("Verdict")] for row in table.rows}
    assert verdicts["gut"].startswith("Warning: few residual df. Note: small groups; ")
    assert verdicts["skin/hair"] == "No warning stored. Note: samples unchecked; factors not estimated"
    assert set(table.notes) == set(table.names)


@pytest.mark.parametrize(
    ("primary", "options", "expected"),
    [
        ("condition", {"reference": "treated"}, "in control than in treated."),
        ("rin", {}, "at higher values of rin."),
        (
            "dose",
            {"contrasts": {"low": {"a": -0.5, "b": 1, "c": -0.5}}},
            "in b than in 0.5 × (a) + 0.5 × (c).",
        ),
    ],
)
def test_the_direction_of_a_positive_fold_change_is_stated(primary, options, expected):
    adata = make_small_study(n_genes=100)
    adata.obs["dose"] = np.resize(["a", "b", "c"], 24)
    analysis = read_analysis(fit_study(adata, primary, **options))
    assert describe_direction(analysis, analysis.tests[0]).endswith(expected)


def test_two_against_two_gives_a_warning():
    assert "2 residual df" in get_notices(fit_study(make_small_study(n_samples=4)))


def test_a_small_group_is_named():
    adata = make_tissue_study(n_genes=100)
    removed = adata.obs.query("tissue == 'gut' and condition == 'control'").index[2:]
    adata = fit_study(adata[~adata.obs_names.isin(removed)].copy(), groupby="tissue")
    assert re.search(r"gut: .*\(2 in 'control', 12 in 'treated'\)", get_notices(adata, "info"))


def test_an_unmodelled_batch_gives_a_warning():
    adata = make_small_study(n_genes=800)
    adata.obs["arm"] = np.resize(["a", "a", "b", "b"], 24)
    adata.X[::2] = np.rint(adata.X[::2] * np.random.default_rng(0).lognormal(0, 1.5, 800))
    assert re.search("b vs a: .*p-values", get_notices(fit_study(adata, "arm")))


def test_a_model_without_latent_factors_says_so():
    assert "Latent factors were not estimated" in get_notices(fit_study(make_small_study()), "info")
    adata = make_small_study()
    rc.tl.analyze(adata, "condition", n_sv=0, n_jobs=1)
    assert "Latent factors were not estimated" in get_notices(adata, "info")


def test_genes_that_were_removed_after_the_analysis_give_a_warning():
    adata = fit_study(make_small_study())
    assert "removed after the analysis" not in get_notices(adata)
    assert "removed after the analysis" in get_notices(adata[:, :100])


def test_flagged_samples_are_named_and_missing_checks_are_stated():
    adata = make_small_study()
    adata.X[2] //= 100
    assert "have not been checked" in get_notices(fit_study(adata), "info")
    rc.tl.sample_qc(adata, "condition", n_jobs=1)
    assert "have not been checked" not in get_notices(adata, "info")
    assert adata.obs_names[2] in get_notices(adata)
