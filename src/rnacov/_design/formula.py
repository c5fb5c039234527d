"""Formula terms, which are marked by a leading `~` and evaluated by formulaic."""

import re
from collections.abc import Callable, Collection, Sequence
from copy import replace
from typing import Any

import numpy as np
import pandas as pd

from rnacov._core.arrays import Floats, Integers
from rnacov._core.errors import DesignError, InputError
from rnacov._core.formatting import format_names
from rnacov._design.columns import Column
from rnacov._design.formula_code import find_referenced_columns
from rnacov._design.formula_labels import expand_label, require_reference
from rnacov._design.imputation import parse_indicator_name
from rnacov._design.terms import Term, build_numeric_term
from rnacov._engines.projection import find_independent_columns, residualize

# formulaic's own exp10 raises to the tenth power.
_FORMULA_CONTEXT = {"exp10": lambda x: 10.0**x}
_BATCH_VALUES = 2**22


def is_formula(name: object, obs: pd.DataFrame) -> bool:
    # A column's own name is never code, even if it begins with `~`.
    return isinstance(name, str) and name.startswith("~") and name not in obs.columns


def get_formula_variables(name: str) -> dict[str, bool]:
    """Map each column of the formula `name` to True if it occurs outside a function call."""
    if variable := parse_indicator_name(name):
        return {variable: False}
    factors = [factor for term in _parse_formula(name) for factor in term.factors]
    bare = {factor.expr for factor in factors if factor.eval_method.value == "lookup"}
    calls = [factor.expr for factor in factors if factor.eval_method.value == "python"]
    return {
        variable: variable in bare for variable in sorted(bare.union(*map(find_referenced_columns, calls)))
    }


def is_interaction(name: str) -> bool:
    return all(term.degree > 1 for term in _parse_formula(name))


def get_declared_factors(name: str) -> set[str]:
    """Return the columns that occur only as `C(column)`, which makes them factors whatever their dtype."""
    codes = {factor.expr for term in _parse_formula(name) for factor in term.factors}
    named = {code for code in codes if re.fullmatch(r"C\((\w+|`[^`]*`)\)", code)}
    others = [code for code in codes - named if code.isidentifier()]
    in_calls = [
        find_referenced_columns(code) for code in codes - named if code not in get_formula_variables(name)
    ]
    return set().union(*map(find_referenced_columns, named)).difference(others, *in_calls)


def require_main_effects(
    primary: str, plain: Sequence[str], formulas: Sequence[str], slopes: Collection[str]
) -> None:
    """Raise if the interaction `primary` lacks its lower-order terms, whose effects it would also test."""
    in_model = {frozenset([name]) for name in plain}
    in_model |= {
        frozenset(factor.expr for factor in term.factors)
        for name in formulas
        for term in _parse_formula(name)
    }
    for term in _parse_formula(primary):
        parts = [factor.expr for factor in term.factors]
        missing = [part for part in parts if len(parts) > 1 and frozenset(parts) - {part} not in in_model]
        # With one main effect of two, the test is of the other within each level, which is valid.
        if missing and not (len(parts) == 2 and len(missing) == 1 and missing[0] not in slopes):
            absent = [":".join(other for other in parts if other != part) for part in reversed(missing)]
            names = [name if len(parts) == 2 else f"~{name}" for name in absent]
            raise InputError(
                f"The interaction {primary!r} needs its main effects in the model. Add {format_names(names)} "
                "to covariates=; to compare its cells instead, join the columns into one and use contrasts=."
            )


