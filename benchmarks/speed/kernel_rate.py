"""The least-squares kernel's arithmetic rate, beside that of a large matrix product."""

from functools import partial

import numpy as np
from report import Row
from timing import Timing, measure_median, measure_seconds

from rnacov._engines.least_squares import fit_weighted

# Samples, genes and columns: RFI's final model, and the first fit of the two selections.
SHAPES = [(31, 12_280, 10), (31, 12_280, 26), (500, 20_000, 32)]
MATRIX_ORDER = 1_200


def count_operations_per_gene(n_samples, n_columns):
    """Count the floating-point operations required, for one triangle of each symmetric matrix."""
    side = n_columns + 1  # The response is one more column.
    normal_equations, cholesky, one_contrast = n_samples * side * (side + 1), side**3 / 3, n_columns**2
    return normal_equations + cholesky + one_contrast


def time_rate(call, operations):
    call()
    seconds = measure_median(partial(measure_seconds, call))
    rate = operations / seconds / 1e9
    return Timing(seconds, f"{rate:.1f} GFLOP/s"), rate


def measure_rows():
    rng, rows = np.random.default_rng(0), []
    for dtype in "float64", "float32":
        square = rng.random((MATRIX_ORDER, MATRIX_ORDER), dtype)
        product, limit = time_rate(partial(np.matmul, square, square.copy()), 2 * MATRIX_ORDER**3)
        for n_samples, n_genes, n_columns in SHAPES:
            values, weights = rng.random((2, n_samples, n_genes), dtype) + 0.5
            design, contrast = rng.normal(size=(n_samples, n_columns)), np.eye(n_columns)[:1]
            fit = partial(fit_weighted, values, weights, design, contrast)
            timing, rate = time_rate(fit, n_genes * count_operations_per_gene(n_samples, n_columns))
            label = f"{n_samples} x {n_genes:,}, {n_columns} columns"
            peers = {f"matrix product of order {MATRIX_ORDER:,}": product}
            rows.append(Row(f"Kernel, {dtype}", label, timing, peers, f"{rate / limit:.0%} of its rate"))
    return rows
