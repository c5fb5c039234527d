"""Building a validated model for each group from `obs` and the roles of its columns."""

from collections.abc import Sequence
from contextlib import suppress
from copy import replace
from math import prod

import numpy as np
import pandas as pd

from rnacov._core.arrays import Booleans, Floats, Integers
from rnacov._core.errors import DesignError, InputError, suggest_names
from rnacov._core.formatting import format_names
from rnacov._core.log import logger
from rnacov._design.aliasing import (
    check_design_size,
    check_estimable,
    check_not_identifier,
    is_identifier,
    spans_term,
)
from rnacov._design.blocks import add_blocks, has_block_replicates
from rnacov._design.candidates import (
    ExcludedCandidate,
    exclude_incomplete,
    is_associated_with_primary,
    screen_candidates,
)
from rnacov._design.columns import (
    Column,
    get_obs_column,
    read_column,
    read_factor,
    read_labels,
    require_complete,
)
from rnacov._design.contrasts import Weights, build_hypotheses, parse_level_contrasts, validate_level
from rnacov._design.estimability import reduce_primary
from rnacov._design.formula import (
    build_formula_term,
    get_declared_factors,
    get_formula_variables,
    is_formula,
    is_interaction,
    require_main_effects,
)
from rnacov._design.imputation import impute_term, is_imputable, is_imputable_candidate, parse_indicator_name
from rnacov._design.model import Model, is_nested
from rnacov._design.roles import Roles
from rnacov._design.terms import Term, build_term, sum_df

MAX_SAMPLES = 10_000
# The label of the only group when there is no `groupby`. No real label is blank.
UNGROUPED = ""


