"""Tests of every gene against every marker, one tile at a time.

With the covariates projected out and each column normalized, one matrix product gives the partial
correlations of a tile. Only retained pairs are converted to tests (Shabalin 2012). The product is in single
precision, and every pair that it cannot exclude is recomputed in double precision.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from rnacov._analyses.association_scan.accumulators import BestMarkers, Pairs, TopPairs
from rnacov._analyses.surrogates.decomposition import ROUNDING_TOLERANCE
from rnacov._analyses.surrogates.f_test import compute_f_p_values
from rnacov._core.arrays import Booleans, Floats, Integers
from rnacov._core.parallel import map_parts
from rnacov._core.schema import Columns
from rnacov._engines.kernels.jit import kernel
from rnacov._engines.projection import (
    compute_column_basis,
    compute_residual_basis,
    project_onto_basis,
    sum_column_squares,
)

# A tile fits in the CPU cache. Its size is independent of `n_jobs`, and so are the results.
TILE_GENES = 512
TILE_MARKERS = 2048
# Up to this many genotypes, interpreter overhead dominates, and a tile has twice the genes.
_MAX_SMALL_TILE_GENOTYPES = 2**15
# Up to this many samples, residuals are faster in a basis of the residual space.
_MAX_REDUCED_BASIS_SAMPLES = 48
# Above this fraction of a tile, a second matrix product is faster than separate dot products.
_MIN_DENSE_PRODUCT_FRACTION = 1 / 16


@dataclass(frozen=True)
class CisWindows:
    """Marker positions and each gene's cis window, on one axis for all chromosomes. Unknown ones are NaN."""

    markers: Floats
    starts: Floats
    stops: Floats

    def contains(self, genes: Integers, markers: Integers) -> Booleans:
        positions = self.markers[markers]
        return (self.starts[genes] <= positions) & (positions <= self.stops[genes])

    def find_cis_genes(self, markers: Integers) -> Integers:
        positions = np.sort(self.markers[markers])
        lower = np.searchsorted(positions, self.starts)
        upper = np.searchsorted(positions, self.stops, "right")
        return np.flatnonzero((lower < upper) & ~np.isnan(self.starts))


class _Residualized(NamedTuple):
    """Columns with the design projected out. Multiplied by `scales`, they have unit norm."""

    residuals: Floats
    norms: Floats
    scales: Floats
    normalized: Floats
    """The unit-norm columns, in single precision."""

    @classmethod
    def from_columns(
        cls, columns: Floats, project: Callable[[Floats], tuple[Floats, Floats]]
    ) -> _Residualized:
        """Residualize `columns`. One that the design fits exactly gets a norm and a scale of 0."""
        coefficients, residuals = project(columns)
        squares = sum_column_squares(residuals)
        norms = np.sqrt(np.where(squares > ROUNDING_TOLERANCE * sum_column_squares(coefficients), squares, 0))
        scales = 1 / np.where(norms > 0, norms, np.inf)
        return cls(residuals, norms, scales, np.multiply(residuals, scales, np.empty_like(residuals, "f4")))


