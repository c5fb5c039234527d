import numpy as np
import pytest

import rnacov as rc


def select_high_log_counts(adata):
    """Return the log counts of the genes whose Poisson noise is negligible."""
    return np.log2(adata.X[:, adata.X.min(axis=0) > 500])


def test_one_group_varies_by_the_ratio():
    values = select_high_log_counts(rc.sim.poisson(per_group=200, sd_ratio=2.5, changed=0, n_genes=8000))
    ratios = values[200:].std(axis=0) / values[:200].std(axis=0)
    assert np.median(ratios) == pytest.approx(2.5, rel=0.05)


def test_a_donors_samples_share_half_their_variance():
    adata = rc.sim.poisson(per_group=100, samples_per_donor=2, changed=0)
    assert adata.obs["donor"].iloc[::2].tolist() == adata.obs["donor"].iloc[1::2].tolist()
    assert adata.obs.groupby("donor", observed=True)["group"].nunique().max() == 1
    correlations = [np.corrcoef(gene[::2], gene[1::2])[0, 1] for gene in select_high_log_counts(adata).T]
    assert np.mean(correlations) == pytest.approx(0.5, abs=0.03)


def test_the_groups_differ_by_the_true_fold_changes():
    adata = rc.sim.poisson(per_group=500, n_genes=200, changed=0.2)
    observed = np.log2(adata.X[500:].mean(axis=0) / adata.X[:500].mean(axis=0))
    np.testing.assert_allclose(observed, adata.var["true_log_fc"], atol=0.15)
    assert adata.var["is_de"].sum() == np.count_nonzero(adata.var["true_log_fc"]) == 40


@pytest.mark.parametrize("name", ["per_group", "samples_per_donor", "sd_ratio", "n_genes", "changed"])
def test_options_out_of_range_raise(name):
    with pytest.raises(rc.InputError, match=name):
        rc.sim.poisson(**{name: -1})
