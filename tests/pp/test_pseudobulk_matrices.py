import tracemalloc

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import sparse

import rnacov as rc

LAYOUTS = {"dense": np.asarray, "csr": sparse.csr_matrix, "csc": sparse.csc_matrix}
parametrize_layouts = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr("rnacov.pp._cells.chunks._ENTRY_BATCH_SIZE", 20_000)


@pytest.fixture
def cells():
    cells = rc.datasets.simulated_cells(n_donors=2, cells_per_sample=60, n_genes=250)
    cells.X = cells.X.toarray().astype(np.float32)
    cells.uns = {"condition_colors": ["grey", "red"]}
    return cells


def run_pseudobulk(cells, **options):
    return rc.pp.pseudobulk(
        cells, "sample", **{"groupby": "cell_type", "min_cells": 1, "n_jobs": 1, **options}
    )


def assert_sums(bulk, cells):
    expected = (
        cells.to_df().astype(float).groupby([cells.obs["sample"], cells.obs["cell_type"]], observed=True)
    )
    np.testing.assert_allclose(bulk.X, expected.sum(), rtol=1e-14)
    fractions = (
        (cells.to_df() > 0).groupby([cells.obs["sample"], cells.obs["cell_type"]], observed=True).mean()
    )
    np.testing.assert_allclose(bulk.layers["psbulk_props"], fractions, rtol=1e-14)
    np.testing.assert_allclose(bulk.obs["psbulk_counts"], expected.sum().sum(axis=1), rtol=1e-12)
    assert list(bulk.obs_names) == ["_".join(labels) for labels in expected.sum().index]
    assert list(bulk.var_names) == list(cells.var_names)


def store_and_open(cells, storage, directory):
    if storage == "memory":
        return cells
    if storage in ("backed", "compressed", "lazy h5ad"):
        cells.write_h5ad(directory / "cells.h5ad", compression="gzip" if storage == "compressed" else None)
        if storage == "lazy h5ad":
            return ad.experimental.read_lazy(directory / "cells.h5ad")
        return ad.read_h5ad(directory / "cells.h5ad", backed="r")
    cells.write_zarr(directory / "cells.zarr")
    if storage == "lazy zarr":
        return ad.experimental.read_lazy(directory / "cells.zarr")
    chunks = {"csr": (70, -1), "csc": (-1, 70)}.get(getattr(cells.X, "format", None), (70, 90))
    matrix = ad.experimental.read_elem_lazy(zarr.open(directory / "cells.zarr", mode="r")["X"], chunks=chunks)
    return ad.AnnData(matrix, obs=cells.obs, var=cells.var, uns=cells.uns)


STORAGE_TYPES = ["memory", "backed", "compressed", "lazy h5ad", "lazy zarr", "lazy matrix"]


@parametrize_layouts
@pytest.mark.parametrize("storage", STORAGE_TYPES)
def test_every_store_and_its_views_give_the_same_sums(cells, layout, storage, tmp_path):
    cells.X = layout(cells.X)
    source = store_and_open(cells, storage, tmp_path)
    bulk = run_pseudobulk(source, n_jobs=2)
    assert_sums(bulk, cells)
    assert list(bulk.obs.columns) == [*cells.obs.columns, "n_cells", "psbulk_cells", "psbulk_counts"]
    assert list(bulk.uns["condition_colors"]) == ["grey", "red"]
    assert bulk.var["marker_of"].value_counts().to_dict() == cells.var["marker_of"].value_counts().to_dict()
    bulk.write_h5ad(tmp_path / "bulk.h5ad")

    monocytes = (cells.obs["cell_type"] == "monocyte").to_numpy()
    for subset in [np.s_[monocytes, :], np.s_[150:, 20:90], np.s_[:, [200, 3, 90, 91, 92]]]:
        assert_sums(run_pseudobulk(source[subset]), cells[subset])


@parametrize_layouts
def test_a_backed_view_is_never_loaded_whole(layout, tmp_path):
    counts = np.random.default_rng(0).poisson(3, (2000, 1000)).astype(np.float32)
    obs = pd.DataFrame({"sample": np.resize(["a", "b"], 2000)}, index=np.arange(2000).astype(str))
    source = store_and_open(ad.AnnData(layout(counts), obs=obs), "backed", tmp_path)
    run_pseudobulk(source, groupby=None)  # Compiling takes memory too.
    view = source[np.arange(2000) % 10 > 0]
    tracemalloc.start()
    run_pseudobulk(view, groupby=None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < counts.nbytes / 4


@pytest.mark.filterwarnings("ignore:Observation names are not unique")
@pytest.mark.parametrize("storage", ["memory", "backed"])
def test_a_cell_that_a_view_repeats_counts_each_time(cells, storage, tmp_path):
    cells.X = sparse.csr_matrix(cells.X)
    resampled = [7, 3, 3, 200, 7, 7]
    assert_sums(run_pseudobulk(store_and_open(cells, storage, tmp_path)[resampled]), cells[resampled])


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        sparse.csr_array,
        lambda counts: counts.astype(np.float16),
        lambda counts: counts.astype(">i4"),
        lambda counts: da.from_array(counts, chunks=((100, 0, len(counts) - 100), 60)),
    ],
)
def test_unusual_arrays(cells, convert):
    assert_sums(run_pseudobulk(ad.AnnData(convert(cells.X), obs=cells.obs, var=cells.var)), cells)


