"""Small studies for the tests of gene sets."""

from functools import cache

import anndata as ad
import numpy as np
import pandas as pd

import rnacov as rc

SET_SIZE = 20


def make_log_study(values, **obs):
    var = pd.DataFrame(index=[f"G{number}" for number in range(values.shape[1])])
    return ad.AnnData(values, pd.DataFrame(obs, index=[f"s{row}" for row in range(len(values))]), var)


def make_consecutive_sets(adata, size=SET_SIZE):
    names = list(adata.var_names)
    return {f"set{start // size}": names[start : start + size] for start in range(0, len(names), size)}


def draw_correlated_noise(rng, n_rows, n_sets, sd=0.6):
    """Draw the noise that the members of each consecutive set share."""
    return np.repeat(rng.normal(0, sd, (n_rows, n_sets)), SET_SIZE, axis=1)


@cache
def _build_analyzed_study():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(12, 10 * SET_SIZE)) + draw_correlated_noise(rng, 12, 10, 0.2)
    values[6:, :SET_SIZE] += 2
    values[6:, SET_SIZE : 2 * SET_SIZE] -= 1.5
    adata = make_log_study(values, arm=np.repeat(["a", "b"], 6), tissue=np.tile(["gut", "skin/hair"], 6))
    rc.tl.differential_expression(adata, "arm", log_input=True, n_jobs=1)
    return adata


def make_analyzed_study():
    """`set0` goes up and `set1` down."""
    return _build_analyzed_study().copy()


def run_gene_sets(adata, net=None, **options):
    rc.tl.gene_sets(adata, make_consecutive_sets(adata) if net is None else net, n_jobs=1, **options)
    return rc.get.gene_sets(adata, key=options.get("key_added", options.get("key")))
