"""Inputs for the tests of the statistics: a simulated study with R's answers, and the public count tables."""

from pathlib import Path

import numpy as np
import pandas as pd
from formulaic import model_matrix
from shared_data import read_shared

REFERENCE_DIRECTORY = Path(__file__).parent / "reference" / "statistics"

PRIMARIES = {
    "rfi": "Line",
    "zebrafish_abamectin": "Treatment",
    "bottomly": "strain",
    "pasilla": "condition",
    "kuppe_heart_pseudobulk": "cell_type",
}


def read_reference(name):
    return pd.read_csv(REFERENCE_DIRECTORY / f"{name}.csv")


def read_reference_matrix(name):
    """A table of genes x samples, as samples x genes."""
    return np.ascontiguousarray(read_reference(name).to_numpy(float).T)


def read_reference_design():
    return read_reference("design").to_numpy(float)


def load_real_counts(name):
    return np.ascontiguousarray(read_shared(name).X, float)


def build_real_design(name, formula):
    return np.asarray(model_matrix(formula, read_shared(name).obs), float)
