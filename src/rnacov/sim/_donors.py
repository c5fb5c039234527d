"""Studies with several samples from each donor."""

import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import InputError
from rnacov._core.loading import get_stored_matrix
from rnacov._core.validation import Seed, check_count, resolve_seed
from rnacov._design.columns import get_obs_column
from rnacov._design.roles import Names, to_name_tuple
from rnacov.datasets._draws import make_numbered_names
from rnacov.pp import pseudobulk
from rnacov.sim._effects import label_groups, reject_overwrite
from rnacov.sim._source import MIN_SAMPLES, read_complete_factor, read_integer_counts
from rnacov.sim._truth import build_simulated_adata, copy_input_obs, get_term_columns


@add_parameter_docs
def split_donors(
    adata: AnnData, donor: str, *, covariates: Names = None, rng: Seed = 0, layer: str | None = None
) -> AnnData:
    """Split real donors at random into two groups, so that every discovery is false.

    Parameters
    ----------
    {adata}
    donor
        The column of `obs` that links repeated samples or cell types. A study passes it as `block=`.
    covariates
        Terms that a study adds to every model, such as the cell type.
    {rng, layer}

    Returns
    -------
    All samples x genes, with `obs["group"]` and a :ref:`ground truth <truth>` in which no gene changes.

    Examples
    --------
    >>> bulk = rc.pp.pseudobulk(rc.datasets.simulated_cells(), "donor", groupby="cell_type")
    >>> adata = rc.sim.split_donors(bulk, "donor", covariates="cell_type")
    >>> rc.tl.differential_expression(adata, "group", covariates="cell_type", block="donor")
    """
    counts = read_integer_counts(adata, layer)
    donors = read_complete_factor(adata, donor)
    n_donors = len(donors.levels)
    if n_donors < MIN_SAMPLES:
        raise InputError(f"Two groups need {MIN_SAMPLES} donors, and obs[{donor!r}] has {n_donors}.")
    terms = list(to_name_tuple(covariates, "covariates"))
    required_columns = get_term_columns(terms, adata.obs) | {donor}
    reject_overwrite("group", required_columns)
    for name in required_columns:
        get_obs_column(adata.obs, name)
    is_treated = np.random.default_rng(resolve_seed(rng)).permutation(n_donors) < n_donors // 2
    obs = copy_input_obs(adata, keep=required_columns).assign(group=label_groups(is_treated[donors.codes]))
    log_fc = np.zeros(adata.n_vars)
    return build_simulated_adata(counts, obs, adata.var_names, log_fc, block=donor, covariates=terms)


@add_parameter_docs
def deal_cells(
    adata: AnnData,
    donor: str,
    *,
    samples_per_donor: int = 2,
    min_cells: int = 10,
    rng: Seed = 0,
    layer: str | None = None,
) -> AnnData:
    """Partition each donor's cells at random into several samples, for :func:`split_donors` or :func:`thin`.

    Parameters
    ----------
    adata
        Cells x genes, usually of one cell type, with counts in `X` or a layer.
    donor
        The column of `obs` that names each cell's donor.
    samples_per_donor
        Each cell is assigned to one of this many samples, with equal probability.
    min_cells
        Samples of fewer cells are dropped.
    {rng, layer}

    Returns
    -------
    The result of :func:`rnacov.pp.pseudobulk`, with the donor and `replicate` in `obs`, and no ground truth.

    Examples
    --------
    >>> samples = rc.sim.deal_cells(rc.datasets.simulated_cells(), "donor", samples_per_donor=3)
    >>> adata = rc.sim.split_donors(samples, "donor")
    """
    check_count("samples_per_donor", samples_per_donor, minimum=2)
    matrix = get_stored_matrix(adata, layer)
    obs: pd.DataFrame = adata.obs
    get_obs_column(obs, donor)
    reject_overwrite("replicate", [donor])
    codes = np.random.default_rng(resolve_seed(rng)).integers(samples_per_donor, size=adata.n_obs)
    replicates = pd.Categorical.from_codes(codes, make_numbered_names("replicate", samples_per_donor))
    cells = AnnData(matrix, obs=obs.assign(replicate=replicates), var=adata.var)
    return pseudobulk(cells, [donor, "replicate"], min_cells=min_cells)
