"""The checks. Each yields the index of every sample that it flags, with its entry in the column `flag`."""

from collections.abc import Iterator

import numpy as np

from rnacov._analyses.sample_qc.groups import get_group_codes
from rnacov._analyses.sample_qc.outliers import OUTLIER_DISTANCE, find_high_leverage
from rnacov._analyses.sample_qc.sex import SEX_NAMES
from rnacov._analyses.sample_qc.technical_replicates import detect_replicates
from rnacov._core.arrays import Booleans, Floats, Integers
from rnacov._core.formatting import format_names
from rnacov._core.group import Group
from rnacov._design.model import Model

# A low-depth sample has less than this fraction of the median sample's counts.
MIN_DEPTH_FRACTION = 0.1

type Reasons = Iterator[tuple[int, str]]


def flag_low_depth(totals: Floats, unit: str) -> Reasons:
    median = np.median(totals)
    for sample in np.flatnonzero(totals < MIN_DEPTH_FRACTION * median).tolist():
        yield sample, f"low depth: {totals[sample]:,.0f} {unit}, where the median sample has {median:,.0f}"


def flag_outliers(distances: Floats, is_deep: Booleans) -> Reasons:
    for sample in np.flatnonzero((distances > OUTLIER_DISTANCE) & is_deep).tolist():
        yield sample, f"outlier: {distances[sample]:.1f} times the typical distance from its expected profile"


def flag_mislabeled(group: Group, labels: Integers, inferred: Integers) -> Reasons:
    levels = group.model.primary.levels if group.model.primary else ()
    for sample in np.flatnonzero(inferred != labels).tolist():
        if len(levels) == labels.max() + 1:
            comparison = f"{levels[inferred[sample]]!r} better than its own group {levels[labels[sample]]!r}"
        else:  # The groups of a formula have no names.
            names = sorted(map(str, group.sample_names[(labels == inferred[sample]) & (inferred == labels)]))
            comparison = f"the group of {format_names(names, 2)} better than its own"
        yield sample, f"possibly mislabelled: it fits {comparison}"


def flag_duplicates(group: Group) -> Reasons:
    duplicates, libraries = detect_replicates(group)
    for sample in np.flatnonzero(np.bincount(libraries)[libraries] > 1).tolist():
        others = np.setdiff1d(np.flatnonzero(libraries == libraries[sample]), sample)
        names = format_names(sorted(map(str, group.sample_names[others])), 3)
        if np.all(duplicates[others] == duplicates[sample]):
            yield sample, f"duplicate: it has the same values as {names}"
        else:
            yield sample, f"duplicate or technical replicate: only technical noise separates it from {names}"


def flag_high_leverage(model: Model) -> Reasons:
    for term in reversed(model.terms_primary_first):  # The last reason is kept, so the primary comes last.
        if term.level_codes is None:
            leverages, is_extreme = find_high_leverage(term.basis)
            cause = f"its {term.name!r} is far from all others, and dominates that term's fit"
            for sample in np.flatnonzero(is_extreme).tolist():
                yield sample, f"extreme leverage ({leverages[sample]:.2f}): {cause}"
    groups = get_group_codes(model)
    for sample in np.flatnonzero(np.bincount(groups)[groups] == 1).tolist():
        yield sample, "extreme leverage (1.00): it is the only sample of its group"


def flag_sex_mismatch(inferred: Floats, annotated: Floats, column: str | None) -> Reasons:
    for sample in np.flatnonzero(np.abs(inferred - annotated) > 0).tolist():
        evidence = f"its XIST and Y gene expression indicates {SEX_NAMES[inferred[sample]]}"
        yield sample, f"sex mismatch: {column!r} is {SEX_NAMES[annotated[sample]]}, but {evidence}"
