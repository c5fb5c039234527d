import anndata as ad
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import rnacov as rc


@pytest.mark.parametrize("n_weak", [0, 3])
@pytest.mark.parametrize("store", [np.array, sparse.csr_matrix])
@pytest.mark.parametrize("as_view", [False, True])
def test_every_slot_is_subset_and_a_view_leaves_its_parent(n_weak, store, as_view):
    counts = np.random.default_rng(0).poisson(99, (6, 20)).astype(float)
    counts[:, :n_weak] = 1
    parent = ad.AnnData(store(counts), layers={"twice": 2 * counts}, varm={"place": np.arange(20)[:, None]})
    adata = parent[:] if as_view else parent.copy()
    rc.pp.filter_genes(adata)
    assert not adata.is_view
    assert parent.n_vars == 20
    assert_array_equal(sparse.csr_matrix(adata.X).toarray(), counts[:, n_weak:])
    assert_array_equal(adata.layers["twice"], 2 * counts[:, n_weak:])
    assert_array_equal(adata.varm["place"][:, 0], np.arange(n_weak, 20))
