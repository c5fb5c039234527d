"""Results under each model variant, where a term may be a confounder or a mediator."""

import numpy as np
import pandas as pd
import pytest
from analysis_cases import get_results_by_gene, make_small_study
from latent_cases import (
    N_GENES,
    compute_fdp,
    count_true_and_false_discoveries,
    draw_confounded_factor,
    draw_sparse_effects,
    make_latent_batch_study,
    make_log_study,
    make_swapped_pair_study,
    make_two_group_study,
    run_analysis,
)
from scipy.stats import false_discovery_control

import rnacov as rc

VARIANT_CODES = {
    "adjustment_removed_discoveries",
    "ambiguous_latent_factors",
    "discoveries_depend_on_mediators",
}


@pytest.mark.parametrize("strategy", ["joint", "fsr_sva"])
def test_the_plain_and_the_strict_columns(strategy):
    adata = make_small_study()
    options = {"covariates": "rin", "robust": True, "n_jobs": 1}
    rc.tl.differential_expression(adata, "dose", key_added="plain", **options)
    rc.tl.analyze(adata, "dose", candidates=["batch", "age"], strategy=strategy, n_replicates=20, **options)
    actual = get_results_by_gene(adata)
    plain = get_results_by_gene(adata, key="plain")
    np.testing.assert_array_equal(actual["log_fc_plain"], plain["log_fc"])
    np.testing.assert_array_equal(actual["adj_p_value_plain"], plain["adj_p_value"])
    max_p_values = np.maximum(actual["p_value"], plain["p_value"]).mask(
        actual["log_fc"] * plain["log_fc"] < 0, 1
    )
    expected = max_p_values.groupby("contrast").transform(false_discovery_control)
    np.testing.assert_allclose(actual["adj_p_value_strict"], expected)


def test_the_log_and_the_summary_count_each_model_variant(caplog):
    adata = run_analysis(make_latent_batch_study(0.3))
    counts = [
        sum(count_true_and_false_discoveries(adata, f"adj_p_value{suffix}"))
        for suffix in ("", "_plain", "_strict")
    ]
    assert len(set(counts)) == 3
    assert f"{counts[0]} genes at adj_p_value <= 0.05; {counts[1]} in the plain model" in caplog.text
    assert f"{counts[2]} by adj_p_value_strict" in caplog.text
    heading = " ".join(text.get_text() for text in rc.pl.summary(adata).texts)
    assert f"(plain {counts[1]}, strict {counts[2]})" in heading


@pytest.mark.parametrize("seed", range(3))
def test_a_swapped_pair_does_not_erase_the_effect(seed):
    adata = run_analysis(make_swapped_pair_study(seed))
    note = rc.get.diagnostics(adata).set_index("code").loc["discoveries_depend_on_mediators"]
    assert (note["severity"], note["contrast"]) == ("info", "True vs False")
    assert "assume='confounded'" in note["message"]
    assert (
        count_true_and_false_discoveries(adata)[0]
        >= count_true_and_false_discoveries(adata, "adj_p_value_plain")[0]
        > 300
    )
    assert "1 latent factor not adjusted for" in " ".join(
        text.get_text() for text in rc.pl.summary(adata).texts
    )


def test_assuming_a_confounder_adjusts_for_it_and_names_the_samples():
    with pytest.warns(rc.RnacovWarning, match=r"removed .* mostly due to 'sv1'.* samples '(0|15)'[.,)]"):
        adata = run_analysis(make_swapped_pair_study(), assume="confounded")
    assert count_true_and_false_discoveries(adata)[0] < 30


@pytest.mark.parametrize("seed", range(3))
def test_a_response_that_varies_in_size_is_not_removed(seed):
    rng = np.random.default_rng(seed)
    effects = draw_sparse_effects(rng, size=6, proportion=0.2)
    deviations = (np.arange(16) >= 8) * rng.uniform(-0.6, 0.6, 16)
    adata = run_analysis(make_two_group_study(np.outer(deviations, effects), effects, rng))
    assert (
        count_true_and_false_discoveries(adata)[0]
        >= count_true_and_false_discoveries(adata, "adj_p_value_plain")[0]
        > 240
    )


