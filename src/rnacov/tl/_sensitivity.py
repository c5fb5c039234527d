from collections.abc import Iterable, Mapping
from dataclasses import replace

from anndata import AnnData
from numpy.typing import ArrayLike

from rnacov._analyses.differential.step import validate_tests
from rnacov._analyses.sensitivity.leave_one_out import LeaveOneOutPlan
from rnacov._analyses.sensitivity.schema import SENSITIVITY_SLOTS
from rnacov._analyses.sensitivity.step import run_sensitivity
from rnacov._analyses.surrogates.options import resolve_surrogate_method
from rnacov._analyses.surrogates.registry import METHODS
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import InputError
from rnacov._core.group import Group
from rnacov._core.options import prefix_key
from rnacov._core.result import Result
from rnacov._core.runner import run_step
from rnacov._core.storage.records import has_record
from rnacov._core.storage.stored_analysis import StoredAnalysis
from rnacov._core.validation import check_count, check_number
from rnacov._design.columns import read_labels
from rnacov._design.roles import to_name_tuple
from rnacov._design.terms import StoredSurrogate
from rnacov.tl._stored_fit import load_stored_fit


@add_parameter_docs
def sensitivity(
    adata: AnnData,
    *,
    n_sv: Iterable[int] | None = None,
    n_left_out: int | None = None,
    level: float = 0.05,
    controls: str | ArrayLike | None = None,
    n_jobs: int | None = None,
    key: str | None = None,
) -> None:
    """Measure how the discoveries depend on the number of surrogates, and on each term and sample.

    Each model differs from the final one in one respect, and is tested with the stored options. Each number
    of surrogates is re-estimated by the stored method, given the final covariates; the selection is not
    repeated. (`"svaall_fsr"` estimates them given all candidates, so its final model need not be among
    these.) Excluding a term or a sample leaves the other terms, the surrogates, the genes and the library
    sizes unchanged. An analysis with `block` leaves out each level of its first block column instead.

    Do not use this to choose the model with the most discoveries, which invalidates FDR control.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.analyze` or :func:`rnacov.tl.differential_expression`, with the same genes.
    n_sv
        The numbers of surrogates to try. By default about 16 values at most, from 0 to four more than the
        final model has, limited by the residual df.
    n_left_out
        The maximum number of leave-one-out refits, most influential sample or block first; 0 disables them.
        By default all are run, up to a total of about 300 million fitted values but at least 10 refits.
    level
        A discovery has an `adj_p_value` of at most this.
    controls
        The control genes again, if the surrogates came from `"supervised"` or `"ruv4"`.
    {n_jobs, key}

    Returns
    -------
    `uns["sensitivity"]`
        The table of `models`, which :func:`rnacov.get.sensitivity` returns, and the parameters. With `key`,
        it is written under that prefix too. The analysis itself is not changed.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.analyze(adata, "condition", covariates=["batch", "rin"])
    >>> rc.tl.sensitivity(adata, n_sv=range(4))
    >>> by_count = rc.get.sensitivity(adata).query("change == 'n_sv'")
    """
    check_number("level", level, above=0, at_most=1)
    counts = _parse_n_sv_grid(n_sv)
    if n_left_out is not None:
        check_count("n_left_out", n_left_out, minimum=0)
    analysis = StoredAnalysis(adata, key)
    stored = load_stored_fit(analysis, n_jobs, key_added=key)
    labels = list(analysis.record["groups"]["group"])
    method = _get_surrogate_method(analysis, labels, stored.surrogates)
    if METHODS[method].needs_controls and controls is None:
        raise InputError(f"The surrogates came from method={method!r}. Pass the same controls= again.")
    options = resolve_surrogate_method(stored.options, adata.var, method, 0, controls)
    sources = {"analysis": analysis.checksum}
    main_effects = {label: analysis.get_main_effects(label) for label in labels}
    blocks = to_name_tuple(analysis.params.get("block"), "block")
    plan = LeaveOneOutPlan(n_left_out, read_labels(adata.obs, blocks[0]) if blocks else None)

    def step(group: Group) -> list[Result]:
        model, _, final = stored.refit_model(group)
        result = run_sensitivity(group, model, final, main_effects[group.label], counts, plan, level)
        return [replace(result, sources=sources)]

    run_step(
        adata, stored.roles, options, step, slots=SENSITIVITY_SLOTS, checks=[validate_tests], allows_nan=True
    )


def _parse_n_sv_grid(n_sv: Iterable[int] | None) -> list[int] | None:
    if n_sv is None:
        return None
    if isinstance(n_sv, str) or not isinstance(n_sv, Iterable):
        raise InputError(f"n_sv takes the numbers of surrogates to try, such as range(8), not {n_sv!r}.")
    counts = list(n_sv)
    for count in counts:
        check_count("Each of n_sv", count, minimum=0)
    return sorted(set(map(int, counts)))


def _get_surrogate_method(
    analysis: StoredAnalysis, labels: list[str], stored: Mapping[str, StoredSurrogate]
) -> str:
    """Return the method that estimated the model's surrogates, whose record may be under another key."""
    used = [name for label in labels for name in analysis.get_surrogates(label)]
    if used:
        return stored[used[0]].method if used[0] in stored else "aligned"
    if has_record(analysis.adata, "sva", analysis.key):
        return analysis.adata.uns[prefix_key("sva", analysis.key)]["params"]["method"]
    return "aligned"
