"""A small study, and assertions on objects, for the tests of input and storage."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse

import rnacov as rc

FAST_OPTIONS = {"n_replicates": 10, "n_jobs": 1}


@cache
def _simulate_study(n_samples, n_genes):
    return rc.datasets.simulated(n_samples=n_samples, n_genes=n_genes)


def make_study(n_samples=24, n_genes=200):
    return _simulate_study(n_samples, n_genes).copy()


def run_plain_test(adata, primary="condition", **options):
    rc.tl.differential_expression(adata, primary, n_jobs=1, **options)
    return rc.get.results(adata)


def assert_same_numbers(actual, expected):
    assert list(actual["variable"]) == list(expected["variable"])
    pd.testing.assert_frame_equal(actual.select_dtypes("number"), expected.select_dtypes("number"), rtol=1e-7)


def assert_unchanged(adata, before):
    for name in "X", "obs", "var":
        _assert_equal(getattr(adata, name), getattr(before, name))
    for name in "layers", "obsm", "varm", "uns":
        _assert_equal(dict(getattr(adata, name)), dict(getattr(before, name)))


def _assert_equal(actual, expected):
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        for key in expected:
            _assert_equal(actual[key], expected[key])
    elif isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(actual, expected, check_exact=True)
    elif sparse.issparse(expected):
        assert (actual != expected).nnz == 0
    else:
        np.testing.assert_array_equal(actual, expected)
