"""Repeated measures, small and over-parameterized studies, and the use of their results."""

import numpy as np
import pytest
from analysis_cases import CANDIDATES, assert_same_frames, get_results_by_gene, make_small_study

import rnacov as rc

STRATEGIES = ["joint", "fsr_sva", "svaall_fsr", "sva0", "fsr"]


@pytest.fixture(scope="module")
def bulk():
    cells = rc.datasets.simulated_cells(n_donors=8, cells_per_sample=120, n_genes=400)
    cells = cells[cells.obs["cell_type"] != "dendritic cell"].copy()
    summed = rc.pp.pseudobulk(cells, "sample", groupby="cell_type")
    summed.uns["gene_sets"], summed.uns["truth"] = cells.uns["gene_sets"], cells.uns["truth"]
    return summed


def get_selected(adata):
    return set(rc.get.selection(adata).query("selected")["covariate"])


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (rc.tl.differential_expression, {}),
        (rc.tl.differential_expression, {"covariates": ["cell_type", "donor"]}),
        (rc.tl.differential_expression, {"block": "cell_type"}),
        (rc.tl.select_covariates, {"candidates": ["age"]}),
        (rc.tl.surrogate_variables, {}),
        (rc.tl.analyze, {}),
    ],
)
def test_cell_types_of_one_sample_are_rejected_as_replicates(bulk, function, options):
    with pytest.raises(rc.InputError, match=r"not independent.*groupby=.*block="):
        function(bulk.copy(), "condition", **options)


@pytest.mark.parametrize(
    "options",
    [
        {"primary": "condition", "groupby": "cell_type"},
        {"primary": "condition", "covariates": ["cell_type"], "block": "sample"},
        {"primary": "cell_type", "covariates": ["sample"]},
    ],
)
def test_the_remedies_are_accepted(bulk, options):
    adata = bulk.copy()
    rc.tl.differential_expression(adata, **options)
    assert (rc.get.results(adata)["adj_p_value"] <= 0.05).any()


def test_statistics_feed_decoupler(bulk):
    decoupler, adata = pytest.importorskip("decoupler"), bulk.copy()
    rc.tl.differential_expression(adata, "condition", covariates=["donor"], groupby="cell_type")
    statistics = rc.get.statistics(adata, genes="shared")
    one_row = get_results_by_gene(adata, group="T cell").loc["treated vs control", "stat"]
    np.testing.assert_array_equal(statistics.loc["T cell: treated vs control"], one_row[statistics.columns])

    scores, _ = decoupler.mt.ulm(statistics, adata.uns["gene_sets"], tmin=3)
    responses = adata.uns["truth"]["responses"].query("cell_type != 'dendritic cell'")
    assert len(responses) == 7
    for cell_type, source, direction in responses[["cell_type", "source", "direction"]].to_numpy():
        assert direction * scores.loc[f"{cell_type}: treated vs control", source] > 2


def test_a_donors_trait_is_not_selected_just_because_donors_repeat():
    rng, adata = np.random.default_rng(0), make_small_study(n_samples=48, n_genes=600)
    donors = np.arange(48) // 4
    adata.obs["donor"] = [f"donor{index}" for index in donors]
    adata.X = rng.poisson(adata.X * rng.lognormal(0, 0.4, (12, 600))[donors])
    traits = ["height", "weight", "income"]
    adata.obs[traits] = rng.normal(size=(12, 3))[donors]
    search = {"candidates": [*traits, "rin", "batch"], "n_replicates": 30}
    rc.tl.select_covariates(adata, "condition", **search)
    assert get_selected(adata) >= set(traits)
    rc.tl.select_covariates(adata, "condition", block="donor", **search)
    assert get_selected(adata) == {"rin", "batch"}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_three_against_three(strategy):
    adata = rc.datasets.simulated(n_samples=6, n_genes=600)
    rc.tl.analyze(adata, "condition", candidates=["rin", "age", "sex"], strategy=strategy, n_replicates=20)
    results = rc.get.results(adata)
    assert np.isfinite(results.select_dtypes("number")).all(axis=None)
    assert rc.get.surrogate_variables(adata).shape[1] <= 1
    assert adata.uns["de"]["groups"]["residual_df"].item() >= 2
    assert adata.var["is_de"][results["variable"].head(10)].mean() >= 0.5


def test_more_surrogates_than_three_against_three_supports_raise():
    with pytest.raises(rc.DesignError, match="maximum of 3"):
        rc.tl.analyze(rc.datasets.simulated(n_samples=6, n_genes=100), "condition", n_sv=4)


@pytest.mark.parametrize("strategy", ["joint", "svaall_fsr", "fsr"])
def test_twenty_five_candidate_columns_on_sixteen_samples(strategy):
    adata, noise = rc.datasets.simulated(n_samples=16, n_genes=600), [f"noise{index}" for index in range(17)]
    adata.obs[noise] = np.random.default_rng(0).normal(size=(16, 17))
    rc.tl.analyze(adata, "condition", candidates=[*noise, *CANDIDATES], strategy=strategy, n_replicates=20)
    assert rc.get.selection(adata)["df"].sum() == 25
    assert {"batch", "rin"} <= get_selected(adata)
    assert len(get_selected(adata)) <= 3
    assert adata.uns["de"]["groups"]["residual_df"].item() >= 3


def test_contrasts_by_name_by_weights_and_by_reference_agree():
    tables = []
    for options in (
        {"reference": "low"},
        {"contrasts": [("high", "low")]},
        {"contrasts": {"high vs low": {"high": 1, "low": -1}}},
    ):
        adata = make_small_study()
        rc.tl.differential_expression(adata, "dose", covariates=["batch"], **options)
        tables.append(get_results_by_gene(adata, contrast="high vs low"))
    for table in tables[1:]:
        assert_same_frames(table, tables[0], 1e-9)


@pytest.mark.parametrize("where", ["layer", "X"])
@pytest.mark.parametrize("log_input", [True, False])
@pytest.mark.parametrize("function", [rc.tl.differential_expression, rc.tl.analyze])
def test_adjusted_values_are_rejected_as_input_to_a_test(function, log_input, where):
    adata = make_small_study()
    rc.pp.remove_effects(adata, "condition", covariates=["batch"])
    if where == "X":
        adata.X = adata.layers["adjusted"].copy()
    with pytest.raises(rc.InputError, match=r"remove_effects.*covariates="):
        function(adata, "condition", layer="adjusted" if where == "layer" else None, log_input=log_input)
