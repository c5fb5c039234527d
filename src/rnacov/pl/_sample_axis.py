"""Plot one value per sample against a column of `obs`, and label the outliers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from scipy.special import stdtr

from rnacov._core.arrays import Floats, Integers
from rnacov._core.errors import InputError
from rnacov._design.columns import Column, read_column, read_labels
from rnacov._design.formula import get_formula_variables, is_formula
from rnacov._engines.projection import compute_column_basis
from rnacov.get._sample_qc_tables import read_sample_table
from rnacov.pl._axes import draw_points, set_column_labels
from rnacov.pl._panels import HEIGHT, WIDTH
from rnacov.pl._point_labels import label_points
from rnacov.pl._stored_tests import find_reference_level
from rnacov.pl._style import BLUE, get_level_colors, get_text_color
from rnacov.pl._text import estimate_label_width, wrap_text

_GOLDEN_RATIO = (5**0.5 - 1) / 2
_MAX_FLAGGED_LABELS = 5
# The probability that each step reports an outlier among normally distributed values.
_SIGNIFICANCE_LEVEL = 0.01
_MAX_OUTLIERS = 5
_TOLERANCE = 1e-10


def make_jitter(n_points: int) -> Floats:
    """Return `n_points` deterministic, evenly distributed offsets between -1 and 1."""
    return 2 * ((0.5 + np.arange(n_points) * _GOLDEN_RATIO) % 1) - 1


def read_axis_column(adata: AnnData, term: str, key: str | None) -> Column:
    """Read `term` with the tests' reference level first, so that a level has one colour in every figure."""
    column = _read_term(adata, term)
    reference = find_reference_level(adata, column.name, key)
    if column.levels is None or reference is None or reference not in column.levels:
        return column
    code = column.levels.index(reference)
    values = np.where(column.values == code, 0, column.values + (column.values < code))
    return Column(column.name, values, (reference, *column.levels[:code], *column.levels[code + 1 :]))


def _read_term(adata: AnnData, term: str) -> Column:
    """Read a column. For a formula, read its first continuous variable, or else cross its factors."""
    if not is_formula(term, adata.obs):
        try:
            return read_column(adata.obs, term)
        except InputError:  # Integers may be codes or continuous, and either can be plotted.
            return read_labels(adata.obs, term)
    columns = [_read_term(adata, name) for name in get_formula_variables(term)]
    if continuous := [column for column in columns if column.levels is None]:
        return continuous[0]
    codes = np.nan_to_num([column.values for column in columns]).astype(int)
    cells, cell_codes = np.unique(codes, axis=1, return_inverse=True)
    levels = tuple(
        ", ".join((column.levels or ())[code] for column, code in zip(columns, cell, strict=True))
        for cell in cells.T
    )
    return Column(", ".join(column.name for column in columns), cell_codes.ravel().astype(float), levels)


