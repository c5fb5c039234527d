from collections.abc import Sequence

import pandas as pd
from anndata import AnnData

from rnacov._analyses.association_scan import step
from rnacov._analyses.association_scan.markers import read_markers
from rnacov._analyses.association_scan.positions import read_positions
from rnacov._analyses.association_scan.schema import SLOTS
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import InputError
from rnacov._core.loading import find_sample_rows
from rnacov._core.options import Duplicates, Options
from rnacov._core.runner import run_step
from rnacov._design.roles import Covariates, Names, Roles


@add_parameter_docs
def association_scan(
    adata: AnnData,
    markers: str,
    *,
    covariates: Covariates = None,
    p_threshold: float = 1e-5,
    max_pairs: int = 1_000_000,
    missing: step.MissingGenotypes = "raise",
    gene_positions: Sequence[str] | None = None,
    marker_positions: pd.DataFrame | None = None,
    cis_window: float = 1_000_000,
    cis_only: bool = False,
    duplicates: Duplicates = "error",
    layer: str | None = None,
    lengths: str | bool = True,
    normalization: str | None = None,
    filter_genes: bool = True,
    log_input: bool = False,
    groupby: str | None = None,
    block: Names = None,
    n_jobs: int | None = None,
    key_added: str | None = None,
) -> None:
    """Test every gene against every marker, in an additive linear model of log expression.

    The table of all genes by all markers is never held in memory. To adjust for surrogate variables, estimate
    them without a primary and pass `covariates=rc.get.covariates(adata)`.

    Parameters
    ----------
    {adata}
    markers
        A key of `obsm`: samples x markers, as numbers such as allele dosages. A table, or a dense or sparse
        array, whose markers are then named by index.
    {covariates}
    p_threshold
        Pairs of a gene and a marker are kept up to this p-value.
    max_pairs
        The maximum number of pairs in each group. Beyond it, the strongest are kept, with a warning.
    missing
        `"raise"` rejects missing genotypes. `"mean"` imputes the marker's mean in the group.
    gene_positions
        Columns of `var`: the chromosome and the position, or the chromosome, the start and the end.
    marker_positions
        A table indexed by marker, with two columns: the chromosome, then the position.
    cis_window
        A marker is cis to a gene up to this far from either of its ends, in the unit of the positions.
    cis_only
        Test the cis pairs alone, which leaves fewer tests to adjust for. It is faster if the markers are in
        the order of their positions.
    {duplicates, layer, lengths, normalization, filter_genes, log_input, groupby, block, n_jobs, key_added}

    Returns
    -------
    :func:`rnacov.get.association_scan` returns each table with names in place of indices.

    `varm["association_scan"]`
        Each gene's best marker, as :func:`rnacov.get.association_scan` lists it. With `groupby`, those
        columns end in the group's `suffix`. Then `gene`, the index by which the pairs refer to the row, and
        with positions its `chromosome` and middle `position`.
    `uns["association_scan"]["pairs"]`
        Strongest first: `gene`, `marker` (its column in `obsm`), `slope`, `stat`, `p_value`, `adj_p_value`
        (Benjamini-Hochberg over all tests, at most) and, with positions, `cis`.
    `uns["association_scan"]["markers"]`
        For each `marker`: its `status` (`"tested"`, `"constant"`, or `"aliased"` with the covariates),
        `n_missing`, the genes under the threshold (`n_pairs`), those of them whose best marker it is
        (`n_best`) and, with positions, `chromosome` and `position`.
    `uns["association_scan"]["groups"]`
        The residual `df`, `n_markers` and `n_tests` tested, `n_pairs` under the threshold and `n_pairs_kept`.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> import numpy as np
    >>> adata.obsm["genotypes"] = np.random.default_rng(0).binomial(2, 0.3, (adata.n_obs, 100))
    >>> rc.tl.surrogate_variables(adata, covariates=["condition", "batch"])
    >>> rc.tl.association_scan(adata, "genotypes", covariates=rc.get.covariates(adata))
    >>> pairs = rc.get.association_scan(adata)
    """
    options = Options.from_arguments(
        adata,
        duplicates=duplicates,
        layer=layer,
        lengths=lengths,
        normalization=normalization,
        filter_genes=filter_genes,
        log_input=log_input,
        n_jobs=n_jobs,
        key_added=key_added,
    )
    roles = Roles.from_arguments(None, covariates, groupby=groupby, block=block)
    scan_options = step.ScanOptions(p_threshold, max_pairs, missing, cis_window, cis_only)
    rows = find_sample_rows(adata, layer, options.data_type)
    genotypes = read_markers(adata.obsm, markers, rows, allow_missing=missing == "mean")
    positions = read_positions(adata.var, gene_positions, marker_positions, genotypes.names)
    if cis_only and positions is None:
        raise InputError("cis_only=True needs gene_positions= and marker_positions=.")
    run_step(
        adata,
        roles,
        options,
        lambda group: [step.scan_markers(group, genotypes, positions, scan_options)],
        slots=SLOTS,
        checks=[step.validate_residual_df],
        params={"markers": markers, "gene_positions": gene_positions},
        sorts_data=False,
    )
