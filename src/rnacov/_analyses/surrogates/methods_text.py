"""The methods text of surrogate variable estimation."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rnacov._core.formatting import format_range, join_words, pluralize

if TYPE_CHECKING:
    from rnacov._core.storage.stored_analysis import StoredAnalysis
    from rnacov.get._adjustment import GroupAdjustment

_METHODS = {
    "aligned": "rnacov's aligned surrogate variables, which build on surrogate variable analysis (Leek and "
    "Storey 2007)",
    "irw": "iteratively reweighted surrogate variable analysis (Leek and Storey 2008)",
    "two_step": "two-step surrogate variable analysis (Leek and Storey 2007)",
    "supervised": "supervised surrogate variable analysis (Leek 2014)",
    "ruv4": "RUV-4 (Gagnon-Bartsch et al. 2013)",
}
_COUNT_METHODS = {
    "spectral": "their number was estimated from the spectrum of the residuals",
    "permutation": "their number was found by permutation (Buja and Eyuboglu 1992)",
    "leek": "their number was found by an asymptotic rule (Leek 2011)",
}
_ASSUMPTIONS = {
    "randomized": "The study was assumed to be randomized, so variation associated with the tested variable "
    "counted as part of its effect.",
    "confounded": "Latent factors associated with the tested variable were treated as confounders.",
}


def describe_surrogates(
    analysis: StoredAnalysis, groups: Sequence[GroupAdjustment], strategy: str | None
) -> Iterator[str]:
    records = [group.sva for group in groups if group.sva and (group.has_factor_search or group.surrogates)]
    if not records:
        if methods := join_words(map(_describe_method, list_surrogate_methods(analysis, groups))):
            yield f"Latent factors had been estimated in another model, by {methods}."
        return
    params = records[0]["params"]
    method = _describe_method(params["method"])
    controls = f", with {pluralize(params['n_controls'], 'control gene')}" if "n_controls" in params else ""
    condition = ", given all candidates" if strategy == "svaall_fsr" else ""
    count = _COUNT_METHODS.get(params["n_sv"], f"their number was set to {params['n_sv']}")
    yield f"Latent factors were estimated by {method}{controls}{condition}; {count}."
    factors = records[0].get("factors")
    if factors is not None and factors["weight"].between(0, 1, inclusive="neither").any():
        yield (
            "Each factor had an estimated weight from 0 to 1, and the standard errors were "
            "interpolated between those of the unadjusted and the fully adjusted model."
        )
    if "assume" in params:
        yield _ASSUMPTIONS[params["assume"]]
    if excluded := [group.n_left_out for group in groups if group.n_left_out]:
        scope = f" in {pluralize(len(excluded), 'group')}" if groups[0].group else ""
        yield f"Of the factors found{scope}, the model excluded {format_range(excluded)}."
    elif not any(group.surrogates for group in groups) and strategy != "svaall_fsr":
        yield "None was found."


def list_surrogate_methods(analysis: StoredAnalysis, groups: Sequence[GroupAdjustment]) -> list[str]:
    """Return the distinct methods that estimated the surrogates of `groups`."""
    return list(dict.fromkeys(name for group in groups for name in group.read_surrogate_methods(analysis)))


def _describe_method(name: str) -> str:
    return _METHODS.get(name, f"rnacov's method {name}")
