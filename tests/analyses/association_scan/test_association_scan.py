import tracemalloc

import numpy as np
import pandas as pd
import pytest
from component_cases import make_eqtl_study
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import rnacov as rc


@pytest.fixture(autouse=True)
def use_small_tiles(monkeypatch, request):
    """Make small inputs span several tiles."""
    if "memory" not in request.node.name:
        monkeypatch.setattr("rnacov._analyses.association_scan.scanner.TILE_GENES", 7)
        monkeypatch.setattr("rnacov._analyses.association_scan.step.TILE_MARKERS", 6)


def run_scan(adata, **options):
    rc.tl.association_scan(adata, "snps", **{"covariates": ["age"], "log_input": True, **options})
    return rc.get.association_scan(adata)


def fit_each_marker(adata):
    parts, df = [], adata.n_obs - 3
    for name, genotype in adata.obsm["snps"].items():
        design = np.column_stack([genotype, np.ones(adata.n_obs), adata.obs["age"]])
        coefficients, squares, *_ = np.linalg.lstsq(design, adata.X)
        t = coefficients[0] / np.sqrt(squares / df * np.linalg.inv(design.T @ design)[0, 0])
        columns = {"slope": coefficients[0], "stat": t, "p_value": 2 * stats.t.sf(np.abs(t), df)}
        parts.append(pd.DataFrame({"variable": adata.var_names, "marker": name, **columns}))
    return pd.concat(parts).sort_values("p_value", ignore_index=True)


def assert_same_rows(actual, expected):
    pd.testing.assert_frame_equal(
        actual[expected.columns].reset_index(drop=True),
        expected.reset_index(drop=True),
        check_dtype=False,
        rtol=1e-7,
        atol=0,
    )


def select_best_markers(pairs):
    best = pairs.assign(n_tests=pairs.groupby("variable")["marker"].transform("size")).drop_duplicates(
        "variable"
    )
    return best.assign(
        adj_p_value=stats.false_discovery_control(np.minimum(best["p_value"] * best["n_tests"], 1))
    )


@pytest.mark.parametrize("max_samples", [0, 1000], ids=["by_sample", "in_residual_space"])
def test_matches_one_regression_for_each_pair(monkeypatch, max_samples):
    monkeypatch.setattr("rnacov._analyses.association_scan.scanner._MAX_REDUCED_BASIS_SAMPLES", max_samples)
    adata, _ = make_eqtl_study()
    expected = fit_each_marker(adata)
    adjusted = stats.false_discovery_control(expected["p_value"])
    assert_same_rows(run_scan(adata, p_threshold=1), expected.assign(adj_p_value=adjusted))
    pairs, significant = run_scan(adata, p_threshold=0.05), expected.query("p_value <= 0.05")
    assert_same_rows(pairs, significant)
    assert_array_equal(pairs["adj_p_value"] <= 0.05, adjusted[: len(pairs)] <= 0.05)
    assert_same_rows(rc.get.association_scan(adata, "genes"), select_best_markers(expected))
    markers = rc.get.association_scan(adata, "markers").set_index("marker")
    for name, rows in ("n_pairs", significant), ("n_best", significant.drop_duplicates("variable")):
        assert markers[name][markers[name] > 0].to_dict() == rows["marker"].value_counts().to_dict()


