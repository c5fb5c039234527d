import numpy as np
import pandas as pd
import pytest
from component_cases import make_log_study
from scipy import sparse
from shared_data import read_shared

import rnacov as rc

COUNTS = np.random.default_rng(0).poisson(20, (6, 5))


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_every_numerator_minus_every_denominator_in_the_given_order(store):
    adata = make_log_study(COUNTS, batch=list("aaabbb"))
    adata.X, adata.var["stable"] = store(COUNTS), [False, False, False, True, True]
    ratios = rc.pp.log_ratios(adata, ["g2", "g0"], "stable")
    assert list(ratios.var_names) == ["g2/g3", "g2/g4", "g0/g3", "g0/g4"]
    assert list(ratios.var["numerator"] + "/" + ratios.var["denominator"]) == list(ratios.var_names)
    np.testing.assert_allclose(
        ratios.X, np.log2((COUNTS[:, [2, 2, 0, 0]] + 0.5) / (COUNTS[:, [3, 4, 3, 4]] + 0.5)), atol=1e-12
    )
    pd.testing.assert_frame_equal(ratios.obs, adata.obs)
    assert not adata.uns


def test_log_input_cancels_a_shift_of_each_sample():
    values = np.log2(COUNTS)
    ratios = rc.pp.log_ratios(make_log_study(values + np.arange(6)[:, None]), "g0", "g1", log_input=True)
    np.testing.assert_allclose(ratios.X[:, 0], values[:, 0] - values[:, 1], atol=1e-12)


def test_repeated_names_give_distinct_ratios():
    adata = make_log_study(COUNTS)
    adata.var_names = ["a", "a", "b", "c", "d"]
    ratios = rc.pp.log_ratios(adata, ["a"], ["b"])
    assert ratios.n_vars == 2
    assert ratios.var_names.is_unique


def test_rejects_unknown_genes_empty_samples_and_huge_results():
    with pytest.raises(rc.InputError, match="not in var_names: 'g9'"):
        rc.pp.log_ratios(make_log_study(COUNTS), ["g0"], ["g9"])
    with pytest.raises(rc.InputError, match="'s0' have no counts"):
        rc.pp.log_ratios(make_log_study(COUNTS * np.arange(6)[:, None]), ["g0"], ["g1"])
    wide = make_log_study(np.tile(COUNTS, 2000))
    with pytest.raises(rc.InputError, match="exceed the limit"):
        rc.pp.log_ratios(wide, wide.var_names, wide.var_names)


def test_on_bottomly_the_batch_has_a_smaller_proportion_of_ratios_than_of_their_numerators():
    adata = read_shared("bottomly")
    rc.tl.batch_genes(adata, "experiment.number", outcome="strain")
    rc.pp.log_cpm(adata)
    others = adata.varm["batch_genes"]["rank"] > 20

    def compute_batch_proportion(values):
        batches = pd.get_dummies(adata.obs["experiment.number"]).to_numpy(float)
        return np.mean((batches @ np.linalg.pinv(batches) @ values).var(axis=0) / values.var(axis=0))

    ratios = rc.pp.log_ratios(adata, others, "batch_gene")
    assert compute_batch_proportion(ratios.X) < compute_batch_proportion(adata[:, others].layers["log_cpm"])


def test_a_table_of_genes_raises_with_the_column_to_pass():
    adata = rc.datasets.simulated(n_samples=12, n_genes=100)
    with pytest.raises(rc.InputError, match=r"denominators.*table\['variable'\]"):
        rc.pp.log_ratios(adata, adata.var_names[:2], adata.var_names[2:4].to_frame(name="variable"))
