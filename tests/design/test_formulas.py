"""Formula terms mean what the caller expects, or raise an error."""

import numpy as np
import pytest
from input_cases import make_study, run_plain_test

import rnacov as rc


@pytest.mark.parametrize("term", ["~age**2", "~age^2", "~I(rin**2) + age ** 3"])
def test_a_power_that_does_nothing_raises(term):
    with pytest.raises(rc.InputError, match=r"does nothing.*I\(age\*\*2\)"):
        run_plain_test(make_study(), covariates=term)


@pytest.mark.parametrize(("term", "df"), [("~I(age**2)", 1), ("~I(age**0.5)", 1), ("~(age + rin)**2", 3)])
def test_other_powers_are_kept(term, df):
    adata = make_study()
    run_plain_test(adata, covariates=term)
    assert list(adata.uns["de"]["terms"]["df"]) == [1, df]


def test_a_natural_spline_by_group_is_the_test_of_its_products():
    from formulaic import model_matrix

    adata = make_study()
    basis = np.asarray(model_matrix("0 + cr(age, df=3)", adata.obs))
    is_first = (adata.obs["condition"] == adata.obs["condition"].iloc[0]).to_numpy()
    adata.obs[["first", "second"]] = basis[:, 1:] * is_first[:, None]
    main_effects = ["condition", "~cr(age, df=3)"]
    actual = run_plain_test(adata, "~condition:cr(age, df=3)", covariates=main_effects)
    manual = run_plain_test(adata, "~first + second", covariates=main_effects)
    manual = manual[manual["contrast"].str.endswith("(F test)")]
    assert len(actual) == len(manual) > 100
    np.testing.assert_allclose(np.sort(actual["stat"]), np.sort(manual["stat"]), rtol=1e-6)


def test_a_random_intercept_points_to_block():
    with pytest.raises(rc.InputError, match=r"^[^\x1b]*block=\.$"):
        run_plain_test(make_study(), covariates="~(1|batch)")


@pytest.mark.parametrize(
    ("primary", "covariates", "needed"),
    [
        ("~condition:rin", ["rin"], "'condition'"),
        ("~condition:sex:rin", ["condition", "sex", "rin", "~condition:sex", "~rin:sex"], "'~condition:rin'"),
    ],
)
def test_an_interaction_needs_the_terms_that_it_is_built_on(primary, covariates, needed):
    with pytest.raises(rc.InputError, match=f"Add {needed} to covariates"):
        rc.tl.differential_expression(make_study(), primary, covariates=covariates)


@pytest.mark.filterwarnings("error::rnacov.RnacovWarning")
def test_an_interaction_states_its_direction_and_its_main_effects_cost_nothing():
    adata = make_study()
    rc.tl.differential_expression(adata, "~condition:rin", covariates=["condition", "rin"])
    assert list(adata.uns["de"]["tests"]["contrast"]) == ["condition[treated vs control]:rin"]
    assert adata.uns["de"]["groups"]["variance_inflation"].item() == pytest.approx(1)


def test_an_interaction_among_the_covariates_is_reported():
    adata = make_study()
    rc.tl.differential_expression(adata, "condition", covariates=["sex", "~condition:sex"])
    message = rc.get.diagnostics(adata).set_index("code")["message"]["primary_interaction"]
    assert "'~condition:sex' is an interaction with the primary" in message