@pytest.mark.parametrize("window", [0, 60, np.inf])
def test_cis_window(window):
    adata, positions = make_eqtl_study()
    positions.iloc[0] = adata.var["chr"].iloc[0], adata.var["start"].iloc[0]
    adata.var["chr"] = adata.var["chr"].where(adata.var_names != "g7")
    positions["pos"] = positions["pos"].where(positions.index != "m9")
    expected = fit_each_marker(adata)
    gene, marker = (
        adata.var.loc[expected["variable"]].reset_index(),
        positions.loc[expected["marker"]].reset_index(),
    )
    span = gene[["start", "end"]]
    is_cis = (gene["chr"] == marker["chr"]) & marker["pos"].between(
        span.min(axis=1) - window, span.max(axis=1) + window
    )
    options = {
        "gene_positions": ["chr", "start", "end"],
        "marker_positions": positions[::-1],
        "cis_window": window,
    }

    pairs = run_scan(adata, p_threshold=1, **options)
    assert_same_rows(pairs, expected.assign(cis=is_cis, marker_position=marker["pos"]))
    assert_allclose(pairs["gene_position"], span.mean(axis=1).where(gene["chr"].notna()))
    genes = rc.get.association_scan(adata, "genes").set_index("variable").filter(like="cis_")
    genes = genes.rename(columns=lambda name: name[4:]).dropna().sort_values("p_value").reset_index()
    assert_same_rows(genes, select_best_markers(expected[is_cis]))

    adjusted = stats.false_discovery_control(expected["p_value"][is_cis])
    assert_same_rows(
        run_scan(adata, p_threshold=1, cis_only=True, **options),
        expected[is_cis].assign(adj_p_value=adjusted),
    )
    assert_same_rows(rc.get.association_scan(adata, "genes"), select_best_markers(expected[is_cis]))


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_strongest_pairs_are_kept_beyond_max_pairs(n_jobs):
    adata, _ = make_eqtl_study()
    with pytest.warns(rc.RnacovWarning, match="750 pairs are under the threshold, and only the strongest 12"):
        pairs = run_scan(adata, p_threshold=1, max_pairs=12, n_jobs=n_jobs)
    assert_same_rows(pairs, fit_each_marker(adata)[:12])
    assert (rc.get.association_scan(adata, "markers")["n_pairs"] == 30).all()


def test_no_pair_under_the_threshold():
    adata, _ = make_eqtl_study()
    assert run_scan(adata, p_threshold=1e-300).empty
    assert len(rc.get.association_scan(adata, "genes")) == 30


def test_the_first_of_equal_markers_is_the_best():
    adata, _ = make_eqtl_study()
    snps = adata.obsm["snps"]
    snps["m5"], snps["m20"] = snps["m0"] * 0.3, 2 - snps["m0"]
    run_scan(adata)
    assert adata.varm["association_scan"].loc["g0", "marker"] == "m0"


def test_constant_and_aliased_markers_and_fitted_genes_are_not_tested():
    adata, _ = make_eqtl_study()
    adata.obsm["snps"] = adata.obsm["snps"].assign(m6=0.1, m7=2 * (adata.obs["site"] == "y"), m8=np.nan)
    adata.X[:, 9] = 3 * adata.obs["age"]
    with pytest.warns(rc.RnacovWarning, match="markers 'm7' are aliased"):
        pairs = run_scan(adata, covariates=["age", "site"], p_threshold=1, missing="mean")
    status = rc.get.association_scan(adata, "markers")["status"]
    assert list(status[5:9]) == ["tested", "constant", "aliased", "constant"]
    assert len(pairs) == 29 * 22
    assert np.isnan(adata.varm["association_scan"].loc["g9", "p_value"])


def test_missing_genotypes_raise_or_are_imputed():
    adata, _ = make_eqtl_study()
    incomplete = adata.obsm["snps"].astype("Int64")
    incomplete.iloc[:4, 2] = pd.NA
    adata.obsm["snps"] = incomplete
    with pytest.raises(rc.InputError, match="missing genotypes at 'm2'"):
        run_scan(adata)
    pairs = run_scan(adata, missing="mean", p_threshold=1)
    assert rc.get.association_scan(adata, "markers")["n_missing"][2] == 4
    adata.obsm["snps"] = incomplete.astype("Float64").fillna(incomplete.mean()).astype(float)
    assert_same_rows(pairs, fit_each_marker(adata))


