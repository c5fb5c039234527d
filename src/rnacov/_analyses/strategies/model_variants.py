"""Comparison of the final model with the plain model, and with the model that adjusts for every factor."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from rnacov._analyses.differential.step import FDR, compute_test_tables, count_significant_genes
from rnacov._analyses.strategies.diagnostics import (
    AMBIGUOUS_FACTORS,
    DISCOVERIES_CREATED,
    DISCOVERIES_REMOVED,
    MEDIATED_DISCOVERIES,
)
from rnacov._analyses.surrogates.factor_weights import WEIGHT_MARGIN
from rnacov._core.arrays import Booleans, Floats
from rnacov._core.diagnostics import Diagnostic
from rnacov._core.formatting import format_names
from rnacov._core.group import Group
from rnacov._core.result import Result
from rnacov._core.schema import Columns
from rnacov._design.model import Model
from rnacov._design.terms import Term
from rnacov._engines.least_squares import fit_weighted
from rnacov._engines.multiple_testing import adjust_p_values
from rnacov._engines.projection import residualize

# Smaller numbers of discoveries vary by chance, so their loss gives no warning.
MIN_DISCOVERIES_TO_WARN = 10


def add_model_variants(group: Group, base_model: Model, tested: Result, confounding: float) -> None:
    """Add to `tested` the columns and diagnostics that compare its model with the variants.

    `confounding` is the probability that the latent factors are confounders, or NaN.
    """
    model = tested.final_model
    plain = confounded = tested.tests
    if len(model.covariates) != len(base_model.covariates):
        plain = compute_test_tables(group, base_model)
    if model.confounded_covariates:
        confounded = compute_test_tables(group, replace(model, covariates=model.confounded_covariates))
    for contrast, table in tested.tests.items():
        table["log_fc_plain"] = plain[contrast]["log_fc"]
        table["adj_p_value_plain"] = plain[contrast]["adj_p_value"]
        table["adj_p_value_strict"] = _compute_strict_p_values([table, plain[contrast], confounded[contrast]])
        tested.diagnostics += _diagnose_created(contrast, table, plain[contrast])
        if group.options.assume != "randomized":  # Otherwise the user has resolved what these ask about.
            tested.diagnostics += _diagnose_removed(group, base_model, tested, contrast, plain[contrast])
            tested.diagnostics += _diagnose_mediated(contrast, table, confounded[contrast], confounding)


def _diagnose_created(contrast: str, table: Columns, plain: Columns) -> Iterator[Diagnostic]:
    is_unassociated = (plain["p_value"] > FDR) | (plain["log_fc"] * table["log_fc"] < 0)
    if n_created := int(np.sum(is_unassociated & (table["adj_p_value"] <= FDR))):
        total = count_significant_genes(table)
        yield DISCOVERIES_CREATED(contrast=contrast, n_created=n_created, total=total, level=FDR)


def _diagnose_removed(
    group: Group, base_model: Model, tested: Result, contrast: str, plain: Columns
) -> Iterator[Diagnostic]:
    if (lost := _find_lost_discoveries(plain, tested.tests[contrast])).any():
        term = _find_responsible_term(group, base_model, tested.final_model, lost)
        samples = format_names(_find_extreme_samples(group, base_model, term))
        counts = {"n_lost": lost.sum(), "total": count_significant_genes(plain)}
        yield DISCOVERIES_REMOVED(contrast=contrast, term=term.name, samples=samples, **counts)


def _diagnose_mediated(
    contrast: str, table: Columns, confounded: Columns, confounding: float
) -> Iterator[Diagnostic]:
    if (lost := _find_lost_discoveries(table, confounded)).any():
        is_ambiguous = WEIGHT_MARGIN < confounding < 1 - WEIGHT_MARGIN
        template = AMBIGUOUS_FACTORS if is_ambiguous else MEDIATED_DISCOVERIES
        yield template(contrast=contrast, n_lost=lost.sum(), total=count_significant_genes(table))


def _compute_strict_p_values(tables: Sequence[Columns]) -> Floats:
    """Adjust each gene's maximum p-value over `tables`, which is 1 if its effects differ in sign."""
    p_values = np.max([table["p_value"] for table in tables], axis=0)
    changes = np.array([table["log_fc"] for table in tables])
    disagree = (changes.min(axis=0) < 0) & (changes.max(axis=0) > 0)
    return adjust_p_values(np.where(disagree, 1, p_values))


def _find_lost_discoveries(before: Columns, after: Columns) -> Booleans:
    """Return a mask of the discoveries of `before` that `after` lacks, if they are more than half."""
    lost = (before["adj_p_value"] <= FDR) & (after["adj_p_value"] > FDR)
    return lost & (MIN_DISCOVERIES_TO_WARN <= count_significant_genes(before) < 2 * lost.sum())


def _find_responsible_term(group: Group, base_model: Model, model: Model, genes: Booleans) -> Term:
    """Return the added term that explains most of the plain model's effects in `genes`."""
    assert model.primary is not None
    values = group.expression.centred[:, genes]
    plain_effects = residualize(values, base_model.null_design) - residualize(values, base_model.design)
    design = model.design
    covariate_rows = np.eye(design.shape[1] - model.primary.df, design.shape[1])
    coefficients = fit_weighted(values, np.ones_like(values), design, covariate_rows).estimates
    starts = np.cumsum([1, *(term.df for term in model.covariates)])
    contributions = [
        np.sum(plain_effects * (term.columns @ coefficients[start : start + term.df]))
        for term, start in zip(model.covariates, starts, strict=False)
    ]
    n_specified = len(base_model.covariates)
    return model.covariates[n_specified + int(np.argmax(contributions[n_specified:]))]


def _find_extreme_samples(group: Group, base_model: Model, term: Term) -> np.ndarray:
    """Return the fewest samples that have half the residual sum of squares of `term` on `base_model`."""
    squares = np.sum(residualize(term.columns, base_model.design) ** 2, axis=1)
    order = np.argsort(-squares)
    n_needed = np.searchsorted(np.cumsum(squares[order]), squares.sum() / 2) + 1
    return group.sample_names[order[:n_needed]]
