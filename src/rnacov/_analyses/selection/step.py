"""The covariate selection step."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rnacov._analyses.selection import diagnostics
from rnacov._analyses.selection.fsr import Selection, run_selection
from rnacov._analyses.selection.path import EliminationPath
from rnacov._analyses.selection.pseudo_variables import build_sampler, recode_by_appearance
from rnacov._analyses.selection.refit_scorer import RefitScorer
from rnacov._analyses.selection.schema import CURVE, PSEUDO, SELECTION
from rnacov._analyses.selection.search import BackwardSearch
from rnacov._core.arrays import Floats
from rnacov._core.group import Group
from rnacov._core.options import SELECTION_OPTIONS
from rnacov._core.result import Result
from rnacov._design.aliasing import are_independent
from rnacov._design.model import Model
from rnacov._design.terms import Term
from rnacov._engines.blocks.replication import is_estimable


def select_terms(group: Group, model: Model, *, exact: bool = False) -> Result:
    """Select among the candidates of `model` by the published method. `exact` disables approximations."""
    if not model.candidates:
        return build_empty_selection(group, model)
    columns = tuple(term.columns for term in model.candidates)
    scorer = RefitScorer(
        group.expression, model.design, columns, group.estimate_covariance(get_correlation_design(model))
    )
    search = BackwardSearch(
        scorer, model.design, group.options.n_pseudo, exact=exact or group.options.is_replay
    )
    return build_selection_result(group, model, search.plain, *run_replicates(group, model, search))


def run_replicates(
    group: Group, model: Model, search: BackwardSearch, *, is_conservative: bool = False
) -> tuple[Selection, list[EliminationPath]]:
    options = group.options
    draw: Callable[[], Floats]
    if options.given_pseudo_variables is None:
        templates = np.hstack([_encode_by_appearance(term) for term in model.candidates])
        blocks = [effect for effect in model.random_effects.values() if isinstance(effect, np.ndarray)]
        sampler = build_sampler(options.pseudo_variables, options.n_pseudo, model.design, templates, blocks)
        draw = partial(sampler, group.create_rng("pseudo-variables"))
    else:
        draw = iter(options.given_pseudo_variables[:, model.rows]).__next__
    return run_selection(
        search,
        draw,
        group.create_rng("resampling"),
        target=options.fsr,
        estimator=options.estimator,
        n_replicates=options.n_replicates,
        is_conservative=is_conservative,
    )


def add_selected_candidates(model: Model, selection: Selection) -> Model:
    selected = [term for term, is_kept in zip(model.candidates, selection.selected, strict=True) if is_kept]
    return replace(model.add_covariates(selected), candidates=())


def add_all_candidates(model: Model) -> Model | None:
    """Return `model` with every candidate as a covariate, or None if that is aliased or saturated."""
    full = replace(model.add_covariates(model.candidates), candidates=())
    return full if full.residual_df > 0 and are_independent(full.terms, len(model.rows)) else None


def get_correlation_design(model: Model) -> Floats:
    """Return the design for estimating block correlations, with the candidates in it if they fit."""
    full = add_all_candidates(model) if model.blocks else None
    if full is not None and all(
        is_estimable(full.design, effect) for effect in model.random_effects.values()
    ):
        return full.design
    return model.design


def build_empty_selection(group: Group, model: Model) -> Result:
    """Return the result without a search, which lists the excluded candidates of `model`."""
    result = Result("covariates", model, group.options.to_params(SELECTION_OPTIONS))
    result.summary_statistics = {"threshold": np.nan, "cut": np.nan, "n_replicates": 0}
    result.tables = {
        "selection": SELECTION.build_columns(_build_excluded_rows(model)),
        "curve": CURVE.build_columns([]),
        "pseudo": PSEUDO.build_columns([]),
    }
    excluded = ", ".join(candidate.name for candidate in model.excluded)
    result.log_cells = {"kept": "none" if excluded else "", "excluded": excluded}
    for reason in dict.fromkeys(candidate.reason for candidate in model.excluded):
        names = [candidate.name for candidate in model.excluded if candidate.reason == reason]
        result.diagnostics.append(diagnostics.EXCLUDED(terms=names, reason=reason))
    result.diagnostics += [
        diagnostics.CONFOUNDER_EXCLUDED(term=candidate.name, reason=candidate.reason)
        for candidate in model.excluded
        if candidate.tracks_primary
    ]
    return result


def build_selection_result(
    group: Group, model: Model, plain: EliminationPath, selection: Selection, paths: list[EliminationPath]
) -> Result:
    """Return the result of `selection`, from the `plain` pass and the `paths` of the replicates."""
    result = build_empty_selection(group, add_selected_candidates(model, selection))
    result.summary_statistics.update(
        threshold=selection.threshold, cut=selection.cut, n_replicates=len(paths)
    )
    names = np.array([term.name for term in model.candidates], object)
    rows = [*_build_excluded_rows(model), *_build_candidate_rows(model.candidates, plain, selection)]
    result.tables = {
        "selection": SELECTION.build_columns(rows),
        "curve": {"threshold": selection.steps, "rate": selection.rates},
        "pseudo": {
            "replicate": np.repeat(np.arange(len(paths)) + 1, group.options.n_pseudo),
            "relevance": np.concatenate([path.relevance[len(names) :] for path in paths]),
            "survival": np.concatenate([path.survival[len(names) :] for path in paths]),
        },
    }
    kept = names[selection.selected]
    result.log_cells["kept"] = listed = ", ".join(kept) or "none"
    result.diagnostics[:0] = [
        diagnostics.CANDIDATES(terms=list(map(str, model.candidates))),
        diagnostics.SELECTED(count=len(kept), total=len(names), n_replicates=len(paths), terms=listed),
        *([diagnostics.TIES(terms=list(names[selection.ties]))] if selection.ties.any() else []),
    ]
    return result


def _build_excluded_rows(model: Model) -> list[tuple[Any, ...]]:
    return [
        (candidate.name, np.nan, False, np.nan, False, np.nan, candidate.kind, np.nan, candidate.reason)
        for candidate in model.excluded
    ]


def _build_candidate_rows(
    candidates: Sequence[Term], plain: EliminationPath, selection: Selection
) -> Iterator[tuple[Any, ...]]:
    for index in plain.order:
        term = candidates[index]
        survival = plain.survival[index]
        reason = "" if survival > 0 else "crowded out by more relevant candidates"
        if selection.selected[index] and survival <= selection.threshold:
            reason = "kept as a confounder: it is associated with the primary and with some genes"
        outcome = (selection.selected[index], selection.frequencies[index], selection.ties[index])
        yield term.name, plain.relevance[index], *outcome, survival, term.kind, term.df, reason


def _encode_by_appearance(term: Term) -> Floats:
    """Code a factor by order of appearance, so that its permutations do not depend on the reference level."""
    if term.kind != "factor" or term.level_codes is None:
        return term.columns
    return np.eye(term.df + 1)[recode_by_appearance(term.level_codes), 1:]
