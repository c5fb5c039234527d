"""Every reported contrast is the one that its label names, whatever cells are empty."""

import re

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy.stats import f
from shared_data import read_shared

import rnacov as rc

pytestmark = pytest.mark.filterwarnings("ignore::rnacov.RnacovWarning")


def make_grid(**levels):
    return pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)


def make_log_data(obs):
    values = np.random.default_rng(0).normal(size=(len(obs), 30))
    return ad.AnnData(values, obs.reset_index(drop=True).rename(index=str))


def make_count_data(obs, log2=0.0, depth=1.0):
    """Simulate 600 genes, of which the first 50 are shifted by each sample's `log2`."""
    rng = np.random.default_rng(0)
    means = np.outer(np.broadcast_to(depth, len(obs)), rng.lognormal(5, 1, 600))
    means[:, :50] *= 2.0 ** np.reshape(np.asarray(log2, float), (-1, 1))
    return ad.AnnData(rng.poisson(rng.gamma(25, means / 25)).astype(float), obs.rename(index=str))


def fit_contrasts(adata, primary, **options):
    rc.tl.differential_expression(adata, primary, **options, n_jobs=1)
    results = rc.get.results(adata)
    return {
        label: rows.set_index("variable").reindex(adata.var_names)
        for label, rows in results.groupby("contrast")
    }


def get_cell_mean(adata, **cell):
    """Return the mean of the samples in `cell`, or NaN if it is empty."""
    is_in = np.all([adata.obs[name] == level for name, level in cell.items()], axis=0)
    return adata.X[is_in].mean(axis=0) if is_in.any() else np.full(adata.n_vars, np.nan)


def compute_extra_mean_square(adata, smaller, larger):
    """Return the extra mean square of the `larger` over the `smaller` dummy-coded model, and its df."""
    designs = [pd.get_dummies(adata.obs[item].astype(str)).to_numpy(float) for item in (smaller, larger)]
    rss = [np.sum((adata.X - item @ np.linalg.lstsq(item, adata.X)[0]) ** 2, axis=0) for item in designs]
    ranks = [np.linalg.matrix_rank(item) for item in designs]
    return (rss[0] - rss[1]) / (ranks[1] - ranks[0]), ranks[1] - ranks[0]


def assert_same_f_test(adata, table, smaller, larger):
    mean_squares, df = compute_extra_mean_square(adata, smaller, larger)
    # Moderation only changes the denominator, which the stored prior gives back.
    prior = adata.uns["de"]["groups"].iloc[0]
    design = pd.get_dummies(adata.obs[larger].astype(str)).to_numpy(float)
    variances = (
        np.sum((adata.X - design @ np.linalg.lstsq(design, adata.X)[0]) ** 2, axis=0) / prior["residual_df"]
    )
    weight = prior["residual_df"] / (prior["residual_df"] + prior["prior_df"])
    expected = mean_squares / (weight * variances + (1 - weight) * prior["prior_variance"])
    np.testing.assert_allclose(table["stat"], expected)
    np.testing.assert_allclose(table["p_value"], f.sf(expected, df, table["df"]))


@pytest.mark.parametrize("seed", range(25))
def test_labels_agree_with_the_cell_means_whichever_cells_are_empty(seed):
    rng = np.random.default_rng(seed)
    cells = make_grid(time=["t0", "t1", "t2"], group=list("ABC")).drop(rng.choice(9, 2, replace=False))
    adata = make_log_data(cells.loc[cells.index.repeat(rng.integers(2, 4, 7))])
    actual = fit_contrasts(adata, "~time*group", log_input=True)
    expected = {}
    for time in "t1", "t2":
        expected[f"time[{time} vs t0] at group = A"] = get_cell_mean(
            adata, time=time, group="A"
        ) - get_cell_mean(adata, time="t0", group="A")
    for group in "BC":
        at_first = get_cell_mean(adata, time="t0", group=group) - get_cell_mean(adata, time="t0", group="A")
        expected[f"group[{group} vs A] at time = t0"] = at_first
        for time in "t1", "t2":
            later = get_cell_mean(adata, time=time, group=group) - get_cell_mean(adata, time=time, group="A")
            expected[f"time[{time} vs t0]:group[{group} vs A]"] = later - at_first
    estimable = {label: values for label, values in expected.items() if np.isfinite(values).all()}
    assert set(actual) == {*estimable, "~time*group (F test)"}
    tests = adata.uns["de"]["tests"]
    assert set(tests["contrast"][tests["status"] == "skipped"]) == set(expected) - set(estimable)
    for label, values in estimable.items():
        np.testing.assert_allclose(actual[label]["log_fc"], values, atol=1e-10)


