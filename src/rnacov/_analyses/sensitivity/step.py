"""The sensitivity step, which tests variants of the final model and compares their discoveries."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd

from rnacov._analyses.differential.step import compute_test_tables
from rnacov._analyses.sensitivity.diagnostics import diagnose_contrast
from rnacov._analyses.sensitivity.leave_one_out import (
    ContrastTables,
    LeaveOneOutPlan,
    TestedModel,
    refit_without_samples,
    subset_to_tested_genes,
)
from rnacov._analyses.sensitivity.schema import MODELS, STATISTICS
from rnacov._analyses.surrogates.count import get_max_surrogates
from rnacov._analyses.surrogates.step import estimate_surrogates
from rnacov._core.errors import DesignError
from rnacov._core.group import Group
from rnacov._core.result import Result
from rnacov._core.schema import Columns
from rnacov._design.model import Model

_EXTRA_SURROGATES = 4
_MAX_GRID_SIZE = 16

# The kind of change, the excluded term or unit, the number of surrogates, and a function that tests it.
type Variant = tuple[str, str, int, Callable[[], TestedModel]]


def run_sensitivity(
    group: Group,
    model: Model,
    final: ContrastTables,
    main_effects: Sequence[str],
    n_sv_grid: Sequence[int] | None,
    plan: LeaveOneOutPlan,
    level: float,
) -> Result:
    """Compare variants of `model` with its tests `final`. No variant drops the primary's `main_effects`."""
    rows = []
    variants = chain(
        _generate_term_variants(group, model, final, main_effects, n_sv_grid),
        _generate_leave_one_out_variants(group, model, plan),
    )
    for change, term, n_sv, test in variants:
        try:
            varied, tables = test()
            reasons = {hypothesis.label: hypothesis.reason for hypothesis in varied.hypotheses}
        except DesignError as error:
            tables = {}
            reasons = dict.fromkeys(final, str(error))
        for contrast, table in final.items():
            statistics = [np.nan] * len(STATISTICS)
            if contrast in tables:
                statistics = [*_compare_tests(tables[contrast], table, level), varied.residual_df]
            rows.append((contrast, change, term, n_sv, *statistics, reasons[contrast]))
    models = MODELS.build_columns(rows)
    params = {"level": level, "method": group.options.method, "block_left_out": plan.block}
    result = Result("sensitivity", params=params, tables={"models": models})
    for contrast, variant_rows in pd.DataFrame(models).groupby("contrast", sort=False):
        result.diagnostics += diagnose_contrast(str(contrast), variant_rows, plan.change)
    return result


def _generate_term_variants(
    group: Group,
    model: Model,
    final: ContrastTables,
    main_effects: Sequence[str],
    n_sv_grid: Sequence[int] | None,
) -> Iterator[Variant]:
    names = [term.name for term in model.covariates]
    surrogates = [term.name for term in model.covariates if term.kind == "surrogate"]
    measured = model.drop_covariates(surrogates)
    # Several variants can be the same model, such as n_sv=0 and "unadjusted" without measured covariates.
    cache = {tuple(names): final}

    def test_without_terms(excluded: Sequence[str]) -> TestedModel:
        if set(excluded) & set(main_effects):
            raise DesignError("The primary is an interaction with it.")
        varied = model.drop_covariates(excluded)
        kept = tuple(term.name for term in varied.covariates)
        if kept not in cache:
            cache[kept] = compute_test_tables(group, varied)
        return varied, cache[kept]

    def test_with_surrogates(count: int) -> TestedModel:
        if count == 0:
            return test_without_terms(surrogates)
        # The count is fixed, so the permutation null would be unused.
        result = estimate_surrogates(group, measured, replace(group.options, n_sv=count, n_permutations=1))
        if len(result.obs) < count:
            raise DesignError(f"Only {len(result.obs)} surrogate variables can be estimated.")
        return result.final_model, compute_test_tables(group, result.final_model)

    yield "none", "", len(surrogates), partial(test_without_terms, [])
    for count in _build_n_sv_grid(measured, len(surrogates)) if n_sv_grid is None else n_sv_grid:
        yield "n_sv", "", count, partial(test_with_surrogates, count)
    for name in names:
        yield "left_out", name, len(surrogates) - (name in surrogates), partial(test_without_terms, [name])
    yield (
        "unadjusted",
        "",
        0,
        partial(test_without_terms, [name for name in names if name not in main_effects]),
    )


def _generate_leave_one_out_variants(group: Group, model: Model, plan: LeaveOneOutPlan) -> Iterator[Variant]:
    if plan.max_units == 0:
        return
    n_sv = sum(term.kind == "surrogate" for term in model.covariates)
    units = plan.list_units(group)
    selected = plan.select_most_influential(group, model, units)
    tested = subset_to_tested_genes(group)

    def test_without_unit(index: int) -> TestedModel:
        if index not in selected:
            raise DesignError(f"Not tried: {len(selected)} others have more influence. Raise n_left_out.")
        return refit_without_samples(tested, model, units[index][1])

    for index, (name, _) in enumerate(units):
        yield plan.change, name, n_sv, partial(test_without_unit, index)


def _build_n_sv_grid(measured: Model, n_sv: int) -> list[int]:
    max_count = max(min(n_sv + _EXTRA_SURROGATES, get_max_surrogates(measured.design)), n_sv)
    return sorted({n_sv, *map(int, np.linspace(0, max_count, _MAX_GRID_SIZE).round())})


def _compare_tests(table: Columns, final: Columns, level: float) -> list[float]:
    is_discovery = table["adj_p_value"] <= level
    is_final = final["adj_p_value"] <= level
    with np.errstate(invalid="ignore", divide="ignore"):  # A threshold can make every statistic zero.
        correlation = pd.Series(table["stat"]).corr(pd.Series(final["stat"]), min_periods=2)
    n_shared = (is_discovery & is_final).sum()
    return [
        is_discovery.sum(),
        n_shared,
        is_final.sum() - n_shared,
        is_discovery.sum() - n_shared,
        correlation,
    ]
