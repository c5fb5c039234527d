"""With a covariate that interacts with the primary, the test is of the average effect."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import rnacov as rc

pytestmark = pytest.mark.filterwarnings("ignore::rnacov.RnacovWarning")


def build_study():
    rng = np.random.default_rng(0)
    obs = pd.DataFrame({"treated": np.arange(30) >= 13, "site": rng.permutation(list("abbcc") * 6)})
    obs["age"] = rng.normal(50, 10, 30)
    obs["dose"] = rng.normal(5, 2, 30)
    return ad.AnnData(rng.normal(8, 1, (30, 40)), obs.rename(index=str))


@pytest.mark.parametrize("primary", ["treated", "dose"])
@pytest.mark.parametrize("other", ["site", "age"])
def test_the_estimate_is_that_with_centered_covariates(primary, other):
    adata = build_study()
    rc.tl.differential_expression(adata, primary, covariates=[other, f"~{primary}:{other}"], log_input=True)
    x = adata.obs[[primary]].to_numpy(float)
    z = pd.get_dummies(adata.obs[[other]], drop_first=True).to_numpy(float)
    design = np.column_stack([x, np.ones(30), z, x * (z - z.mean(axis=0))])
    np.testing.assert_allclose(adata.varm["de"]["log_fc"], np.linalg.lstsq(design, adata.X)[0][0])


@pytest.mark.parametrize("primary", ["treated", "~poly(dose, 2)"])
def test_the_names_of_the_covariates_levels_change_no_p_value(primary):
    adata = build_study()
    p_values = []
    for labels in "xyz", "zxy":
        adata.obs["label"] = adata.obs["site"].map(dict(zip("abc", labels, strict=True)))
        covariates = ["label", f"~{primary.removeprefix('~')}:label"]
        rc.tl.differential_expression(adata, primary, covariates=covariates, log_input=True)
        p_values.append(adata.varm["de"]["p_value"].to_numpy())
    np.testing.assert_allclose(*p_values, equal_nan=False)


@pytest.mark.parametrize("site", ["a", "b"])
def test_an_empty_cell_makes_the_average_effect_inestimable(site):
    adata = build_study()
    adata = adata[~(adata.obs["treated"] & (adata.obs["site"] == site))].copy()
    with pytest.raises(rc.DesignError, match="treated:site"):
        rc.tl.differential_expression(adata, "treated", covariates=["site", "~treated:site"], log_input=True)
