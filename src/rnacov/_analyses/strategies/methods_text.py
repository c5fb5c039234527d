"""The methods text of a strategy, which orders those of its steps."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rnacov._analyses.selection.methods_text import describe_selection
from rnacov._analyses.surrogates.methods_text import describe_surrogates

if TYPE_CHECKING:
    from rnacov._core.storage.stored_analysis import StoredAnalysis
    from rnacov.get._adjustment import GroupAdjustment


def describe_adjustment(analysis: StoredAnalysis, groups: Sequence[GroupAdjustment]) -> Iterator[str]:
    """Yield the sentences on the selection and the surrogates of `groups`, in the order of execution."""
    strategy = analysis.params.get("strategy")
    selection = list(describe_selection(groups, strategy))
    surrogates = list(describe_surrogates(analysis, groups, strategy))
    yield from (*surrogates, *selection) if strategy == "svaall_fsr" else (*selection, *surrogates)
    if strategy in ("fsr_sva", "svaall_fsr") and selection and surrogates:
        yield "This order of the two steps follows a published strategy (Noorzahan et al. 2025)."
