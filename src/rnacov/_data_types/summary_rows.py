"""Detection of the rows of a count table that are counters or totals instead of genes."""

import re
from collections.abc import Iterable

import numpy as np

from rnacov._core.arrays import Booleans

TOTAL_PATTERN = r"((grand|column)[ _.]?)?(total|sum)s?([ _.]?(counts?|reads|cells))?:?|lib(rary)?[ _.]?sizes?"
_SUMMARY_NAME = re.compile(
    # HTSeq. Its early versions wrote no underscores, and R puts an X before them.
    r"(X?__)?(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)"  # STAR
    r"|Unassigned_\w+"  # featureCounts
    f"|{TOTAL_PATTERN}",
    re.IGNORECASE,
)
# Among fewer expressed genes, one could equal the sum of the others by chance.
_MIN_SUMMED_GENES = 10


def find_summary_rows(names: Iterable[object], counts: np.ndarray | None = None) -> Booleans:
    """Return a mask of the `names` that are an aligner's counters or a total.

    Given `counts` (samples x genes, dense), a total is also detected by its values, whatever its name.
    """
    texts = list(map(str, names))
    # Most genes have a digit in their name and no summary row does. One scan of all names finds the others.
    without_digits = re.findall(r"(?m)^[^\d\n]+$", "\n".join(texts))
    matches = {name for name in without_digits if _SUMMARY_NAME.fullmatch(name.strip())}
    is_summary = np.array([name in matches for name in texts]) if matches else np.zeros(len(texts), bool)
    if counts is None:
        return is_summary
    gene_totals = np.where(is_summary, 0, counts.sum(axis=0))
    if np.count_nonzero(gene_totals) <= _MIN_SUMMED_GENES:
        return is_summary
    largest = gene_totals.argmax()
    with_counters = counts.sum(axis=1, dtype=np.float64) - counts[:, largest]
    without_counters = with_counters - counts[:, is_summary].sum(axis=1, dtype=np.float64)
    sums = (with_counters, without_counters)
    is_summary[largest] = any(np.allclose(counts[:, largest], total, rtol=1e-6, atol=0.5) for total in sums)
    return is_summary
