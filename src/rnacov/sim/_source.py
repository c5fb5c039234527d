"""The real counts that a simulator starts from, and draws of their samples and genes."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov._core.arrays import Booleans, Integers
from rnacov._core.errors import InputError
from rnacov._core.formatting import format_names
from rnacov._core.loading import read_expression
from rnacov._core.validation import check_count
from rnacov._data_types.declaration import resolve_data_type
from rnacov._design.columns import read_factor, require_complete

MIN_GENES = 10
MIN_SAMPLES = 4
# A gene that is silent in one of two groups must still pass.
MIN_COUNT = 10
MIN_SAMPLE_PROPORTION = 0.3


class Factor(NamedTuple):
    """A categorical column without missing values. `codes` are indices into `levels`."""

    name: str
    codes: Integers
    levels: tuple[str, ...]


def read_integer_counts(adata: AnnData, layer: str | None) -> Integers:
    return np.rint(read_expression(adata, layer, resolve_data_type(adata))).astype(np.int64)


def read_complete_factor(adata: AnnData, name: str) -> Factor:
    column = read_factor(adata.obs, name)
    require_complete(column, np.arange(adata.n_obs), adata.obs_names)
    return Factor(name, column.values.astype(int), column.levels or ())


def read_binary_factor(adata: AnnData, name: str) -> Factor:
    factor = read_complete_factor(adata, name)
    if len(factor.levels) != 2:
        raise InputError(
            f"obs[{name!r}] must have two levels, and has {format_names(factor.levels)}. "
            "Keep the samples of two levels, or name another column."
        )
    return factor


def draw_expressed_genes(counts: Integers, n_genes: int, rng: np.random.Generator) -> Integers:
    return draw_genes(np.mean(counts >= MIN_COUNT, axis=0) >= MIN_SAMPLE_PROPORTION, n_genes, rng)


def draw_genes(is_expressed: Booleans, n_genes: int, rng: np.random.Generator) -> Integers:
    """Draw the sorted indices of up to `n_genes` of the expressed genes."""
    check_count("n_genes", n_genes, minimum=MIN_GENES)
    if is_expressed.sum() < MIN_GENES:
        raise InputError(
            f"Only {is_expressed.sum()} genes have about {MIN_COUNT} counts in enough samples, and "
            f"{MIN_GENES} are required. Check that the rows are samples and the values are counts."
        )
    return np.sort(rng.permutation(np.flatnonzero(is_expressed))[:n_genes])


def draw_unrelated_samples(groups: Factor, donors: Integers, size: int, rng: np.random.Generator) -> Integers:
    """Draw `size` samples from each level of `groups`, with at most one from each of the `donors`."""
    drawn: list[int] = []
    for code, level in enumerate(groups.levels):
        available = rng.permutation(np.flatnonzero((groups.codes == code) & ~np.isin(donors, donors[drawn])))
        available = available[~pd.Index(donors[available]).duplicated()]
        if len(available) < size:
            raise InputError(
                f"{size} unrelated samples with {groups.name} = {level!r} are required, but only "
                f"{len(available)} are available. Request fewer."
            )
        drawn.extend(available[:size])
    return np.sort(drawn)


def draw_paired_samples(groups: Factor, donors: Integers, size: int, rng: np.random.Generator) -> Integers:
    """Draw one sample from both levels of `groups` for each of `size` of the `donors`."""
    complete = np.intersect1d(donors[groups.codes == 0], donors[groups.codes == 1])
    if len(complete) < size:
        raise InputError(
            f"{size} donors with both levels of {groups.name!r} are required, but the data have "
            f"{len(complete)}. Request fewer."
        )
    drawn = [
        rng.choice(np.flatnonzero((donors == donor) & (groups.codes == code)))
        for donor in rng.choice(complete, size, replace=False)
        for code in (0, 1)
    ]
    return np.sort(drawn)
