"""Tests of whether values are read counts, possibly fractional, and whether rows are single cells."""

import numpy as np

from rnacov._core.arrays import Floats

_MILLION = 1e6
# The log2 of any real count or intensity is lower.
_MAX_LOG_VALUE = 30
# Quantifiers give an integer to each gene whose reads map nowhere else, so estimated counts have at least
# this fraction of integers. Values that were rescaled have almost none.
_MIN_INTEGER_FRACTION = 0.2
# Relative range of the row totals below which they count as equal.
_EQUAL_TOTALS_TOLERANCE = 1e-3
_MAX_ROUNDING_BIAS = 0.01
_MAX_HALF_READ_FRACTION = 0.05
# Bounds on the totals of FPKM, and of CPM or TPM without their weak genes.
_MAX_FPKM_TOTAL = 2e6
_MIN_FILTERED_CPM_TOTAL = 0.8e6
# The lattice of a row is estimated from this many of its smallest values, to this fraction of a step.
_LATTICE_VALUE_COUNT = 40
_LATTICE_TOLERANCE = 0.05

# The mean and SD of a squared standard normal variable that is capped at 1.
_CAPPED_MEAN = 0.516
_CAPPED_SD = 0.403
# Counts have a relative dispersion of 1 or more. Gene filters and pseudocounts lower it, but not this far.
_MIN_DISPERSION = 0.75
_MIN_Z_SCORE = 4
# It is computed from the weakest and the strongest tenth of a sample of genes.
_MAX_PROBED_GENES = 4_000
_TESTED_GENE_FRACTION = 0.1
_MIN_TESTED_GENES = 30
# Normalized values reveal themselves in weak genes. Counts that are all larger may have a pseudocount.
_MAX_TESTED_MEAN = 100

# Single cells detect fewer genes than this.
_MAX_GENES_PER_CELL = 8_000
# Pairs of a minimum fraction of zeros and a maximum depth: cells with all genes, and with a panel.
_CELL_PROFILES = (0.5, 30_000), (0.25, 3_000)
# Sampling alone gives no zero where this many reads are expected. Deep cells do, at over the dropout rate.
_MIN_EXPECTED_READS = 20
_MIN_DROPOUT_RATE = 0.3
_MIN_DROPOUT_GENES = 200


def explain_non_counts(rows: Floats, *, is_imported: bool = False) -> str | None:
    """Return why a few finite `rows` (samples x genes) appear not to be counts, or None if they can be.

    `is_imported` marks pytximport's counts, which need not vary as reads do once they are scaled by length.
    """
    if rows.min(initial=0) < 0:
        return "has negative values, as log or scaled data do"
    rows = rows[rows.any(axis=1)].astype(np.float64)
    if not np.array_equal(rows, np.rint(rows)):
        if reason := _explain_fractions(rows):
            return reason
    elif _are_rounded_per_million(rows):
        return "sums to a million in every row, up to rounding, as rounded CPM or TPM values do"
    if not is_imported and _are_underdispersed(rows):
        return "varies less between rows than Poisson sampling allows, as FPKM, TPM, CPM or log values do"
    return None


def are_single_cells(rows: Floats) -> bool:
    """Return True if `rows` are as shallow and as sparse as single cells."""
    detected = np.array([np.count_nonzero(row != 0) for row in rows])
    if np.median(detected) >= _MAX_GENES_PER_CELL:
        return False
    zero_fraction = 1 - detected.sum() / rows.size
    depth = np.median(rows.sum(axis=1, dtype=np.float64))
    return any(zero_fraction > min_zeros and depth < max_depth for min_zeros, max_depth in _CELL_PROFILES)


def are_deep_single_cells(rows: Floats) -> bool:
    """Return True if strongly expressed genes drop out of many `rows`, as after amplifying one cell.

    In bulk samples, even of different tissues, a gene that is strong in some is seldom absent from others.
    """
    totals = rows.sum(axis=1, dtype=np.float64)
    rows = rows[totals > 0]
    totals = totals[totals > 0]
    detected = np.count_nonzero(rows, axis=0)
    if np.mean(detected) > (1 - _MIN_DROPOUT_RATE) * len(rows):
        return False
    proportions = rows[:, detected >= 3] / totals[:, None]
    medians = np.nanmedian(np.where(proportions > 0, proportions, np.nan), axis=0)
    is_expected = np.outer(totals, medians) >= _MIN_EXPECTED_READS
    has_enough_genes = is_expected.sum() >= _MIN_DROPOUT_GENES * len(rows)
    return bool(has_enough_genes and np.mean(proportions[is_expected] == 0) > _MIN_DROPOUT_RATE)


def are_medians(rows: Floats, fractions: Floats) -> bool:
    """Return True if `rows` are zero wherever `fractions` says that a minority of cells express the gene."""
    in_minority = (fractions > 0) & (fractions < 0.5)
    return bool(in_minority.sum() >= 10 and not rows[in_minority].any())