def build_formula_term(
    name: str,
    plain: Sequence[str],
    formulas: Sequence[str],
    rows: Integers,
    read_variable: Callable[[str, bool], Column],
    reference: str | None = None,
    *,
    primary: str | None = None,
) -> Term:
    """Build the columns that the formula `name` adds to a model of the `plain` columns and the `formulas`."""
    _check_powers(name)
    is_primary = name == primary
    own_terms = _parse_formula(name)
    variables = get_formula_variables(name)
    margins = [other for other in plain if other in variables]
    margins += [
        other
        for other in formulas
        if other != name and get_formula_variables(other).keys() <= variables.keys()
    ]
    context = [other[1:] if other in formulas else f"`{other}`" for other in margins]
    columns = [read_variable(variable, bare) for variable, bare in variables.items()]
    frame = pd.DataFrame(
        {column.name: _to_formula_values(column, rows, reference) for column in columns}, range(len(rows))
    )
    # The last 1 undoes a `0 +`: the model always has an intercept, and the labels must say so.
    matrix = _evaluate_formula(name, " + ".join(["1", *context, name[1:], "1"]), frame)
    if is_primary:
        require_reference(matrix.model_spec, reference)
    indices = [index for term in own_terms for index in matrix.model_spec.term_indices[term]]
    all_values = matrix.to_numpy(float)
    values = all_values[:, indices]
    if not np.isfinite(values).all():
        raise InputError(
            f"The formula {name!r} gives NaN or infinite values. Check the columns that it uses."
        )
    if primary in margins:
        primary_variables = list(get_formula_variables(primary)) if primary in formulas else [primary]
        if len(primary_variables) < len(variables):
            # The primary's coefficients absorb this part, and so become its average effects.
            means = _compute_marginal_means(matrix.model_spec, frame, primary_variables)[:, indices]
            values = values - means + residualize(means, np.delete(all_values, indices, axis=1))
    is_basis = values.shape[1] > 1 and any(
        not is_bare and column.levels is None
        for column, is_bare in zip(columns, variables.values(), strict=True)
    )
    # The primary keeps its aliased columns for now, since they decide which contrasts are estimable.
    kept = list(range(values.shape[1])) if is_primary and not is_basis else _find_informative_columns(values)
    if is_basis and is_primary and is_interaction(name):
        # A spline basis contains the constant, so its product with a factor repeats the factor's main effect.
        kept = _find_informative_columns(values, np.delete(all_values, indices, axis=1)) or kept
    labels = tuple(expand_label(matrix.columns[indices[index]], matrix.model_spec) for index in kept)
    term = build_numeric_term(name, "formula", values[:, kept], () if is_basis and len(kept) > 1 else labels)
    term = replace(term, margins=tuple(margins), empty_cells=_describe_empty_cells(own_terms, frame))
    if term.empty_cells and not is_basis:
        term = replace(term, empty_labels=tuple(label for label in labels if label not in term.labels))
    if any(column.levels is None for column in columns) or not columns:
        return term
    level_codes = np.unique([column.values[rows] for column in columns], axis=1, return_inverse=True)[1]
    return replace(term, level_codes=level_codes.ravel())


