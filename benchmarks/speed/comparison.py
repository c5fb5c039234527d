"""Time screens, the count model, voom and the selection against other packages, and print a Markdown table.

    python benchmarks/speed/comparison.py
    python benchmarks/speed/comparison.py --peer-python peers/bin/python --only voom selection

Every call is warm, has its data in memory, and runs on the same core. R needs limma 4 and edgeR 5, which it
finds through R_LIBS, and the Python of --peer-python needs edgepython and PyDESeq2. A peer that would take
over 10 s is timed on two subsets of the genes and extrapolated linearly, as its cell says. The RFI data are
downloaded, unless they are in RNACOV_DATA_DIR.

It needs Linux. Exits with 1 unless every target is met.
"""

import argparse
import os
import sys
from dataclasses import replace
from functools import partial

# Before NumPy loads. Child processes, R among them, inherit these.
os.environ.update({f"{name}_NUM_THREADS": "1" for name in ("OPENBLAS", "OMP", "MKL", "NUMBA")})

import python_peers
import rnacov_calls
from cases import ALL_CORES, ONE_CORE
from inputs import get_input
from peers import time_peer, time_peer_in_interpreter
from report import HEADER, Row, compare_with_fastest, describe_machine
from timing import configure_allocator, run_in_new_process, time_public_call

# A slower peer is extrapolated from two subsets of the genes, whose times differ by at least the minimum.
PEER_LIMITS = {"by_gene": True, "max_seconds": 10, "min_subset_seconds": 2}
# A selection with 100 replicates is 101 backward passes.
PASS_COUNT = 101
MAX_SCREEN_SECONDS = 60
MAX_SCREEN_BYTES = 6e9
MAX_DONOR_GROWTH = 20

time_rnacov = partial(run_in_new_process, ONE_CORE, time_public_call)


def measure_screen(options):
    data = get_input("screen", options.seed)
    timing = time_rnacov(rnacov_calls.prepare_screen, data)
    peers = {"limma": time_peer("screen", data, **PEER_LIMITS)}
    yield compare_with_fastest("300 perturbations x 3, with plates", data.label, timing, peers, 20)


def measure_large_screen(options):
    data = get_input("large_screen", options.seed)
    timing = time_rnacov(rnacov_calls.prepare_screen, data)
    is_met = timing.seconds < MAX_SCREEN_SECONDS and timing.peak_bytes < MAX_SCREEN_BYTES
    target = f"under {MAX_SCREEN_SECONDS} s and {MAX_SCREEN_BYTES / 1e9:.0f} GB"
    yield Row("2,000 perturbations x 3, with plates", data.label, timing, target=target, met=is_met)


def measure_count_model(options):
    python_calls = {
        "edgepython": python_peers.prepare_edgepython_count_model,
        "PyDESeq2": python_peers.prepare_pydeseq2_model,
    }
    for name in "rfi", "large":
        data = get_input(name, options.seed)
        timing = time_rnacov(partial(rnacov_calls.prepare_model, engine="negative_binomial"), data)
        peers = {"edgeR": time_peer("count_model", data, **PEER_LIMITS)}
        yield compare_with_fastest("The count model", data.label, timing, peers, 10)
        peers = {
            peer: time_peer_in_interpreter(options.peer_python, call, data, **PEER_LIMITS)
            for peer, call in python_calls.items()
        }
        yield compare_with_fastest("The count model", data.label, timing, peers, 2)


def measure_voom(options):
    data = get_input("rfi", options.seed)
    timing = time_rnacov(rnacov_calls.prepare_model, data)
    peer = time_peer_in_interpreter(options.peer_python, python_peers.prepare_edgepython_model, data)
    yield compare_with_fastest("One voom fit", data.label, timing, {"edgepython": peer}, 5)
    yield compare_with_fastest("One voom fit", data.label, timing, {"limma": time_peer("model", data)})


def measure_selection(options):
    data = get_input("rfi", options.seed)
    timing = time_rnacov(partial(rnacov_calls.prepare_selection, normalization="upper_quartile"), data)
    loop = time_peer("backward_pass", data)
    if loop.seconds is not None:
        loop = replace(loop, seconds=PASS_COUNT * loop.seconds, note=f"scaled from 1 of {PASS_COUNT} passes")
    yield compare_with_fastest("Selection, 100 replicates", data.label, timing, {"limma loop": loop}, 200)


def measure_crossed_blocks(options):
    inputs = [get_input(name, options.seed) for name in ("donors_120", "donors_1200")]
    small, large = (time_rnacov(rnacov_calls.prepare_crossed_blocks, data) for data in inputs)
    growth = large.seconds / small.seconds
    target = f"at most {MAX_DONOR_GROWTH} times the time"
    work = "Crossed blocks, 1,200 donors in 20 pools"
    peers = {"120 donors": small}
    yield Row(work, inputs[1].label, large, peers, f"{growth:.1f}", target, growth <= MAX_DONOR_GROWTH)


MEASUREMENTS = {
    "screen": measure_screen,
    "large_screen": measure_large_screen,
    "count_model": measure_count_model,
    "voom": measure_voom,
    "selection": measure_selection,
    "crossed_blocks": measure_crossed_blocks,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=MEASUREMENTS, default=list(MEASUREMENTS))
    parser.add_argument("--peer-python", default=sys.executable, help="default: this interpreter")
    parser.add_argument("--seed", type=int, default=0, help="of the simulated inputs; default: 0")
    options = parser.parse_args()
    os.sched_setaffinity(0, ONE_CORE)
    configure_allocator()
    print(describe_machine(ALL_CORES, options.peer_python), HEADER, sep="\n", flush=True)
    is_met = True
    for name in options.only:
        for row in MEASUREMENTS[name](options):
            print(row, flush=True)
            is_met &= not row.target or bool(row.met)
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
