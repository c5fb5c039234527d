"""The methods text of a covariate selection."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rnacov._core.formatting import format_percent, join_words, pluralize, pluralize_range

if TYPE_CHECKING:
    from rnacov.get._adjustment import GroupAdjustment


def describe_selection(groups: Sequence[GroupAdjustment], strategy: str | None) -> Iterator[str]:
    searched = [group for group in groups if group.n_replicates]
    if not searched:
        return
    assert searched[0].selection is not None
    params = searched[0].selection["params"]
    scored = {name for group in searched for name in group.candidates.dropna(subset="relevance")["covariate"]}
    offered = [name for name in params["candidates"] if name in scored]
    offered += ["the surrogate variables"] if strategy == "svaall_fsr" else []
    variant = ", in rnacov's variant that adjusts for latent factors" if strategy == "joint" else ""
    yield (
        f"Covariates were selected from {join_words(offered)} by pseudo-variable augmentation (Nguyen and "
        f"Nettleton 2024){variant}, at a false selection rate of {format_percent(params['fsr'])}, with "
        f"{pluralize(params['n_pseudo'], 'pseudo-variable')} in each of "
        f"{pluralize_range([group.n_replicates for group in searched], 'replicate')} (seed {params['rng']})."
    )
    if n_screened := sum(group.is_screened for group in searched):
        scope = f" in {pluralize(n_screened, 'group')}" if groups[0].group else ""
        yield (
            f"Since the candidates and pseudo-variables did not fit in one model{scope}, they were first "
            "screened by their relevance, which is rnacov's addition to the method."
        )
    kept = format_term_frequencies([group.selected for group in groups])
    yield f"The selection kept {join_words(kept)}." if kept else "The selection kept no measured covariate."
    if excluded := [name for name in params["candidates"] if name not in scored]:
        yield f"Of the candidates, {join_words(excluded)} had been excluded before it."


def format_term_frequencies(terms_by_group: Sequence[Sequence[str]]) -> list[str]:
    """Return the terms of all groups, with the number of groups for a term that some groups lack."""
    counts = Counter(name for names in terms_by_group for name in names)
    return [
        name if count == len(terms_by_group) else f"{name} (in {count} of {len(terms_by_group)} groups)"
        for name, count in counts.most_common()
    ]
