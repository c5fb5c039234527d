"""However the counts are stored, the result is that of a dense array."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from input_cases import FAST_OPTIONS, assert_same_numbers, assert_unchanged, make_study, run_plain_test
from scipy import sparse

import rnacov as rc

FORMS = [np.asarray, sparse.csr_matrix, sparse.csc_matrix]


@pytest.fixture(scope="module")
def expected():
    return run_plain_test(make_study())


@pytest.mark.parametrize("form", [*FORMS, sparse.csr_array, sparse.csc_array, np.asfortranarray])
@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64", "float32", "float64"])
def test_formats_and_types(form, dtype, expected):
    adata = make_study()
    adata.X = None
    adata.layers["counts"] = form(make_study().X.astype(dtype))
    assert_same_numbers(run_plain_test(adata, layer="counts"), expected)


@pytest.mark.parametrize(
    ("dtype", "top"), [("int8", 127), ("uint8", 255), ("int16", 32767), ("float16", 2048)]
)
def test_sums_do_not_overflow_small_types(dtype, top):
    counts, obs = np.minimum(make_study().X, top), make_study().obs
    actual, expected = (
        run_plain_test(ad.AnnData(counts.astype(matrix_dtype), obs)) for matrix_dtype in (dtype, float)
    )
    assert_same_numbers(actual, expected)


def test_sums_do_not_overflow_int32():
    counts, obs = (
        make_study().X.astype(np.int64) * ((2**31 - 1) // int(make_study().X.max())),
        make_study().obs,
    )
    assert counts.sum(axis=1).min() > 2**31
    actual, expected = (
        run_plain_test(ad.AnnData(counts.astype(matrix_dtype), obs)) for matrix_dtype in (np.int32, float)
    )
    assert_same_numbers(actual, expected)


@pytest.mark.parametrize("form", FORMS)
def test_backed(form, expected, tmp_path):
    adata = make_study()
    ad.AnnData(form(adata.X), adata.obs, adata.var).write_h5ad(tmp_path / "a.h5ad")
    backed = ad.read_h5ad(tmp_path / "a.h5ad", backed="r")
    assert_same_numbers(run_plain_test(backed), expected)
    with pytest.raises(rc.InputError, match="to_memory"):
        run_plain_test(backed[:20])
    with pytest.raises(rc.InputError, match="to_memory"):
        rc.pp.filter_genes(backed)
    backed.file.close()


@pytest.mark.parametrize("form", FORMS)
def test_dask(form, expected):
    lazy = pytest.importorskip("dask.array")
    adata = make_study()
    adata.X = None
    adata.layers["counts"] = lazy.from_array(make_study().X, chunks=(7, 90)).map_blocks(form)
    assert_same_numbers(run_plain_test(adata, layer="counts"), expected)
    assert isinstance(adata.layers["counts"], lazy.Array)


@pytest.mark.filterwarnings("ignore")
def test_lazily_read_objects_work_once_their_tables_are_loaded(expected, tmp_path):
    pytest.importorskip("xarray")
    make_study().write_zarr(tmp_path / "a.zarr")
    adata = ad.experimental.read_lazy(tmp_path / "a.zarr")
    with pytest.raises(rc.InputError, match=r"adata.obs = adata.obs.to_memory\(\)"):
        run_plain_test(adata)
    adata.obs, adata.var = adata.obs.to_memory(), adata.var.to_memory()
    assert_same_numbers(run_plain_test(adata), expected)


@pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")
@pytest.mark.parametrize("was_analysed", [False, True])
def test_a_view_gets_the_result_and_its_parent_nothing(was_analysed):
    parent = make_study()
    if was_analysed:
        rc.tl.analyze(parent, "condition", candidates=["batch", "rin"], **FAST_OPTIONS)
    before, view, copy = parent.copy(), parent[2:22, 10:], make_study()[2:22, 10:].copy()
    for adata in view, copy:
        rc.tl.analyze(adata, "condition", candidates=["batch", "rin"], **FAST_OPTIONS)
    assert_same_numbers(rc.get.results(view), rc.get.results(copy))
    rc.pp.filter_genes(parent[2:22], "condition")
    assert_unchanged(parent, before)


def test_the_counts_are_never_written_to(expected):
    adata = make_study()
    adata = ad.AnnData(adata.X.astype(float), adata.obs, adata.var)
    adata.X.flags.writeable = False
    assert_same_numbers(run_plain_test(adata), expected)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_repeated_gene_names(expected):
    adata = make_study()
    renamed = pd.Series([f"gene{index % 50}" for index in range(adata.n_vars)], adata.var_names)
    adata.var_names = renamed.to_numpy()
    assert_same_numbers(
        run_plain_test(adata), expected.assign(variable=renamed[expected["variable"]].to_numpy())
    )
    assert rc.get.statistics(adata).shape == (1, len(expected))


@pytest.mark.parametrize("filter_genes", [True, False])
def test_all_zero_genes_change_nothing(filter_genes):
    adata = make_study()
    zeros = ad.AnnData(np.zeros((adata.n_obs, 2), int), adata.obs, pd.DataFrame(index=["none", "nil"]))
    padded = ad.concat([zeros, adata], axis=1, merge="first")
    actual, expected = (run_plain_test(data, filter_genes=filter_genes) for data in (padded, adata))
    assert_same_numbers(actual, expected)
    assert padded.varm["de"].iloc[:2].isna().all(axis=None)
    assert all(np.isfinite(padded.layers[name]).all() for name in ("log_cpm", "voom_weights"))


def test_constant_genes():
    adata = make_study()
    adata.X[:, 0] = 100
    adata.obs["depth"] = 1e5
    best = run_plain_test(adata, normalization="depth").set_index("variable")
    assert best.loc[adata.var_names[0], "p_value"] == pytest.approx(1)
    assert best.notna().all(axis=None)
    logged = run_plain_test(adata, layer="log_cpm", log_input=True)
    assert len(logged) == adata.X.any(axis=0).sum() - 1
    assert logged.notna().all(axis=None)
