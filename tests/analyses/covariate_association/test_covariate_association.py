import numpy as np
import pytest
from component_cases import make_reference_study, read_r_reference
from numpy.testing import assert_allclose
from scipy import stats

import rnacov as rc

TERMS = ["batch", "outcome", "age"]


def run_association(adata, columns=TERMS, **options):
    rc.tl.covariate_association(adata, columns, log_input=True, **options)
    return rc.get.covariate_association(adata)


def test_matches_prcomp_aov_and_drop1():
    adata, components, genes = (
        make_reference_study(),
        read_r_reference("components")[:10],
        read_r_reference("genes"),
    )
    table, proportions = run_association(adata), rc.get.covariate_association(adata, "genes")
    assert_allclose(table["adj_p_value"], stats.false_discovery_control(table["p_value"]))
    for term in TERMS:
        actual = table[table["term"] == term][["variance_share", "r2", "p_value"]]
        assert_allclose(actual, components[["variance_share", f"{term}.r2", f"{term}.p_value"]], rtol=1e-7)
        actual = proportions[proportions["term"] == term][["marginal", "unique", "residual"]]
        # R subtracts one residual sum of squares from another, which leaves an absolute rounding error.
        assert_allclose(
            actual, genes[[f"marginal.{term}", f"unique.{term}", "residual"]], rtol=1e-7, atol=1e-15
        )
    assert_allclose(adata.varm["covariate_association"].filter(regex="unique|shared|residual").sum(axis=1), 1)


def test_stored_surrogates_are_tested_until_they_change():
    adata = make_reference_study()
    rc.tl.surrogate_variables(adata, "outcome", method="irw", n_sv=2, log_input=True)
    row = run_association(adata).set_index(["component", "term"]).loc["sv2", "age"]
    expected = stats.pearsonr(adata.obs["sv2"], adata.obs["age"])
    assert_allclose([row["r2"], row["p_value"]], [expected.statistic**2, expected.pvalue])
    assert set(run_association(adata.copy(), surrogates=[])["source"]) == {"pca"}
    rc.tl.surrogate_variables(adata, "outcome", covariates="batch", method="irw", n_sv=2, log_input=True)
    with pytest.raises(rc.StaleResultError, match="'sv1'"):
        rc.get.covariate_association(adata)
    with pytest.raises(rc.StaleResultError, match=r"surrogates=\[\]"):
        run_association(adata[2:].copy())


def test_surrogates_of_groups_are_not_compared_across_them():
    adata = make_reference_study()
    rc.tl.surrogate_variables(adata, method="irw", n_sv=1, groupby="outcome", log_input=True)
    with pytest.warns(rc.RnacovWarning, match="Pass groupby='outcome'"):
        assert "sv1" not in set(run_association(adata)["component"])
    assert len(run_association(adata, ["batch"], groupby="outcome").query("component == 'sv1'")) == 2


def test_nested_terms_keep_their_marginal_proportion():
    adata = make_reference_study()
    adata.obs["is_c"] = adata.obs["batch"] == "c"
    run_association(adata, ["is_c", "batch"])
    terms = rc.get.covariate_association(adata, "terms")
    assert list(terms["unique_df"]) == [0, 1]
    assert_allclose(terms["chance_share"], [1 / 23, 2 / 23])
    proportions = adata.varm["covariate_association"]
    assert_allclose(proportions["marginal1"], read_r_reference("genes")["marginal.batch"], rtol=1e-7)
    assert_allclose(proportions["unique0"], 0)
    assert_allclose(proportions["shared"], proportions["marginal0"], atol=1e-12)


def test_unusable_columns_get_a_reason():
    adata = make_reference_study()
    adata.obs = adata.obs.assign(lab="one", name=adata.obs_names, rin=[np.nan, *np.linspace(5, 9, 23)])
    with pytest.warns(rc.RnacovWarning, match="excluded"):
        table = run_association(adata, ["lab", "~cr(age, df=3)", "name", "rin"])
    assert set(table["term"]) == {"~cr(age, df=3)"}
    reasons = rc.get.covariate_association(adata, "terms")["reason"]
    assert [reason.split(":")[0] for reason in reasons] == ["", "constant", "identifier", "incomplete"]
    with pytest.raises(rc.DesignError, match="No column can be used"):
        run_association(adata, "lab")


def test_saturating_terms_have_no_unique_proportion():
    adata = make_reference_study()[7:11].copy()
    with pytest.warns(rc.RnacovWarning, match="only marginal proportions"):
        run_association(adata)
    proportions = rc.get.covariate_association(adata, "genes")
    assert len(proportions) == 600
    assert proportions[["unique", "residual"]].isna().all(axis=None)


def test_warns_that_cell_types_of_one_sample_are_not_independent():
    bulk = rc.pp.pseudobulk(rc.datasets.simulated_cells(), "sample", groupby="cell_type")
    with pytest.warns(rc.RnacovWarning, match="Several rows come from one sample"):
        rc.tl.covariate_association(bulk, ["cell_type", "condition"])
    with pytest.raises(rc.InputError, match="not independent replicates"):
        rc.tl.ruv_genes(bulk, "condition")