def _compute_marginal_means(model_spec: Any, frame: pd.DataFrame, fixed: list[str]) -> Floats:
    """Return the model matrix at each sample's `fixed` variables, averaged over all samples' other ones."""
    others = frame.drop(columns=fixed).value_counts(normalize=True)
    proportions = others[others > 0].to_numpy()
    other_rows = others[others > 0].index.to_frame(index=False)
    codes = frame.groupby(fixed, sort=False).ngroup().to_numpy()
    fixed_rows = frame[fixed].drop_duplicates()
    batch_size = max(_BATCH_VALUES // (len(other_rows) * len(model_spec.column_names)), 1)
    means = []
    for start in range(0, len(fixed_rows), batch_size):
        grid = fixed_rows.iloc[start : start + batch_size].merge(other_rows, how="cross")
        values = model_spec.get_model_matrix(grid, context=_FORMULA_CONTEXT).to_numpy(float)
        means.append(proportions @ values.reshape(-1, len(other_rows), values.shape[1]))
    return np.vstack(means)[codes]


def _evaluate_formula(name: str, code: str, frame: pd.DataFrame) -> Any:
    """Return formulaic's model matrix of `code`."""
    from formulaic import Formula

    try:
        with np.errstate(all="ignore"):  # Non-finite values raise an error later.
            formula = Formula(_quote_colliding_names(code))
            matrix = formula.get_model_matrix(frame, _FORMULA_CONTEXT, na_action="ignore")
    except Exception as error:  # The formula is the caller's code, and can fail in any way.
        raise DesignError(f"The formula {name!r} cannot be evaluated: {error}") from error
    for factor, state in matrix.model_spec.factor_contrasts.items():
        used = find_referenced_columns(factor.expr) if "levels=" in factor.expr else set()
        if len(used) == 1 and (missing := set(frame[used.pop()]) - set(state.levels)):
            raise InputError(
                f"{factor.expr} lacks the levels {format_names(sorted(missing))}, and would pool them with "
                "its first. List every level, or remove those samples."
            )
    return matrix


def _describe_empty_cells(terms: Sequence[Any], frame: pd.DataFrame) -> str:
    """Describe the level combinations of the interactions in `terms` that have no sample."""
    empty = []
    for term in terms:
        used = [
            factor.expr if factor.expr in frame else next(iter(find_referenced_columns(factor.expr)), "")
            for factor in term.factors
        ]
        crossed = [name for name in dict.fromkeys(used) if name in frame.select_dtypes("category")]
        if len(crossed) > 1:
            sizes = frame.groupby(crossed, observed=False).size()
            empty += [
                " and ".join(map("{} {!r}".format, crossed, cell, strict=True))
                for cell in sizes.index[sizes == 0]
            ]
    return f"no sample has {'; '.join(empty[:4])}{' or others' * (len(empty) > 4)}" if empty else ""


def _parse_formula(name: str) -> list[Any]:
    from formulaic import Formula

    try:
        terms = [term for term in Formula(_quote_colliding_names(name[1:])) if term.degree > 0]
    except Exception as error:
        reason = str(error).partition("\n")[0]  # The other lines hold a terminal's color codes.
        hint = " For a random intercept, pass its column as block=." if "|" in name else ""
        raise InputError(
            f"{name!r} is not a formula term such as '~a:b' or '~cr(age, df=4)': {reason}{hint}"
        ) from error
    if not terms:
        raise InputError(f"The formula {name!r} has no term.")
    return terms


def _quote_colliding_names(code: str) -> str:
    """Quote names in `code` that formulaic would confuse: within a call, it renames `my age` to `my_age`."""
    from formulaic.parser.algos import tokenize

    for call in [token.token for token in tokenize(code) if token.kind.value == "python"]:
        names = set(re.findall("`([^`]*)`", call)) | set(re.findall(r"\w+", re.sub("`[^`]*`", " ", call)))
        if len({re.sub(r"\W", "_", name) for name in names}) < len(names):
            code = code.replace(call, re.sub("`([^`]*)`", lambda quoted: f"Q({quoted[1]!r})", call))
    return code


def _check_powers(name: str) -> None:
    """Raise if a power has no effect. In a formula it crosses terms, so `~age**2` equals `age`."""
    for power in re.finditer(r"(\*\*|\^)\s*([2-9]|\d\d+)(?![\w.])", name):
        if _parse_formula(name[: power.start()] + name[power.end() :]) == _parse_formula(name):
            raise InputError(
                f"{power[0]!r} does nothing in {name!r}: in a formula it crosses terms. For a power of the "
                "values, write '~I(age**2)' or '~poly(age, 2)'."
            )


def _to_formula_values(column: Column, rows: Integers, reference: str | None) -> Any:
    values = column.values[rows]
    if column.levels is None:
        return values
    factor = pd.Categorical.from_codes(values.astype(int), pd.Index(column.levels)).remove_unused_categories()
    return factor.reorder_categories(sorted(factor.categories, key=lambda level: level != reference))


def _find_informative_columns(values: Floats, given: Floats | None = None) -> list[int]:
    """Return the indices of the columns of `values` that are independent of a constant and of `given`."""
    centered = values - values.mean(axis=0)
    lengths = np.linalg.norm(centered, axis=0)
    varies = np.ptp(values, axis=0) > 1e-13 * np.abs(values).max(axis=0)
    unit_columns = centered / np.where(varies, lengths, np.inf)
    return find_independent_columns(
        unit_columns
        if given is None
        else residualize(unit_columns, build_numeric_term("", "formula", given).basis)
    )
