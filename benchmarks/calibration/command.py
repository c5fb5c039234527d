"""Command-line options and parallel execution shared by the calibration scripts."""

import argparse
import logging
import warnings
from contextlib import contextmanager
from pathlib import Path

import joblib

import rnacov as rc

DATA_DIRECTORY = Path(__file__).resolve().parents[3] / "shared" / "data"


def build_parser(description, *, repeats=None, parts=()):
    """Return a parser for the data directory, with --repeats, --seed and --parts where they apply."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="?", type=Path, default=DATA_DIRECTORY, help="the data directory")
    if repeats:
        parser.add_argument("--repeats", type=_parse_count, default=repeats, help=f"default: {repeats}")
        parser.add_argument("--seed", type=int, default=0, help="default: 0")
    if parts:
        parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts), help="default: all")
    return parser


def build_strategy_parser(description, *, strategies, others=(), **options):
    """Extend `build_parser` with --strategies, which defaults to `strategies` and also accepts `others`."""
    parser = build_parser(description, **options)
    parser.add_argument(
        "--strategies",
        nargs="+",
        default=list(strategies),
        choices=[*strategies, *others],
        help=f"default: {' '.join(strategies)}",
    )
    parser.add_argument("--jobs", type=int, default=-1, help="default: all cores")
    parser.add_argument(
        "--checkpoint", type=Path, help="a directory to resume from; delete a strategy's entry to rerun it"
    )
    return parser


def run_study(arguments, scenarios, strategies, *, extra=None, **options):
    """Return a row for each analysis by --strategies and by the `extra` strategies, which always run.

    `strategies` maps a strategy name to its options.
    """
    return rc.sim.study(
        scenarios,
        {name: {"strategy": name, **strategies.get(name, {})} for name in arguments.strategies}
        | (extra or {}),
        n_repeats=arguments.repeats,
        per_repeat=True,
        checkpoint=arguments.checkpoint,
        rng=arguments.seed,
        n_jobs=arguments.jobs,
        **options,
    )


def run_calls(arguments, function, strategy, calls):
    """Return `function(strategy, *call)` for each of `calls`, cached in the checkpoint directory."""
    directory = arguments.checkpoint and arguments.checkpoint / rc.__version__ / strategy
    cached = joblib.Memory(directory, verbose=0).cache(function)
    return joblib.Parallel(arguments.jobs)(
        joblib.delayed(_call_quietly)(cached, strategy, *call) for call in calls
    )


def get_seeds(arguments):
    """Return the seeds of a run. Runs with equal --repeats and different --seed have disjoint seeds."""
    return range(arguments.seed * arguments.repeats, (arguments.seed + 1) * arguments.repeats)


@contextmanager
def suppress_diagnostics():
    """Suppress rnacov's progress log and warnings. Also usable as a decorator."""
    logger = logging.getLogger("rnacov")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=rc.RnacovWarning):
            yield
    finally:
        logger.setLevel(level)


def _call_quietly(function, *call):
    with suppress_diagnostics():
        return function(*call)


def _parse_count(string):
    if int(string) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(string)
