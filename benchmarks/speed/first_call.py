"""Print, as JSON, the seconds by which first calls exceed warm calls. Run it in a separate process."""

import json
import logging
import sys
import time
from functools import partial
from importlib import import_module


def import_rnacov():
    for name in "pp", "tl", "get":
        import_module(f"rnacov.{name}")


def run_analyze(rc):
    adata = rc.datasets.simulated(n_genes=500)
    rc.tl.analyze(adata, "condition", candidates=["batch", "rin", "age"], n_replicates=20)


def run_other_functions(rc):
    adata = rc.datasets.simulated(n_genes=500)
    adata.obsm["markers"] = adata.obs[["age", "rin"]].to_numpy()
    for normalization in "tmm", "tmmwsp", "rle", "upper_quartile":
        rc.pp.log_cpm(adata, normalization=normalization)
    rc.pp.filter_genes(adata, "condition")
    rc.pp.remove_effects(adata, "condition", covariates=["batch"])
    rc.tl.differential_expression(adata, "condition", block="lane", robust=True, sample_weights=True)
    for method in "irw", "two_step":
        rc.tl.surrogate_variables(adata, "condition", method=method)
    rc.tl.batch_genes(adata, "batch", outcome="condition")
    rc.tl.ruv_genes(adata, "condition")
    rc.tl.association_scan(adata, "markers")
    rc.tl.covariate_association(adata, ["batch", "rin"])
    cells = rc.datasets.simulated_cells(cells_per_sample=20, n_genes=250)
    rc.pp.pseudobulk(cells, ["donor", "condition"])


def measure_first_call_overhead(call):
    start = time.perf_counter()
    call()
    middle = time.perf_counter()
    call()
    return (middle - start) - (time.perf_counter() - middle)


if __name__ == "__main__":
    import_module("anndata")  # A user has it loaded already.
    seconds = {"import": measure_first_call_overhead(import_rnacov)}
    logging.getLogger("rnacov").setLevel("ERROR")
    for step in (run_analyze,) if sys.argv[1:] == ["analyze"] else (run_analyze, run_other_functions):
        seconds[step.__name__] = measure_first_call_overhead(partial(step, import_module("rnacov")))
    print(json.dumps(seconds))