@dataclass(frozen=True)
class SampleAxis:
    """The x `positions` of some samples. A continuous variable has no `levels`, and NaN where missing."""

    name: str
    positions: np.ndarray
    levels: dict[str, str]  # Maps the levels that are present, in order, to their colours.
    samples: np.ndarray
    flagged: Integers  # The indices of the samples that are always labelled.

    @classmethod
    def from_column(cls, adata: AnnData, column: Column, rows: Integers, flagged_rows: Any = ()) -> Self:
        """Position the samples in `rows` by `column`, and mark those in `flagged_rows`."""
        positions = column.values[rows]
        flagged = pd.Index(rows).get_indexer(flagged_rows)
        flagged = flagged[flagged >= 0][:_MAX_FLAGGED_LABELS]
        levels = {}
        if column.levels is not None:
            positions, codes = pd.factorize(np.nan_to_num(positions, nan=len(column.levels)), sort=True)
            names = [*column.levels, "(missing)"][: max(int(codes[-1]) + 1, len(column.levels))]
            colors = get_level_colors(adata, column.name, names)
            levels = {names[code]: colors[names[code]] for code in codes.astype(int)}
        return cls(column.name, positions, levels, adata.obs_names.to_numpy(object)[rows], flagged)

    @property
    def colors(self) -> np.ndarray:
        """The colour of each sample."""
        colors = np.array(list(self.levels.values()))
        return colors[self.positions] if self.levels else np.full(len(self.positions), BLUE)

    @property
    def panel_size(self) -> tuple[float, float]:
        """The width and height of a panel that fits the level labels."""
        label_width = estimate_label_width(self.levels)
        is_rotated = label_width * len(self.levels) > WIDTH / 2
        return max(WIDTH, 6 + 1.3 * len(self.levels)), HEIGHT + (min(label_width, 12) if is_rotated else 0)

    def bin_samples(self) -> tuple[list[str], list[str], Integers]:
        """Return the names and colours of the levels, or else of the quartiles, and each sample's bin."""
        if self.levels:
            return list(self.levels), list(self.levels.values()), self.positions
        values = pd.Series(self.positions)
        bins = values.groupby(np.ceil(4 * values.rank(method="min", pct=True)), dropna=False)
        names = [
            "(missing)" if np.isnan(low) else f"{low:.4g}" if low == high else f"{low:.4g} to {high:.4g}"
            for low, high in bins.agg(["min", "max"]).to_numpy()
        ]
        colors = [to_hex(str(grey)) for grey in np.linspace(0.7, 0.1, len(names))]
        return names, colors, bins.ngroup().to_numpy()

    def draw_values(
        self, ax: Axes, values: Floats, *, shift: float = 0, jitter: float = 0.2, color: str | None = None
    ) -> Floats:
        """Draw `values` with a bar at each level's mean, offset by `shift`, and return the points."""
        points = np.column_stack([self.positions, values]).astype(float)
        for position in range(len(self.levels)):
            in_level = self.positions == position
            points[in_level, 0] += shift + jitter * make_jitter(in_level.sum())
            ends = position + shift + 1.3 * jitter * np.array([-1, 1])
            ax.plot(ends, [values[in_level].mean()] * 2, color=get_text_color(), linewidth=1.3, zorder=4)
        draw_points(ax, points, color=color or self.colors, alpha=0.9)
        if self.levels:
            set_column_labels(ax, list(self.levels))
        ax.set_xlabel(wrap_text(self.name, 40))
        return points

    def label_outliers(self, ax: Axes, points: Floats, coordinates: Sequence[int] = (1,)) -> None:
        """Label the flagged samples, and those that are outliers in any of the `coordinates` of `points`."""
        observed = np.flatnonzero(np.isfinite(self.positions))
        x = self.positions[observed]
        design = np.eye(len(self.levels))[x] if self.levels else np.vander(x, 2)
        outliers = [observed[find_outliers(points[observed, index], design)] for index in coordinates]
        rows = pd.unique(np.concatenate([*outliers, self.flagged[np.isin(self.flagged, observed)]]))
        label_points(ax, points, rows, self.samples[rows], has_rings=False)


def read_flagged_rows(adata: AnnData, key: str | None) -> Integers:
    """Return the rows of the samples that are flagged under `key`, by decreasing distance."""
    try:
        checks = read_sample_table(adata, None, key)
    except InputError:  # Missing or stale checks must not prevent a plot of another result.
        return np.empty(0, int)
    return checks[checks["flag"] != ""].sort_values("distance", ascending=False)["row"].to_numpy()


def find_outliers(values: Floats, design: Floats) -> Integers:
    """Return the outliers of `values` given `design`, by Rosner's test, which is robust to masking."""
    rows = np.arange(len(values))
    removed: list[int] = []
    n_outliers = 0
    for _ in range(min(_MAX_OUTLIERS, len(values) // 5)):
        index, p_value = _test_largest_residual(values[rows], design[rows])
        removed.append(rows[index])
        if p_value * len(rows) < _SIGNIFICANCE_LEVEL:
            n_outliers = len(removed)
        rows = np.delete(rows, index)
    return np.array(removed[:n_outliers], int)


def _test_largest_residual(values: Floats, design: Floats) -> tuple[int, float]:
    """Return the index and the p-value of the largest externally studentized residual of `values`."""
    basis = compute_column_basis(design)
    residuals = values - basis @ (basis.T @ values)
    squares = residuals**2 / np.maximum(1 - np.sum(basis**2, axis=1), _TOLERANCE)
    index = int(np.argmax(squares))
    df = len(values) - basis.shape[1] - 1
    rounding_error = _TOLERANCE * (values @ values)
    if df < 2 or squares[index] <= rounding_error:
        return index, 1.0
    variance = max(residuals @ residuals - squares[index], rounding_error) / df
    return index, float(2 * stdtr(df, -np.sqrt(squares[index] / variance)))