class Scanner:
    """The state of a scan. Genes and markers that the design fits exactly have norm 0, and are not tested.

    `read_genes` returns samples x the requested genes, so that the full matrix is never held in memory.
    """

    def __init__(
        self,
        read_genes: Callable[[Integers], Floats],
        design: Floats,
        n_genes: int,
        n_markers: int,
        *,
        p_threshold: float,
        max_pairs: int,
        windows: CisWindows | None = None,
        cis_only: bool = False,
    ) -> None:
        self._read_genes = read_genes
        self._project = _make_projector(design)
        self._windows = windows
        self._cis_only = cis_only
        self.df = len(design) - design.shape[1] - 1
        self._critical = float(np.sqrt(1 - betaincinv(self.df / 2, 0.5, p_threshold)))
        # Twice the largest error that a product of two unit vectors can have in single precision.
        self._margin = (len(design) + 4) * float(np.finfo(np.float32).eps)
        self.gene_norms = np.full(n_genes, np.nan)
        self.marker_norms = np.zeros(n_markers)
        self.best_cis = BestMarkers(n_genes)
        self.best = self.best_cis if cis_only else BestMarkers(n_genes)
        self.pairs = TopPairs(n_markers, max_pairs)

    def scan_markers(self, first_marker: int, centered: Floats) -> None:
        """Test the next batch of `centered` markers, which is samples x at most `TILE_MARKERS`."""
        residualized = _Residualized.from_columns(centered, self._project)
        self.marker_norms[first_marker : first_marker + centered.shape[1]] = residualized.norms
        markers = first_marker + np.flatnonzero(residualized.norms)
        if not len(markers):
            return
        if len(markers) < centered.shape[1]:
            is_tested = residualized.norms > 0
            residualized = _Residualized(*(array.compress(is_tested, axis=-1) for array in residualized))
        has_cis_marker = np.zeros(len(self.gene_norms), dtype=bool)
        if self._windows is not None:
            has_cis_marker[self._windows.find_cis_genes(markers)] = True
        genes = np.flatnonzero(has_cis_marker | (not self._cis_only))
        size = TILE_GENES * (2 if centered.size <= _MAX_SMALL_TILE_GENOTYPES else 1)
        tiles = [genes[start : start + size] for start in range(0, len(genes), size)]
        map_parts(
            lambda part: self._scan_tile(tiles[part], markers, residualized, has_cis_marker), len(tiles)
        )

    def test_pairs(self, pairs: Pairs) -> Columns:
        """Return the ordinary t tests of the slopes of `pairs`. A NaN correlation gives NaN."""
        r = pairs.correlations
        norms = self.marker_norms[pairs.markers]
        slopes = r * self.gene_norms[pairs.genes] / np.where(norms > 0, norms, np.nan)
        t = r * np.sqrt(self.df / np.maximum(1 - r**2, np.finfo(float).eps))
        return {"slope": slopes, "stat": t, "p_value": compute_f_p_values(r**2, np.ones(len(r)), 1, self.df)}

    def _scan_tile(
        self, genes: Integers, markers: Integers, marker_columns: _Residualized, has_cis_marker: Booleans
    ) -> None:
        gene_columns = _Residualized.from_columns(self._read_genes(genes), self._project)
        self.gene_norms[genes] = gene_columns.norms
        approximate = gene_columns.normalized.T @ marker_columns.normalized

        def find_candidates(rows: Integers, mask: Booleans) -> Pairs:
            _mask_candidate_pairs(approximate, rows, self._critical, self._margin, mask)
            row_indices, columns = np.divmod(np.flatnonzero(mask), len(markers))
            exact = _compute_correlations(gene_columns, marker_columns, rows[row_indices], columns)
            return Pairs(genes[rows[row_indices]], markers[columns], exact)

        tested = np.flatnonzero(gene_columns.norms)
        if self._windows is not None:
            cis_rows = tested[has_cis_marker[genes[tested]]]
            is_cis = self._windows.contains(genes[cis_rows, None], markers)
            self.best_cis.n_tests[genes[cis_rows]] += is_cis.sum(axis=1)
            self._accumulate_pairs(self.best_cis, find_candidates(cis_rows, is_cis))
        if not self._cis_only:
            self.best.n_tests[genes[tested]] += len(markers)
            all_pairs = np.ones((len(tested), len(markers)), bool)
            self._accumulate_pairs(self.best, find_candidates(tested, all_pairs))

    def _accumulate_pairs(self, best: BestMarkers, pairs: Pairs) -> None:
        best.update(pairs)
        if best is self.best:  # The cis pairs are among all pairs, and must not count twice.
            self.pairs.add(pairs.take(np.flatnonzero(np.abs(pairs.correlations) >= self._critical)))


def _make_projector(design: Floats) -> Callable[[Floats], tuple[Floats, Floats]]:
    """Return a function from columns to their coefficients on a basis of `design` and their residuals."""
    basis = compute_column_basis(design)
    if len(design) <= _MAX_REDUCED_BASIS_SAMPLES:
        complement = compute_residual_basis(basis)
        return lambda columns: (basis.T @ columns, complement.T @ columns)
    return lambda columns: project_onto_basis(columns, basis)


@kernel
def _mask_candidate_pairs(
    approximate: Floats, rows: Integers, critical: float, margin: float, mask: Booleans
) -> None:
    """Clear `mask` for the pairs that can neither be their gene's best nor pass the threshold."""
    magnitudes = np.empty(approximate.shape[1], np.float32)
    # Positive floats are ordered like their bit patterns, and only an integer maximum is vectorized.
    bits = magnitudes.view(np.int32)
    for index, row in enumerate(rows):
        correlations = approximate[row]
        row_mask = mask[index]
        largest = np.int32(0)
        for marker in range(len(magnitudes)):
            magnitudes[marker] = abs(correlations[marker]) * np.float32(row_mask[marker])
        for marker in range(len(magnitudes)):
            largest = max(largest, bits[marker])
        floor = np.float32(min(float(np.int32(largest).view(np.float32)), critical) - margin)
        for marker in range(len(magnitudes)):
            row_mask[marker] &= magnitudes[marker] >= floor


def _compute_correlations(
    genes: _Residualized, markers: _Residualized, rows: Integers, columns: Integers
) -> Floats:
    if len(rows) > _MIN_DENSE_PRODUCT_FRACTION * len(genes.scales) * len(markers.scales):
        products = (genes.residuals.T @ markers.residuals)[rows, columns]
    else:
        products = np.zeros(len(rows))
        # Unsigned, so that numba omits the check for negative indices.
        _add_products(genes.residuals, markers.residuals, rows.view("u8"), columns.view("u8"), products)
    return products * genes.scales[rows] * markers.scales[columns]


@kernel
def _add_products(left: Floats, right: Floats, rows: Integers, columns: Integers, products: Floats) -> None:
    for sample in range(len(left)):
        for pair in range(len(products)):
            products[pair] += left[sample, rows[pair]] * right[sample, columns[pair]]
