"""SIGINT ends a long run, leaves no task running, and changes nothing."""

import os
import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows cannot send SIGINT to one process")

# Uninterrupted, each run would take many minutes. It counts its passes, and prints once they have started.
SCRIPT = """
import signal, sys, time
from threadpoolctl import threadpool_info, threadpool_limits
import rnacov as rc
from rnacov._analyses.selection.search import BackwardSearch

signal.signal(signal.SIGINT, signal.default_int_handler)
passes, replicate = [], BackwardSearch.run_replicate

def count_pass(search, pseudo_variables):
    passes.append(None)
    if len(passes) == 3:
        print("running", flush=True)
    time.sleep(0.05)
    return replicate(search, pseudo_variables)

def get_blas_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

BackwardSearch.run_replicate = count_pass
threadpool_limits(2)
n_threads = get_blas_thread_counts()
adata = rc.datasets.simulated(n_genes=300)
adata.obs["part"] = ["a", "b"] * 18
before = adata.copy()
for line in sys.stdin:
    groupby, n_jobs = line.split()
    passes.clear()
    try:
        rc.tl.analyze(
            adata, "condition", candidates=["rin", "age"], strategy="fsr", n_replicates=10_000,
            groupby=None if groupby == "None" else groupby, n_jobs=int(n_jobs),
        )
    except KeyboardInterrupt:
        time.sleep(0.3)
        count = len(passes)
        time.sleep(0.3)
        state = "stopped" if len(passes) == count else "still working"
        is_same = repr(adata) == repr(before) and adata.obs.equals(before.obs) and (adata.X == before.X).all()
        is_restored = get_blas_thread_counts() == n_threads
        print(state, "unchanged" if is_same and is_restored else "changed", flush=True)
"""


@pytest.fixture(scope="module")
def process():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    # The alarm ends a process that hangs, so that readline returns.
    with subprocess.Popen(
        [sys.executable, "-c", f"import signal; signal.alarm(180)\n{SCRIPT}"], **pipes
    ) as child:
        yield child
        child.kill()


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("groupby", [None, "part"])
def test_ctrl_c_stops_all_tasks_and_changes_no_data(process, groupby, n_jobs):
    print(groupby, n_jobs, file=process.stdin, flush=True)
    assert process.stdout.readline() == "running\n"
    process.send_signal(signal.SIGINT)
    assert process.stdout.readline() == "stopped unchanged\n"
