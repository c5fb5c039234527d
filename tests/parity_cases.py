"""The simulated study of tests/reference/parity, and the comparison of a result with R's."""

from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd

REFERENCE_DIRECTORY = Path(__file__).parent / "reference" / "parity"


def read_reference(name):
    return pd.read_csv(REFERENCE_DIRECTORY / f"{name}.csv")


def load_study(values="counts"):
    """As "counts", "logged", or "silenced", where ten genes have no counts in the controls."""
    counts, obs = read_reference("counts").T, read_reference("samples")
    obs["dose"] = pd.Categorical(obs["dose"], ["control", "low", "high"])
    matrix = counts.to_numpy(copy=True)
    if values == "silenced":
        matrix[obs["dose"] == "control", 5:15] = 0
    return ad.AnnData(np.log2(matrix + 1) if values == "logged" else matrix, obs.set_index(counts.index))


def assert_matches_r(results, expected, var_names, tolerance=1e-6):
    """Compare one test's rows of `get.results` with R's, which number the genes from 0."""
    genes = var_names[expected["gene"].astype(int)]
    assert sorted(results["variable"]) == sorted(genes)
    actual = results.set_index("variable").loc[genes]
    for column in expected.columns.difference(["contrast", "gene"]):
        np.testing.assert_allclose(actual[column], expected[column], rtol=tolerance, err_msg=column)
