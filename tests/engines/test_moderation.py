import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from r_oracle import run_r
from statistics_cases import build_real_design, load_real_counts, read_reference

from rnacov._engines.moderation import moderate_variances

GENES = read_reference("genes")
WIDE = GENES["wide"].to_numpy()


@pytest.mark.parametrize(
    "case",
    ["wide_plain", "narrow_plain", "variance_plain", "wide_robust", "spiked_robust", "variance_robust"],
)
def test_matches_recorded_limma(case):
    column, estimator = case.split("_")
    df = GENES["df"].to_numpy(float) if column == "variance" else 8.0
    result = moderate_variances(GENES[column].to_numpy(), df, robust=estimator == "robust")
    expected, tolerance = read_reference("moderated"), 1e-5 if estimator == "robust" else 1e-8
    assert_allclose(result.variances, expected[f"{case}.variance"], rtol=tolerance)
    assert_allclose(result.df, expected[f"{case}.df"], rtol=tolerance)


@pytest.mark.parametrize(
    ("name", "formula"), [("rfi", "Line + Block + RINa"), ("bottomly", "strain + C(`experiment.number`)")]
)
def test_matches_limma_on_real_variances(name, formula):
    code = """
    fit <- voomLmFit(y, design)
    result <- lapply(c(plain = FALSE, robust = TRUE), function(robust)
      with(eBayes(fit, robust = robust), rbind(s2.post, df.total)))
    result$fit <- rbind(fit$sigma^2, fit$df.residual)"""
    expected = run_r(code, y=load_real_counts(name)[:, ::3].T, design=build_real_design(name, formula))
    for estimator, tolerance in [("plain", 1e-8), ("robust", 1e-5)]:
        result = moderate_variances(*expected["fit"], robust=estimator == "robust")
        assert_allclose(result.variances, expected[estimator][0], rtol=tolerance)
        assert_allclose(result.df, expected[estimator][1], rtol=tolerance)


def test_matches_limma_with_few_genes_zeros_and_extreme_outliers():
    rng = np.random.default_rng(0)
    cases = {
        "one": WIDE[:1],
        "two": WIDE[3:5],
        "nine": WIDE[:9],
        "zeros": np.append(WIDE, [0, 0]),
        "mostly_zeros": np.append(WIDE[:3], np.zeros(9)),
        "extreme": np.append(rng.f(100, 300, 500), 1e5),
    }
    code = f"""result <- list()
    for (name in c({", ".join(map(repr, cases))})) result[[name]] <- squeezeVar(get(name), 100)$var.post
    result$robust <- squeezeVar(extreme, 100, robust = TRUE)$df.prior"""
    expected = run_r(code, **cases)
    for name, variances in cases.items():
        assert_allclose(
            moderate_variances(variances, 100.0).variances, expected[name], rtol=1e-8, err_msg=name
        )
    assert_allclose(
        moderate_variances(cases["extreme"], 100.0, robust=True).prior_df, expected["robust"], rtol=1e-3
    )


def test_recovers_a_known_prior_and_robustly_so_despite_outliers():
    variances = 0.3 * np.random.default_rng(0).f(10, 8, 50_000)
    result = moderate_variances(variances, 10.0)
    assert (result.prior_variance, result.prior_df) == pytest.approx((0.3, 8), rel=0.05)
    variances[:250] *= 1000
    assert moderate_variances(variances, 10.0).prior_df < 5
    robust = moderate_variances(variances, 10.0, robust=True)
    assert (robust.prior_variance, np.median(robust.prior_df)) == pytest.approx((0.3, 8), rel=0.1)
    assert np.median(robust.prior_df[:250]) < 1


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("column", ["wide", "narrow", "variance"])
def test_single_precision_stays_single(column, robust):
    variances, df = GENES[column].to_numpy(), GENES["df"].to_numpy(float) if column == "variance" else 8.0
    single = moderate_variances(variances.astype(np.float32), df, robust=robust)
    assert single.variances.dtype == np.float32
    assert_allclose(single.variances, moderate_variances(variances, df, robust=robust).variances, rtol=1e-4)


def test_shared_df_is_a_float_capped_at_the_pooled_df():
    result = moderate_variances(np.ones(5), np.full(5, 4))
    assert isinstance(result.df, float)
    assert (result.df, result.prior_df) == (20, np.inf)


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("n_genes", [1, 2, 50])
def test_zero_variances_become_positive(n_genes, robust):
    result = moderate_variances(np.zeros(n_genes), 4.0, robust=robust)
    assert (result.variances > 0).all()
    assert 4 <= result.df <= 4 * n_genes


def test_genes_without_df_get_the_prior_and_do_not_affect_it():
    df = np.append(np.full(WIDE.size, 8.0), 0)
    result, without = moderate_variances(np.append(WIDE, np.nan), df), moderate_variances(WIDE, 8.0)
    assert_allclose(result.variances, np.append(without.variances, without.prior_variance))
    assert result.df[-1] == pytest.approx(without.prior_df)


def test_variances_are_nan_without_any_df():
    result = moderate_variances(np.full(3, np.nan), np.zeros(3))
    assert_array_equal(result.variances, np.nan)
    assert result.df == 0
