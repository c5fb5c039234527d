from collections.abc import Callable, Mapping
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov._core.digest import compute_digest
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import DesignError, InputError, warn
from rnacov._core.log import logger
from rnacov._core.parallel import map_tasks, use_cores
from rnacov._core.validation import Seed, check_count, check_flag, check_jobs, check_number, resolve_seed
from rnacov._design.roles import Names
from rnacov.sim._checkpoint import Checkpoint, compute_data_digest
from rnacov.sim._log_suppression import suppress_messages
from rnacov.sim._score import SCORES, Scores, summarize
from rnacov.sim._strategies import (
    Settings,
    Strategies,
    analyze_and_score,
    complete_settings,
    parse_strategies,
)

type Scenario = Callable[..., AnnData]


class _Task(NamedTuple):
    """One data set, with its scores from the checkpoint by digest."""

    scenario: str
    simulate: Scenario
    repeat: int
    stored: Mapping[str, Scores]


class _Outcome(NamedTuple):
    key: str
    scores: Scores
    error: str = ""


@add_parameter_docs
def study(
    scenarios: Mapping[str, Scenario],
    strategies: Strategies,
    *,
    n_repeats: int = 100,
    candidates: Names = None,
    options: Mapping[str, Any] | None = None,
    level: float = 0.05,
    per_repeat: bool = False,
    checkpoint: str | Path | None = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Simulate many data sets, analyse each with every strategy, and score the analyses.

    A repeat's seed depends on `rng` and its number alone. So all strategies see the same data, whenever they
    are run, and scenarios that differ only in what they hide share their counts.

    Parameters
    ----------
    scenarios
        A function for each label, which takes `rng=` and returns an AnnData with its truth, such as
        `partial(rc.sim.thin, adata, confounding=0.6)`.
    strategies
        Names; or a mapping from labels to names or to options of :func:`rnacov.tl.analyze`. The
        baselines are `"oracle"` (the relevant covariates, hidden or not), `"unadjusted"` (the plain model),
        `"all_covariates"` (every candidate), `"eigengenes"` (the significant principal components, except the
        one most correlated with the primary) and `"residual_eigengenes"` (those of the residuals).
    n_repeats
        The number of data sets for each scenario.
    candidates
        As in :func:`rnacov.tl.analyze`. A scenario removes those that it hides, and adds those of its truth.
    options
        Default options of :func:`rnacov.tl.analyze` for all strategies and baselines. The
        primary, `log_input` and `block` come from the truth, which may also add `covariates`.
    level
        The nominal false discovery rate.
    per_repeat
        Return a row for each analysis, which :func:`summarize` takes.
    checkpoint
        A directory that saves each score, in one file for each strategy. A score is reused only
        if the simulated data, the strategy's options and rnacov's version are the same. Delete a file to run
        its strategy again. Failed analyses are retried.
    {rng, n_jobs}

    Returns
    -------
    The table of :func:`summarize`. With `per_repeat`: `scenario`, `strategy`, `repeat`, the scores of
    :func:`score`, and `error`, which is empty unless the analysis failed.

    Examples
    --------
    >>> from functools import partial
    >>> scenarios = {"confounded": partial(rc.sim.gaussian, confounding=0.5)}
    >>> table = rc.sim.study(scenarios, ["unadjusted", "sva0", "oracle"], n_repeats=3, n_jobs=1)
    >>> list(table["n_failed"])
    [0, 0, 0]
    """
    pairs = scenarios.items() if isinstance(scenarios, Mapping) else ()
    if not pairs or not all(isinstance(label, str) and callable(simulate) for label, simulate in pairs):
        raise InputError(
            "scenarios must map labels to functions that take rng=, as in "
            "{'random': functools.partial(rc.sim.thin, adata, n_samples=12)}."
        )
    check_count("n_repeats", n_repeats, minimum=1)
    check_number("level", level, above=0, at_most=1)
    check_flag("per_repeat", per_repeat)
    seed = resolve_seed(rng)
    check_jobs(n_jobs)
    settings = parse_strategies(strategies, {"candidates": candidates, **(options or {})})
    store = None if checkpoint is None else Checkpoint(checkpoint, settings)
    # Every scenario's first repeat comes first, so that invalid input fails early.
    tasks = [
        _Task(label, simulate, repeat, store.scores[label, repeat] if store else {})
        for repeat in range(n_repeats)
        for label, simulate in scenarios.items()
    ]
    with use_cores(n_jobs):
        outcomes = _run_tasks(partial(_run_task, settings, level, seed), tasks, store)
    rows = pd.DataFrame(
        {"scenario": scenario, "strategy": strategy, "repeat": repeat}
        | {name: outcome.scores.get(name, np.nan) for name in SCORES.names}
        | {"error": outcome.error}
        for scenario, strategy, repeat in product(scenarios, settings, range(n_repeats))
        for outcome in [outcomes[scenario, strategy, repeat]]
    )
    _report_failures(rows)
    return rows if per_repeat else summarize(rows)


def _run_tasks(
    run: Callable[[_Task], dict[str, _Outcome]], tasks: list[_Task], store: Checkpoint | None
) -> dict[tuple[str, str, int], _Outcome]:
    """Run the `tasks`, and write `store` from this process, since the workers may be remote."""
    outcomes = {}
    reused_count = 0
    for task, result in zip(tasks, map_tasks(run, tasks, label="Data sets", prefer="processes"), strict=True):
        for strategy, outcome in result.items():
            outcomes[task.scenario, strategy, task.repeat] = outcome
            if outcome.key in task.stored:
                reused_count += 1
            elif store and not outcome.error:
                store.add_scores(task.scenario, strategy, task.repeat, outcome.key, outcome.scores)
    if reused_count:
        logger.info(f"{reused_count:,} of {len(outcomes):,} analyses came from the checkpoint.")
    return outcomes


def _run_task(strategies: dict[str, Settings], level: float, seed: int, task: _Task) -> dict[str, _Outcome]:
    data_seed, analysis_seed = map(int, np.random.default_rng([seed, task.repeat]).integers(2**63, size=2))
    outcomes = {}
    with suppress_messages(), use_cores(1):
        adata = task.simulate(rng=data_seed)
        completed = {
            label: complete_settings(adata, strategies[label], analysis_seed) for label in strategies
        }
        data_key = compute_data_digest(adata)
        for label, settings in completed.items():
            key = compute_digest([data_key, label, sorted(settings.items()), level])
            try:
                scores = task.stored.get(key) or analyze_and_score(adata, settings, level)
                outcomes[label] = _Outcome(key, scores)
            except Exception as error:
                # An invalid option or column would fail on every data set.
                if task.repeat == 0 and isinstance(error, InputError) and not isinstance(error, DesignError):
                    raise InputError(f"{label!r} in {task.scenario!r}: {error}") from error
                outcomes[label] = _Outcome(key, {}, f"{type(error).__name__}: {error}")
    return outcomes


def _report_failures(rows: pd.DataFrame) -> None:
    failed = rows[rows["error"] != ""]
    lines = [
        f"  {strategy!r} in {scenario!r}, {len(errors)} times, first with {errors.iloc[0]}"
        for (scenario, strategy), errors in failed.groupby(["scenario", "strategy"], sort=False)["error"]
    ]
    if lines:
        warn(
            "\n".join([f"{len(failed)} of {len(rows)} analyses failed, and the means exclude them.", *lines])
        )
