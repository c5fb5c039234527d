"""Fit each gene's variance components, and estimate contrasts given the components."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rnacov._core.arrays import Floats
from rnacov._core.parallel import map_parts
from rnacov._engines.blocks.replication import RandomEffect, build_effect_matrix
from rnacov._engines.mixed.components import VarianceComponents, compute_joint_df
from rnacov._engines.mixed.equations import MixedModelEquations
from rnacov._engines.mixed.reml import RemlFit, maximize_likelihood
from rnacov._engines.mixed.sparsity import SparsityPattern
from rnacov._engines.moderated_tests import ContrastEstimates
from rnacov._engines.projection import orthonormalize

# Genes are fitted in batches of about this many values, which bounds the memory.
_BATCH_VALUES = 2**19
_MIN_BATCH_GENES = 64
_DIFFERENCE_STEP = 1e-6


@dataclass(frozen=True)
class MixedModel:
    """`values` and `weights` are samples x genes. `blocks` are ordered from coarsest to finest."""

    values: Floats
    weights: Floats
    design: Floats
    blocks: Sequence[RandomEffect]

    def fit_reml(self, df: Floats | None = None) -> RemlFit:
        """Fit the variance ratios. `df` overrides the residual df where samples have negligible weight."""
        full_df = np.full(self.values.shape[1], float(self.design.shape[0] - self.design.shape[1]))
        gene_df = full_df if df is None else df

        def fit_batch(equations: MixedModelEquations, genes: slice) -> RemlFit:
            return maximize_likelihood(equations, gene_df[genes], self._compute_min_units(equations))

        return RemlFit.concatenate(self._map_batches(fit_batch))

    def estimate_contrasts(
        self, components: VarianceComponents, hypotheses: Sequence[Floats]
    ) -> list[ContrastEstimates]:
        """Estimate `hypotheses`, each a matrix with one row per contrast of the design's columns."""
        on_basis: list[Floats] = [rows @ self._basis[1] for rows in hypotheses]
        # Orthonormal rows make the df of a joint test invariant to its parametrization.
        on_basis = [rows if len(rows) == 1 else orthonormalize(rows.T)[0].T for rows in on_basis]
        ends = np.cumsum([len(rows) for rows in on_basis])

        def estimate_batch(equations: MixedModelEquations, genes: slice) -> list[ContrastEstimates]:
            batch_components = components.select_genes(genes)
            steps = _DIFFERENCE_STEP * (batch_components.ratios + self._compute_min_units(equations))
            offsets = np.eye(len(self.blocks) + 1, len(self.blocks), -1) * steps[:, None]
            points = batch_components.ratios[:, None] + offsets
            contrasts, response = equations.whiten_contrasts(points, np.vstack(on_basis))
            return [
                _estimate_hypothesis(hypothesis, response[:, 0], steps, batch_components)
                for hypothesis in np.split(contrasts, ends[:-1], 3)
            ]

        return [
            _concatenate_batches(batches) for batches in zip(*self._map_batches(estimate_batch), strict=True)
        ]

    @cached_property
    def _basis(self) -> tuple[Floats, Floats]:
        return orthonormalize(self.design)

    def _map_batches[Part](self, function: Callable[[MixedModelEquations, slice], Part]) -> list[Part]:
        pattern = SparsityPattern.from_blocks(self.blocks)
        basis = self._basis[0]
        size = max(_BATCH_VALUES // max(len(basis), basis.shape[1] ** 2), _MIN_BATCH_GENES)
        batches = [slice(start, start + size) for start in range(0, self.values.shape[1], size)]

        def process_batch(index: int) -> Part:
            genes = batches[index]
            values = np.ascontiguousarray(self.values[:, genes])
            weights = np.ascontiguousarray(self.weights[:, genes])
            return function(MixedModelEquations(values, weights, basis, pattern), genes)

        return map_parts(process_batch, len(batches))

    def _compute_min_units(self, equations: MixedModelEquations) -> Floats:
        totals = [build_effect_matrix(effect).power(2).T @ equations.weights for effect in self.blocks]
        return 1 / np.column_stack([total.max(axis=0) for total in totals])


def _estimate_hypothesis(
    contrasts: Floats, response: Floats, steps: Floats, components: VarianceComponents
) -> ContrastEstimates:
    """Estimate `contrasts`, whitened at the gene's ratios and with each ratio increased by its step."""
    if contrasts.shape[3] > 1:
        contrasts = contrasts @ np.linalg.eigh(contrasts[:, 0].mT @ contrasts[:, 0])[1][:, None]
    unscaled = np.einsum("gpcr,gpcr->grp", contrasts, contrasts)
    block_coefficients = (unscaled[:, :, 1:] - unscaled[:, :, :1]) / steps[:, None]
    residual_coefficient = unscaled[:, :, :1] - block_coefficients @ components.ratios[:, :, None]
    coefficients = np.concatenate([block_coefficients, residual_coefficient], axis=2)
    variances, df = components.combine_variances(coefficients)
    estimates = np.einsum("gcr,gc->rg", contrasts[:, 0], response)
    return ContrastEstimates(estimates, variances.T, compute_joint_df(df))


def _concatenate_batches(batches: Sequence[ContrastEstimates]) -> ContrastEstimates:
    return ContrastEstimates(
        np.hstack([batch.estimates for batch in batches]),
        np.hstack([batch.variances for batch in batches]),
        np.hstack([batch.df for batch in batches]),
    )
