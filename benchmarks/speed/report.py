"""Format the results as a Markdown table."""

import os
import platform
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from timing import Timing

OWN_PACKAGES = ("rnacov", "numpy", "scipy", "numba", "pandas", "anndata")
PEER_PACKAGES = ("edgepython", "pydeseq2", "pylimma", "scanpy", "decoupler")
PYTHON_VERSIONS = """import sys, importlib.metadata as metadata
installed = {package.name.lower(): package.version for package in metadata.distributions()}
print(*(f"{name} {installed[name]}" for name in sys.argv[1:] if name in installed), sep=", ", end="")"""
R_VERSIONS = """cat("R", format(getRversion()))
for (name in c("limma", "edgeR", "sva", "lmerTest"))
  cat(",", name, tryCatch(format(packageVersion(name)), error = function(error) "missing"))
cat(", BLAS", basename(extSoftVersion()[["BLAS"]]))"""
HEADER = "| Work | Input | rnacov | Peak memory | Peers | Ratio | Target | Met |\n" + "|---" * 8 + "|"


@dataclass(frozen=True)
class Row:
    work: str
    input: str
    timing: Timing
    peers: dict[str, Timing] = field(default_factory=dict)
    ratio: str = ""
    target: str = ""
    met: bool | None = None

    def __str__(self):
        peak = f"{self.timing.peak_bytes / 1e6:,.0f} MB" if self.timing.peak_bytes else ""
        peers = "; ".join(f"{name} {format_timing(timing)}" for name, timing in self.peers.items())
        met = {True: "yes", False: "**no**", None: "unknown" if self.target else ""}[self.met]
        if self.met and any(timing.seconds is None for timing in self.peers.values()):
            met = "of the peers timed"
        cells = self.work, self.input, format_timing(self.timing), peak, peers, self.ratio, self.target, met
        return "| " + " | ".join(" ".join(cell.replace("|", "/").split()) for cell in cells) + " |"


def compare_with_fastest(work, input, timing, peers, target=None):
    """Return a row whose ratio is the fastest peer's time divided by rnacov's."""
    times = [peer.seconds for peer in peers.values() if peer.seconds is not None]
    target_label = f"{target} times" if target else ""
    if not times:
        return Row(work, input, timing, peers, target=target_label)
    ratio = min(times) / timing.seconds
    return Row(work, input, timing, peers, f"{ratio:,.2f}", target_label, ratio >= target if target else None)


def format_timing(timing):
    if timing.seconds is None:
        return timing.note
    seconds = timing.seconds
    if abs(seconds) < 0.9995:
        text = f"{1000 * seconds:.3g} ms"
    else:
        text = f"{seconds:.3g} s" if seconds < 100 else f"{seconds:,.0f} s"
    return f"{text} ({timing.note})" if timing.note else text


def describe_machine(cores, peer_python=sys.executable):
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    packages = f"{_list_versions(sys.executable, OWN_PACKAGES)}; {_list_versions(peer_python, PEER_PACKAGES)}"
    r = "R missing"
    if shutil.which("Rscript"):
        r = subprocess.run(["Rscript", "-"], input=R_VERSIONS, capture_output=True, text=True).stdout
    return (
        f"- {model[1] if model else platform.machine()}, {len(cores)} cores, {memory / 1e9:.0f} GB; "
        f"load {os.getloadavg()[0]:.1f} at the start\n"
        f"- Python {platform.python_version()}, {packages}\n- {r}\n"
    )


def _list_versions(python, names):
    return subprocess.check_output([python, "-c", PYTHON_VERSIONS, *names], text=True)
