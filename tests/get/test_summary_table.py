"""`get.summary`, against counts from `get.results`."""

import numpy as np
import pytest
from latent_cases import make_latent_batch_study, make_log_study, run_analysis

import rnacov as rc

pytestmark = pytest.mark.filterwarnings("ignore::rnacov.RnacovWarning")


def test_the_counts_and_the_model_of_a_strategy():
    adata = make_latent_batch_study(0.75)
    adata.obs["age"] = np.arange(20.0) % 7
    run_analysis(adata, covariates="age")
    results = rc.get.results(adata)
    discoveries = results.query("adj_p_value <= 0.05")
    warnings = rc.get.diagnostics(adata).query("severity == 'warning'")["code"]
    assert "adjustment_removed_discoveries" in set(warnings)
    assert rc.get.summary(adata).to_dict("records") == [
        {
            "contrast": "True vs False",
            "status": "ok",
            "n_tested": 2000,
            "n_discoveries": len(discoveries),
            "n_up": len(discoveries.query("log_fc > 0")),
            "n_down": len(discoveries.query("log_fc < 0")),
            "n_plain": len(results.query("adj_p_value_plain <= 0.05")),
            "n_shared": len(discoveries.query("adj_p_value_plain <= 0.05")),
            "n_strict": len(results.query("adj_p_value_strict <= 0.05")),
            "covariates": "age",
            "n_sv": 1,
            "warnings": ", ".join(warnings),
        }
    ]


def test_groups_with_an_f_test_and_a_skipped_contrast():
    values = np.random.default_rng(0).normal(size=(20, 100))
    adata = make_log_study(values, dose=list("aaaabbbbccccaaaabbbb"), tissue=["liver"] * 12 + ["lung"] * 8)
    rc.tl.differential_expression(adata, "dose", groupby="tissue", log_input=True, key_added="plain")
    table = rc.get.summary(adata, key="plain").set_index(["group", "contrast"])
    assert table.loc[("lung", "c vs a"), "status"] == "skipped"
    assert table["n_discoveries"].isna().tolist() == (table["status"] == "skipped").tolist()
    assert table.loc["liver", "n_up"].isna().sum() == 1
    assert table["n_plain"].isna().all()
    assert set(rc.get.summary(adata, key="plain", group="lung")["group"]) == {"lung"}
