import shutil

import anndata as ad
import numpy as np
import pandas as pd
import pooch
import pytest
from shared_data import read_shared, shared_path

import rnacov as rc

STUDIES = [(rc.datasets.rfi, "rfi"), (rc.datasets.zebrafish, "zebrafish_abamectin")]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty cache on a machine that is offline."""

    def raise_connection_error(self, url, *args, **kwargs):
        raise ConnectionError("offline")

    monkeypatch.setattr(pooch.HTTPDownloader, "__call__", raise_connection_error)
    monkeypatch.setenv("RNACOV_DATA_DIR", str(tmp_path / "cache"))
    (tmp_path / "cache").mkdir()
    return tmp_path / "cache"


@pytest.fixture
def seeded_cache(cache):
    for file in shared_path("data", "upstream").iterdir():
        shutil.copyfile(file, cache / file.name)
    return cache


@pytest.mark.parametrize(("load", "directory"), STUDIES)
def test_equals_the_published_tables_and_can_be_saved(load, directory, seeded_cache, tmp_path):
    loaded, expected = load(), read_shared(directory)
    loaded.write_h5ad(tmp_path / "study.h5ad")
    for adata in (loaded, ad.read_h5ad(tmp_path / "study.h5ad")):
        np.testing.assert_array_equal(adata.X, expected.X)
        assert list(adata.obs_names) == list(expected.obs_names)
        assert list(adata.var_names) == list(expected.var_names)
        assert list(adata.obs.columns) == list(expected.obs.columns)
        for name, column in expected.obs.items():
            if pd.api.types.is_numeric_dtype(column):
                assert adata.obs[name].dtype == np.float64
                np.testing.assert_allclose(adata.obs[name], column, rtol=1e-12)
            else:
                assert adata.obs[name].dtype == "category"
                assert list(adata.obs[name]) == list(column)


def test_the_natural_reference_comes_first(seeded_cache):
    assert list(rc.datasets.rfi().obs["Line"].cat.categories) == ["LRFI", "HRFI"]
    assert list(rc.datasets.zebrafish().obs["Treatment"].cat.categories) == ["normal", "low", "mid", "high"]


def test_a_first_call_downloads_each_file_from_its_directory(cache, monkeypatch):
    upstream, requested = shared_path("data", "upstream"), []

    def copy(self, url, output_file, *args, **kwargs):
        requested.append(url.split("/", 6)[-1])
        shutil.copyfile(upstream / url.rsplit("/", 1)[-1], output_file)

    monkeypatch.setattr(pooch.HTTPDownloader, "__call__", copy)
    for load in (rc.datasets.rfi, rc.datasets.zebrafish, rc.datasets.rfi):
        load()
    assert sorted(requested) == [
        "analysis/extra-rna-seq-data/counts2.rds",
        "analysis/extra-rna-seq-data/covsets2.rds",
        "data/FixCov.rda",
        "data/VarCov.rda",
        "data/counts.rda",
    ]
    assert {file.name for file in cache.iterdir()} == {file.name for file in upstream.iterdir()}


def test_the_default_cache_is_the_users(seeded_cache, monkeypatch):
    monkeypatch.delenv("RNACOV_DATA_DIR")
    monkeypatch.setattr(pooch, "os_cache", {"rnacov": seeded_cache}.get)
    assert rc.datasets.rfi().shape == (31, 12280)


def test_offline_error_says_where_to_put_the_file(cache):
    with pytest.raises(OSError, match="RNACOV_DATA_DIR") as error:
        rc.datasets.rfi()
    assert str(cache) in str(error.value)


def test_a_corrupt_file_is_never_read(cache):
    (cache / "counts.rda").write_bytes(b"truncated")
    with pytest.raises(OSError, match=r"Could not fetch .*counts\.rda"):
        rc.datasets.rfi()
