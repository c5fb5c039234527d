from contextlib import suppress
from copy import replace

from anndata import AnnData

from rnacov._analyses.sample_qc.schema import SLOTS
from rnacov._analyses.sample_qc.step import run_sample_qc
from rnacov._analyses.sample_qc.technical_replicates import detect_replicates, has_repeats
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import DesignError
from rnacov._core.group import Group
from rnacov._core.options import Options
from rnacov._core.preparation import prepare_group
from rnacov._core.result import Result
from rnacov._core.runner import run_step
from rnacov._design.roles import Covariates, Names, Roles
from rnacov.tl._sample_annotations import read_sample_annotations


@add_parameter_docs
def sample_qc(
    adata: AnnData,
    primary: str | None = None,
    *,
    covariates: Covariates = None,
    sex: str | bool = True,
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
    """Compute quality metrics for each sample and flag suspect ones. None is dropped or relabeled.

    The flags mark low depth, outliers, mislabeled samples, duplicates and technical replicates, extreme
    leverage, and a mismatch between the expressed and the annotated sex.

    Parameters
    ----------
    {adata}
    primary
        The variable that you will test. Labels are checked only if it forms groups. Without it, each sample
        is compared with all others.
    {covariates}
    sex
        Names the column of `obs` with each sample's sex. By default one with "sex" or "gender" in its name is
        used, if `var_names` or a column of `var` has gene symbols, or Ensembl's ids for human or mouse.
        Codes such as 1 and 2 are matched to the sexes that most samples express. `False` skips this check.
    {layer, lengths, normalization, filter_genes, log_input, groupby, block, n_jobs, key_added}

    Returns
    -------
    Read both with :func:`rnacov.get.sample_qc`, and draw them with :func:`rnacov.pl.samples`.

    `uns["sample_qc"]`
        The table of `samples`, with their metrics and flags, and the parameters.
    `obsm["sample_qc"]`
        Each sample's `row` in that table, and then its correlations with other samples.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> adata.X[0] //= 100
    >>> rc.tl.sample_qc(adata, "condition", covariates=["batch", "rin"])
    >>> list(rc.get.sample_qc(adata).query("shallow").index)
    ['sample01']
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
    roles = Roles.from_arguments(primary, covariates, groupby=groupby, block=block)
    annotations = read_sample_annotations(adata, sex=sex)

    def step(group: Group) -> list[Result]:
        with suppress(DesignError):  # With too few libraries for the model, the samples are checked unsummed.
            if has_repeats(detect_replicates(group)[1]):
                group = prepare_group(replace(group, options=replace(options, duplicates="sum")))
        return [run_sample_qc(group, annotations)]

    run_step(adata, roles, options, step, slots=SLOTS, needs_replicates=False, allows_nan=True)
