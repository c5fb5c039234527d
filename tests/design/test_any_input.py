"""Whatever the design and the matrix, a function gives a valid result or an InputError."""

import warnings

import anndata as ad
import numpy as np
import pandas as pd
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from input_cases import FAST_OPTIONS, assert_unchanged, make_study

import rnacov as rc

SEEDED = settings(
    max_examples=50, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
# Each takes a generator and the numbers behind the primary.
COLUMNS = {
    "slope": lambda rng, x: rng.normal(size=len(x)) * 10.0 ** rng.integers(-12, 12),
    "factor": lambda rng, x: pd.Categorical(rng.integers(0, rng.integers(2, 5), len(x))),
    "pairs": lambda rng, x: pd.Categorical(np.arange(len(x)) // 2),
    "singleton": lambda rng, x: np.arange(len(x)) == rng.integers(len(x)),
    "outlier": lambda rng, x: rng.normal(size=len(x)) + 1e6 * (np.arange(len(x)) == 1),
    "near the primary": lambda rng, x: x + rng.normal(size=len(x)) * 10.0 ** rng.integers(-9, 0),
    "nearly collinear": lambda rng, x: (
        np.sin(np.arange(len(x))) + rng.normal(size=len(x)) * 10.0 ** rng.integers(-9, -1)
    ),
    "constant": lambda rng, x: np.ones(len(x)),
    "incomplete": lambda rng, x: np.where(rng.random(len(x)) < 0.3, np.nan, rng.normal(size=len(x))),
}
# Each takes a generator and counts.
MATRICES = {
    "deep": lambda rng, counts: counts,
    "huge": lambda rng, counts: counts * 10**6,
    "shallow": lambda rng, counts: rng.binomial(counts, 0.02),
    "sparse": lambda rng, counts: counts * (rng.random(counts.shape) < 0.6),
    "uneven": lambda rng, counts: counts * 10 ** rng.integers(0, 4, (len(counts), 1)),
    "repeated samples": lambda rng, counts: counts[np.arange(len(counts)) % 2],
    "repeated genes": lambda rng, counts: counts[:, np.arange(counts.shape[1]) % 3 % counts.shape[1]],
    "mostly constant": lambda rng, counts: np.where(rng.random(counts.shape[1]) < 0.7, 50, counts),
    "one sample repeated": lambda rng, counts: counts[[0] * len(counts)],
}


@st.composite
def draw_study(draw):
    """Draw an AnnData, the shared options and the candidates."""
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    n_obs, n_vars = draw(st.sampled_from([12, 8, 20, 6, 4, 3])), draw(st.sampled_from([60, 10, 5, 3, 2, 1]))
    x = np.arange(n_obs) % draw(st.sampled_from([2, 3, n_obs]))
    obs = pd.DataFrame({"x": x + 0.0 if x.max() > 2 else pd.Categorical(x)}).rename(index=str)
    obs["donor"] = np.arange(n_obs) // 2 if draw(st.booleans()) else rng.integers(0, 4, n_obs)
    obs["type"] = np.arange(n_obs) < 0.7 * n_obs
    kinds = st.sampled_from(["slope", "factor", *COLUMNS])
    names = {"covariates": [], "candidates": []}
    for role, number in (
        ("covariates", st.sampled_from([0, 0, 1, 2])),
        ("candidates", st.sampled_from([3, 1, 0, 14])),
    ):
        for index in range(draw(number)):
            kind = draw(kinds)
            names[role].append(f"{kind} {role[:3]}{index}")
            obs[names[role][-1]] = COLUMNS[kind](rng, x)
    means = np.exp(rng.normal(5, 1.5, n_vars) + rng.normal(0, 0.5, (n_obs, 1)) * rng.normal(size=n_vars))
    counts = MATRICES[draw(st.sampled_from(list(MATRICES)))](
        rng, rng.poisson(means * rng.gamma(9, 1 / 9, means.shape))
    )
    options = {
        "covariates": names["covariates"],
        "normalization": draw(st.sampled_from(["tmm", "tmmwsp", "rle", "upper_quartile", "total"])),
        "filter_genes": draw(st.booleans()),
        "log_input": draw(st.sampled_from([False, False, True])),
        "groupby": draw(st.sampled_from([None, None, None, "type"])),
        "block": draw(st.sampled_from([None, None, "donor"])),
    }
    return (
        ad.AnnData(np.log2(counts + 0.5) if options["log_input"] else counts, obs),
        options,
        names["candidates"],
    )


def call_succeeds(function, adata, *arguments, **options):
    before = adata.copy()
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("ignore", rc.RnacovWarning)
        try:
            function(adata, *arguments, **options)
        except rc.InputError:
            assert_unchanged(adata, before)
            return False
    return True


def assert_valid_tests(adata):
    results, record = rc.get.results(adata), adata.uns["de"]
    for name in "p_value", "adj_p_value", "q_value":
        assert results[name].between(0, 1).all()
    is_t = ~results["contrast"].str.endswith("(F test)")
    assert np.isfinite(results[["stat", "ave_expr"]]).all(axis=None)
    assert np.isfinite(results.loc[is_t, ["log_fc", "se"]]).all(axis=None)
    # get.results omits NaN p-values, so count that no tested gene has one.
    assert (
        len(results)
        == record["tests"].query("status == 'ok'").merge(record["groups"], on="group")["n_genes"].sum()
    )
    if "voom_weights" in adata.layers and "groupby" not in record["params"]:
        assert np.all(np.isfinite(adata.layers["voom_weights"]) & (adata.layers["voom_weights"] > 0))


@SEEDED
@given(draw_study(), st.booleans(), st.booleans(), st.sampled_from([0, 0.5]))
def test_differential_expression(case, robust, sample_weights, min_log_fc):
    adata, options, _ = case
    options |= {"robust": robust, "sample_weights": sample_weights, "min_log_fc": min_log_fc}
    if call_succeeds(rc.tl.differential_expression, adata, "x", **options, n_jobs=1):
        assert_valid_tests(adata)


@SEEDED
@given(
    draw_study(),
    st.sampled_from(["aligned", "irw", "two_step", "supervised", "ruv4"]),
    st.sampled_from([None, "leek", "permutation", "spectral", 0, 1, 3]),
    st.sampled_from(["x", None]),
)
def test_surrogate_variables(case, method, n_sv, primary):
    adata, options, _ = case
    controls = adata.var_names[::2] if method in ("supervised", "ruv4") else None
    options |= {"method": method, "n_sv": n_sv, "controls": controls}
    if (
        call_succeeds(rc.tl.surrogate_variables, adata, primary, **options, n_jobs=1)
        and not options["groupby"]
    ):
        surrogates = rc.get.surrogate_variables(adata)
        np.testing.assert_allclose((surrogates**2).sum(skipna=False).to_numpy(float), 1)
        assert surrogates.shape[1] == n_sv or not isinstance(n_sv, int)
        assert adata.varm["sva"]["weight"].count() == adata.uns["sva"]["groups"]["n_genes"].item()


@SEEDED
@given(
    draw_study(),
    st.sampled_from(["joint", "fsr_sva", "svaall_fsr", "sva0", "fsr"]),
    st.sampled_from(["orthogonal_noise", "noise", "orthogonal_permutation", "permutation"]),
)
def test_analyze(case, strategy, pseudo_variables):
    adata, options, candidates = case
    options |= {"candidates": candidates, "strategy": strategy, "pseudo_variables": pseudo_variables}
    if call_succeeds(rc.tl.analyze, adata, "x", **options, **FAST_OPTIONS):
        assert_valid_tests(adata)
        selection = rc.get.selection(adata)
        assert set(selection["covariate"]) >= set(candidates)
        assert np.isfinite(selection.loc[selection["reason"] == "", ["relevance", "frequency"]]).all(
            axis=None
        )


@SEEDED
@given(draw_study())
def test_the_other_functions(case):
    adata, options, candidates = case
    covariates, block = options.pop("covariates"), options.pop("block")
    options["n_jobs"] = 1
    adata.obsm["markers"] = np.random.default_rng(0).binomial(2, 0.3, (adata.n_obs, 3))
    if call_succeeds(rc.pp.remove_effects, adata, "x", covariates=covariates, **options):
        assert options["groupby"] or np.isfinite(adata.layers["adjusted"]).all()
    if call_succeeds(rc.tl.batch_genes, adata, "donor", outcome="x", **options):
        assert np.isfinite(rc.get.batch_genes(adata)["batch_score"]).all()
    if call_succeeds(rc.tl.covariate_association, adata, ["x", *candidates], **options):
        assert rc.get.covariate_association(adata)["p_value"].between(0, 1).all()
    options |= {"covariates": covariates, "block": block}
    if call_succeeds(rc.tl.ruv_genes, adata, "x", **options):
        assert np.isfinite(rc.get.ruv_genes(adata)["score"]).all()
    if call_succeeds(rc.tl.association_scan, adata, "markers", p_threshold=0.5, **options):
        assert rc.get.association_scan(adata, "genes")["adj_p_value"].between(0, 1).all()


def test_proportions_of_variance_with_a_constant_gene():
    adata = make_study()
    adata.X, adata.obs["depth"] = adata.X.astype(float), 1e6 - 1
    adata.X[:, 0] = 63.5  # A log-CPM of exactly 6.
    assert call_succeeds(rc.tl.covariate_association, adata, "rin", normalization="depth", n_jobs=1)
    assert rc.get.covariate_association(adata, "genes")["marginal"].between(0, 1).all()


def test_one_gene_alone_has_degrees_of_freedom():
    obs = pd.DataFrame({"x": list("abca")}).rename(index=str)
    adata = ad.AnnData(np.array([[65, 0], [48, 58], [58, 0], [55, 0]]), obs)
    if call_succeeds(rc.tl.differential_expression, adata, "x", filter_genes=False, n_jobs=1):
        assert_valid_tests(adata)
