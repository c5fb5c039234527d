"""Gene set tests in every kind of model, and their storage."""

import logging

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from gene_set_cases import (
    SET_SIZE,
    draw_correlated_noise,
    make_analyzed_study,
    make_consecutive_sets,
    make_log_study,
    run_gene_sets,
)
from scipy import integrate, stats
from shared_data import read_shared, shared_path

import rnacov as rc

LOG_OPTIONS = {"log_input": True, "n_jobs": 1}
METHODS = ["additive", "camera", "fry"]


def compute_set_means(adata):
    """Samples x consecutive sets."""
    return adata.X.reshape(adata.n_obs, -1, SET_SIZE).mean(axis=2)


def compute_p_values(adata, **options):
    return (
        run_gene_sets(adata, **options)
        .set_index("gene_set")["p_value"][list(make_consecutive_sets(adata))]
        .to_numpy()
    )


def compute_rejection_rate(adata, **options):
    return np.mean(compute_p_values(adata, **options) <= 0.05)


@pytest.mark.parametrize("method", METHODS)
def test_changed_sets_rank_first_with_their_direction(method):
    adata = make_analyzed_study()
    sets = run_gene_sets(adata, method=method)
    assert dict(zip(sets["gene_set"][:2], sets["direction"], strict=False)) == {"set0": "up", "set1": "down"}
    means = compute_set_means(adata)
    change = means[6:].mean(axis=0) - means[:6].mean(axis=0)
    np.testing.assert_allclose(sets.sort_values("gene_set")["log_fc"], change)


def test_additive_test_matches_its_formula():
    adata = make_analyzed_study()
    genes = rc.get.results(adata).set_index("variable").loc[adata.var_names]
    z = np.sign(genes["stat"].to_numpy()) * stats.norm.isf(genes["p_value"].to_numpy() / 2)
    arms = adata.X.reshape(2, 6, -1)
    correlations = np.corrcoef((arms - arms.mean(axis=1, keepdims=True)).reshape(12, -1).T)
    for number, actual in enumerate(compute_p_values(adata)):
        is_member = np.arange(len(z)) // SET_SIZE == number
        contrast = is_member - is_member.mean()
        contrast /= np.linalg.norm(contrast)
        variance = sum(part.var() * len(part) for part in (z[is_member], z[~is_member])) / (len(z) - 2)
        inflations = np.geomspace(1, SET_SIZE, 2001)
        posterior = stats.invgamma(5, scale=5 * contrast @ correlations @ contrast).pdf(inflations)
        tails = 2 * stats.norm.sf(abs(contrast @ z) / np.sqrt(max(variance - 1, 0) + inflations))
        expected = integrate.simpson(tails * posterior, x=inflations) / integrate.simpson(
            posterior, x=inflations
        )
        assert actual == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("n_samples", [4, 12])
def test_correlated_sets_keep_the_error_rate_in_a_null_contrast(n_samples):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(n_samples, 400 * SET_SIZE)) + draw_correlated_noise(rng, n_samples, 400)
    adata = make_log_study(values, arm=np.arange(n_samples) % 2 == 0)
    rc.tl.differential_expression(adata, "arm", **LOG_OPTIONS)
    # Three standard errors above 5%.
    assert max(compute_rejection_rate(adata, method=method) for method in METHODS) < 0.083
    assert compute_rejection_rate(adata, method="camera", gene_correlation=0.01) > 0.25


def test_additive_test_keeps_power_when_other_genes_change():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(12, 50 * SET_SIZE)) + draw_correlated_noise(rng, 12, 50)
    values[6:] += rng.normal(0, 2, 50 * SET_SIZE)
    values[6:, : 5 * SET_SIZE] += 3.5
    adata = make_log_study(values, arm=np.repeat(["a", "b"], 6))
    rc.tl.differential_expression(adata, "arm", **LOG_OPTIONS)
    actual = {method: run_gene_sets(adata, method=method).query("adj_p_value <= 0.05") for method in METHODS}
    assert set(actual["additive"]["gene_set"][:5]) == {f"set{number}" for number in range(5)}
    assert actual["camera"].empty


@pytest.mark.filterwarnings("ignore::rnacov.RnacovWarning")
@pytest.mark.parametrize("strategy", ["joint", "sva0"])
def test_surrogates_adjust_the_effects_and_preserve_the_correlation(strategy):
    rng = np.random.default_rng(0)
    arm = np.arange(20) >= 10
    values = rng.normal(size=(20, 50 * SET_SIZE))
    values[:, : 10 * SET_SIZE] += np.outer(rng.normal(size=20) + 1.5 * arm, rng.uniform(1, 2, 10 * SET_SIZE))
    adata = make_log_study(values, arm=arm)
    rc.tl.differential_expression(adata, "arm", key_added="plain", **LOG_OPTIONS)
    rc.tl.analyze(adata, "arm", strategy=strategy, n_sv=1, **LOG_OPTIONS)
    plain = run_gene_sets(adata, key="plain").set_index("gene_set")
    adjusted = run_gene_sets(adata).set_index("gene_set").loc[plain.index]
    assert plain["adj_p_value"]["set0"] < 0.05 < adjusted["adj_p_value"].min()
    np.testing.assert_allclose(adjusted["gene_correlation"], plain["gene_correlation"])


