"""Scores on disk, keyed by a digest of the data and the settings that produced them."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov._core.arrays import to_dense
from rnacov._core.digest import compute_digest
from rnacov._core.errors import InputError
from rnacov._core.matrix import get_layer_names
from rnacov._version import __version__
from rnacov.sim._score import Scores


class Checkpoint:
    """A directory with one file for each strategy, which has a line of JSON for each analysis."""

    def __init__(self, directory: str | Path, strategies: Iterable[str]) -> None:
        # Labels may share a file, because the digest distinguishes their lines.
        stems = {label: re.sub(r"[^A-Za-z0-9_-]", "_", label)[:100] for label in strategies}
        self._paths = {label: Path(directory, f"{stem}.jsonl") for label, stem in stems.items()}
        self.scores: dict[tuple[str, int], dict[str, Scores]] = defaultdict(dict)
        """The stored scores by scenario and repeat, and then by digest."""
        try:
            Path(directory).mkdir(parents=True, exist_ok=True)
            for path in self._paths.values():
                path.touch()
                self._read_file(path)
        except OSError as error:
            raise InputError(f"checkpoint= must be a writable directory: {error}") from error

    def add_scores(self, scenario: str, strategy: str, repeat: int, key: str, scores: Scores) -> None:
        line = json.dumps({"scenario": scenario, "repeat": repeat, "key": key, "scores": scores})
        with self._paths[strategy].open("a", encoding="ascii") as file:
            file.write(f"\n{line}")  # The newline comes first, in case the last line was truncated.

    def _read_file(self, path: Path) -> None:
        for line in path.read_text("ascii", errors="replace").splitlines():
            with suppress(ValueError, KeyError, TypeError):  # The analysis of a truncated line runs again.
                entry = json.loads(line)
                self.scores[entry["scenario"], entry["repeat"]][entry["key"]] = entry["scores"]


def compute_data_digest(adata: AnnData) -> str:
    """Hash the version, and everything in `adata` that an analysis or its scoring can read."""
    matrices = {name: to_dense(adata.layers[name]) for name in get_layer_names(adata)}
    matrix = None if adata.X is None else to_dense(adata.X)
    # Single precision hides the rounding differences between machines.
    var: pd.DataFrame = adata.var
    var = var.astype(dict.fromkeys(var.select_dtypes(float).columns, np.float32))
    factors = np.asarray(adata.obsm.get("hidden", ()), np.float32)
    return compute_digest([__version__, matrix, matrices, adata.obs, var, factors, adata.uns["truth"]])
