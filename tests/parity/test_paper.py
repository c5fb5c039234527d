"""The RFI analysis of Nguyen and Nettleton: the paper's figures, and a replay of their package's run."""

import numpy as np
import pandas as pd
import pytest
from shared_data import read_shared, shared_path

import rnacov as rc

PAPER = {"normalization": "upper_quartile", "span": 0.5, "filter_genes": False}
SIX = {"Baso", "RINa", "Block", "Neut", "Concb", "Mono"}


def load_rfi():
    adata = read_shared("rfi")
    return adata, list(adata.obs.columns.drop("Line"))


def count_discoveries(adata):
    return (rc.get.results(adata)["q_value"] <= 0.05).sum()


def get_selected(adata):
    return set(rc.get.selection(adata).query("selected")["covariate"])


@pytest.fixture(scope="module")
def replay():
    adata, candidates = load_rfi()
    table = pd.read_csv(shared_path("reference", "rfi_pseudo_variables.csv"), index_col=[0, 1])
    pseudo_variables = np.array([table.loc[replicate].loc[adata.obs_names] for replicate in range(1, 101)])
    rc.tl.analyze(
        adata, "Line", candidates=candidates, strategy="fsr_sva", pseudo_variables=pseudo_variables, **PAPER
    )
    return adata


@pytest.mark.parametrize(("covariates", "expected"), [([], 238), (sorted(SIX), 505)])
def test_given_models_find_as_many_genes_as_r(covariates, expected):
    adata, _ = load_rfi()
    rc.tl.differential_expression(adata, "Line", covariates=covariates, **PAPER)
    assert count_discoveries(adata) == expected


def test_sva0_reproduces_the_paper():
    adata, _ = load_rfi()
    rc.tl.analyze(adata, "Line", strategy="sva0", **PAPER)
    assert rc.get.surrogate_variables(adata).shape[1] == 6
    assert count_discoveries(adata) == pytest.approx(744, rel=0.04)


def test_fsr_sva_reproduces_the_paper(replay):
    assert get_selected(replay) == SIX
    assert rc.get.surrogate_variables(replay).shape[1] == 6
    assert count_discoveries(replay) == pytest.approx(751, rel=0.04)


def test_svaall_fsr_reproduces_the_paper():
    adata, candidates = load_rfi()
    rc.tl.analyze(adata, "Line", candidates=candidates, strategy="svaall_fsr", n_replicates=100, **PAPER)
    assert get_selected(adata) == {"Baso", "Lymp", "Mono", "Neut", "Block", "sv1", "sv2"}
    assert rc.get.surrogate_variables(adata).shape[1] == 2
    assert count_discoveries(adata) == pytest.approx(293, rel=0.04)


def test_the_plain_pass_matches_the_authors(replay):
    paths = pd.read_csv(shared_path("reference", "rfi_backward_paths.csv"))
    expected, actual = paths[paths["replicate"] == 0], rc.get.selection(replay)
    assert list(actual["covariate"]) == list(expected["term"])
    # For wider terms their F test is limma's approximate one.
    single = (actual["df"] == 1).to_numpy()
    assert single.sum() == 11
    np.testing.assert_allclose(actual["relevance"][single], expected["relevance"][single], rtol=1e-6)


def test_the_threshold_is_within_a_step_of_the_authors_grid(replay):
    threshold = replay.uns["covariates"]["groups"]["threshold"].item()
    assert 3.0275 - 9 / 799 < threshold <= 3.0276
