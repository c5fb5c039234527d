"""Time random slopes against lmerTest, and crossed blocks against the number of donors, on one core.

    python benchmarks/speed/mixed_models.py

Needs Linux, and R with lmerTest. rnacov's time is that of the whole call, and lmerTest's that of its fits
alone, extrapolated from 60 genes. Exits with 1 if a target is missed.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from inputs import simulate_pools
from timing import silence_output

import rnacov as rc

GENE_COUNT = 15_000
LMER_GENE_COUNT = 60
SCALING_GENE_COUNT = 2_000
MIN_SPEEDUP = 200
MAX_GROWTH = 20
RANDOM_SLOPES = {"arm": "(1 | donor:arm)", "day": "(0 + day | donor)"}
R_CODE = """
genes <- split(read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE), ~gene)
fit_gene <- function(data) coef(summary(lmerTest::lmer(as.formula(commandArgs(TRUE)[2]), data, weights = w)))
invisible(fit_gene(genes[[1]]))
cat(system.time(lapply(genes, fit_gene))[["elapsed"]])
"""


def time_rnacov(adata, primary, **options):
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        rc.tl.differential_expression(adata, primary, n_jobs=1, **options)
        seconds.append(time.perf_counter() - start)
    return median(seconds)


def time_lmer(adata, formula):
    """Return the seconds for all genes, with the weights that rnacov stored in `adata`."""
    y, w = (adata.layers[name] for name in ("log_cpm", "voom_weights"))
    genes = np.flatnonzero(np.isfinite(w[0]))
    tables = [adata.obs.assign(gene=gene, y=y[:, gene], w=w[:, gene]) for gene in genes[:LMER_GENE_COUNT]]
    with tempfile.TemporaryDirectory() as directory:
        script, data = Path(directory, "fit.R"), Path(directory, "data.csv")
        script.write_text(R_CODE)
        pd.concat(tables).to_csv(data)
        output = subprocess.run(["Rscript", script, data, formula], capture_output=True, check=True).stdout
    return float(output) * len(genes) / LMER_GENE_COUNT


def main():
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    silence_output()
    rng = np.random.default_rng(0)
    adata = simulate_pools(120, GENE_COUNT, rng)
    adata.obs["day"] = np.tile([-1.0, 0.0, 1.0], 40)
    adata.obs["arm"] = np.tile(list("aababb"), 20)
    speedups = []
    for primary, slope in RANDOM_SLOPES.items():
        seconds = time_rnacov(adata, primary, block="donor")
        assert f"donor:{primary}" in set(adata.uns["de"]["components"]["block"])
        peer = time_lmer(adata, f"y ~ {primary} + (1 | donor) + {slope}")
        speedups.append(peer / seconds)
        print(f"{slope}, 40 donors x 3: {seconds:.2f} s; lmerTest {peer:.0f} s; {speedups[-1]:.0f} times")
    studies = (simulate_pools(3 * count, SCALING_GENE_COUNT, rng) for count in (120, 1_200))
    options = {"block": ["donor", "pool"], "random_slopes": False}
    small, large = (time_rnacov(study, "condition", **options) for study in studies)
    print(f"120 and 1,200 donors in 20 pools: {small:.2f} and {large:.2f} s; {large / small:.1f} times")
    return int(min(speedups) < MIN_SPEEDUP or large / small > MAX_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
