"""The strategies and baselines that a study compares, and how each analyses one data set."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov._analyses.strategies.step import STRATEGIES
from rnacov._analyses.surrogates import eigengenes
from rnacov._core.arrays import Floats
from rnacov._core.errors import InputError, suggest_names
from rnacov._core.options import DATA_OPTIONS, Options
from rnacov._core.preparation import prepare_single_group
from rnacov._core.validation import check_choice, resolve_seed
from rnacov._design.roles import Roles, to_name_tuple
from rnacov.sim._score import Scores, score, score_surrogates
from rnacov.sim._truth import depends_on_columns, has_covariate_truth, read_latent_factors, read_truth
from rnacov.tl import analyze

type Strategies = str | Iterable[str] | Mapping[str, str | Mapping[str, Any]]
# The options of `tl.analyze`, where `strategy` may also name a baseline.
type Settings = dict[str, Any]

EIGENGENE_BASELINES = ("eigengenes", "residual_eigengenes")
BASELINES = ("oracle", "unadjusted", "all_covariates", *EIGENGENE_BASELINES)
# With a key prefix, results cannot collide with the user's columns.
_KEY = "sim"
_PARAMETERS = inspect.signature(analyze).parameters
_ALLOWED_OPTIONS = [name for name in _PARAMETERS if name not in ("adata", "groupby", "n_jobs", "key_added")]


def parse_strategies(strategies: Strategies, shared: Mapping[str, Any]) -> dict[str, Settings]:
    """Return the validated settings of each of the `strategies` by label, with `shared` as defaults."""
    if not isinstance(strategies, Mapping):
        names = [strategies] if isinstance(strategies, str) else list(strategies)
        if not all(isinstance(name, str) for name in names):
            raise InputError("Give each strategy with options a label, as in {'strict': {'fsr': 0.01}}.")
        strategies = {name: name for name in names}
    if not strategies:
        raise InputError("strategies is empty. Name at least one, such as 'joint'.")
    settings = {}
    for label, value in strategies.items():
        if not isinstance(label, str) or not isinstance(value, str | Mapping):
            raise InputError(
                f"strategies[{label!r}] must map a string to a name or to options of tl.analyze."
            )
        overrides = {"strategy": value} if isinstance(value, str) else value
        settings[label] = _validate_settings({**shared, **overrides})
    return settings


def complete_settings(adata: AnnData, settings: Settings, seed: int) -> Settings:
    """Complete `settings` from the truth of `adata`, and drop the candidates that it hides."""
    truth = read_truth(adata)
    defaults = {"primary": truth.get("primary"), "log_input": bool(truth.get("log_input")), "rng": seed}
    settings = defaults | {"block": truth.get("block")} | settings
    for role in "covariates", "candidates":
        settings[role] = list(to_name_tuple([*settings[role], *truth.get(role, ())], role))
    if settings["primary"] is None:
        raise InputError("uns['truth'] names no primary, so pass options={'primary': ...}.")
    hidden = list(truth.get("hidden", ()))
    candidates = [name for name in settings["candidates"] if not depends_on_columns(name, hidden, adata.obs)]
    return settings | {"candidates": candidates}


def analyze_and_score(adata: AnnData, settings: Settings, level: float) -> Scores:
    adata = adata.copy()
    overrides: Scores = {}
    if settings["strategy"] in BASELINES:
        terms, columns = _build_baseline_terms(adata, settings)
        names = [f"{_KEY}_baseline{index + 1}" for index in range(columns.shape[1])]
        adata.obs[names] = columns
        is_oracle = settings["strategy"] == "oracle"
        overrides = (
            {"hidden_r2": np.nan} if is_oracle else score_surrogates(columns, read_latent_factors(adata))
        )
        # Without candidates, "fsr" tests exactly the given model.
        covariates = [*settings["covariates"], *terms, *names]
        settings = settings | {"strategy": "fsr", "covariates": covariates, "candidates": None}
    analyze(adata, **settings, n_jobs=1, key_added=_KEY)
    return score(adata, key=_KEY, level=level).to_dict() | overrides


def _validate_settings(settings: Settings) -> Settings:
    for name in settings:
        if name not in _ALLOWED_OPTIONS:
            raise InputError(
                f"A study cannot set the option {name!r}. {suggest_names(name, _ALLOWED_OPTIONS)}"
            )
    settings = {"strategy": _PARAMETERS["strategy"].default} | settings
    check_choice("strategy", settings["strategy"], [*STRATEGIES, *BASELINES])
    if "rng" in settings:  # A generator would give each worker different numbers.
        settings["rng"] = resolve_seed(settings["rng"])
    for role in "covariates", "candidates":
        settings[role] = list(to_name_tuple(settings.get(role), role))
    return settings


def _build_baseline_terms(adata: AnnData, settings: Settings) -> tuple[list[str], Floats]:
    """Return the terms of `obs` and the numeric columns that a baseline adds to `covariates`."""
    strategy = settings["strategy"]
    truth = read_truth(adata)
    if strategy in EIGENGENE_BASELINES:
        return [], _estimate_eigengenes(adata, settings)
    if strategy != "oracle":
        return settings["candidates"] if strategy == "all_covariates" else [], np.empty((adata.n_obs, 0))
    if not has_covariate_truth(truth):
        raise InputError(
            "Real or thinned counts have no oracle, since their relevant covariates are unknown."
        )
    return list(truth["relevant"]), read_latent_factors(adata)


def _estimate_eigengenes(adata: AnnData, settings: Settings) -> Floats:
    roles = Roles.from_arguments(settings["primary"], settings["covariates"], block=settings["block"])
    data_options = {name: settings[name] for name in DATA_OPTIONS if name in settings}
    group = prepare_single_group(adata, roles, Options.from_arguments(adata, **data_options))
    values = group.expression.centred
    model = group.model
    rng = group.create_rng("permutations")
    if settings["strategy"] == "eigengenes":
        columns = eigengenes.estimate_expression_eigengenes(values, model.design, model.null_design, rng)
    else:
        columns = eigengenes.estimate_residual_eigengenes(values, model.design, rng)
    return pd.DataFrame(columns, model.rows).reindex(range(adata.n_obs)).to_numpy()