@pytest.mark.parametrize("alignment", [0.75, 1.5, 3.5])
def test_strict_p_values_control_fdr_with_a_diagnostic_at_any_confounding(alignment):
    proportions = []
    for seed in range(5):
        adata = run_analysis(make_latent_batch_study(alignment, seed))
        assert VARIANT_CODES & set(rc.get.diagnostics(adata)["code"])
        assert compute_fdp(adata, "adj_p_value_plain") > 0.5
        proportions.append(compute_fdp(adata, "adj_p_value_strict"))
    assert np.mean(proportions) <= 0.06


def test_assuming_randomization_excludes_a_factor_associated_with_the_primary():
    adata = run_analysis(make_latent_batch_study(0.75), assume="randomized")
    assert not VARIANT_CODES & set(rc.get.diagnostics(adata)["code"])
    assert rc.get.covariates(adata) == []
    pd.testing.assert_series_equal(
        *(adata.varm["de"][name] for name in ("log_fc", "log_fc_plain")), check_names=False
    )


def test_borderline_evidence_of_direct_effects_gives_a_warning():
    rng = np.random.default_rng(0)
    batch = np.outer(draw_confounded_factor(40, 1, rng), rng.normal(size=N_GENES))
    adata = make_two_group_study(batch, 3 * (np.arange(N_GENES) < 12), rng)
    with pytest.warns(rc.RnacovWarning, match="True vs False: .* confounders or mediators"):
        run_analysis(adata)


def test_discoveries_without_a_plain_association_are_counted():
    adata = run_analysis(make_latent_batch_study(0.75))
    rc.tl.differential_expression(adata, "treated", log_input=True, key_added="plain")
    final, plain = adata.varm["de"], adata.varm["plain_de"]
    is_unassociated = (plain["p_value"] > 0.05) | (np.sign(plain["log_fc"]) != np.sign(final["log_fc"]))
    expected = (is_unassociated & (final["adj_p_value"] <= 0.05)).sum()
    message = rc.get.diagnostics(adata).set_index("code").loc["adjustment_created_discoveries", "message"]
    assert expected > 0
    assert message.startswith(f"{expected} of the")


def simulate_mediation():
    """Simulate a treatment whose effect on the genes is mediated by `hormone`."""
    rng = np.random.default_rng(0)
    hormone = 3 * (np.arange(20) >= 10) + rng.normal(size=20)
    signal = np.outer(hormone, draw_sparse_effects(rng, size=1.5, proportion=0.3))
    return make_two_group_study(signal, np.zeros(N_GENES), rng, hormone=hormone, age=rng.normal(size=20))


def test_the_warning_names_a_candidate_that_removes_the_effect():
    with pytest.warns(
        rc.RnacovWarning, match=r"removed \d+ of the \d+ discoveries .* mostly due to 'hormone'"
    ):
        adata = run_analysis(simulate_mediation(), candidates=["age", "hormone"])
    assert sum(count_true_and_false_discoveries(adata, "adj_p_value_plain")) > 300


def test_assuming_randomization_excludes_a_mediating_candidate():
    adata = run_analysis(simulate_mediation(), candidates=["age", "hormone"], assume="randomized")
    assert "possible mediator" in rc.get.selection(adata).set_index("covariate").loc["hormone", "reason"]
    assert sum(count_true_and_false_discoveries(adata)) > 300


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"assume": "randomised"}, "Did you mean 'randomized'"),
        ({"assume": "randomized", "n_sv": 2}, "no integer for n_sv"),
        ({"assume": "confounded", "strategy": "sva0"}, "needs method='aligned'"),
    ],
)
def test_an_invalid_assumption_raises(options, message):
    with pytest.raises(rc.InputError, match=message):
        run_analysis(make_swapped_pair_study(), **options)


def test_a_diagnostic_of_many_contrasts_is_one_warning():
    rng = np.random.default_rng(0)
    drug = np.repeat(list("abcdef"), 4)
    hormone = 4 * (drug != "a") + rng.normal(size=24)
    values = np.outer(hormone, draw_sparse_effects(rng, proportion=0.3)) + rng.normal(size=(24, N_GENES))
    adata = make_log_study(values, treated=drug, hormone=hormone)
    with pytest.warns(rc.RnacovWarning) as warnings:
        run_analysis(adata, candidates="hormone", n_replicates=5)
    assert sum("Adjustment removed" in str(warning.message) for warning in warnings) == 1
    contrasts = rc.get.diagnostics(adata).query("code == 'adjustment_removed_discoveries'")["contrast"]
    assert set(contrasts) >= {f"{level} vs a" for level in "bcdef"}
