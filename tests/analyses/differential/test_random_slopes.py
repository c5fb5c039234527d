"""Random slopes, and blocks with few residual degrees of freedom."""

from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_1samp

import rnacov as rc
from rnacov._design.planning import UNGROUPED, ModelBuilder
from rnacov._design.roles import Roles
from rnacov._engines.blocks.covariance import CovarianceStructure
from rnacov._engines.blocks.replication import build_effect_matrix, compute_between_df
from rnacov._engines.least_squares import fit_weighted
from rnacov._engines.mixed.model import MixedModel
from rnacov._engines.mixed.rank import count_residual_df
from rnacov._engines.moderated_tests import compute_t_test

REFERENCE = Path(__file__).parents[2] / "reference" / "mixed"
GENE_COUNT = 300

pytestmark = pytest.mark.filterwarnings("ignore::rnacov.RnacovWarning")


def build_model(obs, primary, block, covariates=None):
    roles = Roles.from_arguments(primary, covariates, block=block, random_slopes=True)
    return ModelBuilder(obs, roles).build_model(UNGROUPED)


def build_obs(donor_count=8):
    """Each donor has six days. The first three are one arm, and the last three another."""
    donor, day = np.divmod(np.arange(6 * donor_count), 6)
    columns = {"donor": pd.Categorical(donor), "day": day * 1.0, "arm": day >= 3, "ill": donor % 2 == 1}
    return pd.DataFrame(columns).rename(index=str)


def simulate_responses(obs, primary, seed=0, gene_count=GENE_COUNT):
    """Return log expression in which each donor has its own response, and the mean response is zero."""
    rng = np.random.default_rng(seed)
    donor = pd.factorize(obs["donor"])[0]
    intercepts, slopes = rng.normal(size=(2, donor.max() + 1, gene_count))[:, donor]
    x = obs[[primary]].to_numpy(float)
    noise = rng.normal(0, 0.5, intercepts.shape)
    return ad.AnnData(8 + intercepts + 0.6 * slopes * (x - x.mean()) / x.std() + noise, obs.copy())


def fit_results(adata, primary, function=rc.tl.differential_expression, **options):
    function(adata, primary, log_input=True, duplicates="ignore", n_jobs=1, **options)
    return rc.get.results(adata)


@pytest.mark.parametrize("name", ["arm donor", "arm donor pool", "day donor", "day donor pool"])
def test_random_slopes_match_lmertest(name):
    data = pd.read_csv(REFERENCE / "slopes_data.csv.gz", dtype={"day": float}).rename(index=str)
    expected = pd.read_csv(REFERENCE / "slopes_fits.csv.gz").query("model == @name")
    primary, *blocks = name.split()
    model = build_model(data, primary, blocks)
    values, weights = (data.filter(like=prefix).to_numpy() for prefix in ("value", "weight"))
    mixed = MixedModel(values, weights, model.design, list(model.random_effects.values()))
    contrast = model.pad_contrasts(model.hypotheses[0].rows)
    actual = compute_t_test(mixed.estimate_contrasts(mixed.fit_reml().compute_components(), [contrast])[0])
    for column in "log_fc", "se", "df", "p_value":
        np.testing.assert_allclose(actual[column], expected[column], rtol=1e-3, err_msg=column)


@pytest.mark.parametrize("primary", ["arm", "day"])
def test_one_gene_in_a_balanced_design_has_the_t_test_of_the_donors_slopes(primary):
    adata = simulate_responses(build_obs(), primary, gene_count=1)
    slopes = np.polyfit(adata.obs[primary].to_numpy(float)[:6], adata.X.reshape(8, 6).T, 1)[0]
    actual = fit_results(adata, primary, block="donor").iloc[0]
    expected = slopes.mean(), 7, ttest_1samp(slopes, 0).pvalue
    assert tuple(actual[["log_fc", "df", "p_value"]]) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("primary", ["arm", "day"])
def test_donor_specific_responses_give_false_positives_only_without_random_slopes(primary):
    adata = simulate_responses(build_obs(), primary)
    intercepts = fit_results(adata, primary, rc.tl.analyze, block="donor", random_slopes=False)
    assert np.mean(intercepts["p_value"] < 0.05) > 0.2
    assert list(adata.uns["de"]["components"]["block"]) == ["donor"]
    assert np.mean(fit_results(adata, primary, rc.tl.analyze, block="donor")["p_value"] < 0.05) < 0.08
    assert list(adata.uns["de"]["components"]["block"]) == ["donor", f"donor:{primary}"]
    assert f"for donor, and an independent random effect of {primary} within donor" in rc.get.methods(adata)