def make_data_with_empty_cell():
    obs = make_grid(time=["t0", "t1", "t2"], group=list("ABC"), rep=range(2)).query(
        "time != 't0' or group != 'B'"
    )
    return make_log_data(obs.assign(cell=obs["time"] + obs["group"]))


@pytest.mark.parametrize("reference", [None, "t1", "B"])
def test_the_interaction_is_tested_as_far_as_it_exists(reference):
    adata = make_data_with_empty_cell()
    actual = fit_contrasts(
        adata, "~time:group", covariates=["time", "group"], reference=reference, log_input=True
    )
    assert_same_f_test(adata, actual["~time:group (F test)"], ["time", "group"], ["cell"])


def test_the_empty_cell_is_named():
    with pytest.warns(rc.RnacovWarning, match=re.escape("no sample has time 't0' and group 'B'")):
        rc.tl.differential_expression(make_data_with_empty_cell(), "~time*group", log_input=True)
    adata = make_log_data(make_grid(a=["x", "y"], b=["u", "v"], rep=range(3)).iloc[3:])
    with pytest.raises(rc.DesignError, match="no sample has a 'x' and b 'u'"):
        rc.tl.differential_expression(adata, "~a:b", covariates=["a", "b"], log_input=True)


def test_a_level_in_a_batch_of_its_own_costs_only_its_contrasts():
    obs = make_grid(group=list("ABC"), rep=range(4))
    adata = make_log_data(obs.assign(batch=np.where(obs["group"] == "A", "early", "late")))
    actual = fit_contrasts(adata, "group", covariates="batch", reference="B", log_input=True)
    assert set(actual) == {"C vs B", "group (F test)"}
    np.testing.assert_allclose(
        actual["C vs B"]["log_fc"], get_cell_mean(adata, group="C") - get_cell_mean(adata, group="B")
    )
    with pytest.raises(rc.DesignError, match="would be removed"):
        rc.pp.remove_effects(adata, "group", covariates="batch", log_input=True)


@pytest.mark.parametrize("covariates", [["disease", "treatment", "patient"], ["treatment", "patient"]])
def test_patients_nested_in_groups(covariates):
    obs = make_grid(patient=[f"p{number}" for number in range(7)], treatment=["none", "treated"])
    adata = make_log_data(obs.assign(disease=np.where(obs.index < 6, "healthy", "sick")))
    (actual,) = fit_contrasts(adata, "~disease:treatment", covariates=covariates, log_input=True).values()
    changes = adata.X[1::2] - adata.X[::2]
    np.testing.assert_allclose(actual["log_fc"], changes[3:].mean(axis=0) - changes[:3].mean(axis=0))
    rc.tl.sensitivity(adata, n_sv=[0])


def test_one_f_test_of_chosen_contrasts():
    obs = make_grid(arm=list("abcde"), rep=range(3))
    adata = make_log_data(obs.assign(merged=obs["arm"].replace({"b": "a", "c": "a"})))
    chosen = {"early": [("b", "a"), ("c", "a"), {"c": 1, "b": -1}], "late": ("e", "d")}
    actual = fit_contrasts(adata, "arm", contrasts=chosen, log_input=True)
    assert_same_f_test(adata, actual["early"], ["merged"], ["arm"])
    rc.tl.sensitivity(adata, n_sv=[0])
    with pytest.raises(rc.InputError, match="'early' is an F test"):
        fit_contrasts(adata, "arm", contrasts=chosen, log_input=True, min_log_fc=1)


def test_each_level_against_the_mean_of_the_rest():
    adata = make_log_data(make_grid(arm=list("abc"), rep=range(4)).iloc[1:])
    actual = fit_contrasts(adata, "arm", reference="rest", log_input=True)
    expected = (
        get_cell_mean(adata, arm="b") - (get_cell_mean(adata, arm="a") + get_cell_mean(adata, arm="c")) / 2
    )
    np.testing.assert_allclose(actual["b vs rest"]["log_fc"], expected)