class ModelBuilder:
    """Read each column once, for all samples, so that it has the same type and levels in every group."""

    def __init__(self, obs: pd.DataFrame, roles: Roles) -> None:
        self._obs = obs
        self._roles = roles
        self._columns: dict[tuple[str, bool], Column] = {}
        self.groups = self._split_groups()
        self._largest = max(self.groups.values(), key=len)
        if len(self._largest) > MAX_SAMPLES:
            raise InputError(
                f"{len(self._largest):,} samples exceed the limit of {MAX_SAMPLES:,} in one model. If they "
                "are cells, sum them with rc.pp.pseudobulk first. If they are genes, transpose the data."
            )
        for name in roles.term_names:
            self._get_term_columns(name)
        if roles.missing == "drop":
            self.groups = {label: self._get_complete_rows(label) for label in self.groups}
        self._by_level = self._read_contrasts()

    def build_model(self, group: str) -> Model:
        """Return the model of `group`, or raise a `DesignError` that names the cause."""
        model, primary, constant = self._build_base_model(group)
        if constant:
            logger.info(f"{group}: excluded {format_names(constant)}, which is constant in this group")
        return self._add_candidates(model, self._get_covariate_names(group), primary)

    def build_base_models(self) -> list[Model]:
        """Return the models without candidates, of the groups that have a valid one."""
        models = []
        for group in self.groups:
            with suppress(DesignError):
                models.append(self._build_base_model(group)[0])
        return models

    def _build_base_model(self, group: str) -> tuple[Model, Term | None, list[str]]:
        """Return the model without candidates, the unreduced primary, and the constant covariates' names."""
        rows = self.groups[group]
        names = self._get_covariate_names(group)
        if not len(rows):
            raise DesignError("Every sample has a missing value.")
        self._check_size(rows, names)
        primary = self._build_primary(rows, names)
        terms = self._build_covariates(group, names, primary)
        covariates = tuple(term for term in terms if term.df)
        model = Model(rows, primary, covariates, random_slopes=bool(self._roles.random_slopes))
        if primary is not None:
            hypotheses = build_hypotheses(primary, self._by_level, with_joint=self._roles.contrasts is None)
            absorbed = set(self._find_absorbed_main_effects(rows, names)) & set(primary.margins)
            model = reduce_primary(replace(model.drop_covariates(absorbed), hypotheses=tuple(hypotheses)))
        check_estimable(model.primary, model.covariates, len(rows))
        model = add_blocks(model, self._read_block_labels(rows), self._roles.surrogates)
        return model, primary, [term.name for term in terms if not term.df]

    @property
    def rows(self) -> Integers:
        """The rows of all groups, which excludes those dropped by `missing='drop'`."""
        return np.sort(np.concatenate(list(self.groups.values())))

    def require_independent_samples(self, model: Model, sample_columns: Sequence[str]) -> None:
        """Raise if rows of one pseudobulk sample act as replicates, with no block or covariate for them."""
        if not sample_columns or not all(name in self._obs for name in sample_columns):
            return
        labels = [read_labels(self._obs, name).values[model.rows] for name in sample_columns]
        samples = np.unique(labels, axis=1, return_inverse=True)[1].ravel()
        n_samples = samples.max() + 1
        n_rows = len(model.rows)
        if n_samples == n_rows or any(is_nested(samples, levels) for levels in model.blocks.values()):
            return
        if not _spans_labels(model.covariates, samples):
            raise InputError(
                f"The {n_rows} rows come from only {n_samples} samples ({format_names(sample_columns)}), so "
                "they are not independent replicates. Pass groupby= with the cell type column to analyze "
                "each type by itself, or block= with the sample or donor column to model them together."
            )

    def _split_groups(self) -> dict[str, Integers]:
        rows = np.arange(len(self._obs))
        if self._roles.groupby is None:
            return {UNGROUPED: rows}
        column = read_labels(self._obs, self._roles.groupby)
        if self._roles.missing != "drop" or not column.levels:
            self._require_complete(column, rows)
        groups = {level: rows[column.values == code] for code, level in enumerate(column.levels or ())}
        for group in self._roles.covariates_by_group or ():
            if group not in groups:
                raise InputError(
                    f"covariates= has terms for the unknown group {group!r}. {suggest_names(group, groups)}"
                )
        return groups

    def _get_complete_rows(self, group: str) -> Integers:
        roles = self._roles
        covariates = (roles.covariates_by_group or {}).get(group, roles.covariates)
        names = [name for name in (roles.primary, *covariates) if name and name not in roles.filled]
        columns = [column for name in names for column in self._get_term_columns(name)]
        columns += [read_factor(self._obs, name) for name in roles.blocks]
        return self.groups[group][_find_complete_rows(columns, self.groups[group])]

    def _require_complete(self, column: Column, rows: Integers, *, can_impute: bool = False) -> None:
        fill = ", or missing='fill' to impute them from the primary" * can_impute
        remedy = f" Or pass missing='drop' to exclude them{fill}." if self._roles.missing else ""
        require_complete(column, rows, self._obs.index, remedy)

    def get_column(self, name: str, is_bare: bool = True) -> Column:
        if (name, is_bare) not in self._columns:
            # Inside a call such as C(batch) or cr(age, df=4), the formula determines the type of integers.
            if not is_bare and pd.api.types.is_integer_dtype(get_obs_column(self._obs, name)):
                self._columns[name, is_bare] = read_column(self._obs[[name]].astype("Float64"), name)
            else:
                self._columns[name, is_bare] = read_column(self._obs, name, self._largest)
        return self._columns[name, is_bare]

    def _get_term_columns(self, name: str) -> list[Column]:
        if is_formula(name, self._obs) and (variable := parse_indicator_name(name)):
            return [Column(name, 1.0 - np.isfinite(self.get_column(variable).values))]
        variables = get_formula_variables(name) if is_formula(name, self._obs) else {name: True}
        return [self.get_column(variable, is_bare) for variable, is_bare in variables.items()]

    def _read_contrasts(self) -> dict[str, Weights | list[Weights]] | None:
        name = self._roles.primary
        reference = self._roles.reference
        contrasts = self._roles.contrasts
        if name is None:
            return None
        columns = self._get_term_columns(name)
        for column in columns:
            self._require_complete(column, self.rows)
        if is_formula(name, self._obs):
            columns += [read_factor(self._obs, factor) for factor in get_declared_factors(name)]
        levels = [level for column in columns for level in column.levels or ()]
        if levels and not is_formula(name, self._obs):
            return parse_level_contrasts(name, levels, reference, contrasts)
        if contrasts is not None or (reference is not None and not levels):
            raise InputError(f"{name!r} is not a factor, so it has no levels for reference= or contrasts=.")
        if reference is not None:
            validate_level(reference, name, levels)
        return None

    def _get_covariate_names(self, group: str) -> tuple[str, ...]:
        by_group = self._roles.covariates_by_group
        if by_group is not None and group not in by_group:
            raise DesignError(f"covariates= has no terms for the group {group!r}.")
        return self._roles.covariates if by_group is None else by_group[group]

    def _check_size(self, rows: Integers, covariate_names: Sequence[str]) -> None:
        column_counts = {}
        for name in filter(None, [self._roles.primary, *covariate_names, *self._roles.candidates]):
            columns = self._get_term_columns(name)
            if len(columns) != 1 or not is_identifier(columns[0], rows):  # Those never enter a model.
                column_counts[name] = min(prod(column.count_df(rows) for column in columns), len(rows))
        # A primary factor is absorbed, unless there are blocks.
        if self._by_level is not None and not self._roles.blocks:
            column_counts.pop(str(self._roles.primary), None)
        check_design_size(column_counts)

    def _build_term(self, name: str, rows: Integers, covariate_names: Sequence[str]) -> Term:
        for column in self._get_term_columns(name):
            self._require_complete(column, rows, can_impute=name != self._roles.primary)
            check_not_identifier(column, rows)
        if not is_formula(name, self._obs) or parse_indicator_name(name):
            return build_term(self._get_term_columns(name)[0], rows)
        model_terms = [other for other in (self._roles.primary, *covariate_names) if other is not None]
        plain = [other for other in model_terms if not is_formula(other, self._obs)]
        formulas = [other for other in model_terms if other not in plain and not parse_indicator_name(other)]
        if name == self._roles.primary:
            plain = list(dict.fromkeys([*plain, *self._find_absorbed_main_effects(rows, covariate_names)]))
            slopes = {column.name for column in self._get_term_columns(name) if column.levels is None}
            require_main_effects(name, plain, formulas, slopes)
        reference = None if self._roles.reference is None else str(self._roles.reference)
        factors = get_declared_factors(name)

        def read_variable(variable: str, is_bare: bool) -> Column:
            if variable in factors:
                return read_factor(self._obs, variable)
            return self.get_column(variable, is_bare)

        return build_formula_term(
            name, plain, formulas, rows, read_variable, reference, primary=self._roles.primary
        )

    def _find_absorbed_main_effects(self, rows: Integers, covariate_names: Sequence[str]) -> list[str]:
        """Return the primary's main effects that a finer covariate contains, as patients do a disease."""
        primary = self._roles.primary
        if primary is None or not is_formula(primary, self._obs) or not is_interaction(primary):
            return []
        columns = [self.get_column(name) for name in covariate_names if not is_formula(name, self._obs)]
        plain = [build_term(column, rows) for column in columns if _find_complete_rows([column], rows).all()]
        variables = get_formula_variables(primary)
        mains = [build_term(self.get_column(name), rows) for name, is_bare in variables.items() if is_bare]
        return [
            main.name for main in mains if any(main.df < other.df and other.contains(main) for other in plain)
        ]

    def _build_primary(self, rows: Integers, covariate_names: Sequence[str]) -> Term | None:
        if self._roles.primary is None:
            return None
        term = self._build_term(self._roles.primary, rows, covariate_names)
        if term.df == 0 and term.empty_cells:
            raise DesignError(f"No part of {term.name!r} can be estimated: {term.empty_cells}.")
        if term.df == 0:
            value = f"the one level {term.levels[0]!r}" if term.levels else "one value"
            raise DesignError(
                f"{term.name!r} has {value} in all {len(rows)} samples: there is nothing to compare."
            )
        return term

    def _build_imputed_term(
        self, name: str, rows: Integers, names: Sequence[str], primary: Term | None
    ) -> Term:
        is_observed = _find_complete_rows(self._get_term_columns(name), rows)
        if is_observed.all():
            return self._build_term(name, rows, names)
        if not is_imputable(is_observed, primary):
            raise DesignError(
                f"Cannot impute {name!r}: it is missing for all samples of a level of the primary. Remove "
                f"{name!r} from covariates."
            )
        return impute_term(self._build_term(name, rows[is_observed], names), is_observed, primary)

    def _build_covariates(self, group: str, names: Sequence[str], primary: Term | None) -> list[Term]:
        rows = self.groups[group]
        imputed = names if self._roles.missing == "fill" else self._roles.filled
        terms = [
            self._build_imputed_term(name, rows, names, primary)
            if name in imputed
            else self._build_term(name, rows, names)
            for name in names
        ]
        constant = [term.name for term in terms if term.df == 0]
        # A group can lie within one batch, and then needs no adjustment for it.
        if constant and self._roles.groupby is None:
            raise DesignError(f"The covariate {format_names(constant)} is constant. Remove it.")
        return terms

    def _read_block_labels(self, rows: Integers) -> dict[str, Floats]:
        columns = [read_factor(self._obs, name) for name in self._roles.blocks]
        for column in columns:
            self._require_complete(column, rows)
        return {column.name: column.values[rows] for column in columns}

    def _add_candidates(self, model: Model, covariate_names: Sequence[str], primary: Term | None) -> Model:
        """Screen the candidates. `primary` still has any columns that are not estimable."""
        terms: list[Term] = []
        reason = "it identifies repeated samples, and is a block instead"
        unusable = [ExcludedCandidate(name, "factor", reason) for name in self._roles.candidate_blocks]
        for name in self._roles.candidates:
            columns = self._get_term_columns(name)
            is_observed = _find_complete_rows(columns, model.rows)
            if not is_observed.all() and not is_imputable_candidate(is_observed, primary):
                column = next(
                    column for column in columns if not np.isfinite(column.values[model.rows]).all()
                )
                unusable.append(exclude_incomplete(name, column, model.rows, model.primary))
            elif any(is_identifier(column, model.rows[is_observed]) for column in columns):
                reason = "identifier: a different level for every sample"
                unusable.append(ExcludedCandidate(name, "factor", reason))
            elif any(column.name == self._roles.primary for column in columns):
                # It would make the primary's effect conditional on one level of the other variable.
                reason = "uses the primary, and would change what is tested"
                unusable.append(ExcludedCandidate(name, "formula", reason))
            else:
                terms.append(self._build_imputed_term(name, model.rows, covariate_names, primary))
        usable, excluded = screen_candidates(terms, model.primary, model.covariates, len(model.rows))
        for term in list(usable):
            if has_block_replicates(model.add_covariates([term]), self._roles.surrogates):
                continue
            usable = [other for other in usable if other is not term]
            is_associated = model.primary is not None and is_associated_with_primary(term, model.primary)
            reason = "it would leave no block as a replicate"
            excluded.append(ExcludedCandidate(term.name, term.kind, reason, is_associated, is_associated))
        return replace(model, candidates=tuple(usable), excluded=(*unusable, *excluded))


def _find_complete_rows(columns: Sequence[Column], rows: Integers) -> Booleans:
    """Return a mask of the `rows` that have a value in all `columns`."""
    is_observed = np.ones(len(rows), bool)
    for column in columns:
        is_observed &= np.isfinite(column.values[rows])
    return is_observed


def _spans_labels(terms: Sequence[Term], labels: Integers) -> bool:
    """Return True if `terms` fit a separate mean for each value of `labels`."""
    if labels.max() > sum_df(terms):
        return False
    factor = Term("labels", "factor", np.eye(labels.max() + 1)[labels, 1:])
    return spans_term(terms, factor, len(labels))
