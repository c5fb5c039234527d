"""Variables known to be irrelevant, whose selection estimates the FSR (Wu, Boos and Stefanski 2007)."""

from collections.abc import Callable, Iterable
from math import ceil

import numpy as np

from rnacov._core.arrays import Booleans, Floats, Integers
from rnacov._engines.projection import compute_column_basis, project_onto_basis

type Sampler = Callable[[np.random.Generator], Floats]


def build_sampler(
    generator: str, n_pseudo: int, fixed: Floats, candidates: Floats, blocks: Iterable[Integers]
) -> Sampler:
    """Return a function that draws `n_pseudo` columns resembling `candidates`.

    A candidate that is constant within blocks is more often falsely relevant than one that varies by sample,
    so an equal proportion of the pseudo-variables is drawn by block. `blocks` are ordered coarsest first.
    """
    design = np.column_stack([fixed, candidates])
    is_candidate = np.arange(design.shape[1]) >= fixed.shape[1]
    samplers = []
    n_drawn = 0
    is_assigned = np.zeros_like(is_candidate)
    for levels in map(recode_by_appearance, blocks):
        is_block_level = np.abs(design - design[_find_first_rows(levels)][levels]).max(axis=0) < 1e-9
        is_assigned |= is_block_level
        if n_block_level := ceil(n_pseudo * is_assigned[is_candidate].mean()) - n_drawn:
            samplers.append(
                _build_unit_sampler(
                    generator, n_block_level, levels, design[:, is_block_level], is_candidate[is_block_level]
                )
            )
            n_drawn += n_block_level
    if n_drawn < n_pseudo:
        samplers.append(
            _build_unit_sampler(generator, n_pseudo - n_drawn, np.arange(len(design)), design, is_candidate)
        )
    return lambda rng: np.column_stack([draw(rng) for draw in samplers])


def _build_unit_sampler(
    generator: str, n_columns: int, units: Integers, design: Floats, is_candidate: Booleans
) -> Sampler:
    """Return a sampler of one value per unit (a sample or a block), within which `design` is constant."""
    n_units = units.max() + 1
    to_permute = design[_find_first_rows(units)][:, is_candidate]
    basis = compute_column_basis(design)
    # Projection needs residual df. If the candidates leave too few, the draws are not projected.
    is_projected = generator.startswith("orthogonal") and basis.shape[1] + n_columns < n_units

    def draw(rng: np.random.Generator) -> Floats:
        if generator.endswith("permutation"):
            indices = rng.choice(to_permute.shape[1], n_columns, replace=n_columns > to_permute.shape[1])
            values = rng.permuted(to_permute[:, indices], axis=0)[units]
        else:
            values = rng.standard_normal((n_units, n_columns))[units]
        if not is_projected:
            return values
        residuals = project_onto_basis(values, basis)[1]
        # A permuted column can lie in the span of the design. Keep it, so that the search detects the
        # aliasing instead of scoring rounding error.
        return np.where(
            np.linalg.norm(residuals, axis=0) > 1e-7 * np.linalg.norm(values, axis=0), residuals, values
        )

    return draw


def _find_first_rows(units: Integers) -> Integers:
    return np.unique(units, return_index=True)[1]


def recode_by_appearance(blocks: Integers) -> Integers:
    """Number the levels of `blocks` by first appearance, so that draws do not depend on their labels."""
    return np.argsort(np.argsort(_find_first_rows(blocks)))[blocks]
