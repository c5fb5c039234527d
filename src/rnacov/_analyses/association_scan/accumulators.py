"""The accumulators of a scan: each gene's best marker, and the top pairs."""

from threading import Lock
from typing import NamedTuple

import numpy as np

from rnacov._core.arrays import Floats, Integers
from rnacov._engines.kernels.jit import kernel

# Markers with equal genotypes differ by rounding error. Within this tolerance, the first is kept.
_TIE_TOLERANCE = 1e-12


class Pairs(NamedTuple):
    genes: Integers
    markers: Integers
    correlations: Floats

    def take(self, rows: Integers) -> Pairs:
        return Pairs(self.genes[rows], self.markers[rows], self.correlations[rows])


class BestMarkers:
    """Each gene's largest absolute correlation, its marker (-1 if none), and the number of markers tested."""

    def __init__(self, n_genes: int) -> None:
        self.markers = np.full(n_genes, -1)
        self.correlations = np.full(n_genes, np.nan)
        self.n_tests = np.zeros(n_genes, int)

    def update(self, pairs: Pairs) -> None:
        """Accumulate `pairs`, whose markers must ascend within each gene."""
        _update_best_markers(pairs.genes, pairs.markers, pairs.correlations, self.markers, self.correlations)


@kernel
def _update_best_markers(
    genes: Integers, markers: Integers, correlations: Floats, best_markers: Integers, best: Floats
) -> None:
    for pair, gene in enumerate(genes):
        if best_markers[gene] < 0 or abs(correlations[pair]) > abs(best[gene]) + _TIE_TOLERANCE:
            best_markers[gene] = markers[pair]
            best[gene] = correlations[pair]


class TopPairs:
    """Counts all pairs by marker and keeps the top `max_pairs`, independently of the order of threads."""

    def __init__(self, n_markers: int, max_pairs: int) -> None:
        self.counts = np.zeros(n_markers, int)
        self._max_pairs = max_pairs
        self._floor = 0.0
        self._lock = Lock()
        self._parts = [Pairs(np.empty(0, int), np.empty(0, int), np.empty(0))]
        self._size = 0

    def add(self, pairs: Pairs) -> None:
        with self._lock:
            np.add.at(self.counts, pairs.markers, 1)
            self._parts.append(pairs.take(np.flatnonzero(np.abs(pairs.correlations) >= self._floor)))
            self._size += len(self._parts[-1].genes)
            if self._size > 2 * self._max_pairs:
                kept = self._select_top_pairs()
                self._parts = [kept]
                self._size = self._max_pairs
                self._floor = np.abs(kept.correlations).min(initial=1)

    def get_sorted_pairs(self) -> Pairs:
        return self._sort_pairs(self._select_top_pairs())

    def _select_top_pairs(self) -> Pairs:
        pairs = Pairs(*map(np.concatenate, zip(*self._parts, strict=True)))
        if len(pairs.genes) <= self._max_pairs:
            return pairs
        magnitudes = np.abs(pairs.correlations)
        cutoff = np.partition(magnitudes, -self._max_pairs)[-self._max_pairs]
        pairs = pairs.take(np.flatnonzero(magnitudes >= cutoff))
        if len(pairs.genes) == self._max_pairs:
            return pairs
        return self._sort_pairs(pairs).take(np.arange(self._max_pairs))

    @staticmethod
    def _sort_pairs(pairs: Pairs) -> Pairs:
        return pairs.take(np.lexsort((pairs.genes, pairs.markers, -np.abs(pairs.correlations))))
