"""Transformed values are rejected, and counts of every provenance are accepted."""

import anndata as ad
import numpy as np
import pytest
from input_cases import make_study, run_plain_test
from scipy import sparse
from shared_data import read_shared

import rnacov as rc


def scale_per_million(values):
    return values / values.sum(axis=1, keepdims=True) * 1e6


def draw_lengths_kb(counts, rng):
    return rng.lognormal(0.8, 0.7, counts.shape[1]) * rng.lognormal(0, 0.05, counts.shape)


def add_ambiguous_reads(counts, rng, fraction=0.4):
    """Add a fraction of a few ambiguous reads to some genes, as a quantifier does."""
    is_ambiguous = (rng.random(counts.shape[1]) < fraction) & (counts > 0)
    return counts + is_ambiguous * rng.random(counts.shape) * np.sqrt(counts)


def compute_length_scaled_tpm(counts, rng):
    lengths = draw_lengths_kb(counts, rng)
    scaled = add_ambiguous_reads(counts, rng) / lengths * lengths.mean(axis=0)
    return scaled * (counts.sum(axis=1) / scaled.sum(axis=1))[:, None]


COUNTS = {
    "salmon": lambda counts, rng: add_ambiguous_reads(counts, rng).round(3),
    "rsem": lambda counts, rng: add_ambiguous_reads(counts, rng, 0.05).round(2),
    "kallisto": lambda counts, rng: (
        add_ambiguous_reads(counts, rng) + 1e-8 * (rng.random(counts.shape) < 0.3)
    ),
    "halved reads": lambda counts, rng: counts + 0.5 * (rng.random(counts.shape) < 0.01),
    "length-scaled TPM": compute_length_scaled_tpm,
    "added noise": lambda counts, rng: counts + rng.random(counts.shape),
    "a little added noise": lambda counts, rng: counts + 0.4 * rng.random(counts.shape),
    "clipped noise": lambda counts, rng: np.maximum(counts + rng.normal(0, 0.1, counts.shape), 0),
    "multiplied noise": lambda counts, rng: counts * rng.uniform(0.9, 1.1, counts.shape),
    "a pseudocount": lambda counts, rng: counts + 0.5,
}
NOT_COUNTS = {
    "log2": lambda counts, rng: np.log2(counts + 1),
    "log1p of CPM": lambda counts, rng: np.log1p(scale_per_million(counts)),
    "CPM": lambda counts, rng: scale_per_million(counts),
    "rounded CPM": lambda counts, rng: scale_per_million(counts).round(2),
    "TPM": lambda counts, rng: scale_per_million(counts / draw_lengths_kb(counts, rng)),
    "size factors": lambda counts, rng: counts / rng.lognormal(0, 0.3, (len(counts), 1)),
    "scaled": lambda counts, rng: (counts - counts.mean(axis=0)) / (counts.std(axis=0) + 1),
    "means of cells": lambda counts, rng: counts / rng.integers(50, 900, (len(counts), 1)),
}


@pytest.fixture(scope="module", params=["deep", "shallow", "targeted", "bottomly", "pasilla", "rfi"])
def counts(request):
    if request.param in ("bottomly", "pasilla", "rfi"):
        return read_shared(request.param).X[:8].astype(float)
    if request.param == "targeted":
        return make_study(8, 60).X.astype(float)
    depth = 1 if request.param == "deep" else 0.01
    return np.random.default_rng(0).binomial(make_study(8, 3000).X, depth).astype(float)


@pytest.mark.parametrize("name", COUNTS)
def test_estimated_and_noisy_counts_are_accepted(name, counts):
    adata = ad.AnnData(COUNTS[name](counts, np.random.default_rng(0)).astype(np.float32))
    rc.pp.log_cpm(adata, n_jobs=1)
    assert np.isfinite(adata.layers["log_cpm"]).all()


@pytest.mark.parametrize("name", NOT_COUNTS)
def test_transformed_values_raise(name, counts):
    values = NOT_COUNTS[name](counts, np.random.default_rng(0)).astype(np.float32)
    adata = ad.AnnData(values, layers={"reads": counts})
    with pytest.raises(rc.InputError, match=r"Counts are needed.*layer='reads'.*log_input=True"):
        rc.pp.log_cpm(adata)


@pytest.mark.parametrize("name", ["bottomly", "pasilla", "rfi", "gtex_brain", "zebrafish_abamectin"])
@pytest.mark.parametrize("minimum", [0, 1])
def test_fpkm_raises_with_or_without_its_weak_genes(name, minimum):
    counts = read_shared(name).X[:12]
    fpkm = scale_per_million(counts) / draw_lengths_kb(counts, np.random.default_rng(0))
    with pytest.raises(rc.InputError, match="Counts are needed"):
        rc.pp.log_cpm(ad.AnnData(fpkm[:, fpkm.min(axis=0) >= minimum]))


