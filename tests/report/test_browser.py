"""The report as a reader uses it, in Chromium with the network off. Any console message fails a test."""

import shutil
import warnings
from functools import cache
from urllib.parse import urlparse

import numpy as np
import openpyxl
import pandas as pd
import pytest
from anndata import AnnData
from report_cases import MARKUP, NAMES, get_special_character_study

import rnacov as rc

CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
CHROMIUM_FLAGS += ["--disable-component-update", "--disable-sync"]
EXECUTABLES = ["chromium", "chromium-browser", "google-chrome"]
DESKTOP = {"width": 1366, "height": 900}
SKIN = "skin/hair"
INTERFERON = "HALLMARK_INTERFERON_GAMMA_RESPONSE"


@cache
def get_study():
    adata = get_special_character_study().copy()
    top = rc.get.results(adata, group=SKIN).sort_values("stat")["variable"]
    with warnings.catch_warnings(action="ignore"):
        rc.tl.gene_sets(adata, {INTERFERON: top[-8:], MARKUP: top[:12]}, n_jobs=1)
    return adata


def get_results(group):
    return rc.get.results(get_study(), group=group, gene_symbols="symbol")


@pytest.fixture(scope="module")
def report_file(tmp_path_factory):
    file = tmp_path_factory.mktemp("report") / "report.html"
    rc.report(get_study(), file, gene_symbols="symbol", sample_values=True)
    return file


@pytest.fixture(scope="module")
def opened_page(report_file):
    playwright = pytest.importorskip("playwright.sync_api")
    executable = next(filter(None, map(shutil.which, EXECUTABLES)), None)
    if executable is None:
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)
        page = browser.new_context(offline=True, viewport=DESKTOP).new_page()
        page.set_default_timeout(120_000)
        problems = []
        for event in "console", "pageerror", "dialog":
            page.on(event, lambda message: problems.append(str(message)))
        page.on("request", lambda sent: urlparse(sent.url).hostname and problems.append(sent.url))
        page.goto(report_file.as_uri())
        page.wait_for_selector("body[data-ready]")
        yield page, problems
        browser.close()


@pytest.fixture
def page(opened_page):
    page, problems = opened_page
    page.evaluate("document.querySelector('#results .gene-set button').click()")
    for selector in "textarea", "[name=max_p]", "[name=min_log_fc]":
        if page.locator(f"#results {selector}").input_value():
            page.locator(f"#results {selector}").fill("")
    page.locator("[name=comparison]").select_option(index=1)
    yield page
    assert problems == []
    assert page.locator("img[onerror], main b").count() == 0


def get_listed_genes(page):
    return page.locator("#results td.column-variable").all_text_contents()


def get_traces(page, plot):
    script = "plot => plot.data.map(({name, x, error_x}) => ({name, x, errors: error_x?.array}))"
    return page.locator(f".plot.{plot}").evaluate(script)


def download_table(page, button, file):
    with page.expect_download() as started:
        page.locator("#results").get_by_role("button", name=button).click()
    started.value.save_as(file)
    return file


def test_a_comparison_changes_its_plots_rows_and_direction_together(page):
    for group in MARKUP, SKIN:
        page.locator("#findings").get_by_role("link", name=group).click()
        results = get_results(group)
        assert get_listed_genes(page) == list(results["variable"][:10])
        higher = results.query("adj_p_value <= 0.05 and log_fc > 0")
        assert get_traces(page, "volcano")[2]["name"] == f"{len(higher)} higher in treated"
        np.testing.assert_allclose(get_traces(page, "volcano")[2]["x"], higher["log_fc"], rtol=1e-5)
        np.testing.assert_allclose(get_traces(page, "ma")[2]["x"], higher["ave_expr"], rtol=1e-5)
        assert "higher expression in treated than in control" in page.locator(".direction").text_content()


