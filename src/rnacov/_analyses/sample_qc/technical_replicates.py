"""Handling of samples that come from one library: technical replicates and exact duplicates."""

from collections.abc import Sequence
from copy import replace

import numpy as np
import pandas as pd

from rnacov._analyses.sample_qc.diagnostics import OVERRIDE_HINT, REPLICATES_SUMMED
from rnacov._analyses.sample_qc.groups import get_group_codes
from rnacov._analyses.sample_qc.replicate_detection import cluster_technical_replicates, find_exact_duplicates
from rnacov._core.arrays import Floats, Integers
from rnacov._core.errors import DesignError
from rnacov._core.formatting import format_names
from rnacov._core.group import Group
from rnacov._core.result import Result, to_string_array
from rnacov._design.candidates import screen_candidates
from rnacov._design.estimability import drop_aliased_columns, reduce_to_estimable
from rnacov._design.model import Model, is_nested
from rnacov._design.terms import Term, build_design
from rnacov._engines.blocks.replication import build_indicator_matrix


def detect_replicates(group: Group) -> tuple[Integers, Integers]:
    """Return two codes for each sample of `group`: one shared by exact duplicates, one by a library."""
    if "replicates" not in group.raw_cache:
        duplicates = libraries = find_exact_duplicates(group.raw_matrix)
        if group.data_type.is_expression:
            levels = get_group_codes(group.model)[np.argsort(group.raw_rows)]
            libraries = cluster_technical_replicates(
                group.raw_matrix, duplicates, levels, has_counts=group.data_type.has_counts
            )
        group.raw_cache["replicates"] = duplicates, libraries
    duplicates, libraries = group.raw_cache["replicates"]
    return pd.factorize(duplicates[group.raw_rows])[0], pd.factorize(libraries[group.raw_rows])[0]


def has_repeats(codes: Integers) -> bool:
    """Return True if any of the consecutive `codes` occurs twice."""
    return bool(codes.max() + 1 < len(codes))


def find_technical_replicates(group: Group) -> Integers | None:
    """Return the library codes by which to sum `group`, or None. Raise `DesignError` if duplicates='error'.

    Samples of one library that differ in the primary stay separate, since the correct label is unknown.
    """
    if group.options.duplicates == "ignore" or not group.data_type.is_expression:
        return None
    duplicates, libraries = detect_replicates(group)
    if not has_repeats(libraries):
        return None
    design = build_design([group.model.primary] if group.model.primary else [], len(libraries))
    labels = np.unique(design, axis=0, return_inverse=True)[1].ravel()
    if group.options.duplicates == "error" and not is_nested(duplicates, labels):
        raise DesignError(
            f"Some exact duplicates have different labels: {format_libraries(group, duplicates)}. "
            f"Remove the mislabeled one, which would mask real effects. {OVERRIDE_HINT}"
        )
    libraries = np.unique([libraries, labels], axis=1, return_inverse=True)[1].ravel()
    # A between-block comparison is valid, but exact duplicates leave a mixed model no residual variance.
    blocks = group.model.blocks.values()
    is_blocked = any(is_nested(libraries, levels) and is_nested(levels, labels) for levels in blocks)
    if not has_repeats(libraries) or (is_blocked and not has_repeats(duplicates)):
        return None
    if group.options.duplicates == "sum":
        return libraries
    raise DesignError(
        "Some samples differ only by technical noise and appear to be technical replicates "
        f"(duplicates='error'): {format_libraries(group, libraries)}. They would make the p-values far too "
        f"small. Pass duplicates='sum' to sum them, or remove the copies. {OVERRIDE_HINT}"
    )