@pytest.mark.parametrize("primary", ["arm", "day"])
def test_gene_sets_allow_for_a_donor_specific_response_of_a_whole_set(primary):
    obs = build_obs()
    adata = simulate_responses(obs, primary, gene_count=600)
    adata.X += np.repeat(simulate_responses(obs, primary, seed=1, gene_count=100).X, 6, axis=1)
    fit_results(adata, primary, block="donor")
    rc.tl.gene_sets(adata, dict(enumerate(np.reshape(adata.var_names, (100, 6)).tolist())), method="fry")
    assert np.mean(rc.get.gene_sets(adata)["p_value"] < 0.05) < 0.12


@pytest.mark.parametrize(
    ("primary", "covariates", "query", "expected"),
    [
        ("ill", None, "day >= 0", ["donor"]),
        ("arm", None, "day in [0, 5]", ["donor"]),
        ("day", None, "day in [0, 5]", ["donor"]),
        ("day", None, "day in [0, 1, 5]", ["donor", "donor:day"]),
        ("arm", None, "arm == ill or donor == 0", ["donor:arm"]),
        ("~ill:arm", ["ill", "arm"], "day >= 0", ["donor", "donor:ill:arm"]),
        ("~ill:day", ["ill", "day"], "day >= 0", ["donor", "donor:ill:day"]),
        ("~cr(day, df=3)", None, "day >= 0", ["donor", "donor:cr(day, df=3)"]),
    ],
)
def test_the_design_determines_the_random_effects(primary, covariates, query, expected):
    assert (
        list(build_model(build_obs().query(query), primary, "donor", covariates).random_effects) == expected
    )


@pytest.mark.parametrize("primary", ["day", "~poly(day, 2)"])
def test_the_sparse_routines_match_dense_formulas_with_numeric_slopes(primary):
    rng = np.random.default_rng(0)
    obs = build_obs().assign(pool=rng.integers(4, size=48)).sample(38, random_state=0)
    obs.loc[obs["donor"] == 0, "day"] = 1.0
    model = build_model(obs, primary, ["donor", "pool"])
    effects = tuple(model.random_effects.values())
    matrices = [build_effect_matrix(effect).toarray() for effect in effects]
    correlations = (0.1, 0.3, 0.15, 0.2)
    dense = 0.25 * np.eye(38) + np.tensordot(correlations, [matrix @ matrix.T for matrix in matrices], 1)
    covariance = CovarianceStructure(effects, correlations)
    np.testing.assert_allclose(covariance.whiten(covariance.whiten(dense)), np.eye(38), atol=1e-9)
    design = model.design
    values = rng.normal(size=(38, 2))
    fit = fit_weighted(values, np.ones((38, 2)), design, np.eye(design.shape[1]), covariance=covariance)
    solved = np.linalg.solve(dense, design)
    np.testing.assert_allclose(fit.estimates, np.linalg.solve(solved.T @ design, solved.T @ values))
    assert count_residual_df(design, effects) == 38 - np.linalg.matrix_rank(np.hstack([design, *matrices]))
    projector = matrices[-1] @ np.linalg.pinv(matrices[-1], 1e-9)
    expected = np.trace(projector - projector @ design @ np.linalg.pinv(design))
    assert compute_between_df(design, effects[-1]) == pytest.approx(expected)


def test_a_slope_with_few_df_is_a_warning():
    adata = simulate_responses(build_obs(3), "arm")
    with pytest.warns(rc.RnacovWarning, match="The random slope 'donor:arm' has 2 df"):
        fit_results(adata, "arm", block="donor")


@pytest.mark.parametrize("level_count", [2, 3])
@pytest.mark.parametrize("function", [rc.tl.differential_expression, rc.tl.analyze])
def test_a_block_of_few_levels_keeps_effects_that_are_equal_in_all_levels(level_count, function):
    rng = np.random.default_rng(0)
    obs = build_obs(level_count)
    values = 8 + rng.normal(size=(level_count, 600))[obs["donor"]] + rng.normal(0, 0.3, (len(obs), 600))
    values += np.outer(rng.normal(size=len(obs)), rng.normal(0, 0.1, 600))  # A latent factor.
    values[:, :30] += 1.2 * obs[["arm"]].to_numpy()
    adata = ad.AnnData(values, obs)
    fit_results(adata, "arm", function, block="donor")
    is_significant = adata.varm["de"]["adj_p_value"].to_numpy() < 0.05
    assert is_significant[:30].sum() >= 27
    assert is_significant[30:].sum() <= 5


