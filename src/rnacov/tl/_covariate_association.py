import numpy as np
from anndata import AnnData

from rnacov._analyses.covariate_association import diagnostics, schema
from rnacov._analyses.covariate_association.step import TermBuilder, associate_covariates
from rnacov._core.arrays import Floats, Integers
from rnacov._core.diagnostics import Diagnostic
from rnacov._core.docstrings import add_column_docs, add_parameter_docs
from rnacov._core.errors import InputError, StaleResultError
from rnacov._core.group import Group
from rnacov._core.loading import find_sample_rows
from rnacov._core.options import Options, prefix_key
from rnacov._core.result import Result
from rnacov._core.runner import run_step
from rnacov._core.storage.records import has_record, read_record, read_slot
from rnacov._core.validation import check_count
from rnacov._design.columns import get_obs_column
from rnacov._design.roles import Names, Roles, to_name_tuple
from rnacov.tl._repeated_samples import add_repeat_check


@add_parameter_docs
@add_column_docs(terms=schema.TERMS)
def covariate_association(
    adata: AnnData,
    columns: Names = None,
    *,
    n_pcs: int = 10,
    surrogates: Names = None,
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
    """Measure the association of `obs` columns with principal components, surrogate variables and genes.

    Parameters
    ----------
    {adata}
    columns
        Columns of `obs`, or formula terms. They may overlap or be nested. One that is constant, incomplete
        or an identifier is excluded, with a warning and its reason.
    n_pcs
        The maximum number of principal components of the centered, unscaled genes to test.
    surrogates
        Numeric columns of `obs` to test along with the components; `[]` for none. By default the stored
        surrogate variables: those under `key_added`, or else those without a key.
    {layer, lengths, normalization, filter_genes, log_input, groupby}
    block
        Columns that mark repeated measures or batches of many levels, such as the donor. With them, each gene
        also gets variance components, from a mixed model in which `columns` are fixed and these are random.
        The p-values then allow for the blocks.
    {n_jobs, key_added}

    Returns
    -------
    :func:`rnacov.get.covariate_association` returns each table, with terms by name.

    `uns["covariate_association"]["components"]`
        A row for each `component` (`"PC1"`, `"sv1"`) and `term`: the component's `source` (`"pca"` or
        `"surrogate"`) and `variance_share`; the `r2` and `p_value` of the term by itself; and `adj_p_value`,
        Benjamini-Hochberg over the group's rows.
    `uns["covariate_association"]["terms"]`
        <terms>
    `varm["covariate_association"]`
        Proportions of each gene's variance: `marginal0`, ... for each term by itself; `unique0`, ...
        for what it adds to all the others; `shared` and `residual`. The last three kinds sum to 1. With
        `groupby`, the columns end in the group's `suffix`. With `block`, also `component0`, ... and
        `residual_component`, which sum to 1.
    `obsm["covariate_association_pca"]`
        Samples x components. Scanpy's `X_pca` is not touched.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.covariate_association(adata, ["condition", "batch", "rin", "age"])
    >>> r2 = rc.get.covariate_association(adata).pivot(index="component", columns="term", values="r2")
    """
    options = Options.from_arguments(
        adata,
        layer=layer,
        lengths=lengths,
        normalization=normalization,
        filter_genes=filter_genes,
        log_input=log_input,
        n_jobs=n_jobs,
        key_added=key_added,
    )
    roles = Roles.from_arguments(groupby=groupby, block=block)
    names = to_name_tuple(columns, "columns")
    if not names and not roles.blocks:
        raise InputError("columns must name at least one column of obs.")
    check_count("n_pcs", n_pcs, minimum=1)
    rows = find_sample_rows(adata, layer, options.data_type)
    builder = TermBuilder(adata.obs.iloc[rows], names, roles)
    notes: list[Diagnostic] = []
    if surrogates is None:
        surrogates = _find_stored_surrogates(adata, key_added, groupby, notes)
    surrogates = to_name_tuple(surrogates, "surrogates")
    factors = {name: _read_surrogate(adata, name, rows, grouped=groupby is not None) for name in surrogates}

    def step(group: Group) -> Result:
        result = associate_covariates(group, builder, factors, n_pcs)
        result.diagnostics += notes
        return result

    run_step(
        adata,
        roles,
        options,
        add_repeat_check(step, adata, groupby),
        slots=schema.SLOTS,
        checks=[builder.validate_model],
        params={"columns": names, "n_pcs": n_pcs, "surrogates": surrogates},
        needs_replicates=False,
        allows_nan=True,
        sorts_data=False,
    )


def _find_stored_surrogates(
    adata: AnnData, key: str | None, groupby: str | None, notes: list[Diagnostic]
) -> tuple[str, ...]:
    """Return the names of the usable stored surrogates. Append to `notes` if they are excluded."""
    key = key if has_record(adata, "sva", key) else None
    if not has_record(adata, "sva", key):
        return ()
    try:
        record = read_record(adata, "sva", key)
        n_sv = int(record["groups"]["n_sv"].max())
        names = tuple(prefix_key(f"sv{index + 1}", key) for index in range(n_sv))
        for name in names:
            read_slot(adata, "obs", name)
    except StaleResultError as error:
        raise StaleResultError(
            f"{error} To continue without surrogate variables, pass surrogates=[]."
        ) from None
    if (stored_groupby := record["params"].get("groupby")) not in (None, groupby):
        notes.append(diagnostics.SURROGATES_GROUPED(groupby=stored_groupby))
        return ()
    if record["params"].get("missing") == "drop" and record["groups"]["n_samples"].sum() < adata.n_obs:
        notes.append(diagnostics.SURROGATES_INCOMPLETE())
        return ()
    return names


def _read_surrogate(adata: AnnData, name: str, rows: Integers, *, grouped: bool) -> Floats:
    series = get_obs_column(adata.obs, name)
    if series.dtype.kind not in "iuf":
        raise InputError(f"surrogates= takes numeric columns, and obs[{name!r}] is not. Name it in columns.")
    values = series.to_numpy(float, na_value=np.nan)
    if np.isinf(values).any() or not (grouped or np.ptp(values[rows]) > 0):
        raise InputError(f"obs[{name!r}] is constant, missing or infinite, so it cannot be in surrogates=.")
    return values