def sum_technical_replicates(group: Group, libraries: Integers) -> Group:
    """Return `group` unnormalized, with one row for each library, at the index of its first sample."""
    members = build_indicator_matrix(libraries).T
    try:
        model = _collapse_model(group.model, libraries)
    except DesignError as error:
        names = format_libraries(group, libraries)
        raise DesignError(
            f"The samples appear to be technical replicates of only {members.shape[0]} libraries: {names}. "
            f"{error} {OVERRIDE_HINT}"
        ) from error
    totals = combine_rows(group.get_matrix(), libraries, has_counts=group.data_type.has_counts)
    order = np.argsort(model.rows)
    return replace(
        group,
        model=model.take(order),
        sample_names=to_string_array(" + ".join(_list_samples(group, libraries == code)) for code in order),
        library_sizes=None if group.library_sizes is None else (members @ group.library_sizes)[order],
        raw_matrix=totals[order],
        raw_cache={},
        is_sorted=False,
        cached_log_values=None,
        cached_means=None,
    )


def combine_rows(matrix: np.ndarray, libraries: Integers, *, has_counts: bool) -> Floats:
    """Return the sum of the counts, or the mean of the observed log values, of each of the `libraries`."""
    members = build_indicator_matrix(libraries).T
    values = matrix.astype(float)
    if has_counts:
        return members @ values
    n_observed = members @ np.isfinite(values)
    return members @ np.nan_to_num(values, copy=False) / np.where(n_observed, n_observed, np.nan)


def expand_to_samples(results: Sequence[Result], group: Group) -> None:
    """Give each sample the values of its library in `results`, and add the diagnostic of the summation."""
    assert group.unsummed is not None
    samples, libraries = group.unsummed
    for result in results:
        if result.name != "sample_qc":  # This step describes the unsummed samples.
            for slots in result.obs, result.obsm, result.layers:
                slots.update({name: values[libraries] for name, values in slots.items()})
    names = format_libraries(samples, libraries)
    summed = REPLICATES_SUMMED(n_samples=len(libraries), n_libraries=len(group.model.rows), libraries=names)
    results[-1].diagnostics.append(summed)


def format_libraries(group: Group, libraries: Integers) -> str:
    """List the samples of the first six `libraries` that have more than one."""
    replicated = np.flatnonzero(np.bincount(libraries) > 1)
    names = sorted(_list_samples(group, libraries == code) for code in replicated)
    listed = "; ".join(format_names(samples, 4) for samples in names[:6])
    return listed if len(names) <= 6 else f"{listed}; and {len(names) - 6} more"


def _list_samples(group: Group, mask: np.ndarray) -> list[str]:
    return sorted(map(str, group.sample_names[mask]))


def _collapse_model(model: Model, libraries: Integers) -> Model:
    """Average each term within `libraries`, and drop those that become constant."""
    first_rows = np.unique(libraries, return_index=True)[1]
    averaging = build_indicator_matrix(libraries).T / np.bincount(libraries)[:, None]
    intercept = np.ones((len(first_rows), 1))

    def average_term(term: Term) -> Term:
        columns = averaging @ term.columns
        if np.allclose(columns, term.columns[first_rows], rtol=0, atol=1e-12):
            return term.take(first_rows)
        return drop_aliased_columns(replace(term, columns=columns, level_codes=None), intercept)

    blocks = {name: _combine_levels(levels, libraries) for name, levels in model.blocks.items()}
    covariates = tuple(term for term in map(average_term, model.covariates) if term.df)
    collapsed = replace(model, blocks=blocks).take(first_rows)
    collapsed = reduce_to_estimable(replace(collapsed, covariates=covariates))
    candidates = list(map(average_term, model.candidates))
    usable, excluded = screen_candidates(candidates, collapsed.primary, collapsed.covariates, len(first_rows))
    return replace(collapsed, candidates=tuple(usable), excluded=(*model.excluded, *excluded))


def _combine_levels(levels: Integers, libraries: Integers) -> Integers:
    """Recode a block so that each set of `levels` that one of the `libraries` spans is one level."""
    return pd.factorize(pd.Series(levels).groupby(libraries).agg(frozenset))[0][libraries]
