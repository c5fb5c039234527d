"""Time `pp.pseudobulk` on a large file, with its peak memory, and against its peers in memory.

    python benchmarks/pseudobulk_scale.py                  # a million cells; 10 GB of temporary disk
    python benchmarks/pseudobulk_scale.py --cells 100000

The cells come from 100 donors and 20 cell types, and hold about 1,250 of 20,000 genes each. The file is read
just after it is written, so the operating system may serve it from memory. Exits with 1 if a total is wrong
or a goal is missed. Needs Linux or macOS.
"""

import argparse
import logging
import multiprocessing
import resource
import shutil
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
from scipy import sparse

import rnacov as rc

N_GENES = 20_000
N_DONORS = 100
N_CELL_TYPES = 20
CHUNK_SIZE = 2_000
MEMORY_GOAL_GB = 4
SPEED_GOAL = 2


def make_obs(n_cells, n_donors):
    """Return cell metadata sorted by donor, as after concatenating samples, with cell types interleaved."""
    rng = np.random.default_rng(0)
    donor = np.sort(rng.integers(n_donors, size=n_cells))
    cell_type = rng.integers(N_CELL_TYPES, size=n_cells)
    return pd.DataFrame(
        {
            "donor": pd.Categorical.from_codes(donor, [f"donor{n}" for n in range(n_donors)]),
            "cell_type": pd.Categorical.from_codes(cell_type, [f"type{n}" for n in range(N_CELL_TYPES)]),
            "age": rng.uniform(20, 70, n_donors)[donor],
            "percent_mito": rng.uniform(0, 10, n_cells),
        },
        index=[f"cell{n}" for n in range(n_cells)],
    )


def make_chunks(n_cells):
    """Yield cells resampled from a pool, since drawing every count would take ten minutes."""
    rng = np.random.default_rng(1)
    pool = sparse.csr_matrix(
        rng.poisson(0.029 * rng.lognormal(0, 1.5, N_GENES), (CHUNK_SIZE, N_GENES)), dtype="float32"
    )
    for start in range(0, n_cells, CHUNK_SIZE):
        yield pool[rng.integers(CHUNK_SIZE, size=min(CHUNK_SIZE, n_cells - start))]


def write_file(path, n_cells):
    """Write an h5ad file in chunks. Return the gene totals, and the cell metadata with each cell's total."""
    obs = make_obs(n_cells, N_DONORS)
    ad.AnnData(obs=obs, var=pd.DataFrame(index=[f"gene{n}" for n in range(N_GENES)])).write_h5ad(path)
    gene_totals, cell_totals = np.zeros(N_GENES), []
    with h5py.File(path, "a") as file:
        for chunk in make_chunks(n_cells):
            if cell_totals:
                ad.io.sparse_dataset(file["X"]).append(chunk)
            else:
                ad.io.write_elem(file, "X", chunk, dataset_kwargs={"indptr_dtype": "int64", "chunks": True})
            gene_totals += np.bincount(chunk.indices, chunk.data, N_GENES)
            cell_totals.append(np.asarray(chunk.sum(axis=1, dtype=float)).ravel())
    return gene_totals, obs.assign(total=np.concatenate(cell_totals))


def aggregate_file(path, reader, n_jobs):
    adata = ad.read_h5ad(path, backed="r") if reader == "backed" else ad.experimental.read_lazy(path)
    start = time.perf_counter()
    bulk = rc.pp.pseudobulk(adata, "donor", groupby="cell_type", min_cells=1, n_jobs=n_jobs)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return seconds, peak / 1e9, bulk.X.sum(axis=0), bulk.X.sum(axis=1)


def run_in_subprocess(function, *args):
    """Run `function` in a new process, so that its peak memory is measured in isolation."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def benchmark_on_disk(n_cells, n_jobs):
    required_bytes = n_cells * 12_000
    if shutil.disk_usage(tempfile.gettempdir()).free < required_bytes:
        sys.exit(
            f"{tempfile.gettempdir()} needs {required_bytes / 1e9:.0f} GB free. Set TMPDIR, or lower --cells."
        )
    meets_goals = True
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "cells.h5ad"
        gene_totals, obs = run_in_subprocess(write_file, path, n_cells)
        row_totals = obs.groupby(["donor", "cell_type"], observed=True)["total"].sum()
        print(f"From disk: {n_cells:,} cells x {N_GENES:,} genes, CSR, {path.stat().st_size / 1e9:.1f} GB")
        for reader in ("backed", "lazy"):
            seconds, peak, by_gene, by_row = run_in_subprocess(aggregate_file, path, reader, n_jobs)
            conserved = np.array_equal(by_gene, gene_totals) and np.array_equal(by_row, row_totals)
            print(f"  {reader:8}{seconds:7.1f} s  peak {peak:.2f} GB  totals conserved: {conserved}")
            meets_goals &= conserved and peak < MEMORY_GOAL_GB
    return meets_goals


def measure_min_time(call, repeats=3):
    """Return the minimum time of `repeats` calls, which excludes compilation, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def benchmark_in_memory(n_cells, n_jobs):
    import decoupler as dc
    import numba
    import scanpy as sc

    if n_jobs:
        numba.set_num_threads(n_jobs)
    counts = sparse.vstack(list(make_chunks(n_cells)), format="csr")
    layouts = {"CSR": lambda: counts, "CSC": counts.tocsc, "dense": counts[: n_cells // 4].toarray}
    print(f"In memory, in seconds, against scanpy {version('scanpy')} and decoupler {version('decoupler')}")
    print(f"  {'':8}{'cells':>8}{'rnacov':>9}{'scanpy':>9}{'decoupler':>11}{'ratio':>7}")
    meets_goals = True
    for layout, convert in layouts.items():
        matrix = convert()
        n_donors = max(2, N_DONORS * matrix.shape[0] // 1_000_000)
        adata = ad.AnnData(matrix, obs=make_obs(matrix.shape[0], n_donors))
        rnacov_seconds, bulk = measure_min_time(
            partial(rc.pp.pseudobulk, adata, "donor", groupby="cell_type", min_cells=1, n_jobs=n_jobs)
        )
        scanpy, summed = measure_min_time(partial(sc.get.aggregate, adata, ["donor", "cell_type"], "sum"))
        decoupler, _ = measure_min_time(partial(dc.pp.pseudobulk, adata, "donor", "cell_type"), repeats=2)
        agrees = np.array_equal(bulk.X, summed[bulk.obs_names].layers["sum"])
        ratio = min(scanpy, decoupler) / rnacov_seconds
        print(
            f"  {layout:8}{adata.n_obs:8,}{rnacov_seconds:9.3f}{scanpy:9.3f}{decoupler:11.3f}{ratio:7.1f}"
            f"  equal to scanpy: {agrees}"
        )
        meets_goals &= agrees and ratio >= SPEED_GOAL
    return meets_goals


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cells", type=int, default=1_000_000, help="on disk; at most 100,000 in memory")
    parser.add_argument("--n-jobs", type=int, help="cores for every package; all by default")
    options = parser.parse_args()
    logging.getLogger("rnacov").setLevel("WARNING")
    warnings.simplefilter("ignore", FutureWarning)
    meets_goals = benchmark_on_disk(options.cells, options.n_jobs) & benchmark_in_memory(
        min(options.cells, 100_000), options.n_jobs
    )
    print(
        f"Goals (under {MEMORY_GOAL_GB} GB, {SPEED_GOAL} times as fast): {'met' if meets_goals else 'missed'}"
    )
    return int(not meets_goals)


if __name__ == "__main__":
    sys.exit(main())
