"""The strategies, which combine covariate selection with surrogate variables."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from rnacov._analyses.differential.step import report_discoveries, run_differential_tests
from rnacov._analyses.differential.weights import build_voom_results
from rnacov._analyses.selection.joint import select_terms_jointly
from rnacov._analyses.selection.step import add_all_candidates, build_empty_selection, select_terms
from rnacov._analyses.strategies.model_variants import add_model_variants
from rnacov._analyses.surrogates.step import build_empty_surrogates, estimate_surrogates
from rnacov._core.group import Group
from rnacov._core.result import Result
from rnacov._design.candidates import ExcludedCandidate, is_associated_with_primary
from rnacov._design.model import Model
from rnacov._design.terms import Term

# The results of the selection and of the surrogates, and the model to test with.
type StrategyResult = tuple[Result, Result, Model]
type Strategy = Literal["joint", "fsr_sva", "svaall_fsr", "sva0", "fsr"]


def run_strategy(group: Group, base_model: Model, strategy: Strategy) -> list[Result]:
    """Adjust `base_model` by `strategy`, test it, and return the results of all steps."""
    if group.options.assume == "randomized" and (primary := base_model.primary):
        mediators = [term for term in base_model.candidates if is_associated_with_primary(term, primary)]
        reason = "possible mediator: it is associated with the randomized primary"
        base_model = _exclude_candidates(base_model, mediators, reason)
    selected, latent, model = STRATEGIES[strategy](group, base_model)
    fit = group.fit_weights(model)
    tested = run_differential_tests(group, model, fit)
    add_model_variants(group, base_model, tested, latent.summary_statistics["confounding_probability"])
    return [selected, latent, *build_voom_results(group, model, fit), report_discoveries(tested)]


def _run_joint(group: Group, model: Model) -> StrategyResult:
    """Select given latent factors, so that these neither mask nor mimic a candidate."""
    return _add_surrogates(group, select_terms_jointly(group, model))


def _run_fsr_sva(group: Group, model: Model) -> StrategyResult:
    return _add_surrogates(group, select_terms(group, model))


def _run_svaall_fsr(group: Group, model: Model) -> StrategyResult:
    full = add_all_candidates(model)
    latent = build_empty_surrogates(group, model) if full is None else estimate_surrogates(group, full)
    surrogates = () if full is None else latent.final_model.covariates[len(full.covariates) :]
    selected = select_terms(group, replace(model, candidates=(*model.candidates, *surrogates)))
    return selected, latent, selected.final_model


def _run_sva0(group: Group, model: Model) -> StrategyResult:
    model = _exclude_candidates(model, list(model.candidates), "the strategy 'sva0' selects nothing")
    return _add_surrogates(group, build_empty_selection(group, model))


def _run_fsr(group: Group, model: Model) -> StrategyResult:
    selected = select_terms(group, model)
    return selected, build_empty_surrogates(group, selected.final_model), selected.final_model


def _add_surrogates(group: Group, selected: Result) -> StrategyResult:
    latent = estimate_surrogates(group, selected.final_model)
    return selected, latent, latent.final_model


def _exclude_candidates(model: Model, terms: list[Term], reason: str) -> Model:
    names = {term.name for term in terms}
    return replace(
        model,
        candidates=tuple(term for term in model.candidates if term.name not in names),
        excluded=(*model.excluded, *(ExcludedCandidate(term.name, term.kind, reason) for term in terms)),
    )


STRATEGIES: dict[str, Callable[[Group, Model], StrategyResult]] = {
    "joint": _run_joint,
    "fsr_sva": _run_fsr_sva,
    "svaall_fsr": _run_svaall_fsr,
    "sva0": _run_sva0,
    "fsr": _run_fsr,
}
