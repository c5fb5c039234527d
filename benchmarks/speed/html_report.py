"""Time rc.report, and the page's response in Chromium, on RFI and on a simulated screen.

    python benchmarks/speed/html_report.py DATA_DIRECTORY [CONTRAST_COUNT]

DATA_DIRECTORY has rfi/counts.csv.gz and rfi/samples.csv. The screen has 12,000 genes, and three samples for
each of 200 contrasts. A response is the time from an event to the end of the next frame. The exit status is
1 if a target is missed.
"""

import shutil
import sys
import tempfile
import time
import warnings
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

import rnacov as rc

ACTIONS = {
    "row": "document.querySelectorAll('#results tbody tr')[3].click()",
    "comparison": "[...document.querySelectorAll('#findings td a')].at(-1).click()",
    "sort": "document.querySelector('#results th.number').click()",
    "all comparisons": "document.querySelector('[name=all_comparisons]').click()",
}
MEASURE_RESPONSE = """async () => {{
    const start = performance.now();
    {action};
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return (performance.now() - start) / 1000;
}}"""


def analyze_rfi(directory):
    counts = pd.read_csv(directory / "rfi" / "counts.csv.gz", index_col=0)
    samples = pd.read_csv(directory / "rfi" / "samples.csv", index_col=0)
    adata = ad.AnnData(counts.T.loc[samples.index].astype(float), obs=samples)
    rc.tl.analyze(adata, "Line", candidates=list(samples.columns.drop("Line")))
    return adata


def analyze_screen(contrast_count, gene_count=12_000):
    rng = np.random.default_rng(0)
    codes = np.repeat(np.arange(contrast_count + 1), 3)
    shape = contrast_count + 1, gene_count
    effects = rng.normal(0, 1, shape) * (rng.random(shape) < 0.01)
    means = np.exp(rng.normal(5, 1, gene_count) + effects[codes])
    counts = rng.negative_binomial(20, 20 / (20 + means)).astype(float)
    adata = ad.AnnData(counts, pd.DataFrame({"drug": [f"d{code:04}" for code in codes]}).rename(index=str))
    rc.tl.differential_expression(adata, "drug")
    return adata


def measure_page(file):
    """Return the seconds to open `file`, and those to respond to each of `ACTIONS`."""
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_context(offline=True).new_page()
        page.set_default_timeout(600_000)
        start = time.perf_counter()
        page.goto(file.as_uri())
        page.wait_for_selector("body[data-ready]")
        opening = time.perf_counter() - start
        scripts = {name: MEASURE_RESPONSE.format(action=action) for name, action in ACTIONS.items()}
        return opening, {name: page.evaluate(script) for name, script in scripts.items()}


def check_report(name, adata, max_seconds, max_megabytes=np.inf):
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory) / "report.html"
        start = time.perf_counter()
        rc.report(adata, file)
        seconds = time.perf_counter() - start
        megabytes = file.stat().st_size / 1e6
        opening, responses = measure_page(file)
    clicks = ", ".join(f"{action} {value:.2f} s" for action, value in responses.items())
    print(f"{name}: written in {seconds:.1f} s, {megabytes:.1f} MB; opens in {opening:.1f} s; {clicks}")
    return seconds < max_seconds and megabytes < max_megabytes and max(responses.values()) < 1


if __name__ == "__main__":
    warnings.simplefilter("ignore", rc.RnacovWarning)
    contrast_count = int(sys.argv[2]) if len(sys.argv) > 2 else 200
    outcomes = [
        check_report("RFI", analyze_rfi(Path(sys.argv[1])), 10, 10),
        check_report(f"{contrast_count} contrasts", analyze_screen(contrast_count), 30),
    ]
    sys.exit(not all(outcomes))