def make_repeated_measures(is_paired, kept=slice(None)):
    """A set's genes share a donor effect, which is small relative to each gene's residual variance."""
    rng = np.random.default_rng(0)
    donor = np.repeat(np.arange(8), 4)
    values = rng.normal(size=(32, 200 * SET_SIZE)) + draw_correlated_noise(rng, 8, 200, 0.5)[donor]
    return make_log_study(values, donor=donor, arm=np.arange(32) % 4 < 2 if is_paired else donor < 4)[
        kept
    ].copy()


@pytest.mark.parametrize("is_paired", [False, True])
def test_fry_is_the_stratum_t_test_for_balanced_blocks(is_paired):
    adata = make_repeated_measures(is_paired)
    rc.tl.differential_expression(adata, "arm", block="donor", **LOG_OPTIONS)
    means = compute_set_means(adata)
    if is_paired:
        expected = stats.ttest_rel(*means.reshape(8, 2, 2, -1).mean(axis=2).swapaxes(0, 1)).pvalue
    else:
        expected = stats.ttest_ind(*means.reshape(2, 4, 4, -1).mean(axis=2)).pvalue
    np.testing.assert_allclose(compute_p_values(adata, method="fry"), expected, rtol=1e-6)


def test_unbalanced_repeated_measures_keep_the_error_rate():
    kept = np.setdiff1d(np.arange(32), [1, 2, 3, 5, 6, 17, 18, 29])
    adata = make_repeated_measures(False, kept)
    rc.tl.differential_expression(adata, "arm", block="donor", **LOG_OPTIONS)
    rc.tl.differential_expression(adata, "arm", key_added="naive", **LOG_OPTIONS)
    # Three standard errors above 5%.
    assert max(compute_rejection_rate(adata, method=method) for method in METHODS) < 0.097
    assert compute_rejection_rate(adata, method="fry", key="naive") > 0.2


@pytest.mark.filterwarnings("ignore::rnacov.RnacovWarning")
def test_saturated_blocks_raise():
    adata = make_repeated_measures(False, slice(8, 24))
    adata.obs["age"] = np.repeat([1.5, 2.5, 4.5, 3.2], 4)
    rc.tl.differential_expression(adata, "arm", block="donor", **LOG_OPTIONS)
    assert len(run_gene_sets(adata)) == 200
    adata.obs["weight"] = np.repeat([7.5, 2.5, 1.5, 3.2], 4)
    with pytest.raises(rc.DesignError, match="replicate"):  # noqa: PT012  Either call may raise.
        rc.tl.differential_expression(
            adata, "arm", covariates=["age", "weight"], block="donor", **LOG_OPTIONS
        )
        run_gene_sets(adata)


def test_each_contrast_is_tested_and_an_f_test_is_skipped(caplog):
    adata = make_analyzed_study()
    adata.obs["dose"] = np.repeat(["none", "low", "mid", "high"], 3)
    rc.tl.differential_expression(adata, "dose", reference="none", **LOG_OPTIONS)
    with caplog.at_level(logging.INFO, "rnacov"):
        sets = run_gene_sets(adata, method="fry")
    assert set(sets["contrast"]) == {"low vs none", "mid vs none", "high vs none"}
    assert "dose (F test): skipped" in caplog.text
    doses = compute_set_means(adata).reshape(4, 3, -1)
    t = (doses[2] - doses[0]).mean(axis=0) / np.sqrt(doses.var(axis=1, ddof=1).mean(axis=0) * 2 / 3)
    np.testing.assert_allclose(
        rc.get.gene_sets(adata, contrast="mid vs none").sort_values("gene_set")["stat"], t
    )
    rc.tl.differential_expression(
        adata, "dose", contrasts={"any": [("low", "none"), ("mid", "none")]}, **LOG_OPTIONS
    )
    with pytest.raises(rc.InputError, match="only the F test 'any'"):
        run_gene_sets(adata)


def test_min_log_fc_does_not_change_the_sets():
    adata = make_analyzed_study()
    expected = run_gene_sets(adata)
    rc.tl.differential_expression(adata, "arm", min_log_fc=1, **LOG_OPTIONS)
    pd.testing.assert_frame_equal(run_gene_sets(adata), expected)


@pytest.mark.parametrize("method", METHODS)
def test_weights_act_by_sign_and_not_by_scale(method):
    adata = make_analyzed_study()
    signs = dict.fromkeys(adata.var_names[:SET_SIZE], 1) | dict.fromkeys(
        adata.var_names[SET_SIZE : 2 * SET_SIZE], -1
    )
    net = {
        "signed": signs,
        "reversed": {gene: -7 * sign for gene, sign in signs.items()},
        "mixed": list(signs),
    }
    sets = run_gene_sets(adata, net, method=method).set_index("gene_set")
    assert sets["stat"]["signed"] > 5 * abs(sets["stat"]["mixed"])
    assert sets["stat"]["reversed"] == pytest.approx(-sets["stat"]["signed"])
    assert sets["p_value"]["reversed"] == pytest.approx(sets["p_value"]["signed"], rel=1e-9, abs=0)


