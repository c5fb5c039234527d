"""The benchmark cases. Each yields the report rows for one input."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

import get_pl_sim
import kernel_rate
import python_peers
import rnacov_calls
from inputs import N_MARKERS, SHAPES
from peers import time_peer
from report import Row, compare_with_fastest
from timing import Timing, run_in_new_process, time_public_call

ALL_CORES = tuple(sorted(os.sched_getaffinity(0)))
ONE_CORE = ALL_CORES[-1:]
LARGE, BULK = ("small", "rfi", "large"), ("small", "rfi", "large", "huge")


@cache
def time_rnacov(prepare_call, data, cores=ONE_CORE):
    return run_in_new_process(cores, time_public_call, prepare_call, data)


def time_peers(peers, data, by_gene=False):
    return {name: time_peer(peer, data, by_gene) for name, peer in peers.items()}


@dataclass(frozen=True)
class Comparison:
    """A case that compares one rnacov call with its peers."""

    work: str
    prepare_call: Callable
    peers: dict = field(default_factory=dict)
    target: float | None = None

    def __call__(self, data, options):
        timing, peers = time_rnacov(self.prepare_call, data), time_peers(self.peers, data)
        yield compare_with_fastest(self.work, data.label, timing, peers, self.target)


def measure_large_selection(data, options):
    timing = time_rnacov(partial(rnacov_calls.prepare_selection, n_replicates=options.replicates), data)
    if options.replicates != 100:
        passes = options.replicates + 1
        note = f"time scaled from {passes} of 101 passes"
        timing = replace(timing, seconds=timing.seconds * 101 / passes, note=note)
    limma, n_fits = time_peer("four_fits", data), len(data.roles.candidates) + 3
    if limma.seconds is not None:
        note = f"{limma.note} and" if limma.note else "scaled from"
        limma = Timing(limma.seconds / 4 * n_fits * 101, f"{note} 4 of {n_fits * 101:,} fits")
    label = f"{data.label}, {len(data.roles.candidates)} candidates"
    row = compare_with_fastest("`tl.select_covariates`, 100 replicates", label, timing, {"limma": limma}, 300)
    if data.shape == SHAPES["large"]:
        row = replace(row, target="300 times, under 2 GB", met=timing.peak_bytes < 2e9 and row.met)
    yield row


def measure_correlation(data, options):
    blocked = time_rnacov(rnacov_calls.prepare_blocked_model, data)
    plain = time_rnacov(rnacov_calls.prepare_model, data)
    extra = Timing(blocked.seconds - plain.seconds, "`block` beyond the plain fit", blocked.peak_bytes)
    peers = time_peers(
        {"edgepython": python_peers.prepare_edgepython_correlation, "limma": "correlation"},
        data,
        by_gene=True,
    )
    yield compare_with_fastest("Consensus correlation", data.label, extra, peers, 4)
    peers = time_peers(
        {
            "edgepython, which estimates twice,": python_peers.prepare_edgepython_blocked_model,
            "limma": "blocked_model",
        },
        data,
        by_gene=True,
    )
    yield compare_with_fastest("`tl.differential_expression` with `block`", data.label, blocked, peers, 4)


def measure_first_call(data, options):
    command = [sys.executable, "-W", "ignore", Path(__file__).with_name("first_call.py")]
    with tempfile.TemporaryDirectory() as cache_directory:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache_directory}
        new, later = (json.loads(subprocess.check_output(command, env=environment)) for _ in range(2))
    for context, seconds, max_seconds in ("in a new environment", new, 20), ("in a later process", later, 1):
        for calls, extra in (
            ("`tl.analyze`", seconds["run_analyze"]),
            ("`pp` and `tl` functions together", seconds["run_analyze"] + seconds["run_other_functions"]),
        ):
            timing = Timing(extra, "beyond warm calls")
            yield Row(
                f"First {calls} {context}",
                "simulated",
                timing,
                target=f"at most {max_seconds} s",
                met=extra <= max_seconds,
            )
    yield Row("Importing `pp`, `tl` and `get` after anndata", "", Timing(later["import"]))


def measure_kernel(data, options):
    return run_in_new_process(ONE_CORE, kernel_rate.measure_rows)


def measure_get_pl_sim(data, options):
    return run_in_new_process(ONE_CORE, get_pl_sim.measure_rows, data)


MODEL = Comparison(
    "`tl.differential_expression`",
    rnacov_calls.prepare_model,
    {
        "edgepython": python_peers.prepare_edgepython_model,
        "pylimma": python_peers.prepare_pylimma_model,
        "limma": "model",
    },
    target=4,
)
SPARSE_MODEL = Comparison(
    "`tl.differential_expression`, from CSR",
    rnacov_calls.prepare_sparse_model,
    {"edgepython, dense,": python_peers.prepare_edgepython_model},
    4,
)
WEIGHTED_MODEL = Comparison(
    "`tl.differential_expression` with `sample_weights`",
    partial(rnacov_calls.prepare_model, sample_weights=True),
    {
        "edgepython": partial(python_peers.prepare_edgepython_model, sample_weights=True),
        "limma by REML": "weighted_model",
    },
    4,
)
IRW = Comparison(
    "IRW surrogates with their count",
    partial(rnacov_calls.prepare_surrogates, method="irw"),
    {"sva": "irw"},
    30,
)
LOG_CPM = Comparison(
    "`pp.log_cpm`, TMM",
    rnacov_calls.prepare_log_cpm,
    {"edgepython": python_peers.prepare_edgepython_log_cpm, "edgeR": "log_cpm"},
    2,
)
FILTER = Comparison(
    "`pp.filter_genes`",
    rnacov_calls.prepare_filter_genes,
    {
        "edgepython": python_peers.prepare_edgepython_filter,
        "edgeR": "filter",
        "decoupler": python_peers.prepare_decoupler_filter,
    },
    2,
)
PSEUDOBULK = Comparison(
    "`pp.pseudobulk`",
    rnacov_calls.prepare_pseudobulk,
    {
        "scanpy": python_peers.prepare_scanpy_pseudobulk,
        "decoupler": python_peers.prepare_decoupler_pseudobulk,
    },
    2,
)
BATCH_GENES = Comparison(
    "`tl.batch_genes`",
    rnacov_calls.prepare_batch_genes,
    {"scanpy's PCA alone": python_peers.prepare_scanpy_pca, "prcomp and aov": "components"},
    2,
)
SCAN = Comparison(
    f"`tl.association_scan`, {N_MARKERS} markers",
    rnacov_calls.prepare_scan,
    {"matrix products in R": "scan"},
    2,
)
GENOME_SCAN = Comparison(
    f"`tl.association_scan`, {rnacov_calls.N_GENOME_MARKERS:,} markers",
    rnacov_calls.prepare_genome_scan,
    {"matrix products in R": "genome_scan"},
    2,
)
CIS_SCAN = Comparison(
    f"{GENOME_SCAN.work}, cis only", partial(rnacov_calls.prepare_genome_scan, cis_only=True)
)
REMOVE_EFFECTS = Comparison(
    "`pp.remove_effects`",
    rnacov_calls.prepare_remove_effects,
    {"pylimma": python_peers.prepare_pylimma_remove_effects, "limma": "remove_effects"},
    2,
)
VOOM = Comparison(
    "`pp.voom`",
    rnacov_calls.prepare_voom,
    {
        "edgepython": python_peers.prepare_edgepython_voom,
        "pylimma": python_peers.prepare_pylimma_voom,
        "limma": "voom",
    },
    2,
)
TWO_STEP = Comparison(
    "Two-step surrogates with their count",
    partial(rnacov_calls.prepare_surrogates, method="two_step"),
    {"sva": "two_step"},
    2,
)
ALIGNED = Comparison(
    "Aligned surrogates with their count", partial(rnacov_calls.prepare_surrogates, method="aligned")
)
ASSOCIATION = Comparison(
    "`tl.covariate_association`",
    rnacov_calls.prepare_covariate_association,
    {"scanpy's PCA alone": partial(python_peers.prepare_scanpy_pca, n_components=10)},
)
SHARED_EFFECTS = Comparison(
    "`tl.shared_effects`", partial(rnacov_calls.prepare_by_cell_type, "shared_effects", sample="donor")
)
LOG_RATIOS = Comparison(
    "`pp.log_ratios`, 180 by 20 genes", rnacov_calls.prepare_log_ratios, {"indexing in R": "log_ratios"}
)

# The case and input sizes by name, in run order. The slowest are last.
CASES = {
    "model": (MODEL, BULK),
    "sparse_model": (SPARSE_MODEL, ["rfi", "large"]),
    # On larger inputs the peers take many minutes, and their iteration counts cannot be extrapolated.
    "weighted_model": (WEIGHTED_MODEL, ["small", "rfi"]),
    "irw": (IRW, ["rfi"]),
    "correlation": (measure_correlation, LARGE),
    "log_cpm": (LOG_CPM, BULK),
    "filter": (FILTER, BULK),
    "pseudobulk": (PSEUDOBULK, ["cells"]),
    "batch_genes": (BATCH_GENES, BULK),
    "scan": (SCAN, BULK),
    "genome_scan": (GENOME_SCAN, ["rfi", "large"]),
    "cis_scan": (CIS_SCAN, ["rfi", "large"]),
    "remove_effects": (REMOVE_EFFECTS, BULK),
    "kernel": (measure_kernel, [None]),
    "first_call": (measure_first_call, [None]),
    "voom": (VOOM, BULK),
    "irw_other_sizes": (replace(IRW, target=2), ["small", "large"]),
    "two_step": (TWO_STEP, LARGE),
    "aligned": (ALIGNED, BULK),
    "covariate_association": (ASSOCIATION, BULK),
    "ruv_genes": (Comparison("`tl.ruv_genes`", rnacov_calls.prepare_ruv_genes), BULK),
    "default_model": (
        Comparison(
            "`tl.differential_expression`, with TMM and the filter", rnacov_calls.prepare_default_model
        ),
        BULK,
    ),
    "default_analysis": (
        Comparison("`tl.analyze`, defaults", rnacov_calls.prepare_analyze),
        ["small", "rfi"],
    ),
    "log_ratios": (LOG_RATIOS, ["rfi", "large"]),
    "sensitivity": (Comparison("`tl.sensitivity`", rnacov_calls.prepare_sensitivity), ["rfi", "large"]),
    "sample_qc": (Comparison("`tl.sample_qc`", rnacov_calls.prepare_sample_qc), LARGE),
    "variance_components": (
        Comparison("`tl.covariate_association` with `block`", rnacov_calls.prepare_variance_components),
        ["mixed"],
    ),
    "read_counts": (
        Comparison(
            "`read_counts`",
            rnacov_calls.prepare_read_counts,
            {"pandas, unchecked,": python_peers.prepare_pandas_read_counts},
        ),
        LARGE,
    ),
    "report": (Comparison("`report`", rnacov_calls.prepare_report), LARGE),
    "cell_counts": (Comparison("`pp.cell_counts`", rnacov_calls.prepare_cell_counts), ["cells"]),
    "shared_effects": (SHARED_EFFECTS, ["cell_types"]),
    "to_scanpy": (
        Comparison("`tl.to_scanpy`", partial(rnacov_calls.prepare_by_cell_type, "to_scanpy")),
        ["cell_types"],
    ),
    "get_pl_sim": (measure_get_pl_sim, ["rfi"]),
    "large_selection": (measure_large_selection, ["large", "huge"]),
}
