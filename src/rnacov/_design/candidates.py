"""Screening of the candidates, which excludes those that cannot enter a selection."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from rnacov._core.arrays import Integers
from rnacov._core.errors import DesignError
from rnacov._core.formatting import format_names
from rnacov._design.aliasing import are_independent, find_aliased_terms, spans_term
from rnacov._design.columns import Column
from rnacov._design.imputation import is_imputable, parse_indicator_name
from rnacov._design.terms import MIN_RESIDUAL_DF, Term, build_design, build_term, sum_df
from rnacov._engines.projection import compute_rank, residualize, sum_column_squares

ASSOCIATION_P_VALUE = 0.05


@dataclass(frozen=True)
class ExcludedCandidate:
    """An excluded candidate. If `tracks_primary`, the two are associated and confounding may remain."""

    name: str
    kind: str
    reason: str
    tracks_primary: bool = False
    biases_test: bool = False
    """Whether it is associated with the primary, and no other term can account for it."""


def validate_exclusions(excluded: Sequence[ExcludedCandidate]) -> None:
    """Raise `DesignError` if omitting one of the `excluded` candidates can bias the test."""
    for candidate in excluded:
        if candidate.biases_test and parse_indicator_name(candidate.name) is None:
            as_block = "If it identifies repeated samples, pass it as block=. " * (candidate.kind == "factor")
            raise DesignError(
                f"The candidate {candidate.name!r} is associated with the primary, but cannot be adjusted "
                f"for ({candidate.reason}), so its effect would be attributed to the primary. {as_block}If "
                "it restates the primary or does not affect expression, remove it from candidates=."
            )


def exclude_incomplete(name: str, column: Column, rows: Integers, primary: Term | None) -> ExcludedCandidate:
    """Exclude the candidate `name`, whose `column` cannot be imputed in `rows`."""
    observed = np.flatnonzero(np.isfinite(column.values[rows]))
    reason = f"incomplete: missing for {len(rows) - len(observed)} of {len(rows)} samples"
    is_associated = (
        primary is not None
        and 0 < column.count_df(rows) < len(observed) - 1
        and is_associated_with_primary(build_term(column, rows[observed]), primary.take(observed))
    )
    kind = "slope" if column.levels is None else "factor"
    lacks_level = not is_imputable(np.isfinite(column.values[rows]), primary)
    return ExcludedCandidate(name, kind, reason, is_associated, is_associated and lacks_level)


def screen_candidates(
    candidates: Sequence[Term], primary: Term | None, covariates: Sequence[Term], n_samples: int
) -> tuple[list[Term], list[ExcludedCandidate]]:
    """Split `candidates` into the usable ones, in their order, and the excluded ones."""
    fixed = [*covariates, *([primary] if primary else [])]
    usable: list[Term] = []
    excluded = []
    n_columns = 1 + sum_df([*fixed, *candidates])
    all_fit = n_samples - n_columns >= MIN_RESIDUAL_DF and all(term.df for term in candidates)
    if not candidates or (all_fit and are_independent([*fixed, *candidates], n_samples)):
        return list(candidates), []
    # Most df first, so that of two nested factors the finer one is kept, which accounts for both.
    for term in sorted(candidates, key=lambda term: -term.df):
        unusable_reason = explain_unusable(term, fixed, n_samples)
        reason = unusable_reason or _explain_redundant(term, fixed, usable, n_samples)
        if reason is None:
            usable.append(term)
            continue
        is_covered = any(other.contains(term) for other in usable) or spans_term(covariates, term, n_samples)
        is_associated = primary is not None and not is_covered and is_associated_with_primary(term, primary)
        biases_test = is_associated and unusable_reason is not None
        excluded.append(ExcludedCandidate(term.name, term.kind, reason, is_associated, biases_test))
    names = {term.name for term in usable}
    return [term for term in candidates if term.name in names], excluded


def explain_unusable(term: Term, fixed: Sequence[Term], n_samples: int) -> str | None:
    """Return why `term` cannot be fitted together with the `fixed` terms, or None if it can."""
    if term.df == 0:
        return "constant"
    n_columns = 1 + sum_df(fixed) + term.df
    if n_columns <= n_samples and not are_independent([*fixed, term], n_samples):
        return _describe_aliasing(term, fixed, n_samples)
    if n_samples - n_columns < MIN_RESIDUAL_DF:
        return f"too few samples: its {term.df} column(s) would leave under {MIN_RESIDUAL_DF} residual df"
    return None


def _explain_redundant(
    term: Term, fixed: Sequence[Term], usable: Sequence[Term], n_samples: int
) -> str | None:
    has_residual = 1 + sum_df([*fixed, *usable, term]) < n_samples
    if has_residual and are_independent([*fixed, *usable, term], n_samples):
        return None
    for other in usable:
        if other.contains(term):
            return f"duplicate of {other.name!r}" if other.df == term.df else f"contained in {other.name!r}"
    # With more columns than samples everything is aliased, and the search keeps such terms apart.
    return _describe_aliasing(term, [*fixed, *usable], n_samples) if has_residual else None


def _describe_aliasing(term: Term, others: Sequence[Term], n_samples: int) -> str:
    aliased = find_aliased_terms([*others, term], n_samples)
    return f"aliased with {format_names(other.name for other in aliased if other is not term)}"


def is_associated_with_primary(term: Term, primary: Term) -> bool:
    """Return True if the F test of `term` on any level or column of `primary` is significant."""
    columns = primary.columns
    if primary.kind == "factor":  # The first level has no column, and must count like the others.
        columns = np.column_stack([1 - columns.sum(axis=1), columns])
    design = build_design([term], len(columns))
    df = len(columns) - compute_rank(design)
    totals = sum_column_squares(columns - columns.mean(axis=0))
    varies = totals > 0
    if term.df == 0 or df == 0 or not varies.any():
        return False
    unexplained = max(
        (sum_column_squares(residualize(columns, design))[varies] / totals[varies]).min(), 1e-30
    )
    return bool(fdtrc(term.df, df, (1 - unexplained) / term.df / (unexplained / df)) < ASSOCIATION_P_VALUE)
