"""Log expression, prepared once for any number of fits."""

from dataclasses import dataclass, field, replace

import numpy as np

from rnacov._core.arrays import Floats, Integers
from rnacov._core.parallel import split_range
from rnacov._engines.blocks.covariance import CovarianceStructure
from rnacov._engines.projection import sum_column_squares
from rnacov._engines.voom.lowess import Lowess

_BATCH_VALUES = 2**15


@dataclass(frozen=True)
class Expression:
    """Centred log expression, samples x genes, with the genes in ascending order of `means`.

    Adding `log_depths` converts log-CPM to log counts. `log_depths` and `lowess` are None for log input.
    """

    centred: Floats
    means: Floats
    log_depths: Floats | None = None
    lowess: Lowess | None = None
    _sums_of_squares: dict[CovarianceStructure, Floats] = field(default_factory=dict, init=False)

    @classmethod
    def from_log_cpm(cls, centred: Floats, means: Floats, library_sizes: Floats, span: float) -> Expression:
        depths = compute_log_depths(library_sizes)
        return cls(centred, means, depths, Lowess.from_x(means + depths.mean(), span))

    def get_sum_of_squares(self, covariance: CovarianceStructure) -> Floats:
        """Return each gene's sum of squares after whitening by `covariance`."""
        if covariance not in self._sums_of_squares:  # Covariate selection needs it at every step.
            self._sums_of_squares[covariance] = sum_column_squares(covariance.whiten(self.centred))
        return self._sums_of_squares[covariance]

    def to_single_precision(self, stride: int = 1) -> Expression:
        """Return a float32 copy of every `stride`-th gene, with a binned trend, for selection replicates."""
        centred = self.centred[:, ::stride].astype(np.float32, order="C")
        means = self.means[::stride].astype(np.float32)
        lowess = self.lowess and Lowess.from_x(self.lowess.x[::stride].copy(), self.lowess.span).to_binned()
        return replace(self, centred=centred, means=means, lowess=lowess)


def compute_default_span(n_genes: int) -> float:
    """Return the lowess span by the rule of limma 3.66: fewer genes need a smoother trend."""
    return float(min(1.0, 0.3 + 0.7 * (50 / n_genes) ** (1 / 3)))


def compute_log_depths(library_sizes: Floats) -> Floats:
    return np.log2((library_sizes + 1) / 1e6)


def compute_log_cpm(counts: Floats, library_sizes: Floats, order: Integers | None = None) -> Floats:
    """Return log2 counts per million, with the offsets of Law et al. (2014). `order` permutes `counts`."""
    out = np.empty(counts.shape)
    depths = compute_log_depths(library_sizes)[:, None]
    batch_size = max(_BATCH_VALUES // max(counts.shape[1], 1), 1)

    def convert_rows(start: int, stop: int) -> None:
        for first in range(start, stop, batch_size):
            rows = slice(first, min(first + batch_size, stop))
            source_rows = rows if order is None else order[rows]
            batch = np.add(counts[source_rows], 0.5, out=out[rows], dtype=np.float64)
            np.log2(batch, out=batch)
            batch -= depths[rows]

    split_range(convert_rows, len(counts))
    return out
