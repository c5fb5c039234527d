"""Checks that a set of terms can be fitted together."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from rnacov._core.arrays import Integers
from rnacov._core.errors import DesignError, InputError
from rnacov._core.formatting import format_names
from rnacov._design.columns import Column
from rnacov._design.terms import Term, build_design, sum_df
from rnacov._engines.projection import compute_column_basis, compute_rank

MAX_COLUMNS = 1_000


def check_design_size(column_counts: Mapping[str, int]) -> None:
    """Raise if the terms' `column_counts` sum to more than `MAX_COLUMNS`."""
    if (n_columns := 1 + sum(column_counts.values())) > MAX_COLUMNS:
        largest = max(column_counts, key=column_counts.__getitem__)
        raise InputError(
            f"The design would have {n_columns:,} columns, {column_counts[largest]:,} of them from "
            f"{largest!r}; the limit is {MAX_COLUMNS:,}. Use fewer terms or, for repeated measures of many "
            "donors, block=. A primary factor counts towards the limit only with block=."
        )


def check_not_identifier(column: Column, rows: Integers) -> None:
    if is_identifier(column, rows):
        raise DesignError(
            f"{column.name!r} has a different level for each of the {len(rows)} samples, so it identifies "
            "samples and leaves no replicates. Remove it or, if it is continuous, use .astype(float)."
        )


def is_identifier(column: Column, rows: Integers) -> bool:
    """Return True if `column` is a factor with a different level in each of the `rows`."""
    return column.levels is not None and column.count_df(rows) + 1 == len(rows) > 2


def check_estimable(primary: Term | None, covariates: Sequence[Term], n_samples: int) -> None:
    """Raise a `DesignError` that names the cause unless the design has full rank and a residual df."""
    terms = [*covariates, *([primary] if primary else [])]
    has_residual = 1 + sum_df(terms) < n_samples
    if has_residual and are_independent(terms, n_samples):
        return
    for first, second in combinations(sorted(terms, key=lambda term: term.df), 2):
        _check_not_nested(first, second, primary, n_samples)
    if not has_residual:
        largest = sorted(terms, key=lambda term: -term.df)[:8]
        breakdown = ", ".join(f"{term.df} for {term.name!r}" for term in largest) + ", ..." * (len(terms) > 8)
        raise DesignError(
            f"Too few samples: {n_samples}, for a model of {1 + sum_df(terms)} columns (1 for the intercept"
            f"{', ' * bool(terms)}{breakdown}). At least one more sample than columns is needed: use fewer "
            "terms, or move some to candidates=."
        )
    names = format_names(term.name for term in find_aliased_terms(terms, n_samples))
    raise DesignError(
        f"The terms {names} are aliased: one is, at least in part, a linear combination of the others, so "
        "their effects cannot be separated. Remove one."
    )


def are_independent(terms: Sequence[Term], n_samples: int) -> bool:
    return compute_rank(build_design(terms, n_samples)) == 1 + sum_df(terms)


def spans_term(terms: Sequence[Term], other: Term, n_samples: int) -> bool:
    """Return True if `other` lies in the column space of `terms`."""
    return compute_rank(build_design([*terms, other], n_samples)) == compute_rank(
        build_design(terms, n_samples)
    )


def find_aliased_terms(terms: Sequence[Term], n_samples: int) -> list[Term]:
    """Return a minimal subset of `terms` that is aliased."""
    # Only terms with a component in the null space of the design can be aliased.
    design = build_design(terms, n_samples)
    row_space = compute_column_basis((design / np.linalg.norm(design, axis=0)).T)
    null_norms = np.split(1 - (row_space**2).sum(axis=1)[1:], np.cumsum([term.df for term in terms]))
    suspects = [term for term, norms in zip(terms, null_norms, strict=False) if norms.sum() > 1e-12]
    aliased = list(terms) if are_independent(suspects, n_samples) else suspects
    for term in list(aliased):
        rest = [other for other in aliased if other is not term]
        if not are_independent(rest, n_samples):
            aliased = rest
    return aliased


def _check_not_nested(smaller: Term, larger: Term, primary: Term | None, n_samples: int) -> None:
    # A term with a column for every sample contains all others, whatever the design.
    if larger.df + 1 >= n_samples or not larger.contains(smaller):
        return
    if smaller.df == larger.df:
        raise DesignError(
            f"{smaller.name!r} and {larger.name!r} are aliased: each determines the other, so they are "
            "completely confounded and their effects cannot be separated. Remove one."
        )
    if larger.kind != "factor":
        raise DesignError(f"{smaller.name!r} is aliased with {larger.name!r}, which contains it. Remove one.")
    if smaller is primary:
        remedy = (
            f"For repeated measures pass block={larger.name!r} instead; otherwise remove {larger.name!r}."
        )
    else:
        remedy = f"Remove {smaller.name!r}, which {larger.name!r} already accounts for."
    raise DesignError(
        f"{larger.name!r} is nested in {smaller.name!r}: each of its levels has one value of "
        f"{smaller.name!r}. " + remedy
    )
