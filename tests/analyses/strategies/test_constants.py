"""Each constant of the default strategy has a check that passes with it and fails without it."""

import numpy as np
import pytest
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

import rnacov as rc

pytestmark = pytest.mark.filterwarnings("ignore::rnacov.RnacovWarning")
SURROGATES = "rnacov._analyses.surrogates"


def count_factors(values, **options):
    adata = make_log_study(values, treated=np.arange(len(values)) % 2 == 0)
    return len(rc.get.covariates(run_analysis(adata, assume="confounded", **options)))


def simulate_factors(n_samples, loading_sds, rng):
    loadings = rng.normal(size=(len(loading_sds), N_GENES)) * np.array(loading_sds)[:, None]
    return rng.normal(size=(n_samples, len(loading_sds))) @ loadings + rng.normal(size=(n_samples, N_GENES))


def check_noisy_samples_are_not_factors(rng):
    return count_factors(rng.normal(size=(20, N_GENES)) * np.linspace(1, 1.3, 20)[:, None]) == 0


def check_factor_count_is_capped(rng):
    return count_factors(simulate_factors(100, [1] * 40, rng)) == 30


def check_half_of_spectrum_is_noise(rng):
    return count_factors(simulate_factors(22, 20 * 0.75 ** np.arange(20), rng)) == 10


def check_three_residual_df_remain(rng):
    return count_factors(simulate_factors(6, [4, 3], rng)) == 1


def check_swapped_pair_retains_effect(rng):
    return count_true_and_false_discoveries(run_analysis(make_swapped_pair_study()))[0] > 300


def check_weak_mediator_is_excluded(rng):
    mediator = np.outer(draw_confounded_factor(40, 0.45, rng), rng.normal(size=N_GENES))
    effects = 2 * (np.arange(N_GENES) < 2)
    return rc.get.covariates(run_analysis(make_two_group_study(mediator, effects, rng))) == []


def check_weak_factor_beside_mediator_is_retained(rng):
    adata = make_swapped_pair_study()
    adata.X += np.outer(draw_confounded_factor(16, 0, rng), rng.normal(size=N_GENES))
    return run_analysis(adata).uns["sva"]["factors"]["weight"].max() < 0.5


def check_strong_confounder_is_adjusted_for(rng):
    return compute_fdp(run_analysis(make_latent_batch_study(1.0))) < 0.1


def check_undeclared_repeats_match_plain_fdp(rng):
    donors = rng.normal(0, 1.5, (8, N_GENES)).repeat(2, axis=0)
    gene_sds = np.sqrt(8 / rng.chisquare(8, N_GENES))
    adata = make_two_group_study(donors, draw_sparse_effects(rng, size=6), rng)
    adata.X *= gene_sds
    return compute_fdp(run_analysis(adata)) <= compute_fdp(adata, "adj_p_value_plain") + 0.02


def check_sparse_confounder_is_selected(rng):
    is_male = np.isin(np.arange(20), [0, 1, *range(12, 20)])
    signal = np.outer(is_male, 10 * (np.arange(N_GENES) < 3))
    adata = make_two_group_study(signal, np.zeros(N_GENES), rng, is_male=is_male, age=rng.normal(size=20))
    return rc.get.covariates(run_analysis(adata, candidates=["is_male", "age"])) == ["is_male"]


def check_nearly_saturated_block_raises(rng):
    donors = np.repeat(np.arange(6), 4)
    traits = np.eye(6)[donors][:, [0, 1, 3, 4]] + rng.normal(0, 0.01, (24, 4))
    covariates = dict(zip("abcd", traits.T, strict=True))
    values = rng.normal(size=(6, N_GENES))[donors] + rng.normal(size=(24, N_GENES))
    adata = make_log_study(values, treated=donors > 2, donor=[f"d{donor}" for donor in donors], **covariates)
    try:
        run_analysis(adata, block="donor", covariates=list(covariates), n_sv=0)
    except rc.DesignError as error:
        return "Too few blocks" in str(error)
    return False


# Each constant, the value that disables it, and its check.
CONSTANTS = [
    (f"{SURROGATES}.factors.FACTOR_MARGIN", 1, check_noisy_samples_are_not_factors),
    (f"{SURROGATES}.factors.MAX_FACTORS", 1000, check_factor_count_is_capped),
    (f"{SURROGATES}.factors.MIN_NOISE_PROPORTION", 0, check_half_of_spectrum_is_noise),
    (f"{SURROGATES}.count.RESERVED_DF", 0, check_three_residual_df_remain),
    (f"{SURROGATES}.factor_weights.DIRECT_P_VALUE", 1, check_swapped_pair_retains_effect),
    (f"{SURROGATES}.factor_weights.DIRECT_MIDPOINT", 1, check_strong_confounder_is_adjusted_for),
    (f"{SURROGATES}.factor_weights.DIRECT_EXPONENT", 1, check_weak_mediator_is_excluded),
    (
        f"{SURROGATES}.factor_weights.VARIANCE_RATIO",
        0,
        check_weak_factor_beside_mediator_is_retained,
    ),
    (f"{SURROGATES}.factor_weights.SPECIFICITY_EXPONENT", np.inf, check_undeclared_repeats_match_plain_fdp),
    (f"{SURROGATES}.factor_weights.WEIGHT_MARGIN", 0, check_weak_mediator_is_excluded),
    ("rnacov._design.candidates.ASSOCIATION_P_VALUE", 0, check_sparse_confounder_is_selected),
    ("rnacov._engines.blocks.replication.MIN_DF", 0, check_nearly_saturated_block_raises),
]


@pytest.mark.parametrize(
    ("name", "disabled_value", "check"), CONSTANTS, ids=[name.split(".")[-1] for name, *_ in CONSTANTS]
)
def test_the_check_fails_without_the_constant(name, disabled_value, check, monkeypatch):
    assert check(np.random.default_rng(0))
    monkeypatch.setattr(name, disabled_value)
    assert not check(np.random.default_rng(0))
