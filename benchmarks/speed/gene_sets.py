"""Time tl.gene_sets against limma's camera and fry, on simulated counts and random sets of 15 to 500 genes.

    python benchmarks/speed/gene_sets.py

Both sides use one core, alternately. rnacov's time is that of the public call: it reads the sets by name,
builds the model again from the counts, checks it against the stored one, and writes the result. limma starts
from voom's result. It is timed with a precomputed index, and ids2indices is timed separately.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from timing import configure_allocator, silence_output

import rnacov as rc

# The options of tl.gene_sets, and limma's nearest call.
CASES = {
    "additive": ({}, "camera(v, index, design, inter.gene.cor = NA)"),
    "camera": ({"method": "camera"}, "camera(v, index, design, inter.gene.cor = NA)"),
    "camera at 0.01": ({"method": "camera", "gene_correlation": 0.01}, "camera(v, index, design)"),
    "fry": ({"method": "fry"}, "fry(v, index, design, standardize = 'none')"),
}
PREPARE = """
suppressMessages(library(edgeR))
counts <- as.matrix(read.csv("counts.csv", row.names = 1))
design <- model.matrix(~ batch + rin + condition, read.csv("samples.csv"))
v <- voom(calcNormFactors(DGEList(counts)), design)
net <- read.csv("net.csv")
net <- split(net$target, net$source)
report <- function(call) {
  seconds <- system.time(call)
  cat(seconds[["elapsed"]], seconds[["user.self"]] + seconds[["sys.self"]], "\\n")
  flush(stdout())
}
"""


def simulate_study(n_samples, n_genes, n_sets):
    adata = rc.datasets.simulated(n_samples=n_samples, n_genes=n_genes)
    rc.tl.differential_expression(
        adata, "condition", covariates=["batch", "rin"], filter_genes=False, n_jobs=1
    )
    rng = np.random.default_rng(0)
    sizes = np.exp(rng.uniform(np.log(15), np.log(500), n_sets)).astype(int)
    names = adata.var_names.to_numpy(object)
    net = {f"set{index}": list(rng.choice(names, size, replace=False)) for index, size in enumerate(sizes)}
    return adata, net


def start_r(directory, adata, net):
    adata.to_df().T.to_csv(directory / "counts.csv")
    adata.obs.to_csv(directory / "samples.csv")
    pd.Series(net, name="target").explode().rename_axis("source").to_csv(directory / "net.csv")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    process = subprocess.Popen(["R", "--no-echo", "--vanilla"], cwd=directory, **pipes)
    process.stdin.write(PREPARE)
    return process


def time_r(process, call):
    """Return the wall-clock and CPU seconds of `call`."""
    print(f"report({call})", file=process.stdin, flush=True)
    if not (line := process.stdout.readline()):
        raise SystemExit("R has stopped. It needs limma and edgeR.")
    return np.array(line.split(), float)


def time_rnacov(adata, net, options):
    start = np.array([time.perf_counter(), time.process_time()])
    rc.tl.gene_sets(adata, net, n_jobs=1, **options)
    return np.array([time.perf_counter(), time.process_time()]) - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name, default in {"samples": 36, "genes": 15000, "sets": 5000, "repeats": 5}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    parser.add_argument("--cpu", action="store_true", help="report CPU time, as on a busy machine")
    arguments = parser.parse_args()
    clock = int(arguments.cpu)
    silence_output()
    configure_allocator()
    adata, net = simulate_study(arguments.samples, arguments.genes, arguments.sets)
    time_rnacov(adata, net, {})  # Loads the kernels.
    with tempfile.TemporaryDirectory() as directory, start_r(Path(directory), adata, net) as process:
        indexing = time_r(process, "index <- ids2indices(net, rownames(v))")[clock]
        print(f"{adata.n_obs} samples x {adata.n_vars:,} genes, {len(net):,} sets", end="; ")
        print(f"median of {arguments.repeats} repeats; ids2indices takes {indexing:.2f} s\n")
        print("| Test | rnacov, s | limma, s | Times as fast | With ids2indices |\n|---|---|---|---|---|")
        for name, (options, call) in CASES.items():
            timings = [
                (time_rnacov(adata, net, options), time_r(process, call)) for _ in range(arguments.repeats)
            ]
            rnacov_seconds, limma_seconds = np.median(timings, axis=0)[:, clock]
            ratios = (
                f"{limma_seconds / rnacov_seconds:.1f} | {(limma_seconds + indexing) / rnacov_seconds:.1f}"
            )
            print(f"| {name} | {rnacov_seconds:.3f} | {limma_seconds:.3f} | {ratios} |")


if __name__ == "__main__":
    main()