def test_the_default_does_not_depend_on_the_order_of_samples_or_genes():
    adata = rc.datasets.simulated(n_samples=12, n_genes=200)
    net = make_consecutive_sets(adata)
    rng = np.random.default_rng(0)
    tables = []
    for study in adata, adata[rng.permutation(12), rng.permutation(200)].copy():
        rc.tl.differential_expression(study, "condition", sample_weights=True, robust=True, n_jobs=1)
        tables.append(run_gene_sets(study, net))
    pd.testing.assert_frame_equal(*tables)


def test_groups_are_tested_independently():
    adata = make_analyzed_study()
    rc.tl.differential_expression(adata, "arm", groupby="tissue", **LOG_OPTIONS)
    assert list(run_gene_sets(adata).columns[:5]) == ["gene_set", "contrast", "group", "n_genes", "direction"]
    alone = adata[adata.obs["tissue"] == "skin/hair"].copy()
    rc.tl.differential_expression(alone, "arm", **LOG_OPTIONS)
    pd.testing.assert_frame_equal(rc.get.gene_sets(adata, group="skin/hair"), run_gene_sets(alone))


def test_a_group_that_tests_too_few_members_is_skipped():
    adata = make_analyzed_study()
    adata.X[::2, :SET_SIZE] = 0
    rc.tl.differential_expression(adata, "arm", groupby="tissue", **LOG_OPTIONS)
    with pytest.warns(rc.RnacovWarning, match="gut: No set has 5 members"):
        assert list(run_gene_sets(adata, {"first": adata.var_names[:SET_SIZE]})["group"]) == ["skin/hair"]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_several_collections_survive_saving(suffix, tmp_path):
    study = make_analyzed_study()
    adata = ad.AnnData(study.X, study.obs, study.var)
    rc.tl.differential_expression(adata, "arm", covariates="tissue", key_added="full", **LOG_OPTIONS)
    first = run_gene_sets(adata, key="full")
    second = run_gene_sets(adata, {"a/b $<é": adata.var_names[:9]}, key="full", key_added="own")
    getattr(adata, f"write_{suffix}")(tmp_path / f"saved.{suffix}")
    loaded = getattr(ad, f"read_{suffix}")(tmp_path / f"saved.{suffix}")
    pd.testing.assert_frame_equal(rc.get.gene_sets(loaded, key="full"), first)
    pd.testing.assert_frame_equal(rc.get.gene_sets(loaded, key="own"), second)
    pd.testing.assert_frame_equal(run_gene_sets(loaded, key="full"), first)


def test_stale_results_and_analyses_raise():
    adata = make_analyzed_study()
    expected = run_gene_sets(adata)
    relabeled = adata.copy()
    relabeled.obs["arm"] = np.roll(adata.obs["arm"], 1)
    for changed in adata[:, :100].copy(), adata[:10].copy(), relabeled:
        with pytest.raises(rc.StaleResultError):
            run_gene_sets(changed)
    pd.testing.assert_frame_equal(rc.get.gene_sets(relabeled), expected)
    rc.tl.differential_expression(adata, "arm", covariates="tissue", **LOG_OPTIONS)
    with pytest.raises(rc.StaleResultError, match=r"tl\.gene_sets"):
        rc.get.gene_sets(adata)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "camra"}, "Did you mean 'camera'"),
        ({"gene_correlation": 0.01}, "requires method='camera'"),
        ({"method": "camera", "gene_correlation": 2}, "at most 1"),
        ({"min_genes": 0}, "at least 1"),
        ({"min_genes": 21}, "the maximum is 20"),
        ({"key": "other"}, "differential_expression"),
    ],
)
def test_invalid_option_is_named(options, message):
    with pytest.raises(rc.InputError, match=message):
        run_gene_sets(make_analyzed_study(), **options)


def test_interferon_sets_rank_first_in_every_stimulated_cell_type():
    bulk = rc.pp.pseudobulk(read_shared("kang_ifnb"), ["donor", "condition"], groupby="cell_type", n_jobs=1)
    rc.tl.analyze(bulk, "condition", covariates="donor", groupby="cell_type", n_jobs=1)
    leading = run_gene_sets(bulk, shared_path("data", "gene_sets", "hallmark.gmt")).groupby("group").head(2)
    assert len(leading) == 10
    assert leading["gene_set"].str.contains("INTERFERON").all()
    assert set(leading["direction"]) == {"up"}
    assert leading["adj_p_value"].max() < 0.05


def test_methods_text_says_that_fry_is_unstandardized():
    adata = make_analyzed_study()
    run_gene_sets(adata, method="fry")
    assert "fry (Wu et al. 2010) on unstandardized effects" in rc.get.methods(adata)
