"""Measure the speed targets of a whole analysis, and print a Markdown table. It takes about 15 minutes.

    python benchmarks/speed/targets.py
    python benchmarks/speed/targets.py --only mixed rfi --repeats 5

The calls of a row alternate on the same cores, and each time is the median of its repeats. Every call is
warm and has its data in memory. R needs limma, edgeR and lmerTest, and the first release is taken from git.
The RFI data are downloaded, unless they are in RNACOV_DATA_DIR.
Exits with 1 if a target is missed. Needs Linux.
"""

import argparse
import io
import json
import os
import pickle
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from statistics import median

# Before NumPy loads. Child processes, R among them, inherit these.
os.environ.update({f"{name}_NUM_THREADS": "1" for name in ("OPENBLAS", "OMP", "MKL", "NUMBA")})

import rnacov_calls
from cases import ALL_CORES, ONE_CORE
from inputs import get_input
from peers import time_in_r
from report import HEADER, Row, compare_with_fastest, describe_machine
from timing import Timing, configure_allocator

HERE = Path(__file__).parent
FIRST_RELEASE = "41ed2c4"
TWO_CORES = ALL_CORES[-2:]
LMER_GENES = 150


def build_rnacov_timer(prepare_call, data, cores=ONE_CORE, source=None):
    """Return a function that times one call in a new process, which imports rnacov from `source`."""

    def time_once():
        environment = os.environ | ({} if source is None else {"PYTHONPATH": source})
        command = [sys.executable, HERE / "one_call.py"]
        output = subprocess.check_output(
            command, input=pickle.dumps((prepare_call, data, cores)), env=environment
        )
        return pickle.loads(output)

    return time_once


def build_r_timer(peer, data, n_genes=None, times=1, note=""):
    time_in_r(peer, data, 50)
    return lambda: Timing(times * time_in_r(peer, data, n_genes or data.shape[1]), note)


@cache
def extract_first_release():
    archive = subprocess.check_output(["git", "archive", FIRST_RELEASE, "src"], cwd=HERE.parents[1])
    directory = Path(tempfile.gettempdir()) / "rnacov-speed" / FIRST_RELEASE
    if not directory.exists():
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(directory, filter="data")
    return str(directory / "src")


def measure_medians(options, *timers):
    repeats = [[timer() for timer in timers] for _ in range(options.repeats)]
    return [
        replace(timings[0], seconds=median(timing.seconds for timing in timings))
        for timings in zip(*repeats, strict=True)
    ]


def compare_with_limit(work, label, timing, seconds):
    return Row(work, label, timing, target=f"at most {seconds} s", met=timing.seconds <= seconds)


def measure_cohort(options, data):
    with_ties = partial(rnacov_calls.prepare_analyze, n_replicates=400)
    timers = (
        build_rnacov_timer(rnacov_calls.prepare_analyze, data),
        build_rnacov_timer(with_ties, data),
        build_r_timer("full_model", data),
    )
    usual, tied, limma = measure_medians(options, *timers)
    peers = {"the filter, TMM and one limma fit": limma}
    yield compare_with_fastest("`tl.analyze`, 25 candidates", data.label, usual, peers, 2)
    yield compare_with_fastest("The same with 400 replicates, as after ties", data.label, tied, peers, 2)


def measure_rfi(options, data):
    prepare_call = partial(rnacov_calls.prepare_selection, normalization="upper_quartile")
    one, two = measure_medians(
        options, build_rnacov_timer(prepare_call, data), build_rnacov_timer(prepare_call, data, TWO_CORES)
    )
    yield compare_with_fastest("`tl.select_covariates` on two cores", data.label, two, {"one core": one}, 1.8)


def measure_many_candidates(options, data):
    selection = partial(rnacov_calls.prepare_selection, n_replicates=None)
    published, default = measure_medians(
        options, build_rnacov_timer(selection, data), build_rnacov_timer(rnacov_calls.prepare_analyze, data)
    )
    yield compare_with_limit("`tl.select_covariates`, 100 candidates", data.label, published, 20)
    yield compare_with_limit("`tl.analyze`, 100 candidates", data.label, default, 20)


def compare_with_first_release(work, prepare_call, cores, options, data):
    current, previous = measure_medians(
        options,
        build_rnacov_timer(prepare_call, data, cores),
        build_rnacov_timer(prepare_call, data, cores, extract_first_release()),
    )
    yield compare_with_fastest(work, data.label, current, {FIRST_RELEASE: previous}, 4)


def measure_few_groups(options, data):
    for n_types in 2, 3:
        prepare_call = partial(rnacov_calls.prepare_analyze_cell_types, n_types=n_types)
        one, two = measure_medians(
            options, build_rnacov_timer(prepare_call, data), build_rnacov_timer(prepare_call, data, TWO_CORES)
        )
        yield compare_with_fastest(
            "`tl.analyze` on two cores", f"{n_types} cell types", two, {"one core": one}, 1.8
        )


def measure_mixed(options, data):
    lmer = build_r_timer(
        "lmer", data, LMER_GENES, data.shape[1] / LMER_GENES, f"scaled from {LMER_GENES} genes"
    )
    timing, peer = measure_medians(options, build_rnacov_timer(rnacov_calls.prepare_mixed_model, data), lmer)
    yield compare_with_fastest(
        "Mixed models, 100 donors in 20 pools", data.label, timing, {"lmerTest": peer}, 200
    )


def measure_many_donors(options, data):
    yield Row(
        "Mixed models, 2,000 donors in 20 pools",
        data.label,
        *measure_medians(options, build_rnacov_timer(rnacov_calls.prepare_mixed_model, data)),
    )


def measure_first_call(options, data):
    def time_once():
        with tempfile.TemporaryDirectory() as cache_directory:
            command = [sys.executable, "-W", "ignore", HERE / "first_call.py", "analyze"]
            output = subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": cache_directory})
        return Timing(json.loads(output)["run_analyze"], "beyond a warm call")

    yield compare_with_limit(
        "First `tl.analyze` in a new environment", "simulated", *measure_medians(options, time_once), 15
    )


ALL_TYPES = partial(rnacov_calls.prepare_analyze_cell_types, n_types=20)
# Each name's rows, and their input.
TARGETS = {
    "cohort": (measure_cohort, "large"),
    "rfi": (measure_rfi, "rfi"),
    "many_candidates": (measure_many_candidates, "many_candidates"),
    "cell_types": (
        partial(compare_with_first_release, "`tl.analyze`, 20 cell types, two cores", ALL_TYPES, TWO_CORES),
        "cell_types",
    ),
    "few_groups": (measure_few_groups, "cell_types"),
    "mixed": (measure_mixed, "mixed"),
    "many_donors": (measure_many_donors, "many_donors"),
    "many_samples": (
        partial(compare_with_first_release, "`tl.analyze`", rnacov_calls.prepare_analyze, ONE_CORE),
        "many_samples",
    ),
    "first_call": (measure_first_call, None),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=TARGETS, default=list(TARGETS), metavar="NAME")
    parser.add_argument("--repeats", type=int, default=3, help="default: 3")
    parser.add_argument("--seed", type=int, default=0, help="of the simulated inputs; default: 0")
    options = parser.parse_args()
    os.sched_setaffinity(0, ONE_CORE)
    configure_allocator()
    print(describe_machine(ALL_CORES), HEADER, sep="\n", flush=True)
    n_missed = 0
    for name in options.only:
        rows, size = TARGETS[name]
        for row in rows(options, size and get_input(size, options.seed)):
            print(row, flush=True)
            n_missed += row.met is False
    return int(n_missed > 0)


if __name__ == "__main__":
    sys.exit(main())