@pytest.mark.parametrize("store", [np.asarray, np.int8, sparse.csr_matrix])
def test_array_markers_are_named_by_index(store):
    adata, _ = make_eqtl_study()
    expected = fit_each_marker(adata).query("p_value <= 1e-5")
    genotypes = adata.obsm["snps"].to_numpy(float)
    adata.obsm["snps"] = store(genotypes.copy())
    assert_same_rows(run_scan(adata), expected.assign(marker=expected["marker"].str[1:]))
    assert_array_equal(sparse.csr_matrix(adata.obsm["snps"]).toarray(), genotypes)


def test_block_keeps_the_error_rate_with_repeated_measures():
    donors, _ = make_eqtl_study(n_genes=205, n_markers=50)
    rows = np.repeat(np.arange(40), 3)
    noise = np.random.default_rng(1).normal(0, 0.7, (120, 200))
    adata = make_eqtl_study(120, 200, 50)[0]
    adata.X, adata.obs["donor"], adata.obs["age"] = (
        donors.X[rows, 5:] + noise,
        rows,
        donors.obs["age"].to_numpy()[rows],
    )
    adata.obsm["snps"] = donors.obsm["snps"].to_numpy()[rows]
    assert len(run_scan(adata, p_threshold=0.05)) / 10_000 > 0.15
    assert len(run_scan(adata, p_threshold=0.05, block="donor")) / 10_000 == pytest.approx(0.05, abs=0.01)


def test_memory_does_not_grow_with_the_number_of_pairs():
    adata, _ = make_eqtl_study(20, 3000, 8000)
    tracemalloc.start()
    with pytest.warns(rc.RnacovWarning, match="only the strongest"):
        run_scan(adata, p_threshold=0.1, max_pairs=1000, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 8000 * 8 / 6


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda snps: snps.assign(m3="AG"), "non-numeric markers: 'm3'"),
        (lambda snps: snps.assign(m3=np.inf), "infinite at 'm3'"),
        (lambda snps: snps.replace(1, -9), "usually means missing"),
        (lambda snps: snps.rename(columns={"m3": "m2"}), "repeats the markers 'm2'"),
        (lambda snps: snps * 0, "No marker can be tested"),
    ],
)
def test_rejects_invalid_markers(corrupt, message):
    adata, _ = make_eqtl_study()
    adata.obsm["snps"] = corrupt(adata.obsm["snps"])
    with pytest.raises(rc.InputError, match=message):
        run_scan(adata)
    assert not adata.uns


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda positions: None, "needs both"),
        (lambda positions: positions[1:], "no row for 'm0'"),
        (lambda positions: positions.assign(chr="chr1"), "No chromosome has both"),
        (lambda positions: positions.assign(pos="1kb"), "non-negative numbers"),
        (lambda positions: positions.assign(other=1), "two columns"),
    ],
)
def test_rejects_invalid_positions(corrupt, message):
    adata, positions = make_eqtl_study()
    with pytest.raises(rc.InputError, match=message):
        run_scan(adata, gene_positions=["chr", "start"], marker_positions=corrupt(positions))


def test_rejects_too_few_samples():
    with pytest.raises(rc.DesignError, match="Too few samples: 3"):
        run_scan(make_eqtl_study(3)[0])


def test_markers_closer_than_single_precision_are_distinguished():
    rng = np.random.default_rng(5)
    adata = make_eqtl_study()[0]
    base = rng.normal(size=(adata.n_obs, 1))
    nearly_equal = base + 1e-8 * rng.normal(size=(adata.n_obs, 6))
    adata.obsm["snps"] = pd.DataFrame(nearly_equal, adata.obs_names, list("abcdef"))
    expected = fit_each_marker(adata)
    # The threshold falls between two markers of one gene.
    rc.tl.association_scan(
        adata, "snps", covariates=["age"], log_input=True, p_threshold=expected["p_value"][20:22].mean()
    )
    assert adata.uns["association_scan"]["groups"]["n_pairs"].item() == 21
    best = select_best_markers(expected).set_index("variable")["marker"][adata.var_names]
    assert list(adata.varm["association_scan"]["marker"]) == list(best)
