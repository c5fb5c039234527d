"""Measure time and peak memory on pinned cores."""

import ctypes
import gc
import logging
import multiprocessing
import os
import re
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from inputs import select_first_genes
from numba.core import event

WARM_UP_GENES, MIN_GENES = 200, 40
MAX_CALLS, REPEAT_SECONDS = 7, 0.8


@dataclass(frozen=True)
class Timing:
    """`seconds` is None if the call was not timed, and `note` then gives the reason."""

    seconds: float | None
    note: str = ""
    peak_bytes: int | None = None


def silence_output():
    logging.getLogger("rnacov").setLevel("ERROR")
    warnings.simplefilter("ignore")


def configure_allocator():
    """Make this process and its children, including R, reuse freed blocks of up to 32 MB.

    glibc raises these thresholds itself once a process has freed a block that large. Until then short calls
    incur page faults, which would favour the older process.
    """
    for name, option, size in ("MMAP", -3, 2**25), ("TRIM", -1, 2**26):
        ctypes.CDLL(None).mallopt(option, size)
        os.environ[f"MALLOC_{name}_THRESHOLD_"] = str(size)


def measure_seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def time_without_compilation(time_once):
    """Call `time_once`, and repeat it if numba compiled a kernel during the call."""
    compiling = []
    with event.install_timer("numba:compiler_lock", compiling.append):
        seconds = time_once()
    return time_once() if sum(compiling) > 0.02 * seconds else seconds


def measure_median(time_once):
    """Return the median time of up to `MAX_CALLS` calls, within `REPEAT_SECONDS`."""
    times = [time_without_compilation(time_once)]
    deadline = time.perf_counter() + REPEAT_SECONDS - times[0]
    while len(times) < MAX_CALLS and time.perf_counter() < deadline:
        times.append(time_once())
    return median(times)


def measure_time_and_memory(prepare, repeat=measure_median):
    """Time the call that `prepare()` returns. The peak is the whole process's, during the first call."""
    peaks = []

    def time_once():
        gc.collect()  # Views of an AnnData form cycles, which would keep the last result in memory.
        call = prepare()
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak resident set size.
        seconds = measure_seconds(call)
        peaks.append(1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]))
        return seconds

    return Timing(repeat(time_once), peak_bytes=peaks[0])


def time_public_call(prepare_call, data):
    """Time the call that `prepare_call(adata, roles)` returns, after a warm-up on a few genes."""
    adata = data.load()
    prepare_call(select_first_genes(adata, WARM_UP_GENES), data.roles)()
    return measure_time_and_memory(lambda: prepare_call(select_first_genes(adata, adata.n_vars), data.roles))


def run_in_new_process(cores, function, *args):
    """Call `function` in a process that is pinned to `cores` and inherits only the imports."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["rnacov.pp", "rnacov.tl"])
    with ProcessPoolExecutor(1, context, initializer=_start_process, initargs=(cores,)) as pool:
        return pool.submit(function, *args).result()


def _start_process(cores):
    os.sched_setaffinity(0, cores)
    silence_output()


def time_or_extrapolate(time_genes, shape, by_gene=False, max_seconds=60, min_subset_seconds=0.6):
    """Time a peer on all genes, or extrapolate from growing subsets if that would exceed `max_seconds`.

    The extrapolation is linear through the last two sizes, so fixed costs count once. Unless the peer works
    `by_gene`, a subset has at least as many genes as samples, below which a decomposition's cost is not
    linear.
    """
    n_samples, n_genes = shape
    subset_size = MIN_GENES if by_gene else max(n_samples, WARM_UP_GENES)
    time_genes(min(WARM_UP_GENES, subset_size, n_genes))
    previous_seconds = (
        time_without_compilation(partial(time_genes, subset_size)) if 3 * subset_size < n_genes else None
    )
    while (subset_size := 3 * subset_size) < n_genes:
        seconds = time_without_compilation(partial(time_genes, subset_size))
        extrapolated = seconds + (seconds - previous_seconds) * (n_genes - subset_size) / (
            subset_size - subset_size // 3
        )
        if seconds * n_genes / subset_size <= max_seconds:
            break
        if extrapolated > max_seconds and seconds - previous_seconds >= min_subset_seconds:
            return Timing(extrapolated, f"scaled from {subset_size:,} genes")
        previous_seconds = seconds
    return Timing(measure_median(partial(time_genes, n_genes)))