@pytest.mark.parametrize("level_count", [2, 3])
def test_a_block_of_few_levels_with_specific_responses_keeps_the_error_rate(level_count):
    adata = simulate_responses(build_obs(level_count), "arm", gene_count=1000)
    assert np.mean(fit_results(adata, "arm", block="donor")["p_value"] < 0.05) < 0.06


def test_shared_effects_allow_for_donor_specific_responses():
    rng = np.random.default_rng(0)
    donor, arm, _, cell_type = np.indices((8, 2, 3, 3)).reshape(4, -1)
    responses = rng.normal(size=(16, 500))[2 * donor + arm]
    obs = pd.DataFrame({"donor": donor, "arm": arm, "type": cell_type}).astype(str).rename(index=str)
    adata = ad.AnnData(8 + 0.6 * responses + rng.normal(0, 0.5, responses.shape), obs)
    adata.X[:, :50] += 2 * arm[:, None]
    fit_results(adata, "arm", block="donor", groupby="type")
    rc.tl.shared_effects(adata, sample="donor", n_jobs=1)
    is_significant = rc.get.shared_effects(adata).set_index("variable")["p_value"][adata.var_names] < 0.05
    assert "donor:arm" in set(adata.uns["de"]["components"]["block"])
    assert is_significant.iloc[:50].all()
    assert is_significant.iloc[50:].mean() < 0.08


@pytest.mark.parametrize("pair_count", [1, 2])
@pytest.mark.parametrize("donor_sd", [0, 3])
def test_one_or_two_pairs_among_unpaired_samples_keep_the_error_rate(pair_count, donor_sd):
    rng = np.random.default_rng(0)
    donor = np.r_[np.arange(pair_count + 8), np.arange(pair_count), np.arange(8) + pair_count + 8]
    obs = pd.DataFrame({"donor": donor, "arm": np.arange(len(donor)) >= len(donor) // 2}).rename(index=str)
    effects = rng.normal(size=(len(donor), 4000))[donor] * donor_sd * rng.lognormal(0, 0.5, 4000)
    adata = ad.AnnData(8 + effects + rng.normal(size=effects.shape), obs)
    assert np.mean(fit_results(adata, "arm", block="donor")["p_value"] < 0.01) < 0.016
    assert "with one correlation for all" in rc.get.methods(adata)


@pytest.mark.parametrize("seed", range(24))
def test_renaming_and_reordering_change_no_p_value_in_random_unbalanced_designs(seed):
    rng = np.random.default_rng(seed)
    donor_count = rng.integers(6, 11)
    donor = np.r_[np.arange(donor_count), rng.integers(donor_count, size=rng.choice([1, 2, 3, 6, 15, 30]))]
    arm = rng.permutation(len(donor)) % (2 + seed % 2)
    pool = rng.permutation(len(donor)) % 4
    day = rng.normal(size=len(donor))
    primary = "day" if seed % 3 == 0 else "arm"
    obs = pd.DataFrame({"donor": donor, "arm": arm, "day": day}).rename(index=str)
    values = simulate_responses(obs, primary, seed, 80).X
    log_p_values = []
    for block_names in ("a", "b"), ("d", "c"):
        labels = rng.permutation(list("abcdefghij"))
        columns = {
            "arm": labels[arm],
            "day": day,
            block_names[0]: labels[donor],
            block_names[1]: labels[pool],
        }
        adata = ad.AnnData(values, pd.DataFrame(columns, rng.permutation(len(donor)).astype(str)))
        adata = adata[rng.permutation(len(donor))].copy()
        options = {"contrasts": [(labels[1], labels[0])]} if primary == "arm" else {}
        fit_results(adata, primary, block=block_names[: 1 + (len(donor) > 15)], **options)
        log_p_values.append(np.log(adata.varm["de"]["p_value"].to_numpy()))
    np.testing.assert_allclose(*log_p_values, atol=1e-3, equal_nan=False)