def test_counts_may_be_in_a_layer_alone(cells):
    layered = ad.AnnData(obs=cells.obs, var=cells.var, layers={"counts": cells.X})
    assert_sums(run_pseudobulk(layered, layer="counts"), cells)
    with pytest.raises(rc.InputError, match="counts"):
        run_pseudobulk(layered)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_repeated_gene_names_stay_separate(cells):
    cells.var_names = ["same"] * cells.n_vars
    assert_sums(run_pseudobulk(cells), cells)


COUNT_FRACTIONS = {
    "ambient reads removed": lambda rng, shape: rng.uniform(0.8, 1, shape),
    "ambiguous reads weighted": lambda rng, shape: np.where(
        rng.random(shape) < 0.6, rng.beta(0.3, 1, shape), 1
    ),
    "ambiguous reads split evenly": lambda rng, shape: rng.choice(
        [1, 1 / 2, 1 / 3], shape, p=[0.9, 0.09, 0.01]
    ),
}


@parametrize_layouts
@pytest.mark.parametrize("draw_fractions", COUNT_FRACTIONS.values(), ids=COUNT_FRACTIONS)
def test_estimated_counts_are_summed(cells, layout, draw_fractions):
    cells.X = layout(cells.X * draw_fractions(np.random.default_rng(0), cells.shape))
    assert_sums(run_pseudobulk(cells), cells)


def normalize_total(counts, total):
    return counts / counts.sum(axis=1, keepdims=True) * total


def log_transform_last_sample(counts):
    return np.vstack([counts[:-30], np.log1p(normalize_total(counts[-30:], 1e4))])


NOT_COUNTS = {
    "per 10,000": lambda counts: normalize_total(counts, 1e4),
    "per median": lambda counts: normalize_total(counts, np.median(counts.sum(axis=1))),
    "per size factor": lambda counts: counts / np.linspace(0.51, 1.7, len(counts))[:, None],
    "TPM": lambda counts: normalize_total(counts / np.linspace(0.5, 4, 250), 1e6),
    "log": np.log1p,
    "log2": lambda counts: np.log2(1 + counts),
    "square root": np.sqrt,
    "log per 10,000": lambda counts: np.log1p(normalize_total(counts, 1e4)),
    "log2 per million": lambda counts: np.log2(1 + normalize_total(counts, 1e6)),
    "log TPM": lambda counts: np.log1p(normalize_total(counts / np.linspace(0.5, 4, 250), 1e6)),
    "scaled": lambda counts: (counts - counts.mean(axis=0)) / (counts.std(axis=0) + 1),
    "one sample logged": log_transform_last_sample,
}


@parametrize_layouts
@pytest.mark.parametrize("transform", NOT_COUNTS.values(), ids=NOT_COUNTS)
def test_transformed_values_raise_with_the_layer_to_use(cells, layout, transform):
    cells.layers["umis"] = layout(cells.X)
    cells.X = layout(transform(cells.X).astype(np.float32))
    with pytest.raises(rc.InputError, match=r"layer=.umis."):
        run_pseudobulk(cells)


@parametrize_layouts
@pytest.mark.parametrize("storage", ["memory", "backed", "lazy zarr"])
def test_raw_is_suggested_only_when_it_holds_counts(cells, layout, storage, tmp_path_factory):
    counts, logged = layout(cells.X), layout(np.log1p(normalize_total(cells.X, 1e4)))
    for raw, suggested in [(counts, True), (logged, False)]:
        adata = ad.AnnData(logged, obs=cells.obs[["sample", "cell_type"]], var=cells.var[[]])
        adata.raw = ad.AnnData(raw, var=cells.var[[]])
        with pytest.raises(rc.InputError, match="counts") as error:
            run_pseudobulk(store_and_open(adata, storage, tmp_path_factory.mktemp("store"))[:, 50:200])
        assert ("raw.to_adata()" in str(error.value)) == suggested


def test_log_values_raise_before_the_whole_file_is_read(cells):
    def fail_on_read(block):
        raise AssertionError("The last cells were read.")

    logged = da.from_array(np.log1p(cells.X), chunks=(80, -1))
    matrix = da.concatenate([logged[:160], logged[160:].map_blocks(fail_on_read, meta=cells.X[:0])])
    with pytest.raises(rc.InputError, match="Counts are needed"):
        run_pseudobulk(ad.AnnData(matrix, obs=cells.obs))


@parametrize_layouts
@pytest.mark.parametrize("value", [-1, np.nan, np.inf])
def test_a_single_invalid_value_is_found(cells, layout, value):
    cells.X[101, 77] = value
    cells.X = layout(cells.X)
    with pytest.raises(rc.InputError, match=f"'{cells.var_names[77]}'.*'{cells.obs['sample'].iloc[101]}_"):
        run_pseudobulk(cells)


def test_a_matrix_of_zeros_raises(cells):
    cells.X = sparse.csr_matrix(cells.shape, dtype=np.float32)
    with pytest.raises(rc.InputError, match="no counts"):
        run_pseudobulk(cells)


def test_a_row_for_every_cell_raises_before_it_is_allocated():
    obs = pd.DataFrame({"sample": np.arange(100_000)}, index=np.arange(100_000).astype(str))
    with pytest.raises(rc.InputError, match="100,000 rows"):
        run_pseudobulk(ad.AnnData(sparse.eye(100_000, 30_000, format="csr"), obs=obs), groupby=None)
