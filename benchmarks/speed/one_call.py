"""Time one warm call in a separate process. The call, its input and the cores are unpickled from stdin."""

import os
import pickle
import sys
from dataclasses import replace

import numpy as np
from inputs import select_first_genes
from timing import measure_time_and_memory, silence_output, time_without_compilation

WARM_UP_SAMPLES = 120
WARM_UP_GENES = 500


def select_warm_up_subset(adata):
    """Return a subset of `adata` that exercises the same code paths."""
    if "cell_type" in adata.obs:
        rows = np.flatnonzero(adata.obs["cell_type"].cat.codes == 0)
    else:
        rows = np.random.default_rng(0).permutation(adata.n_obs)[:WARM_UP_SAMPLES]
    return adata[rows, :WARM_UP_GENES].copy()


if __name__ == "__main__":
    prepare_call, data, cores = pickle.load(sys.stdin.buffer)
    os.sched_setaffinity(0, cores)
    silence_output()
    adata = data.load()
    prepare_call(select_warm_up_subset(adata), replace(data.roles, candidates=data.roles.candidates[:5]))()
    timing = measure_time_and_memory(
        lambda: prepare_call(select_first_genes(adata, adata.n_vars), data.roles), time_without_compilation
    )
    pickle.dump(timing, sys.stdout.buffer)