def simulate_deep_counts(rng, n_samples):
    """Simulate 20 million reads a sample, with a biological coefficient of variation of 0.2."""
    abundances = rng.lognormal(0, 2, 10_000) * rng.gamma(25, 1, (n_samples, 10_000))
    return rng.poisson(20 * scale_per_million(abundances))


@pytest.mark.parametrize("n_samples", [2, 4, 12])
def test_rounded_fpkm_raises(n_samples):
    rng = np.random.default_rng(0)
    counts = simulate_deep_counts(rng, n_samples)
    fpkm = np.rint(scale_per_million(counts) / draw_lengths_kb(counts, rng))
    with pytest.raises(rc.InputError, match="varies less between rows than Poisson"):
        rc.pp.log_cpm(ad.AnnData(fpkm))


@pytest.mark.parametrize("min_total", [0, 10])
@pytest.mark.parametrize("is_exact", [False, True])
def test_counts_downsampled_to_a_million_are_accepted(is_exact, min_total):
    rng = np.random.default_rng(0)
    counts = simulate_deep_counts(rng, 8)
    totals = counts.sum(axis=1, keepdims=True)
    downsampled = rng.multinomial(10**6, counts / totals) if is_exact else rng.binomial(counts, 1e6 / totals)
    adata = ad.AnnData(downsampled[:, downsampled.sum(axis=0) >= min_total])
    rc.pp.log_cpm(adata, n_jobs=1)
    assert np.isfinite(adata.layers["log_cpm"]).all()


def test_the_error_points_to_raw():
    adata = make_study()
    adata.raw = adata.copy()
    adata.X = np.log1p(adata.X)
    with pytest.raises(rc.InputError, match=r"adata\.raw"):
        run_plain_test(adata)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(("value", "pattern"), [(-1, "negative"), (np.nan, "NaN"), (np.inf, "infinite")])
def test_one_invalid_value_is_found_and_its_sample_named(form, value, pattern):
    adata = make_study()
    values = adata.X.astype(float)
    values[5, 17] = value
    with pytest.raises(rc.InputError, match=f"{pattern}.*{adata.obs_names[5]}"):
        run_plain_test(ad.AnnData(form(values), adata.obs))


def test_counts_are_rejected_as_log_input():
    with pytest.raises(rc.InputError, match="no logarithm"):
        run_plain_test(make_study(), log_input=True)
    adata = make_study()
    adata.X = np.minimum(adata.X, 150)
    with pytest.raises(rc.InputError, match="holds integers"):
        run_plain_test(adata, log_input=True)


def test_a_missing_matrix_or_layer():
    adata = make_study()
    adata.layers["counts"], adata.X = adata.X, None
    with pytest.raises(rc.InputError, match=r"X is None.*layer='counts'"):
        run_plain_test(adata)
    with pytest.raises(rc.InputError, match="Did you mean 'counts'"):
        run_plain_test(adata, layer="count")


@pytest.mark.parametrize(
    "call", [rc.pp.log_cpm, rc.pp.filter_genes, rc.tl.surrogate_variables, rc.get.results]
)
def test_a_table_is_no_anndata(call):
    with pytest.raises(rc.InputError, match=r"Expected an AnnData.*DataFrame"):
        call(make_study().to_df())


@pytest.mark.parametrize("filter_genes", [True, False])
def test_a_sample_with_no_counts(filter_genes):
    adata = make_study()
    adata.X[3] = 0
    with pytest.raises(rc.DesignError, match=f"{adata.obs_names[3]}.*no counts"):
        run_plain_test(adata, filter_genes=filter_genes)


def test_an_upper_quartile_of_zero():
    adata = make_study()
    adata.X[3, 20:] = 0
    with pytest.raises(rc.DesignError, match=f"{adata.obs_names[3]}.*upper quartile of zero.*tmmwsp"):
        run_plain_test(adata, normalization="upper_quartile")
    assert len(run_plain_test(adata, normalization="tmmwsp")) > 100


def test_size_factors_are_no_library_sizes():
    adata = make_study()
    adata.obs["size_factor"] = np.linspace(0.7, 1.3, adata.n_obs)
    with pytest.raises(rc.InputError, match="size factors"):
        run_plain_test(adata, normalization="size_factor")


