"""The groups that the primary defines, and those that the samples' expression indicates."""

import numpy as np

from rnacov._analyses.sample_qc.labels import are_groups_estimable, reassign_groups
from rnacov._core.arrays import Booleans, Floats, Integers
from rnacov._design.model import Model
from rnacov._design.terms import Term, build_design

# A within-block fit with more columns is too slow.
_MAX_PAIRING_COLUMNS = 200


def get_group_codes(model: Model) -> Integers:
    """Return each sample's level of the primary, or 0 if the primary has no levels."""
    if model.primary is None or model.primary.level_codes is None:
        return np.zeros(len(model.rows), int)
    return np.unique(model.primary.level_codes, return_inverse=True)[1]


def build_unpaired_design(model: Model, groups: Integers) -> Floats:
    """Return the design of `model` with `groups` and without pairing factors. It may be rank-deficient."""
    primary = [model.primary] if model.primary and model.primary.level_codes is None else []
    terms = build_design([*_split_covariates(model)[0], *primary], len(groups))
    return np.column_stack([terms, np.eye(groups.max() + 1)[groups]])


def infer_groups(values: Floats, model: Model, is_deep: Booleans) -> Integers:
    """Reassign the samples in `is_deep`: first overall, then within blocks, which may mask the groups."""
    inferred = get_group_codes(model)
    groups: Integers
    levels, groups = np.unique(inferred[is_deep], return_inverse=True)
    if len(levels) < 2:
        return inferred
    unpaired_terms, pairing_terms = _split_covariates(model)
    unpaired = build_design(unpaired_terms, len(inferred))[:, 1:]
    pairings = [term.columns for term in pairing_terms]
    pairings += [_build_block_indicators(levels) for levels in model.blocks.values()]
    usable = [columns for columns in pairings if 0 < columns.shape[1] <= _MAX_PAIRING_COLUMNS]
    for covariates in [unpaired, *(np.column_stack([unpaired, columns]) for columns in usable)]:
        if are_groups_estimable(groups, covariates[is_deep]):
            groups = reassign_groups(values[is_deep], covariates[is_deep], groups)
    inferred[is_deep] = levels[groups]
    return inferred


def _split_covariates(model: Model) -> tuple[list[Term], list[Term]]:
    """Split the covariates that are not margins of the primary into ordinary terms and pairing factors.

    In a paired fit, an error in one sample gives its partner an equally large residual.
    """
    if model.primary is not None and model.primary.level_codes is not None:
        model = model.drop_covariates(model.primary.margins)
    pair_size = max(get_group_codes(model).max() + 1, 2)
    factors = [term for term in model.covariates if term.kind == "factor" and term.df > 1]
    pairing = [term for term in factors if len(model.rows) <= pair_size * (term.df + 1)]
    return list(model.drop_covariates([term.name for term in pairing]).covariates), pairing


def _build_block_indicators(labels: Integers) -> Floats:
    """Return a column for each block of several samples, up to one more than `_MAX_PAIRING_COLUMNS`."""
    levels, sizes = np.unique(labels, return_counts=True)
    return (labels[:, None] == levels[sizes > 1][: _MAX_PAIRING_COLUMNS + 1]).astype(float)
