"""Estimability when a cell is empty, or a part of the primary is aliased with the covariates."""

from copy import replace

import numpy as np

from rnacov._core.arrays import Floats, Integers
from rnacov._core.errors import DesignError
from rnacov._design.contrasts import Hypothesis
from rnacov._design.model import Model
from rnacov._design.terms import Term, build_design
from rnacov._engines.projection import (
    RANK_TOLERANCE,
    compute_null_space,
    compute_rank,
    find_independent_columns,
    residualize,
)


def reduce_primary(model: Model) -> Model:
    """Drop the aliased columns of the primary, and mark each contrast that needs one as not estimable."""
    primary = model.primary
    if primary is None or compute_rank(model.design) == compute_rank(model.null_design) + primary.df:
        return model
    # Combinations of the primary's coefficients that change no fitted value.
    null_basis = _compute_primary_null_basis(model)
    # Of the columns in such a combination, the last is dropped.
    dropped = primary.df - 1 - np.array(find_independent_columns(null_basis[::-1].T), int)
    kept = np.delete(np.arange(primary.df), dropped)
    cause = primary.empty_cells or "the covariates determine a part of it"
    if not len(kept) and primary.empty_cells:
        raise DesignError(f"No part of {primary.name!r} can be estimated: {cause}.")
    # `check_estimable` raises for these cases, and names the aliased terms.
    if not len(kept) or compute_rank(model.design) == len(model.rows):
        return model
    scales = None if primary.scales is None else primary.scales[kept]
    centres = np.broadcast_to(primary.centres, primary.df)[kept]
    return replace(
        model,
        primary=replace(
            primary, columns=primary.columns[:, kept], scales=scales, centres=centres, is_reduced=True
        ),
        hypotheses=tuple(
            _reduce_hypothesis(hypothesis, kept, null_basis, cause) for hypothesis in model.hypotheses
        ),
    )


def reduce_to_estimable(model: Model) -> Model:
    """Drop the columns of `model` that became aliased when samples were removed, such as their batch's."""
    n_samples = len(model.rows)
    if compute_rank(model.null_design) < model.null_design.shape[1]:
        terms: list[Term] = []
        for term in model.covariates:
            if (reduced := drop_aliased_columns(term, build_design(terms, n_samples))).df:
                terms.append(reduced)
        model = replace(model, covariates=tuple(terms))
    model = reduce_primary(model)
    if model.residual_df < 1:
        raise DesignError("Too few samples are left.")
    is_untestable = model.primary is not None and all(
        hypothesis.rows is None for hypothesis in model.hypotheses
    )
    if is_untestable or compute_rank(model.design) < model.design.shape[1]:
        raise DesignError("The comparison cannot be made with the samples that are left.")
    return model


def drop_aliased_columns(term: Term, design: Floats) -> Term:
    """Return `term` with only the columns that increase the rank of `design`."""
    kept = find_independent_columns(residualize(term.columns, design) / len(design) ** 0.5)
    if len(kept) == term.df:
        return term
    scales = None if term.scales is None else term.scales[kept]
    return replace(term, columns=term.columns[:, kept], scales=scales, level_codes=None)


def _compute_primary_null_basis(model: Model) -> Floats:
    assert model.primary is not None
    vectors = np.linalg.qr(compute_null_space(model.design))[0][-model.primary.df :]
    left, singular, _ = np.linalg.svd(vectors, full_matrices=False)
    return left[:, singular > RANK_TOLERANCE]  # The other vectors combine covariates only.


def _reduce_hypothesis(hypothesis: Hypothesis, kept: Integers, null_basis: Floats, cause: str) -> Hypothesis:
    if hypothesis.rows is None:
        return hypothesis
    if hypothesis.unreduced_rows is None:
        hypothesis = replace(hypothesis, unreduced_rows=hypothesis.rows)
    assert hypothesis.rows is not None
    if hypothesis.is_overall:
        return replace(hypothesis, rows=np.eye(len(kept)))
    if np.abs(hypothesis.rows @ null_basis).max() > RANK_TOLERANCE * np.abs(hypothesis.rows).max():
        return replace(hypothesis, rows=None, reason=f"It cannot be estimated: {cause}.")
    return replace(hypothesis, rows=hypothesis.rows[:, kept])
