"""The permutation null: Gram matrices of residuals that are shuffled within each gene.

Shuffling every gene again for each permutation would cost a pass over the matrix each time. Instead
each gene is shuffled once, the genes are partitioned into groups, and only each group's Gram matrix is
kept. A permutation then reorders the samples of each group. A uniform shuffle stays uniform when it
is reordered, so every permutation has exactly the distribution of an independent one. The permutations
share only the chance correlations within groups, which average out over groups and pairs of samples.
"""

from collections.abc import Iterator

import numpy as np

from rnacov._core.arrays import Floats
from rnacov._core.parallel import map_parts
from rnacov._engines.projection import residualize

# The groups' Gram matrices hold about this many entries in all: few samples need more groups.
_GRAM_ENTRY_BUDGET = 2**17
_MIN_GROUPS = 8
_MAX_GROUPS = 32


def generate_permuted_grams(
    values: Floats, design: Floats, rng: np.random.Generator, n_permutations: int
) -> Iterator[Floats]:
    """Yield one single-precision Gram matrix for each of `n_permutations`."""
    n_samples = len(values)
    n_groups = min(max(_GRAM_ENTRY_BUDGET // n_samples**2, _MIN_GROUPS), _MAX_GROUPS)
    # Sort the samples by their values, so that the result does not depend on their input order.
    order = np.argsort(np.einsum("ij,ij->i", values, values), kind="stable")
    inverse_order = np.argsort(order)
    seeds = rng.integers(2**63, size=n_groups)

    def compute_group_gram(group: int) -> Floats:
        residuals = residualize(values[order, group::n_groups], design[order])
        genes = np.ascontiguousarray(residuals.T)
        np.random.default_rng(seeds[group]).permuted(genes, axis=1, out=genes)
        single = genes.astype(np.float32)
        return single.T @ single

    groups = map_parts(compute_group_gram, n_groups)
    for _ in range(n_permutations):
        shuffles = rng.permuted(np.tile(np.arange(n_samples), (n_groups, 1)), axis=1)[:, inverse_order]
        total = np.zeros_like(groups[0])
        for products, shuffle in zip(groups, shuffles, strict=True):
            total += products.take(shuffle, axis=0).take(shuffle, axis=1)
        yield total
