"""Imputation of a term's missing values from the primary, which preserves their association."""

import re
from copy import replace

import numpy as np

from rnacov._core.arrays import Booleans
from rnacov._design.terms import MIN_RESIDUAL_DF, Term, build_design
from rnacov._engines.projection import compute_rank

# For a candidate with more missing values, whether it is missing becomes a candidate too.
MIN_INDICATOR_FRACTION = 0.2


def format_indicator_name(name: str) -> str:
    """Return the term that is 1 where the column `name` is missing."""
    return f"~is_missing({name})" if name.isidentifier() else f"~is_missing(`{name}`)"


def parse_indicator_name(name: str) -> str | None:
    """Return the column whose missingness the term `name` indicates, or None for any other term."""
    match = re.fullmatch(r"~is_missing\((?:(\w+)|`(.+)`)\)", name)
    return match and (match[1] or match[2])


def is_imputable_candidate(is_observed: Booleans, primary: Term | None) -> bool:
    """Return True if there is a `primary` to impute from, and enough values to estimate an effect."""
    if primary is None or is_observed.sum() < 1 + primary.df + MIN_RESIDUAL_DF:
        return False
    return is_imputable(is_observed, primary)


def is_imputable(is_observed: Booleans, primary: Term | None) -> bool:
    """Return True if every level of `primary` has an observed value."""
    design = build_design([primary] if primary else [], len(is_observed))
    return bool(is_observed.any()) and compute_rank(design[is_observed]) == compute_rank(design)


def impute_term(term: Term, is_observed: Booleans, primary: Term | None) -> Term:
    """Extend `term`, which has only the observed samples, by its regression on `primary`.

    The overall mean would understate the difference between the groups. A factor gets the proportions of its
    levels, so that no level is guessed.
    """
    design = build_design([primary] if primary else [], len(is_observed))
    columns = design @ np.linalg.lstsq(design[is_observed], term.columns)[0]
    columns[is_observed] = term.columns
    return replace(term, columns=columns, level_codes=None, n_imputed=int(np.sum(~is_observed)))
