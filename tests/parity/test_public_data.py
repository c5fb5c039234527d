"""The public functions against R, run on the spot, on four public studies."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from parity_cases import REFERENCE_DIRECTORY, assert_matches_r
from r_oracle import run_r
from shared_data import read_shared
from surrogate_cases import compute_min_canonical_correlation

import rnacov as rc

# The data set, primary, covariates and normalization (ours, then R's).
CASES = {
    "rfi": ("rfi", "Line", ["Block", "RINa", "Mono"], "upper_quartile", "upper_quartile"),
    "rfi_continuous": ("rfi", "RFI", ["Block"], "tmmwsp", "TMMwsp"),
    "zebrafish": ("zebrafish_abamectin", "Treatment", ["Batch"], "tmm", "TMM"),
    "bottomly": ("bottomly", "strain", ["experiment.number"], "rle", "RLE"),
    "pasilla": ("pasilla", "condition", ["type"], "tmm", "TMM"),
}
STUDIES = ["rfi", "zebrafish", "bottomly", "pasilla"]
COLUMNS = ["gene", "log_fc", "se", "stat", "p_value", "df", "adj_p_value"]

# The last column of `obs` is the primary. Its contrasts come back in the order in which rnacov lists them.
SET_UP = f"""
source("{(REFERENCE_DIRECTORY / "voom_limma.R").as_posix()}")
values <- t(values)
design <- model.matrix(~ ., obs)
colnames(design) <- make.names(colnames(design))
own <- colnames(design)[attr(design, "assign") == ncol(obs)]
tests <- c(as.list(own), if (length(own) > 1) list(own))
names(tests) <- seq_along(tests)
group <- if (is.factor(obs[[ncol(obs)]])) obs[[ncol(obs)]]
filter_design <- if (is.null(group)) cbind(1, obs[[ncol(obs)]])
as_result <- function(out) {{
  out$tests <- data.matrix(out$tests[c({", ".join(map(repr, COLUMNS))})])
  out
}}
"""


def load_study(name):
    adata = read_shared(name)
    if name == "bottomly":
        adata.obs["experiment.number"] = "run" + adata.obs["experiment.number"].astype(str)
    return adata


def run_limma(code, adata, primary, covariates, packages=("limma", "edgeR"), **inputs):
    obs = adata.obs[[*covariates, primary]]
    return run_r(SET_UP + code, packages=packages, values=adata.X, obs=obs, **inputs)


def assert_tests_match(adata, expected, tolerance=1e-6):
    contrasts = adata.uns["de"]["tests"]["contrast"]
    for contrast, table in zip(contrasts, np.split(expected["tests"], len(contrasts)), strict=True):
        results = rc.get.results(adata, contrast=contrast)
        assert_matches_r(results, pd.DataFrame(table, columns=COLUMNS), adata.var_names, tolerance)


@pytest.mark.parametrize("case", CASES)
def test_every_step_matches_r(case):
    name, primary, covariates, normalization, in_edger = CASES[case]
    adata = load_study(name)
    code = f"""
    result <- as_result(voom_limma(values, design, tests, group, filter_design = filter_design,
                         "{in_edger}"))
    shown <- seq(1, sum(result$tested), by = 10)
    result$log_cpm <- result$log_cpm[shown, ]
    result$weights <- result$weights[shown, ]
    """
    expected = run_limma(code, adata, primary, covariates)
    rc.tl.differential_expression(adata, primary, covariates=covariates, normalization=normalization)

    tested = np.flatnonzero(expected["tested"])
    np.testing.assert_allclose(adata.obs["lib_size"], expected["lib_size"], rtol=1e-6)
    np.testing.assert_allclose(adata.layers["log_cpm"][:, tested[::10]], expected["log_cpm"].T, rtol=1e-6)
    weights = adata.layers["voom_weights"][:, tested[::10]]
    np.testing.assert_allclose(weights, expected["weights"].T, rtol=1e-6)
    assert_tests_match(adata, expected)

    genes = adata.var_names[tested]
    rc.pp.filter_genes(adata, primary)
    assert list(adata.var_names) == list(genes)


@cache
def run_additional_steps(case):
    """R's answers on part of the genes, from one run, since R is slow to start and to estimate these."""
    name, primary, covariates, *_ = CASES[case]
    adata = load_study(name)
    adata = adata[:, :: adata.n_vars // 1000].copy()
    code = """
    out <- as_result(voom_limma(values, design, tests, group, sample_weights = TRUE, robust = TRUE))
    result <- out[c("tests", "sample_weight")]
    result$df <- voomLmFit(values[rowSums(values) > 0, ], design)$df.residual
    plain <- design[, c("X.Intercept.", own)]
    few <- voom_limma(values[seq(1, nrow(values), by = 3), ], plain, tests, group)
    actual <- duplicateCorrelation(few$log_cpm, plain, block = obs[[1]], weights = few$weights)
    result$correlation <- actual$consensus.correlation
    """
    return adata, run_limma(code, adata, primary, covariates, ["edgeR", "statmod"])


@pytest.fixture(params=STUDIES)
def further(request):
    adata, expected = run_additional_steps(request.param)
    return adata.copy(), *CASES[request.param][1:3], expected


def test_lost_degrees_of_freedom_equal_those_of_voomlmfit(further):
    adata, primary, covariates, expected = further
    rc.tl.differential_expression(
        adata, primary, covariates=covariates, filter_genes=False, normalization="total"
    )
    table = adata.varm[adata.uns["de"]["tests"]["key"][0]]
    np.testing.assert_array_equal(table["residual_df"].dropna(), expected["df"])


def test_robust_moderation_with_sample_weights_matches_r(further):
    adata, primary, covariates, expected = further
    rc.tl.differential_expression(adata, primary, covariates=covariates, sample_weights=True, robust=True)
    np.testing.assert_allclose(adata.obs["sample_weight"], expected["sample_weight"], rtol=1e-3)
    assert_tests_match(adata, expected, 1e-3)


def test_consensus_correlation_matches_r(further):
    adata, primary, covariates, expected = further
    adata = adata[:, ::3].copy()
    rc.tl.differential_expression(adata, primary, block=covariates[0])
    assert adata.uns["de"]["groups"]["correlation"].item() == pytest.approx(
        expected["correlation"], abs=0.005
    )


def test_irw_surrogates_match_sva():
    studies = {case: load_study(CASES[case][0])[:, ::3].copy() for case in STUDIES}
    code = """
    surrogates <- function(case) {
      obs <- get(paste0("obs_", case))
      counts <- t(get(paste0("counts_", case)))
      counts <- counts[filterByExpr(counts, group = obs[[1]]), ]
      log_cpm <- voom(counts, lib.size = colSums(counts) * calcNormFactors(counts))$E
      sva(log_cpm, model.matrix(~ ., obs), model.matrix(~ 1, obs), n.sv = 2)$sv
    }
    result <- sapply(sub("obs_", "", ls(pattern = "^obs_")), surrogates, simplify = FALSE)
    """
    inputs = {f"counts_{case}": adata.X for case, adata in studies.items()}
    inputs |= {f"obs_{case}": adata.obs[[CASES[case][1]]] for case, adata in studies.items()}
    expected = run_r(code, packages=["edgeR", "sva"], **inputs)
    for case, adata in studies.items():
        rc.tl.surrogate_variables(adata, CASES[case][1], method="irw", n_sv=2)
        assert (
            compute_min_canonical_correlation(rc.get.surrogate_variables(adata).to_numpy(), expected[case])
            >= 0.999
        ), case
