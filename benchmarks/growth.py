"""How time and memory grow from the size of the RFI study to ten times its genes and samples.

OPENBLAS_NUM_THREADS=1 python benchmarks/growth.py
"""

import logging
import time
import tracemalloc

import rnacov as rc

SIZES = [(31, 12_280), (31, 122_800), (310, 12_280), (310, 122_800)]
CANDIDATES = ["batch", "rin", "age", "sex", "lane"]
STEPS = {
    "differential_expression": {"covariates": CANDIDATES},
    "surrogate_variables": {"covariates": CANDIDATES},
    "select_covariates": {"candidates": CANDIDATES, "n_replicates": 10},
    "analyze": {"candidates": CANDIDATES, "n_replicates": 10},
}


def run_step(step, adata):
    getattr(rc.tl, step)(adata, "condition", **STEPS[step], n_jobs=1)


def measure_step(step, adata):
    """Return the CPU seconds and the peak allocated bytes of `step`."""
    timed, traced = adata.copy(), adata.copy()
    start = time.process_time()
    run_step(step, timed)
    seconds = time.process_time() - start
    tracemalloc.start()
    run_step(step, traced)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


if __name__ == "__main__":
    logging.getLogger("rnacov").setLevel("WARNING")
    run_step("analyze", rc.datasets.simulated())  # Compiles the kernels.
    for n_samples, n_genes in SIZES:
        adata = rc.datasets.simulated(n_samples=n_samples, n_genes=n_genes)
        for step in STEPS:
            seconds, peak = measure_step(step, adata)
            print(f"{n_samples} x {n_genes:,} {step}: {seconds:.2f} s, {peak / 1e6:,.0f} MB", flush=True)
