"""Non-string levels can be passed as they are, also to functions that read the stored parameters."""

import numpy as np
import pandas as pd
import pytest

import rnacov as rc

LEVELS = {
    "2020-01-01 vs 2020-02-01": (pd.Timestamp("2020-01-01"), pd.Timestamp("2020-02-01")),
    "0 vs 5": (np.int64(0), 5),
    "False vs True": (False, True),
}


@pytest.mark.parametrize("label", LEVELS)
@pytest.mark.parametrize("form", ["reference", "pair", "weights"])
def test_the_stored_call_gives_the_same_contrast(label, form):
    tested, base = LEVELS[label]
    options = {
        "reference": {"reference": base},
        "pair": {"contrasts": [(tested, base)]},
        "weights": {"contrasts": {label: {tested: 1, base: -1}}},
    }
    adata = rc.datasets.simulated(n_samples=12, n_genes=200)
    adata.obs["level"] = [tested if item == "treated" else base for item in adata.obs["condition"]]
    rc.tl.analyze(adata, "level", n_jobs=1, **options[form])
    rc.tl.sensitivity(adata, n_sv=[0], n_jobs=1)

    assert set(rc.get.results(adata)["contrast"]) == {label}
    assert set(rc.get.sensitivity(adata)["contrast"]) == {label}
    assert rc.get.sensitivity(adata)["stat_correlation"].iloc[0] == pytest.approx(1)


def test_a_symbol_without_its_column_names_the_column():
    adata = rc.datasets.simulated(n_samples=12, n_genes=200)
    adata.var["symbol"] = [f"SYMBOL{number}" for number in range(adata.n_vars)]
    rc.tl.differential_expression(adata, "condition", n_jobs=1)
    with pytest.raises(rc.InputError, match="Pass gene_symbols='symbol'"):
        rc.pl.gene(adata, "SYMBOL3")
