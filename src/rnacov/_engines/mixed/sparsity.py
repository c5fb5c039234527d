"""The sparsity pattern of the mixed-model equations, which is the same for all genes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rnacov._core.arrays import Floats, Integers
from rnacov._engines.blocks.replication import RandomEffect, build_effect_matrix


class SparsityPattern(NamedTuple):
    """The lower triangle for the levels of all blocks, by column, in the order of elimination."""

    starts: Integers
    """The index of the first entry of each level's column, which is the diagonal."""
    rows: Integers
    """The row of each entry."""
    block_of_level: Integers
    levels: Integers
    """Samples x memberships: the levels that a sample belongs to."""
    coefficients: Floats
    """The sample's coefficient for each of its `levels`, which is 1 for an intercept."""
    entries: Integers
    """Samples x pairs of memberships: the entries that a sample's weight is added to."""
    products: Floats
    """The product of the two coefficients for each of `entries`."""

    @classmethod
    def from_blocks(cls, blocks: Sequence[RandomEffect]) -> SparsityPattern:
        matrices = [build_effect_matrix(block) for block in blocks]
        weighted = sparse.hstack(matrices, format="csr")
        members = sparse.csr_array((np.ones(weighted.nnz), weighted.indices, weighted.indptr), weighted.shape)
        adjacency = members.T @ members
        # Eliminating levels by ascending degree (donors before pools) minimizes fill-in.
        order = np.argsort(np.diff(adjacency.indptr), kind="stable")
        columns = _compute_fill_in(sparse.tril(adjacency[order][:, order], format="csc"))
        lengths = [len(column) for column in columns]
        rows = np.concatenate(columns)
        keys = np.repeat(np.arange(len(order)), lengths) * len(order) + rows
        levels = np.argsort(order)[members.indices].reshape(members.shape[0], -1)
        coefficients = np.take_along_axis(weighted.data.reshape(levels.shape), np.argsort(levels), axis=1)
        levels.sort()
        first, second = np.triu_indices(levels.shape[1])
        entries = keys.searchsorted(levels[:, first] * len(order) + levels[:, second])
        products = np.ascontiguousarray(coefficients[:, first] * coefficients[:, second])
        block_of_level = np.repeat(np.arange(len(blocks)), [matrix.shape[1] for matrix in matrices])
        starts = np.cumsum([0, *lengths])
        return cls(starts, rows, block_of_level[order], levels, coefficients, entries, products)


def _compute_fill_in(lower: sparse.csc_array) -> list[list[int]]:
    """Return the nonzero rows of each column of the Cholesky factor, by symbolic factorization."""
    columns = [set(rows.tolist()) for rows in np.split(lower.indices, lower.indptr[1:-1])]
    for level, rows in enumerate(columns):
        if later := rows - {level}:
            columns[min(later)] |= later
    return [sorted(rows) for rows in columns]
