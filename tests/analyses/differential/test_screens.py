"""A primary with many levels, through the public functions."""

import logging

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import false_discovery_control

import rnacov as rc
from rnacov._engines import absorption

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def simulate_screen(level_count=30, gene_count=150):
    """Return three plates, each with every drug and four controls. Some genes are zero in whole levels."""
    rng = np.random.default_rng(0)
    wells = ["DMSO"] * 4 + [f"drug{index}" for index in range(level_count)]
    obs = pd.DataFrame({"drug": wells * 3, "plate": np.repeat(list("abc"), len(wells))}).rename(index=str)
    obs["rin"] = rng.normal(size=len(obs))
    means = rng.lognormal(4, 1, gene_count) * rng.lognormal(0, 0.3, (len(obs), gene_count))
    means[obs["drug"] == "drug1", :20] *= 8
    means[obs["drug"].isin(["drug2", "DMSO"]), 20:25] = 0
    means[obs["plate"] == "a", 25:28] = 0
    return ad.AnnData(rng.poisson(means), obs)


def run_screen(adata, **options):
    options = {"covariates": ["plate", "rin"], "reference": "DMSO", "engine": "voom"} | options
    rc.tl.differential_expression(adata, "drug", **options)
    return rc.get.results(adata).set_index(["contrast", "variable"]).sort_index()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"reference": "rest"},
        {"sample_weights": True},
        {"reference": None, "contrasts": {"any": [("drug1", "drug4"), ("drug3", "drug4")]}},
    ],
)
def test_absorption_gives_the_numbers_of_the_dense_fit(options, monkeypatch):
    absorbed = run_screen(simulate_screen(), **options)
    monkeypatch.setattr(absorption, "MIN_ABSORBED_COLUMNS", 1_000)
    pd.testing.assert_frame_equal(absorbed, run_screen(simulate_screen(), **options), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("engine", ["voom", "negative_binomial"])
def test_only_the_level_without_a_control_on_its_plate_is_skipped(engine):
    adata = simulate_screen()
    adata.obs.loc[adata.obs["drug"] == "drug7", "plate"] = "d"
    results = run_screen(adata, engine=engine)
    expected = run_screen(adata[adata.obs["drug"] != "drug7"].copy(), engine=engine)
    assert_allclose(results.loc["drug1 vs DMSO", "stat"], expected.loc["drug1 vs DMSO", "stat"], 0.1, 0.2)
    assert adata.uns["de"]["tests"].query("status == 'skipped'")["contrast"].tolist() == ["drug7 vs DMSO"]


def test_global_adjustment_pools_the_t_tests_and_absent_genes_are_unchanged():
    results = run_screen(simulate_screen())
    t_tests = results.drop("drug (F test)")
    assert_allclose(t_tests["global_adj_p_value"], false_discovery_control(t_tests["p_value"]))
    absent = results.query("p_value == 1").index
    assert absent.tolist() == [("drug2 vs DMSO", str(gene)) for gene in range(20, 25)]


def test_the_log_is_one_table_with_the_strongest_contrast_first(caplog):
    with caplog.at_level(logging.INFO, "rnacov"):
        run_screen(simulate_screen(), reference="drug0")
    (table,) = [message for message in caplog.messages if " vs " in message]
    contrasts = [line.split()[0] for line in table.splitlines() if " vs " in line]
    assert len(contrasts) < 21
    assert contrasts[0] == "drug1"


def test_more_than_a_thousand_levels_are_accepted_without_blocks():
    adata = simulate_screen(1_200, 30)
    rc.tl.differential_expression(adata, "drug", contrasts=[("drug1199", "DMSO")])
    assert len(rc.get.results(adata)) == 30
    with pytest.raises(rc.InputError, match="only with block="):
        run_screen(adata, covariates=None, block="plate")
