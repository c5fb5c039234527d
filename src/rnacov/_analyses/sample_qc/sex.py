"""Inference of sex from XIST and Y chromosome genes, as `FEMALE`, `MALE` or NaN for unknown."""

import numpy as np

from rnacov._core.arrays import Booleans, Floats

FEMALE = 0
MALE = 1
SEX_NAMES: dict[float, str] = {FEMALE: "female", MALE: "male"}
# A marker is expressed from this number of reads and this CPM.
_MIN_READS = 5
_MIN_CPM = 5
# Below this fraction of the median expressing sample, its reads are cross-contamination.
_MAX_CONTAMINATION_FRACTION = 0.1
# The smallest log2 difference between the sexes at which log input separates them.
_MIN_LOG_DIFFERENCE = 2
# Codes stand for the sexes if they agree with this fraction of the classified samples.
MIN_CODE_AGREEMENT = 2 / 3


def infer_sex_from_counts(xist: Floats, y_genes: Floats, depths: Floats) -> Floats:
    """Infer sex from read counts. It is unknown if both markers are expressed, or after loss of Y."""
    has_xist = _is_expressed(xist, depths)
    has_y = _is_expressed(y_genes, depths)
    lacks_y = _is_silent(y_genes, depths, has_y)
    is_female = (has_xist & ~has_y) if has_xist.any() else lacks_y
    return np.select([has_y & ~has_xist, is_female], [MALE, FEMALE], np.nan)


def _is_expressed(reads: Floats, depths: Floats) -> Booleans:
    cpm = reads / depths * 1e6
    is_detected = (reads >= _MIN_READS) & (cpm >= _MIN_CPM)
    if not is_detected.any():
        return is_detected
    return is_detected & (cpm >= _MAX_CONTAMINATION_FRACTION * np.median(cpm[is_detected]))


def _is_silent(reads: Floats, depths: Floats, is_expressed: Booleans) -> Booleans:
    """Return which samples are far below the expressing samples' level, at a depth that would detect it."""
    if not is_expressed.any():
        return is_expressed
    expected = depths * np.median((reads / depths)[is_expressed])
    return ~is_expressed & (reads + 1 < _MAX_CONTAMINATION_FRACTION * expected)


def decode_sexes(codes: Floats, inferred: Floats) -> Floats:
    """Return `codes` of 0 and 1, or their reverse, whichever matches `inferred`, or else NaN."""
    is_known = np.isfinite(codes + inferred)
    for sexes in codes, 1 - codes:
        if np.sum(sexes == inferred) >= max(MIN_CODE_AGREEMENT * is_known.sum(), 1):
            return sexes
    return np.full(len(codes), np.nan)


def infer_sex_from_log_expression(log_ratios: Floats, annotated: Floats) -> Floats:
    """Infer sex from `log_ratios` of the Y genes to XIST, on the scale that the `annotated` sexes define."""
    unknown = np.full(len(annotated), np.nan)
    annotated = np.where(np.isnan(log_ratios), np.nan, annotated)
    if not (np.any(annotated == FEMALE) and np.any(annotated == MALE)):
        return unknown
    female = np.median(log_ratios[annotated == FEMALE])
    difference = np.median(log_ratios[annotated == MALE]) - female
    if difference < _MIN_LOG_DIFFERENCE:
        return unknown
    scores = (log_ratios - female) / difference
    return np.select([scores < 0.25, scores > 0.75], [FEMALE, MALE], np.nan)
