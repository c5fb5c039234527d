"""Time every public function against its peers, on one core, and print a Markdown table.

    uv pip install -r benchmarks/speed/requirements.txt
    python benchmarks/speed/run.py
    python benchmarks/speed/run.py --only model filter --sizes small rfi

Everything is pinned to the same core, with BLAS and numba on one thread. Calls are warm, short ones are the
median of a few, and loading data is not timed. A peer that needs over 60 s is timed on a subset, which its
cell names. The ratio is the fastest peer's time over rnacov's. Peak memory is resident memory during the
call, with the input and the interpreter, in a process of its own (`get`, `pl` and `sim` share one).

Inputs are kept in `rnacov-speed` under the temporary directory (1.5 GB). Exits with 1 if a target is missed
or a call of rnacov fails. Needs Linux. targets.py has the rows on whole analyses.
"""

import argparse
import os
import sys
import time
import traceback

# Before NumPy loads. Child processes, R among them, inherit these.
os.environ.update(
    {f"{name}_NUM_THREADS": "1" for name in ("OPENBLAS", "OMP", "MKL", "NUMBA")}, MPLBACKEND="agg"
)

from cases import ALL_CORES, CASES, ONE_CORE
from inputs import SIZES, get_input
from report import HEADER, Row, describe_machine
from timing import Timing, configure_allocator, silence_output


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--only", nargs="+", choices=CASES, default=list(CASES), metavar="NAME", help=", ".join(CASES))
    add(
        "--sizes",
        nargs="+",
        choices=SIZES,
        metavar="SIZE",
        help="small (6 x 15,000), rfi, large (500 x 20,000), huge (1,000 x 60,000), cells, cell_types",
    )
    add(
        "--replicates",
        type=int,
        default=100,
        metavar="N",
        help="time the large selection on N, and scale to 100; %(default)s by default",
    )
    add("--seed", type=int, default=0, help="of the simulated inputs; %(default)s by default")
    return parser.parse_args()


def run_case(name, size, options):
    try:
        yield from CASES[name][0](size and get_input(size, options.seed), options)
    except Exception as error:  # The other cases still run.
        traceback.print_exc()
        yield Row(name, size or "", Timing(None, f"failed: {error}"), met=False)


def main():
    options, start, n_missed = parse_options(), time.perf_counter(), 0
    os.sched_setaffinity(0, ONE_CORE)
    silence_output()
    configure_allocator()
    print(describe_machine(ALL_CORES), HEADER, sep="\n", flush=True)
    for name in options.only:
        for size in CASES[name][1]:
            if options.sizes is None or size in options.sizes:
                for row in run_case(name, size, options):
                    print(row, flush=True)
                    n_missed += row.met is False
    print(
        f"\nRows missed or failed: {n_missed}. The run took {(time.perf_counter() - start) / 60:.1f} minutes."
    )
    return int(n_missed > 0)


if __name__ == "__main__":
    sys.exit(main())
