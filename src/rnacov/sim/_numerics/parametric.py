"""Counts drawn from a voom-limma fit of real data (Nguyen and Nettleton)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rnacov._core.arrays import Floats, Integers
from rnacov._core.errors import DesignError
from rnacov._engines.least_squares import fit_weighted
from rnacov._engines.moderated_tests import ContrastEstimates, compute_f_test
from rnacov._engines.moderation import moderate_variances
from rnacov._engines.multiple_testing import estimate_null_count
from rnacov._engines.voom.expression import Expression
from rnacov._engines.voom.weights import fit_voom

_MAX_LOG_COUNT = 53


class Population(NamedTuple):
    """The true model: columns x genes effects, and samples x genes mean and sd of `log2(count + 0.5)`."""

    primary_effects: Floats
    log_counts: Floats
    sd: Floats


def fit_population(expression: Expression, terms: Sequence[Floats], *, as_published: bool) -> Population:
    """Fit all `terms`, primary first, and set each term's effect to zero in its estimated null genes."""
    assert expression.log_depths is not None
    centered = [columns - columns.mean(axis=0) for columns in terms]
    design = np.column_stack([np.ones(len(expression.centred)), *centered])
    term_of_column = np.repeat(np.arange(len(terms) + 1), [1, *(columns.shape[1] for columns in terms)])
    values = expression.centred
    weights = fit_voom(expression, design).weights
    identity = np.eye(design.shape[1])
    coefficients = fit_weighted(values, weights, design, identity).estimates
    by_term = fit_weighted(values, weights, design, identity, tests=term_of_column)
    df = np.full(values.shape[1], float(design.shape[0] - design.shape[1]))
    moderated = moderate_variances(by_term.rss / df, df)

    means = expression.means.copy()
    for index, columns in enumerate(terms, 1):
        in_term = term_of_column == index
        variances = by_term.variances[in_term] * moderated.variances
        p_values = compute_f_test(ContrastEstimates(by_term.estimates[in_term], variances, moderated.df))[
            "p_value"
        ]
        null_genes = np.argsort(-p_values, kind="stable")[: round(estimate_null_count(p_values))]
        if as_published:
            means[null_genes] -= columns.mean(axis=0) @ coefficients[in_term][:, null_genes]
        coefficients[np.ix_(in_term, null_genes)] = 0
    log_counts = design @ coefficients + means + expression.log_depths[:, None]
    # The moderated variance excludes the sampling error, which the draws add again.
    variances = by_term.rss / df if as_published else moderated.variances
    return Population(coefficients[term_of_column == 1], log_counts, np.sqrt(variances / weights))


def draw_counts(
    population: Population, genes: Integers, rng: np.random.Generator, *, as_published: bool
) -> Integers:
    """Draw normal log counts for the `genes`, and invert voom's transformation."""
    log_counts = rng.normal(population.log_counts[:, genes], population.sd[:, genes])
    if log_counts.max() > _MAX_LOG_COUNT:
        raise DesignError(
            "Some simulated counts overflow. Centre the covariates that are far from 0, or omit as_published."
        )
    # Rounding down equals subtracting voom's pseudocount of 0.5 and rounding. The authors keep it.
    return (np.rint if as_published else np.floor)(2**log_counts).astype(np.int64)