def test_a_row_shows_its_gene_in_every_level_and_group(page):
    adata = get_study()
    gene = get_results(SKIN)["variable"][3]
    page.locator("#results tbody tr").nth(3).click()
    assert page.locator(".gene h3").text_content().endswith(gene)
    tested = adata[adata.obs["tissue"] != "lung", gene]
    expected = tested.to_df("log_cpm")[gene].groupby([tested.obs["tissue"], tested.obs["condition"]])
    traces = get_traces(page, "expression")
    indices = [index for index, trace in enumerate(traces) if trace["name"] == "measured"]
    np.testing.assert_allclose([traces[index]["x"][0] for index in indices], expected.mean(), rtol=1e-3)
    np.testing.assert_allclose([traces[index]["errors"][0] for index in indices], expected.std(), rtol=1e-3)
    np.testing.assert_allclose(traces[indices[-1] + 1]["x"], expected.get_group((SKIN, "treated")), rtol=1e-3)
    changes = [get_results(group).set_index("variable")["log_fc"][gene] for group in (MARKUP, SKIN)]
    np.testing.assert_allclose(get_traces(page, "effects")[0]["x"], changes, rtol=1e-5)
    assert page.locator(".effects .ytick").first.text_content().startswith("<img src=x")


def test_a_point_has_a_name_and_selects_its_gene(page):
    top = get_results(SKIN).query("log_fc < 0").iloc[0]
    page.locator(".volcano").scroll_into_view_if_needed()
    box = page.locator(".volcano .scatterlayer .trace").nth(1).locator(".point").first.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    assert page.locator(".volcano .hovertext").text_content().startswith(top["symbol"])
    page.mouse.down()
    page.mouse.up()
    page.locator(".gene h3", has_text=top["variable"]).wait_for()


def test_thresholds_filter_the_table_and_its_download(page, tmp_path):
    significant = get_results(SKIN).query("adj_p_value < 0.01")
    limit = significant["log_fc"].abs().median()
    page.locator("#results [name=max_p]").fill("0.01")
    page.locator("#results [name=min_log_fc]").fill(str(limit))
    expected = significant[significant["log_fc"].abs() > limit]
    assert 0 < len(expected) < len(significant)
    table = pd.read_csv(download_table(page, "CSV", tmp_path / "table.csv"))
    numbers = expected.select_dtypes("number")
    np.testing.assert_allclose(table[numbers.columns], numbers, rtol=1e-5)


def test_names_stay_text_in_the_search_and_in_sorted_downloads(page, tmp_path):
    page.locator("#results textarea").fill("\n".join(name.swapcase() for name in NAMES[:10]))
    assert set(get_listed_genes(page)) == set(NAMES[:10]) & set(get_results(SKIN)["variable"])
    assert "Not in the data" not in page.locator("#results .matches").text_content()
    page.locator("#results textarea").fill("")
    page.locator("[name=all_comparisons]").check()
    heading = page.locator("#results th", has_text="log_fc_low")
    heading.click()
    page.locator("#results th.dt-ordering-asc").wait_for()
    expected = rc.get.results(get_study()).sort_values("log_fc_low")
    file = download_table(page, "CSV", tmp_path / "table.csv")
    escaped = {name: f"'{name}" for name in NAMES if name[0] in "=+-@"}
    table = pd.read_csv(file, dtype={"gene": str}, keep_default_na=False)
    assert list(table["gene"]) == [escaped.get(name, name) for name in expected["variable"]]
    assert list(table["group"]) == list(expected["group"])
    _, *rows = openpyxl.load_workbook(download_table(page, "Excel", tmp_path / "table.xlsx")).active.rows
    assert [row[0].value for row in rows] == list(expected["variable"])
    assert {row[0].data_type for row in rows} == {"s"}
    np.testing.assert_allclose([row[4].value for row in rows], expected["log_fc"], rtol=1e-5)
    for state in ".dt-ordering-desc", ":not(.dt-ordering-desc)":
        heading.click()
        heading.and_(page.locator(state)).wait_for()
    page.locator("[name=all_comparisons]").uncheck()