@pytest.mark.parametrize(
    ("primary", "reference", "label", "tested", "base"),
    [
        ("~0 + arm", None, "arm[b vs a]", "b", "a"),
        ("~arm - 1", "c", "arm[b vs c]", "b", "c"),
        ("~C(arm)", "c", "C(arm)[a vs c]", "a", "c"),
        ("~C(code)", 2, "C(code)[1 vs 2]", "a", "b"),
        ("~C(arm, levels=['b', 'c', 'a'])", None, "C(arm, levels=['b', 'c', 'a'])[c vs b]", "c", "b"),
    ],
)
def test_a_label_names_both_sides(primary, reference, label, tested, base):
    adata = make_log_data(make_grid(arm=list("abc"), rep=range(3)).assign(code=np.repeat([1, 2, 3], 3)))
    actual = fit_contrasts(adata, primary, reference=reference, log_input=True)
    np.testing.assert_allclose(
        actual[label]["log_fc"], get_cell_mean(adata, arm=tested) - get_cell_mean(adata, arm=base)
    )


def test_a_label_says_where_an_effect_is_taken():
    adata = make_log_data(make_grid(arm=list("ab"), site=list("xy"), dose=[1.0, 2.0], rep=range(2)))
    actual = fit_contrasts(adata, "~arm*C(site, contr.sum)*dose", log_input=True)
    at_dose = [
        get_cell_mean(adata, arm="b", dose=dose) - get_cell_mean(adata, arm="a", dose=dose) for dose in (1, 2)
    ]
    label = "arm[b vs a] at the mean over C(site, contr.sum), dose = 0"
    np.testing.assert_allclose(actual[label]["log_fc"], 2 * at_dose[0] - at_dose[1])


def test_an_empty_cell_of_a_nested_term_is_named():
    adata = make_log_data(make_grid(t=list("ab"), g=list("xyz"), rep=range(2))[:-2])
    with pytest.warns(rc.RnacovWarning, match="skipped.*no sample has t 'b' and g 'z'"):
        rc.tl.differential_expression(adata, "~t/g", log_input=True)


def test_a_joint_contrast_that_cannot_be_estimated_is_named():
    obs = make_grid(group=list("ABC"), rep=range(4))
    adata = make_log_data(obs.assign(batch=obs["group"] == "A"))
    with pytest.raises(rc.DesignError, match="any cannot be tested"):
        fit_contrasts(
            adata, "group", covariates="batch", contrasts={"any": [("B", "A"), ("C", "A")]}, log_input=True
        )


@pytest.mark.parametrize("other", ["my_age", "my-age"])
def test_names_that_differ_only_in_punctuation_stay_two_columns(other):
    adata = make_log_data(
        pd.DataFrame(np.random.default_rng(1).normal(size=(12, 2)), columns=["my age", other])
    )
    name = other if other.isidentifier() else f"`{other}`"
    (actual,) = fit_contrasts(adata, f"~I(`my age` + 2 * {name})", log_input=True).values()
    np.testing.assert_allclose(actual["log_fc"], np.polyfit(adata.obs @ [1, 2], adata.X, 1)[0])


@pytest.mark.parametrize(
    ("primary", "invalid_options", "remedy", "corrected_options"),
    [
        (
            "~disease:treatment",
            {"block": "patient"},
            "Add 'disease', 'treatment'",
            {"covariates": ["disease", "treatment"]},
        ),
        (
            "disease",
            {"covariates": ["treatment", "patient"]},
            "block='patient'",
            {"covariates": "treatment", "block": "patient"},
        ),
        (
            "treatment",
            {"covariates": ["disease", "patient"]},
            "Remove 'disease'",
            {"covariates": "patient"},
        ),
    ],
)
def test_the_remedy_of_an_error_works(primary, invalid_options, remedy, corrected_options):
    obs = make_grid(patient=[f"p{number}" for number in range(7)], treatment=["none", "treated"])
    adata = make_log_data(obs.assign(disease=np.where(obs.index < 6, "healthy", "sick")))
    with pytest.raises(rc.InputError, match=remedy):
        fit_contrasts(adata, primary, **invalid_options, log_input=True)
    assert fit_contrasts(adata, primary, **invalid_options | corrected_options, log_input=True)


def test_exp10_is_a_power_of_ten():
    adata = make_log_data(make_grid(x=[-1.0, 0.0, 0.5, 1.0], rep=range(2)))
    (actual,) = fit_contrasts(adata, "~exp10(x)", log_input=True).values()
    np.testing.assert_allclose(actual["log_fc"], np.polyfit(10 ** adata.obs["x"], adata.X, 1)[0])


