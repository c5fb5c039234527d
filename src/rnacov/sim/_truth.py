"""The slots that hold the ground truth of a simulated data set."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov._core.arrays import Floats
from rnacov._core.errors import InputError
from rnacov._core.storage.manifest import get_slot_owners
from rnacov._design.formula import get_formula_variables, is_formula


def build_simulated_adata(
    matrix: Any, obs: pd.DataFrame, genes: Any, log_fc: Floats, *, factors: Floats | None = None, **truth: Any
) -> AnnData:
    """Store the true `log_fc` of the `genes`, the latent `factors` and the entries of `uns["truth"]`."""
    var = pd.DataFrame({"is_de": log_fc != 0, "true_log_fc": log_fc}, index=genes)
    factors = np.empty((len(obs), 0)) if factors is None else factors
    uns = {"truth": {"primary": "group"} | truth}
    return AnnData(matrix, obs=obs, var=var, obsm={"hidden": factors}, uns=uns)


def read_truth(adata: AnnData) -> Mapping[str, Any]:
    truth = adata.uns.get("truth") if isinstance(adata, AnnData) else None
    if isinstance(truth, Mapping):
        has_mask = "is_de" in adata.var and adata.var["is_de"].dtype == bool
        if has_mask or not truth.get("knows_genes", True):
            return truth
    raise InputError(
        "Expected an AnnData with its truth in uns['truth'] and a boolean var['is_de'], as "
        "rc.sim.from_fit, rc.sim.thin and the other simulators return."
    )


def has_covariate_truth(truth: Mapping[str, Any]) -> bool:
    """Return True if only the relevant and the latent covariates of `truth` affect expression."""
    return "relevant" in truth and bool(truth.get("knows_covariates", True))


def read_latent_factors(adata: AnnData) -> Floats:
    return np.asarray(adata.obsm.get("hidden", ()), float).reshape(adata.n_obs, -1)


def copy_input_obs(adata: AnnData, keep: Collection[str] = ()) -> pd.DataFrame:
    """Copy `obs` without the results of earlier analyses, except for the columns in `keep`."""
    obs: pd.DataFrame = adata.obs
    results = {slot.key for slot in get_slot_owners(adata) if slot.container == "obs"} - set(keep)
    if "n_cells" in obs:  # Otherwise a donor's repeated samples would be mistaken for its cell types.
        results.add("psbulk_cells")
    return obs.loc[:, ~obs.columns.isin(results)].copy()


def get_term_columns(terms: Collection[str], obs: pd.DataFrame) -> set[str]:
    """Return the names of the columns that the `terms` use, whether or not `obs` has them."""
    return set().union(*(get_formula_variables(term) if is_formula(term, obs) else [term] for term in terms))


def depends_on_columns(term: str, columns: Collection[str], obs: pd.DataFrame) -> bool:
    return term in columns or not get_term_columns([term], obs).isdisjoint(columns)
