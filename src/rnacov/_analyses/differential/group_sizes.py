"""Detect levels of the primary with few, or unequal, numbers of samples or cells."""

import numpy as np

from rnacov._core.arrays import Floats
from rnacov._design.model import Model

MIN_SAMPLES = 3
# The minimum for the median sample of a level.
MIN_CELLS = 20
# Two levels are unbalanced if their samples, or their cells per sample, differ by this factor.
IMBALANCE_RATIO = 4


def describe_small_groups(model: Model, n_cells: Floats | None) -> str:
    """Describe small or unequal levels, or return "". `n_cells` is per sample, and NaN if unknown."""
    primary = model.primary
    if primary is None:
        return ""
    codes = primary.level_codes if primary.levels else None
    if codes is None:
        levels = {"": np.ones(len(model.rows), bool)}
    else:
        levels = {f" in {level!r}": codes == code for code, level in enumerate(primary.levels)}
    n_samples = {level_label: float(rows.sum()) for level_label, rows in levels.items()}
    notes = [_describe_sizes(n_samples, MIN_SAMPLES, "samples", "")]
    if n_cells is not None and np.isfinite(n_cells).all():
        medians = {level_label: float(np.median(n_cells[rows])) for level_label, rows in levels.items()}
        notes.append(_describe_sizes(medians, MIN_CELLS, "cells", " a sample"))
    return "; ".join(filter(None, notes))


def _describe_sizes(sizes: dict[str, float], minimum: int, unit: str, qualifier: str) -> str:
    smallest = min(sizes, key=sizes.__getitem__)
    largest = max(sizes, key=sizes.__getitem__)
    smallest_text = f"{sizes[smallest]:,.0f}{qualifier}{smallest}"
    if sizes[largest] >= IMBALANCE_RATIO * sizes[smallest]:
        return f"unequal {unit} ({smallest_text}, {sizes[largest]:,.0f}{largest})"
    return f"few {unit} ({smallest_text})" if sizes[smallest] < minimum else ""
