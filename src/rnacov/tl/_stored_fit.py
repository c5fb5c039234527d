"""Load a stored analysis for the functions that refit its model."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rnacov._analyses.differential.step import run_differential_tests
from rnacov._analyses.surrogates.recognition import mark_surrogate_terms
from rnacov._core.errors import DesignError, InputError, StaleResultError
from rnacov._core.group import Group
from rnacov._core.loading import read_expression
from rnacov._core.matrix import format_matrix_name
from rnacov._core.options import Options
from rnacov._core.schema import Columns
from rnacov._core.storage.manifest import validate_tables_in_memory
from rnacov._core.storage.records import is_grouped, read_group_labels
from rnacov._core.storage.staleness import validate_reproduced
from rnacov._core.storage.stored_analysis import StoredAnalysis
from rnacov._core.storage.surrogates import find_stored_surrogates
from rnacov._design.model import Model
from rnacov._design.roles import Roles
from rnacov._design.terms import StoredSurrogate
from rnacov._engines.voom.weights import LinearFit


@dataclass(frozen=True)
class StoredFit:
    """The inputs and test tables of a stored analysis. It holds no AnnData, so a step may use it."""

    roles: Roles
    options: Options
    surrogates: Mapping[str, StoredSurrogate]
    """By the column of `obs` that holds each."""
    tables_by_group: Mapping[str, Mapping[str, pd.DataFrame]]

    def refit_model(self, group: Group) -> tuple[Model, LinearFit, dict[str, Columns]]:
        """Return the model of `group`, its fit and its tests by contrast.

        Raise `DesignError` if the group was skipped, and `StaleResultError` if the tests have changed.
        """
        if not (stored := self.tables_by_group.get(group.label)):
            raise DesignError("The stored analysis has no tests of this group.")
        model = mark_surrogate_terms(group, self.surrogates)
        fit = group.fit_weights(model)
        tables = run_differential_tests(group, model, fit).tests
        validate_reproduced("a label in obs", list(tables), list(stored))
        # Version 0.3.0 stored no weights, and estimated the standard errors and the shift differently.
        records = [self.surrogates.get(term.name) for term in model.covariates if term.is_aligned]
        is_unweighted = any(record and not record.weights for record in records)
        for contrast, table in tables.items():
            names = stored[contrast].columns.intersection(list(table))
            expected = {name: stored[contrast][name].to_numpy()[group.genes] for name in names}
            _validate_table(table, expected, is_unweighted=is_unweighted)
            if is_unweighted:
                tables[contrast] = expected
        return model, fit, tables


def _validate_table(table: Columns, stored: Columns, *, is_unweighted: bool) -> None:
    shift = np.median(table["log_fc"] - stored["log_fc"]) if is_unweighted else 0
    table = table | {"log_fc": table["log_fc"] - shift}
    for column in ("log_fc", "ave_expr") if is_unweighted else ("log_fc", "se", "stat", "p_value"):
        validate_reproduced(
            "the set of genes, a value, obs or the version of rnacov",
            np.nan_to_num(table[column]),
            np.nan_to_num(stored[column]),
        )


def load_stored_fit(analysis: StoredAnalysis, n_jobs: int | None, key_added: str | None = None) -> StoredFit:
    """Return the fit of `analysis`. Raise `StaleResultError` if its matrix, terms or groups have changed.

    The options write under `key_added`, by default under the key of `analysis`.
    """
    adata = analysis.adata
    validate_tables_in_memory(adata)
    key = analysis.key if key_added is None else key_added
    options = Options.from_params(analysis.params, n_jobs=n_jobs, key_added=key)
    try:
        read_expression(adata, options.layer, options.data_type)
    except InputError as error:
        raise StaleResultError(
            f"The result is stale: {format_matrix_name(options.layer)} no longer holds the values that were "
            "tested. Restore them, or keep the counts in a layer and pass layer= to the analysis."
        ) from error
    if is_grouped(analysis.record):
        read_group_labels(adata, analysis.record)
    tables = {label: analysis.read_test_tables(label) for label in analysis.record["groups"]["group"]}
    return StoredFit(analysis.roles, options, find_stored_surrogates(adata), tables)
