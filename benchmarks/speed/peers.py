"""Timing a peer, in Python or in R. Both run on the core that this process is pinned to."""

import gc
import pickle
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from functools import cache, lru_cache, partial
from pathlib import Path

from inputs import Input, select_first_genes
from timing import Timing, measure_seconds, silence_output, time_or_extrapolate

MISSING = Timing(None, "missing")
_load = lru_cache(maxsize=1)(Input.load)


def time_peer(peer, data, by_gene=False, **limits):
    """`peer` is a function of python_peers.py, or the name of one in peers.R."""
    time_genes = partial(time_in_r if isinstance(peer, str) else _time_in_python, peer, data)
    try:
        return time_or_extrapolate(time_genes, data.shape, by_gene, **limits)
    except ModuleNotFoundError:
        return MISSING
    except Exception as error:  # A failing peer must not abort the run.
        return Timing(None, f"failed: {error}")


def time_peer_in_interpreter(python, peer, data, **options):
    """Call `time_peer` in the interpreter `python`, which may belong to another environment."""
    request = pickle.dumps(((peer, data), options))
    return pickle.loads(subprocess.check_output([python, __file__], input=request))


def _time_in_python(peer, data, n_genes):
    gc.collect()
    return measure_seconds(peer(select_first_genes(_load(data), n_genes), data.roles))


@cache
def _start_r_process():
    """Start one R process for the whole run, so that its calls are warm. It exits when its stdin closes."""
    if not shutil.which("Rscript"):
        raise ModuleNotFoundError("R")
    command = ["Rscript", Path(__file__).with_name("peers.R")]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def time_in_r(peer, data, n_genes):
    process = _start_r_process()
    print(peer, data.directory, n_genes, sep="\t", file=process.stdin, flush=True)
    answers = (line.removeprefix("answer:").strip() for line in process.stdout if line.startswith("answer:"))
    answer = next(answers, "R has stopped")
    if answer == "missing":
        raise ModuleNotFoundError(peer)
    try:
        return float(answer)
    except ValueError:
        raise RuntimeError(answer) from None


if __name__ == "__main__":
    arguments, keywords = pickle.load(sys.stdin.buffer)
    silence_output()
    with redirect_stdout(sys.stderr):
        timing = time_peer(*arguments, **keywords)
    pickle.dump(timing, sys.stdout.buffer)
