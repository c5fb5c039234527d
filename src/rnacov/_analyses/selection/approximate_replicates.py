"""Approximate replicates, which reuse the models of the plain pass instead of refitting.

With many samples, a few noise columns barely change the relevance of other terms. The candidates are
therefore removed in the plain order, and each pseudo-variable once it is less relevant than the next of them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rnacov._analyses.selection.path import EliminationPath
from rnacov._analyses.selection.relevance import compute_added_relevance
from rnacov._core.arrays import Floats
from rnacov._engines.blocks.covariance import CovarianceStructure
from rnacov._engines.moderation import moderate_variances
from rnacov._engines.projection import (
    RANK_TOLERANCE,
    compute_column_basis,
    project_onto_basis,
    residualize,
    sum_column_squares,
)


@dataclass(frozen=True)
class WhitenedResiduals:
    """Residuals of the fixed columns, whitened so that ordinary least squares applies."""

    values: Floats
    covariance: CovarianceStructure
    build_fixed_columns: Callable[[Floats], Floats]
    """Maps whitened pseudo-variables to the whitened columns that every model of their pass contains."""


class ApproximateReplicates:
    def __init__(self, residuals: WhitenedResiduals, terms: Sequence[Floats], plain: EliminationPath) -> None:
        self._plain = plain
        self._residuals = residuals
        self._values = residuals.values.astype(np.float32, copy=False)
        # In this order, each model of the pass is spanned by the first columns of one basis.
        columns = residuals.covariance.whiten(np.hstack([terms[index] for index in plain.order[::-1]]))
        fixed = residuals.build_fixed_columns(columns[:, :0])
        self._basis = np.linalg.qr(residualize(columns, fixed))[0]
        coordinates = self._basis.T @ residuals.values
        self._coordinates = coordinates.astype(np.float32)
        self._column_counts = np.cumsum([0, *(terms[index].shape[1] for index in plain.order[::-1])])[::-1]
        explained = np.cumsum(np.vstack([np.zeros(coordinates.shape[1]), coordinates**2]), axis=0)
        totals = sum_column_squares(residualize(residuals.values, fixed))
        df = len(self._basis) - compute_column_basis(fixed).shape[1]
        self._moderated = [
            moderate_variances(
                np.maximum(totals - explained[column_count], 0).astype(np.float32) / float(df - column_count),
                float(df - column_count),
            )
            for column_count in self._column_counts
        ]

    def run_replicates(self, draws: Sequence[Floats]) -> list[EliminationPath]:
        """Return an elimination path for each set of pseudo-variables in `draws`."""
        steps, relevance = self._find_removal_steps(
            np.hstack([self._residualize_draw(draw) for draw in draws])
        )
        plain = self._plain
        survival = np.where(
            np.isnan(relevance), 0, np.maximum(relevance, np.append(0, plain.survival[plain.order])[steps])
        )
        paths = []
        for rows in np.split(np.arange(len(steps)), len(draws)):
            all_relevance = np.append(plain.relevance, relevance[rows])
            order = np.lexsort((all_relevance, np.append(np.argsort(plain.order), steps[rows])))
            paths.append(EliminationPath(order, all_relevance, np.append(plain.survival, survival[rows])))
        return paths

    def _residualize_draw(self, columns: Floats) -> Floats:
        """Residualize `columns` on factors re-estimated with them, to keep their relevance unbiased."""
        whitened = self._residuals.covariance.whiten(columns)
        return residualize(
            whitened / np.linalg.norm(whitened, axis=0), self._residuals.build_fixed_columns(whitened)
        )

    def _find_removal_steps(self, columns: Floats) -> tuple[np.ndarray, Floats]:
        """Return the number of candidates removed before each of `columns`, and its relevance at removal."""
        inside, outside = project_onto_basis(columns, self._basis)
        squares = sum_column_squares(outside)
        steps = np.zeros(len(squares), int)
        relevance = np.full(len(squares), np.nan)
        active = np.flatnonzero(squares > RANK_TOLERANCE**2)
        products = outside[:, active].T.astype(np.float32) @ self._values
        cutoffs = np.append(self._plain.relevance[self._plain.order], np.inf)
        for step, (cutoff, moderated) in enumerate(zip(cutoffs, self._moderated, strict=True)):
            # The component collinear with the last removed candidate returns to the column's residual.
            released = slice(self._column_counts[step], self._column_counts[max(step - 1, 0)])
            products += inside[released, active].T.astype(np.float32) @ self._coordinates[released]
            squares += sum_column_squares(inside[released])
            steps[active] = step
            relevance[active] = compute_added_relevance(products, squares[active], moderated)
            is_retained = relevance[active] >= cutoff
            if not is_retained.any():
                break
            if not is_retained.all():
                active = active[is_retained]
                products = products[is_retained]
        return steps, relevance
