"""What the report says, and how it is written."""

import re
from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import pytest
from analysis_cases import make_small_study
from input_cases import assert_unchanged
from matplotlib.figure import Figure
from report_cases import MARKUP, Page, get_special_character_study

import rnacov as rc
from rnacov._report import explorer

pytestmark = pytest.mark.filterwarnings("ignore::rnacov.RnacovWarning")


@pytest.fixture
def report(tmp_path, monkeypatch):
    """Return a function that writes and parses a report. It skips rendering the figures, which is slow."""
    monkeypatch.setattr(Figure, "savefig", lambda *arguments, **options: None)

    def write(adata, **options):
        rc.report(adata, tmp_path / "report.html", **options)
        return Page(tmp_path / "report.html")

    return write


def fit_study(adata=None, primary="condition", **options):
    adata = make_small_study(n_genes=150) if adata is None else adata
    rc.tl.differential_expression(adata, primary, n_jobs=1, **options)
    return adata


def test_the_findings_match_the_results_at_the_requested_level(report):
    adata = fit_study(covariates=["batch", "rin"], reference="treated")
    results = rc.get.results(adata)
    discoveries = results.query("adj_p_value <= 0.2")
    assert len(discoveries) > (results["adj_p_value"] <= 0.05).sum()
    text = report(adata, level=0.2).sections["findings"]
    assert f"Of {len(results)} tested genes, {len(discoveries)} differ" in text
    assert (
        f"{(discoveries['log_fc'] > 0).sum()} higher and {(discoveries['log_fc'] < 0).sum()} lower in control"
        in text
    )
    assert f"strongest for {', '.join(discoveries['variable'][:4])}" in text


def test_a_saved_file_gives_the_same_page_and_nothing_is_changed(report, tmp_path):
    adata = get_special_character_study().copy()
    adata.write_h5ad(tmp_path / "saved.h5ad")
    before, settings = adata.copy(), dict(plt.rcParams)
    page = report(adata, title=MARKUP, gene_symbols="symbol")
    assert_unchanged(adata, before)
    assert dict(plt.rcParams) == settings
    assert not plt.get_fignums()
    assert (
        report(ad.read_h5ad(tmp_path / "saved.h5ad"), title=MARKUP, gene_symbols="symbol").sections
        == page.sections
    )

    assert all(MARKUP in page.sections[name] for name in ("", "findings", "model", "results"))
    assert re.search("warning lung .*nothing to compare", page.sections["diagnostics"])
    assert not any(tag == "b" or "onerror" in attributes for tag, attributes in page.tags)
    links = [
        attributes[name] for _, attributes in page.tags for name in ("src", "href") if name in attributes
    ]
    anchors = {f"#{attributes.get('id')}" for _, attributes in page.tags}
    assert all(link.startswith("data:") or link in anchors for link in links)


def test_every_result_of_the_first_format_gets_its_section(report):
    adata = ad.read_h5ad(Path(__file__).parents[1] / "reference" / "format_1" / "plain.h5ad")
    page = report(adata)
    assert {"sensitivity", "covariate-association", "batch-genes", "ruv-genes", "association-scan"} < set(
        page.sections
    )
    assert rc.get.methods(adata).split("\n")[0] in page.sections["methods"]
    assert "stored only some warnings" in page.sections["diagnostics"]
    assert "A column that was added" not in " ".join(page.sections.values())
    assert "report omits" not in " ".join(page.sections.values())


def test_a_stale_result_is_omitted_with_a_warning_and_other_keys_are_named(report):
    adata = fit_study(covariates="rin")
    rc.tl.sensitivity(adata, n_sv=[0], n_jobs=1)
    fit_study(fit_study(adata, "sex"), key_added="first")
    with pytest.warns(rc.RnacovWarning, match=r"omits the result of tl\.sensitivity"):
        page = report(adata)
    assert "stale" in page.sections["sensitivity"]
    assert "key='first'" in page.sections["methods"]
    assert "none differs" in page.sections["findings"]


def test_the_values_of_samples_are_embedded_only_on_request(report, tmp_path):
    adata = fit_study(covariates=["batch", "rin"])
    for sample_values in False, True:
        report(adata, sample_values=sample_values)
        text = (tmp_path / "report.html").read_text()
        assert '"mean":' in text
        assert ('"values":' in text) == sample_values
        assert ("top discoveries in every sample" in text) == sample_values


def test_the_direction_follows_the_weights_of_a_contrast_and_not_its_name(report, tmp_path):
    adata = fit_study(contrasts={"control vs treated": {"treated": 1, "control": -1}})
    assert "lower in control" not in report(adata).sections["findings"]
    text = (tmp_path / "report.html").read_text()
    assert "higher expression in treated than in control" in text


def test_a_verdict_names_the_checks_that_were_not_run(report):
    findings = report(fit_study(primary="sex")).sections["findings"]
    assert "Note: samples unchecked; factors not estimated" in findings


def test_a_screen_keeps_its_top_rows_and_its_summary_figure_stays_small(report, monkeypatch):
    adata = make_small_study(n_samples=60, n_genes=100)
    adata.obs["guide"] = [f"guide {row // 2:02}" for row in range(60)]
    fit_study(adata, "guide")
    monkeypatch.setattr(explorer, "MAX_ROWS", 600)
    page = report(adata)
    assert "only the 20 genes with the smallest p-values" in page.sections["results"]
    assert page.sections["findings"].count("vs guide 00") >= 29
    (panel,) = [ax for ax in rc.pl.summary(adata).axes if "12 of 29 contrasts" in ax.get_title()]
    assert len(panel.get_yticklabels()) == 12
    assert not any(ax.get_title().startswith("Top gene") for ax in panel.figure.axes)