def test_a_pasted_list_tells_unknown_untested_and_unchanged_genes_apart(page):
    genes = get_results(SKIN)["variable"]
    changed, unchanged = genes[~genes.isin(NAMES)].iloc[[0, -1]]
    untested = get_study().var_names.difference(genes)[0]
    page.locator("#results textarea").fill(f"{changed} {unchanged}, {untested}\nnothing; sum")
    assert page.locator("#results .matches p").all_text_contents() == [
        f"Significant at 0.05 (1): {changed}",
        f"Tested, no significant change (1): {unchanged}",
        f"Not tested (1): {untested}",
        "Not in the data (1): nothing",
        "Matched as part of a name (1): sum",
    ]
    assert get_listed_genes(page) == [changed, unchanged, "@SUM(A1)"]


def test_a_gene_set_is_found_by_its_words_and_lists_its_genes_ranked(page):
    ranked = list(get_results(SKIN).sort_values("stat")["variable"])
    page.locator("#gene-sets textarea").fill("interferon gamma")
    assert page.locator("#gene-sets td.column-gene_set").all_text_contents() == [INTERFERON] * 2
    page.locator("[name=comparison]").select_option(index=0)
    page.locator("#gene-sets tbody tr", has_text=SKIN).click()
    page.locator("#results .gene-set", has_text=INTERFERON).wait_for()
    assert get_listed_genes(page) == ranked[:-9:-1]
    assert len(get_traces(page, "volcano")[-1]["x"]) == 8
    page.locator("#results textarea").fill("onerror")
    page.locator("#results .matches button").click()
    page.locator("#results .gene-set", has_text=MARKUP).wait_for()
    assert get_listed_genes(page) == ranked[:10]


def find_clipped_elements(page, width):
    script = """width => [...document.querySelectorAll("td, .main-svg, select")]
        .filter((element) => element.checkVisibility() && element.getBoundingClientRect().right > width + 1)
        .map((element) => element.outerHTML.slice(0, 80))"""
    return page.evaluate(script, width)


def test_nothing_is_cut_off_on_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 390")
    assert find_clipped_elements(page, 390) == []
    assert page.locator("#results td[data-label=adj_p_value]").first.is_visible()
    page.set_viewport_size(DESKTOP)


def test_printing_has_whole_tables_within_the_width_of_a4(page):
    width = round((210 - 2 * 12) / 25.4 * 96)
    page.emulate_media(media="print")
    page.set_viewport_size({"width": width, "height": 1000})
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert get_listed_genes(page) == list(get_results(SKIN)["variable"])
    assert find_clipped_elements(page, width) == []
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert len(get_listed_genes(page)) == 10
    page.emulate_media(media="screen")
    page.set_viewport_size(DESKTOP)


def test_a_feature_of_one_group_is_told_apart_from_other_untested_ones(page, tmp_path):
    values = np.random.default_rng(0).normal(20, 1, (9, 60))
    values[:6, 0] = np.nan
    values[:3, 1] = np.nan
    adata = AnnData(values, {"bait": list("aaabbbccc")}, {"var_names": [f"P{n:02}" for n in range(60)]})
    with warnings.catch_warnings(action="ignore"):
        rc.tl.differential_expression(adata, "bait", contrasts=[("b", "a")], log_input=True)
    rc.report(adata, tmp_path / "report.html")
    with page.context.new_page() as other:
        other.goto((tmp_path / "report.html").as_uri())
        other.wait_for_selector("body[data-ready]", timeout=120_000)
        other.locator("#results textarea").fill("P00 P01")
        assert other.locator("#results .matches p").all_text_contents() == [
            "Not tested (1): P00",
            "Observed in one group only, so not tested (1): P01",
        ]
        assert get_listed_genes(other) == ["P01"]
        other.locator("#results tbody tr").dispatch_event("click")
        assert "It has no value in a." in other.locator(".gene figcaption").first.text_content()
