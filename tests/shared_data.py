"""Readers for the public data sets that may lie beside the checkout. Tests skip without them."""

from functools import cache
from pathlib import Path

import anndata as ad
import pandas as pd
import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def shared_path(*parts):
    path = SHARED.joinpath(*parts)
    if not path.exists():
        pytest.skip(f"{'/'.join(parts)} is not beside the checkout")
    return path


@cache
def _read_dataset(name):
    directory = shared_path("data", name)
    if (directory / "cells.h5ad").exists():
        return ad.read_h5ad(directory / "cells.h5ad")
    matrix = directory / ("counts.csv.gz" if (directory / "counts.csv.gz").exists() else "expression.csv.gz")
    values = pd.read_csv(matrix, index_col=0).T
    return ad.AnnData(values, obs=pd.read_csv(directory / "samples.csv", index_col=0).loc[values.index])


def read_shared(name):
    return _read_dataset(name).copy()