def _are_underdispersed(rows: Floats) -> bool:
    """Return True if most `rows` differ from their nearest neighbor by less than sampling noise."""
    genes = np.flatnonzero(rows.any(axis=0))
    probed = rows[:, genes[:: len(genes) // _MAX_PROBED_GENES + 1]]
    # Exact copies of a sample say nothing about noise.
    distinct = np.array(list({row.tobytes(): row for row in probed if row.any()}.values()))
    if len(distinct) < 2:
        return False
    profiles = np.sqrt(distinct / distinct.sum(axis=1, keepdims=True))
    neighbors = np.argmax(profiles @ profiles.T - np.eye(len(distinct)), axis=1)
    return 2 * sum(map(_is_pair_underdispersed, distinct, distinct[neighbors], strict=True)) > len(distinct)


def _is_pair_underdispersed(first: Floats, second: Floats) -> bool:
    """Test whether genes vary less than binomially between two samples, given their sums."""
    sums = first + second
    proportion = first.sum() / sums.sum()
    expected = proportion * sums
    variances = (1 - proportion) * expected
    # A gene filter may have truncated the values, so skip genes within two SD of a row's extremes.
    margins = np.minimum(
        np.minimum(expected - first.min(), first.max() - expected),
        np.minimum(sums - expected - second.min(), second.max() - sums + expected),
    )
    is_weak = (sums > 0) & (sums <= 2 * _MAX_TESTED_MEAN)
    genes = np.flatnonzero((margins >= 2 * np.sqrt(variances)) & is_weak)
    n_tested = max(int(_TESTED_GENE_FRACTION * len(genes)), _MIN_TESTED_GENES)
    if len(genes) < n_tested:
        return False
    genes = genes[np.argsort(sums[genes])]
    # The cap keeps differentially expressed genes from hiding the rest.
    squares = np.minimum((first[genes] - expected[genes]) ** 2 / variances[genes], 1)
    limit = min(_MIN_DISPERSION * _CAPPED_MEAN, _CAPPED_MEAN - _MIN_Z_SCORE * _CAPPED_SD / n_tested**0.5)
    return bool(min(squares[:n_tested].mean(), squares[-n_tested:].mean()) < limit)


def _are_rounded_per_million(rows: Floats) -> bool:
    """Detect the rounded CPM or TPM of libraries that are too shallow or too noisy to be underdispersed."""
    errors = rows.sum(axis=1) / _MILLION - 1
    # Downsampling gives exactly a million reads, or scatters the totals around it.
    if len(rows) < 2 or not errors.any() or np.abs(errors).max() > _MAX_ROUNDING_BIAS:
        return False
    # In a library of well under a million reads, one read becomes several.
    lacks_ones = (rows == 0).any(axis=1) & ~(rows == 1).any(axis=1)
    noise = _MIN_Z_SCORE * np.sqrt(np.count_nonzero(rows, axis=1) / 12) / _MILLION
    # Genes that were rounded to zero throughout make the totals fall short.
    deficit = 0 if rows.any(axis=0).all() else _EQUAL_TOTALS_TOLERANCE
    is_rounding_error = (errors > -np.maximum(noise, deficit)) & (errors < noise)
    return bool(is_rounding_error.all() or lacks_ones.mean() > 0.5)


def _explain_fractions(rows: Floats) -> str | None:
    positive = rows[rows > 0]
    totals = rows.sum(axis=1)
    if len(totals) > 2 and np.ptp(totals) < _EQUAL_TOTALS_TOLERANCE * totals.mean():
        return "has the same total in every row, as CPM, TPM or normalized values do"
    # Estimated counts that were rounded to a few decimals have the same step in every row.
    steps = np.array([step for row in rows if (step := _find_lattice_step(row))])
    if 2 * len(steps) > len(rows) and np.ptp(steps) > 0.01 * steps.max():
        return "holds counts divided by a number for each row, as CPM, normalized or mean values do"
    if positive.max() < _MAX_LOG_VALUE and _compute_integer_fraction(np.unique(positive)) < 0.5:
        return f"has fractions and no value above {positive.max():.3g}, as log or mean values do"
    if _compute_integer_fraction(positive) >= _MIN_INTEGER_FRACTION:
        return None
    if totals.min() > _MIN_FILTERED_CPM_TOTAL and totals.max() < (1 + _EQUAL_TOTALS_TOLERANCE) * _MILLION:
        return "has fractions that sum to nearly a million in every row, as CPM or TPM values do"
    # Noise leaves counts near an integer, so few lie around half a read.
    has_half_reads = np.mean(np.abs(positive - 0.5) < 0.25) > _MAX_HALF_READ_FRACTION
    if has_half_reads and not rows.all() and np.median(totals) < _MAX_FPKM_TOTAL:
        return "has mostly fractions, many of them below 1, as FPKM, TPM or mean values do"
    return None


def _compute_integer_fraction(values: Floats) -> float:
    return float(np.mean(values == np.rint(values)))


def _find_lattice_step(row: Floats) -> float:
    """Return the fractional unit of which the smallest values of `row` are all multiples, or 0."""
    if _compute_integer_fraction(row[row > 0]) >= _MIN_INTEGER_FRACTION:
        return 0.0
    differences = np.diff(np.unique(row)[:_LATTICE_VALUE_COUNT])
    if len(differences) < 3:
        return 0.0
    multiples = differences / differences.min()
    # Any values are multiples of a small enough step, so most must be a few steps apart.
    is_dense = np.median(multiples) < 10 and multiples.max() <= _MILLION
    is_lattice = is_dense and np.all(np.abs(multiples - np.rint(multiples)) < _LATTICE_TOLERANCE)
    return float(differences.min()) if is_lattice else 0.0