def test_adjusted_values_raise_under_any_name_and_after_subsetting():
    adata = make_study()
    rc.pp.remove_effects(adata, "condition", covariates=["batch"])
    adata.layers["copy"] = adata.layers["adjusted"].astype(np.float32)
    for subset, layer in (adata, "copy"), (adata[:, 50:], "copy"), (adata[2:, 50:], "adjusted"):
        with pytest.raises(rc.InputError, match="remove_effects"):
            run_plain_test(subset.copy(), layer=layer, log_input=True)


@pytest.mark.parametrize("covariates", [[], ["age"]])
def test_the_input_of_remove_effects_stays_usable(covariates):
    adata = make_study()
    adata.X = np.log2(adata.X + 0.5) + 100
    rc.pp.remove_effects(adata, "condition", covariates=covariates, log_input=True)
    assert len(run_plain_test(adata, log_input=True)) == make_study().X.any(axis=0).sum()


REAL = ["bottomly", "pasilla", "gilad_encode", "kuppe_heart_pseudobulk", "tcga_kidney", "fission"]
ROUNDED = {
    "CPM": NOT_COUNTS["CPM"],
    "TPM": NOT_COUNTS["TPM"],
    "log2": NOT_COUNTS["log2"],
    "log1p": lambda counts, rng: np.log1p(counts),
}
RESHAPED = {
    "three samples": lambda counts, rng: counts[:3],
    "strong genes": lambda counts, rng: counts[:, counts.min(axis=0) >= 5],
    "weak genes": lambda counts, rng: counts[:, counts.max(axis=0) < 30],
    "a million reads": lambda counts, rng: rng.multinomial(10**6, scale_per_million(counts) / 1e6),
    "2,000 reads": lambda counts, rng: rng.multinomial(2000, scale_per_million(counts) / 1e6),
    "rounded salmon": lambda counts, rng: np.rint(add_ambiguous_reads(counts, rng)),
}


@pytest.fixture(scope="module", params=["simulated", *REAL])
def deep_counts(request):
    return (
        (make_study(8, 3000) if request.param == "simulated" else read_shared(request.param))
        .X[:8]
        .astype(float)
    )


@pytest.mark.parametrize("name", ROUNDED)
def test_rounding_does_not_make_counts_but_can_be_overridden(name, deep_counts):
    values = np.rint(ROUNDED[name](deep_counts, np.random.default_rng(0))).astype(int)
    adata = ad.AnnData(values, layers={"rounded": values, "reads": deep_counts})
    with pytest.raises(rc.InputError, match=r"Counts are needed.*layer='reads'.*uns\['raw_counts'\] = 'X'"):
        rc.pp.log_cpm(adata)
    adata.uns["raw_counts"] = "X"
    rc.pp.log_cpm(adata, filter_genes=False, normalization="total", n_jobs=1)
    with pytest.raises(rc.InputError, match="Counts are needed"):
        rc.pp.log_cpm(adata, layer="rounded")


@pytest.mark.parametrize("name", RESHAPED)
def test_integer_counts_are_accepted_however_they_were_cut(name, deep_counts):
    adata = ad.AnnData(RESHAPED[name](deep_counts, np.random.default_rng(0)))
    rc.pp.log_cpm(adata, filter_genes=False, normalization="total", n_jobs=1)
    assert np.isfinite(adata.layers["log_cpm"]).all()


def test_counts_that_happen_to_total_a_million_are_counts():
    adata = ad.AnnData(np.random.default_rng(0).poisson(100, (8, 10_000)))
    rc.pp.log_cpm(adata, n_jobs=1)
    assert np.isfinite(adata.layers["log_cpm"]).all()


def test_counts_with_a_large_pseudocount_are_accepted():
    rng = np.random.default_rng(0)
    adata = ad.AnnData(rng.poisson(rng.lognormal(5, 1, 2000), (8, 2000)) + 200)
    adata.X[:4, 0] = 0
    rc.pp.log_cpm(adata, n_jobs=1)
    assert np.isfinite(adata.layers["log_cpm"]).all()


def test_imported_counts_that_were_scaled_by_length_are_accepted():
    rng = np.random.default_rng(0)
    lengths = rng.lognormal(0, 1, 2000)
    adata = ad.AnnData(np.rint(rng.poisson(rng.lognormal(4, 1, 2000) * lengths, (8, 2000)) / lengths / 3))
    with pytest.raises(rc.InputError, match="varies less"):
        rc.pp.log_cpm(adata, n_jobs=1)
    adata.uns["counts_from_abundance"] = "scaled_tpm"
    rc.pp.log_cpm(adata, n_jobs=1)
    assert np.isfinite(adata.layers["log_cpm"]).all()