@pytest.mark.parametrize(
    ("primary", "message"),
    [
        ("~C(arm, levels=['a', 'b'])", "lacks the levels 'c'"),
    ],
)
def test_a_formula_that_would_fit_another_model_raises(primary, message):
    obs = make_grid(arm=list("abc"), my_age=[0.5, 1.5, 2.0])
    with pytest.raises(rc.InputError, match=message):
        fit_contrasts(make_log_data(obs.assign(**{"my age": obs["my_age"] ** 2})), primary, log_input=True)


def test_genes_that_are_off_at_dose_zero_pass_the_filter():
    adata = make_count_data(make_grid(dose=[0.0, 1.0], rep=range(4)))
    adata.X[:, :50] = np.random.default_rng(1).poisson(0.5 + 800 * adata.obs[["dose"]].to_numpy(), (8, 50))
    (actual,) = fit_contrasts(adata, "dose").values()
    assert (actual["adj_p_value"][:50] <= 0.05).all()


def test_a_gene_with_no_read_on_either_side_is_no_discovery():
    obs = make_grid(group=list("ABC"), rep=range(4))
    adata = make_count_data(obs, depth=np.where(obs["group"] == "B", 0.25, 1))
    adata.X[:8, :50] = 0
    actual = fit_contrasts(adata, "group")
    assert (actual["B vs A"][["log_fc", "p_value"]][:50].dropna() == [0, 1]).all(axis=None)
    assert (actual["C vs A"]["adj_p_value"][:50] <= 0.05).sum() > 45


def test_an_aligners_counters_are_neither_tested_nor_counted():
    adata = make_count_data(make_grid(group=["a", "b"], rep=range(4)), np.repeat([6, 9], 4))[:, 47:].copy()
    adata.var_names = ["__no_feature", "N_unmapped", "Total", *adata.var_names[3:]]
    genes = adata[:, 3:].copy()
    actual = fit_contrasts(adata, "group")["b vs a"]
    assert actual[:3].isna().all(axis=None)
    pd.testing.assert_frame_equal(actual[3:], fit_contrasts(genes, "group")["b vs a"])


def test_labels_follow_a_coding_whose_base_is_the_last_level():
    adata = make_log_data(make_grid(g=["A", "B", "C"], rep=range(3)))
    means = adata.to_df().groupby(adata.obs["g"].to_numpy()).mean()
    actual = fit_contrasts(adata, "~C(g, contr.SAS)", log_input=True)
    for level in "AB":
        table = actual[f"C(g, contr.SAS)[{level} vs C]"]
        np.testing.assert_allclose(table["log_fc"], means.loc[level] - means.loc["C"])


@pytest.mark.parametrize("primary", ["~C(g, levels=['B', 'C', 'A'])", "~C(g, contr.treatment('B'))"])
def test_a_reference_that_the_formula_contradicts_raises(primary):
    adata = make_log_data(make_grid(g=["A", "B", "C"], rep=range(3)))
    with pytest.raises(rc.InputError, match="compares with 'B', but reference='C'"):
        fit_contrasts(adata, primary, reference="C", log_input=True)


def test_a_covariate_that_interacts_with_a_formula_is_named():
    adata = make_log_data(make_grid(time=["t0", "t1"], group=list("AB"), rep=range(3)))
    rc.tl.differential_expression(adata, "~time", covariates=["group", "~time:group"], log_input=True)
    message = rc.get.diagnostics(adata).set_index("code")["message"]["primary_interaction"]
    assert "'~time:group' is an interaction with the primary" in message


def test_the_strain_by_time_test_of_fission_is_the_extra_sum_of_squares():
    adata = read_shared("fission")[:, ::10].copy()
    adata.X = np.log2(adata.X + 0.5)
    adata = adata[:, adata.X.min(axis=0) > 1].copy()
    adata.obs["minute"] = pd.Categorical(adata.obs["minute"])
    adata.obs["arm"] = adata.obs["strain"].astype(str) + adata.obs["minute"].astype(str)
    actual = fit_contrasts(adata, "~strain:minute", covariates=["strain", "minute"], log_input=True)
    assert_same_f_test(adata, actual["~strain:minute (F test)"], ["strain", "minute"], ["arm"])