def test_a_report_needs_no_tests(report):
    adata = make_small_study(n_genes=150)
    rc.tl.ruv_genes(adata, "condition", n_jobs=1)
    assert list(report(adata).sections) == ["", "diagnostics", "ruv-genes", "methods"]


def test_each_collection_of_gene_sets_gets_its_section(report):
    adata = fit_study(primary="sex")
    top = rc.get.results(adata).nlargest(20, "stat")["variable"]
    rc.tl.gene_sets(adata, {"first": adata.var_names[:30]})
    rc.tl.gene_sets(adata, {MARKUP: top}, method="camera", gene_correlation=0, key_added="more")
    page = report(adata)
    assert "Of 1 tested set, none changed" in page.sections["gene-sets"]
    assert f"strongest for {MARKUP}" in page.sections["gene-sets-1"]
    assert "does not show" not in page.sections["methods"]


def test_variance_components_are_described(report):
    adata = make_small_study()
    rc.tl.covariate_association(adata, ["condition"], n_jobs=1)
    assert "mixed model" not in report(adata).sections["covariate-association"]
    rc.tl.covariate_association(adata, ["condition"], block="batch", n_jobs=1)
    genes = rc.get.covariate_association(adata, "genes").query("term == 'batch'")
    text = report(adata).sections["covariate-association"]
    assert f"{genes['component'].median():.0%} for batch" in text
    assert "split by a mixed model" in text


def test_a_composition_is_not_reported_as_genes(report):
    cells = rc.datasets.simulated_cells(n_genes=250, cells_per_sample=60)
    counts = rc.pp.cell_counts(cells, "sample", groupby="cell_type")
    rc.tl.analyze(counts, "condition", n_jobs=1)
    text = " ".join(report(counts).sections.values()).partition("Benjamini Y")[0]
    assert "4 tested cell types" in text
    assert "proportion can rise" in text
    assert not re.findall(r".{20}\b(?:[Gg]enes?|[Ee]xpression)\b", text)


def test_an_invalid_path_raises_and_changes_no_file(tmp_path):
    (tmp_path / "data.h5ad").write_text("counts")
    for path, message in (
        ("data.h5ad", "not an HTML"),
        ("none/report.html", "no directory"),
        ("", "is a directory"),
    ):
        with pytest.raises(rc.InputError, match=message):
            rc.report(get_special_character_study(), tmp_path / path)
    with pytest.raises(rc.StaleResultError):
        rc.report(get_special_character_study()[:10], tmp_path / "report.html")
    with pytest.raises(rc.InputError, match=r"Run rc\.tl"):
        rc.report(make_small_study(), tmp_path / "report.html")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["counts"]


def test_a_failed_write_leaves_the_earlier_report(report, tmp_path, monkeypatch):
    def fill_the_disk(file, text, *arguments, **options):
        file.write_bytes(text[:100].encode())
        raise OSError("No space left on device")

    (tmp_path / "report.html").write_text("earlier")
    monkeypatch.setattr(Path, "write_text", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        report(fit_study(primary="sex"))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_sample_checks_alone_give_each_flagged_sample_its_reason(report):
    adata = make_small_study(n_genes=300)
    adata.X[2] //= 100
    adata.obs_names = [MARKUP if row == 2 else name for row, name in enumerate(adata.obs_names)]
    rc.tl.sample_qc(adata, "condition", n_jobs=1)
    page = report(adata)
    assert f"{MARKUP} {rc.get.sample_qc(adata)['flag'][MARKUP]}" in page.sections["samples"]
    assert "flagged 1 sample, and removed none" in page.sections["methods"]


def test_shared_effects_are_counted(report):
    cells = rc.datasets.simulated_cells(n_donors=6, n_genes=250, cells_per_sample=100)
    bulk = rc.pp.pseudobulk(
        cells[cells.obs["cell_type"].isin(["T cell", "monocyte"])], "sample", groupby="cell_type"
    )
    rc.tl.shared_effects(fit_study(bulk, covariates="donor", groupby="cell_type"), n_jobs=1)
    n_pooled = (rc.get.shared_effects(bulk)["adj_p_value"] <= 0.05).sum()
    page = report(bulk)
    assert f"pooled effect is significant in {n_pooled} genes" in page.sections["shared-effects"]
    assert "summed by sample and cell_type" in page.sections["methods"]
    assert "heterogeneity" in page.sections["methods"]


def test_a_read_only_file_is_not_replaced(report, tmp_path):
    file = tmp_path / "report.html"
    file.write_text("earlier")
    file.chmod(0o444)
    with pytest.raises(rc.InputError, match="read-only"):
        report(get_special_character_study())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("mode", [None, 0o600, 0o664])
def test_a_replaced_file_keeps_its_mode_and_a_new_one_follows_the_umask(report, tmp_path, mode):
    existing = tmp_path / ("other.html" if mode is None else "report.html")
    existing.touch()
    if mode is not None:
        existing.chmod(mode)
    expected = existing.stat().st_mode
    adata = make_small_study(n_genes=150)
    rc.tl.ruv_genes(adata, "condition", n_jobs=1)
    assert "ruv-genes" in report(adata).sections
    assert (tmp_path / "report.html").stat().st_mode == expected
