"""Run R as a black box to get expected values. Tests that do so skip without R or its packages."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

MISSING_PACKAGE = 77

PRELUDE = f"""
for (package in commandArgs(trailingOnly = TRUE)) {{
  if (!suppressMessages(require(package, character.only = TRUE))) quit(status = {MISSING_PACKAGE})
}}
read_array <- function(name, shape) {{
  values <- readBin(name, "double", prod(shape))
  if (length(shape) > 1) array(values, shape) else values
}}
"""

EPILOGUE = """
for (name in names(result)) {
  values <- as.matrix(result[[name]])
  if (!is.character(values)) values[] <- sprintf("%.17g", as.double(values))
  file <- paste0(name, ".out")
  write.table(values, file, sep = ",", row.names = FALSE, col.names = FALSE, qmethod = "double")
}
"""


def run_r(code, *, packages=("limma", "edgeR"), **inputs):
    """Run `code`, which must set `result` to a named list, and return that list as a dict of arrays.

    Each keyword becomes an R variable: a data frame, or numbers with their shape and every bit kept.
    Results come back with axes of length one dropped.
    """
    if shutil.which("Rscript") is None:
        pytest.skip("R is not installed")
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        readers = [_write_input(directory, variable, value) for variable, value in inputs.items()]
        (directory / "script.R").write_text("\n".join([PRELUDE, *readers, code, EPILOGUE]))
        run = subprocess.run(
            ["Rscript", "script.R", *packages], cwd=directory, capture_output=True, text=True
        )
        if run.returncode == MISSING_PACKAGE:
            pytest.skip(f"R lacks one of {', '.join(packages)}")
        assert run.returncode == 0, run.stderr
        return {path.stem: _read_output(path) for path in directory.glob("*.out")}


def _read_output(path):
    """Python's own parser keeps every bit of a number, which the default of pandas 2 does not."""
    text = pd.read_csv(path, header=None, dtype=str).to_numpy(object, na_value=np.nan).squeeze()
    try:
        return text.astype(np.float64)
    except ValueError:
        return text


def _write_input(directory, name, value):
    """Write one input, and return the R line that reads it."""
    if isinstance(value, pd.DataFrame):
        value.to_csv(directory / f"{name}.in", index=False)
        return f'{name} <- read.csv("{name}.in", check.names = FALSE, stringsAsFactors = TRUE)'
    values = np.atleast_1d(np.asarray(value, dtype=np.float64))
    (directory / f"{name}.in").write_bytes(values.tobytes(order="F"))
    return f'{name} <- read_array("{name}.in", c({", ".join(map(str, values.shape))}))'
