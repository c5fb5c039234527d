"""Read-only installations, joblib's settings, threads and lazily opened files."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import anndata as ad
import joblib
import pandas as pd
import pytest
from analysis_cases import assert_same_analysis, make_small_study, make_tissue_study

import rnacov as rc
from rnacov._core import parallel as _parallel
from rnacov._core.storage import manifest

WITHOUT_A_CACHE = """
from numba.core.caching import CacheImpl
CacheImpl._locator_classes.clear()  # As when no cache directory is writable.
import numpy as np
from rnacov._engines.voom.lowess import Lowess
x = np.arange(10.0)
print(Lowess.from_x(x, 1).fit(2 * x)[-1].round(6))
"""


def test_kernels_run_where_no_cache_can_be_written():
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    command = [sys.executable, "-c", WITHOUT_A_CACHE]
    assert subprocess.check_output(command, text=True, env=environment).strip() == "18.0"


class ThreadLocalPools(threading.local):
    """Thread pools whose limit is thread-local, as in MKL."""

    def __init__(self):
        self.lib_controllers = [SimpleNamespace(num_threads=8)]

    @contextmanager
    def limit(self, limits):
        self.lib_controllers[0].num_threads = limits
        yield
        self.lib_controllers[0].num_threads = 8


def test_every_worker_limits_its_own_blas(monkeypatch):
    pools = ThreadLocalPools()
    monkeypatch.setattr(_parallel, "_get_blas_pools", lambda: pools)
    with _parallel.use_cores(2):
        assert _parallel.map_parts(lambda _: pools.lib_controllers[0].num_threads, 2) == [1, 1]


@pytest.mark.parametrize(("n_jobs", "is_serial"), [(None, True), (2, False)])
def test_joblib_n_jobs_applies_unless_the_call_overrides_it(monkeypatch, n_jobs, is_serial):
    monkeypatch.setattr(_parallel, "_count_usable_cores", lambda: 4)
    with joblib.parallel_config(n_jobs=1), _parallel.use_cores(n_jobs):
        threads = set(_parallel.map_tasks(lambda _: threading.get_ident(), range(4), label=""))
    assert (threads == {threading.get_ident()}) == is_serial


@pytest.mark.parametrize("setting", [{}, {"prefer": "threads"}, {"require": "sharedmem"}])
def test_other_joblib_settings_use_all_cores(monkeypatch, setting):
    monkeypatch.setattr(_parallel, "_count_usable_cores", lambda: 4)
    with joblib.parallel_config(**setting), _parallel.use_cores(None):
        assert _parallel._core_count.get() == 4


def test_the_multiprocessing_backend_gives_the_same_result():
    serial = make_tissue_study()
    parallel = make_tissue_study()
    rc.tl.analyze(serial, "condition", groupby="tissue", n_jobs=1)
    with joblib.parallel_config(backend="multiprocessing"):
        rc.tl.analyze(parallel, "condition", groupby="tissue", n_jobs=2)
    assert_same_analysis(parallel, serial)


def test_threads_that_write_different_keys_keep_each_others_results(monkeypatch):
    adata = make_small_study()
    barrier = threading.Barrier(2)
    assign = manifest._assign_atomically

    def assign_after_barrier(*arguments):
        # Without a lock, both threads reach this point with the same outdated manifest.
        with pytest.raises(threading.BrokenBarrierError):
            barrier.wait(timeout=0.5)
        assign(*arguments)

    monkeypatch.setattr(manifest, "_assign_atomically", assign_after_barrier)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda key: rc.pp.log_cpm(adata, key_added=key, n_jobs=1), "ab"))
    assert set(adata.uns["rnacov"]["slots"]["key"]) == {"a_log_cpm", "a_lib_size", "b_log_cpm", "b_lib_size"}


@pytest.mark.parametrize("loaded", [(), ("obs", "var")])
@pytest.mark.parametrize("groupby", [None, "tissue"])
def test_results_are_read_from_a_file_that_was_opened_lazily(tmp_path, loaded, groupby):
    adata = make_tissue_study()
    rc.tl.analyze(adata, "condition", candidates=["rin"], n_replicates=10, groupby=groupby, n_jobs=1)
    rc.tl.sensitivity(adata, n_sv=[0], n_jobs=1)
    rc.tl.covariate_association(adata, ["rin"], groupby=groupby, n_jobs=1)
    rc.tl.ruv_genes(adata, "condition", n_sv=1, groupby=groupby, n_jobs=1)
    adata.write_zarr(tmp_path / "study.zarr")
    lazy = ad.experimental.read_lazy(tmp_path / "study.zarr")
    for name in loaded:
        setattr(lazy, name, getattr(lazy, name).to_memory())
    names = "results statistics selection surrogate_variables sensitivity covariate_association ruv_genes"
    for getter in (getattr(rc.get, name) for name in names.split()):
        pd.testing.assert_frame_equal(
            getter(lazy), getter(adata), check_names=False, check_index_type=False, check_column_type=False
        )
