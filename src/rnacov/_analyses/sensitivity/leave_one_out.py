"""Leave-one-out refits of the final model, by sample or by block."""

from dataclasses import dataclass, replace

import numpy as np
from natsort import natsorted

from rnacov._analyses.differential.step import compute_test_tables
from rnacov._core.arrays import Floats, Integers
from rnacov._core.group import Group
from rnacov._core.schema import Columns
from rnacov._design.columns import Column
from rnacov._design.estimability import reduce_to_estimable
from rnacov._design.model import Model
from rnacov._engines.projection import compute_column_basis, residualize, sum_column_squares

# By default, the refits process at most this many values in total, but number at least `_MIN_FITS`.
_MAX_FITTED_VALUES = 3 * 10**8
_MIN_FITS = 10

type ContrastTables = dict[str, Columns]
type TestedModel = tuple[Model, ContrastTables]
# The name of a sample or a block, and the indices of its samples in the group.
type Unit = tuple[str, Integers]


@dataclass(frozen=True)
class LeaveOneOutPlan:
    """Up to `max_units` samples to leave out, or blocks if `labels` gives the block of each AnnData row."""

    max_units: int | None
    labels: Column | None = None

    @property
    def change(self) -> str:
        return "sample" if self.labels is None else "block"

    @property
    def block(self) -> str | None:
        return None if self.labels is None else self.labels.name

    def list_units(self, group: Group) -> list[Unit]:
        """Return the samples or blocks of `group`, sorted by name."""
        if self.labels is None:
            samples = [(str(name), np.array([row])) for row, name in enumerate(group.sample_names)]
            return natsorted(samples, key=lambda unit: unit[0])
        codes = self.labels.values[group.model.rows].astype(int)
        levels = self.labels.levels or ()
        return [(levels[code], np.flatnonzero(codes == code)) for code in np.unique(codes)]

    def select_most_influential(self, group: Group, model: Model, units: list[Unit]) -> set[int]:
        """Return the indices of the `units` to leave out."""
        default_limit = max(_MAX_FITTED_VALUES // (len(model.rows) * len(group.genes)), _MIN_FITS)
        limit = default_limit if self.max_units is None else self.max_units
        if limit >= len(units):
            return set(range(len(units)))
        distances = _compute_cooks_distances(group.expression.centred, model, [rows for _, rows in units])
        return set(np.argsort(-distances, kind="stable")[:limit].tolist())


def _compute_cooks_distances(values: Floats, model: Model, units: list[Integers]) -> Floats:
    """Return each unit's least squares Cook's distance for the primary, summed over the genes."""
    assert model.primary is not None
    basis = compute_column_basis(model.design)
    primary = compute_column_basis(residualize(model.primary.columns, model.null_design))
    residuals = residualize(values, model.design)
    squares = sum_column_squares(residuals)
    residuals /= np.sqrt(squares + 1e-3 * squares.mean() + 1e-300)
    distances = []
    for rows in units:
        residual_projector = np.eye(len(rows)) - basis[rows] @ basis[rows].T
        shifts = primary[rows].T @ np.linalg.pinv(residual_projector, 1e-9) @ residuals[rows]
        distances.append(np.sum(shifts**2))
    return np.array(distances)


def subset_to_tested_genes(group: Group) -> Group:
    """Return `group` without its untested genes, which each refit would otherwise copy."""
    return replace(
        group,
        raw_matrix=group.raw_matrix.take(group.genes, axis=1),
        genes=np.arange(len(group.genes)),
        cached_log_values=group.get_log_values().take(group.genes, axis=1),
    )


def refit_without_samples(group: Group, model: Model, excluded_rows: Integers) -> TestedModel:
    """Test `model` without `excluded_rows`, keeping the genes, gene order and library sizes of `group`."""
    kept = np.delete(np.arange(len(model.rows)), excluded_rows)
    reduced_model = reduce_to_estimable(model.take(kept))
    subset = replace(
        group,
        model=reduced_model,
        sample_names=group.sample_names[kept],
        library_sizes=None if group.library_sizes is None else group.library_sizes[kept],
        raw_matrix=np.delete(group.raw_matrix, group.raw_rows[excluded_rows], axis=0),
        cached_log_values=group.get_log_values()[kept],
    ).sort_genes()
    order = np.argsort(subset.genes)[np.argsort(np.argsort(group.genes))]
    tables = compute_test_tables(subset, reduced_model)
    columns = "stat", "adj_p_value"
    return reduced_model, {
        label: {name: table[name][order] for name in columns} for label, table in tables.items()
    }
