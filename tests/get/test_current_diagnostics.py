"""`get.diagnostics` lists only what still describes the stored analysis."""

import pytest
from input_cases import FAST_OPTIONS, make_study

import rnacov as rc


def list_results(adata, **options):
    return set(rc.get.diagnostics(adata, **options)["result"])


@pytest.mark.parametrize("key", [None, "a"])
def test_a_rerun_removes_the_diagnostics_of_steps_that_it_does_not_use(key):
    adata = make_study()
    rc.tl.analyze(adata, "condition", candidates=["rin"], n_sv=1, key_added=key, **FAST_OPTIONS)
    rc.tl.gene_sets(adata, {"first": adata.var_names[:30]}, key=key)
    prefix = f"{key}_" if key else ""
    steps = {prefix + name for name in ("covariates", "sva", "gene_sets")}
    assert steps <= list_results(adata, key=key)
    rc.tl.differential_expression(adata, "condition", covariates=["rin"], key_added=key)
    assert not (steps - {f"{prefix}covariates"}) & list_results(adata, key=key)


def test_surrogates_are_listed_if_the_tests_use_them_or_precede_them():
    adata = make_study()
    rc.tl.differential_expression(adata, "condition")
    rc.tl.surrogate_variables(adata, "condition", n_sv=1)
    assert "sva" in list_results(adata)
    rc.tl.differential_expression(adata, "condition", covariates=["sv1"])
    assert "sva" in list_results(adata)


def test_sample_checks_are_omitted_after_a_label_is_corrected():
    adata = make_study()
    rc.tl.sample_qc(adata, "condition")
    assert list_results(adata) == {"sample_qc"}
    adata.obs["condition"] = adata.obs["condition"].to_numpy()[[-1, *range(1, adata.n_obs - 1), 0]]
    rc.tl.differential_expression(adata, "condition")
    assert "sample_qc" not in list_results(adata)
