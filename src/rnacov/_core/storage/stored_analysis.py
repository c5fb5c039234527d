"""Read a stored differential expression analysis, and rebuild its model."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov._core.arrays import Floats, Integers, to_dense
from rnacov._core.digest import compute_digest
from rnacov._core.loading import find_sample_rows, get_stored_matrix
from rnacov._core.options import prefix_key
from rnacov._core.storage.checksums import TableChecksum
from rnacov._core.storage.manifest import Slot, get_slot_value, read_manifest
from rnacov._core.storage.records import has_record, is_grouped, read_record, read_slot, read_test_table
from rnacov._core.storage.staleness import get_slots_written_after, validate_current, validate_reproduced
from rnacov._data_types.declaration import get_stored_data_type
from rnacov._data_types.log_normalization import LOG_NORMALIZATIONS, normalize_log_values
from rnacov._design.contrasts import Contrasts
from rnacov._design.formula import get_formula_variables, is_formula
from rnacov._design.model import Model
from rnacov._design.planning import UNGROUPED, ModelBuilder
from rnacov._design.roles import Roles


class StoredAnalysis:
    """The tests under one key, and the records of the steps before them."""

    def __init__(self, adata: AnnData, key: str | None) -> None:
        self.adata = adata
        self.key = key
        self.record = read_record(adata, "de", key)
        self.params = self.record["params"]

    @property
    def roles(self) -> Roles:
        """The roles, with each group's final terms, surrogates included, as its covariates."""
        by_group = {str(label): self.get_covariates(label) for label in self.record["groups"]["group"]}
        columns = {name for names in by_group.values() for name in names if not name.startswith("~")}
        validate_current(
            self.adata, prefix_key("de", self.key), needs=[Slot("obs", name) for name in sorted(columns)]
        )
        roles = Roles.from_arguments(
            self.params["primary"],
            by_group if is_grouped(self.record) else by_group[UNGROUPED],
            groupby=self.params.get("groupby"),
            block=self.params.get("block"),
            reference=self.params.get("reference"),
            contrasts=parse_stored_contrasts(self.params.get("contrasts")),
            missing=self.params.get("missing"),
            random_slopes=self.params.get("random_slopes", False),  # Version 0.3.0 had none.
        )
        surrogates = frozenset(name for label in by_group for name in self.get_surrogates(label))
        return replace(roles, filled=tuple(self.params.get("candidates", ())), surrogates=surrogates)

    @property
    def checksum(self) -> str:
        """A digest that changes when a rerun gives another result."""
        tests = self.record["tests"]
        columns = tests["contrast"], tests["n_discoveries"], self.record["groups"]["prior_variance"]
        manifest = read_manifest(self.adata)
        entries = [manifest.get(Slot("varm", key)) for key in tests["key"]]
        # Format 1 has no checksums of its tables.
        tables = [entry.checksum for entry in entries if entry and isinstance(entry.checksum, TableChecksum)]
        values = (*columns, self.record["terms"]["term"], *(table.column_sums for table in tables))
        return compute_digest([value.tolist() for value in values])

    def read_test_tables(self, group: str | None) -> dict[str, pd.DataFrame]:
        """Return the tests of `group`, by contrast."""
        tests = self.record["tests"]
        tests = tests[(tests["status"] == "ok") & (tests["group"] == (group or UNGROUPED))]
        return {test.contrast: read_test_table(self.adata, test.key) for test in tests.itertuples()}

    def get_covariates(self, group: str | None) -> list[str]:
        return _select_terms(self.record, group, "role", "covariate")

    def get_surrogates(self, group: str | None) -> list[str]:
        return _select_terms(self.record, group, "kind", "surrogate")

    def get_main_effects(self, group: str | None) -> list[str]:
        """Return the covariates that are main effects of an interaction in the primary."""
        in_primary = self._get_variables(self.params["primary"])
        return [name for name in self.get_covariates(group) if self._get_variables(name) < in_primary]

    def build_model(self, group: str | None) -> Model:
        rows = find_sample_rows(self.adata, self.params.get("layer"), get_stored_data_type(self.params))
        model = ModelBuilder(self.adata.obs.iloc[rows], self.roles).build_model(group or UNGROUPED)
        return replace(model, rows=rows[model.rows])

    def count_summed_samples(self, group: str | None) -> int:
        """Return the number of rows that summing the technical replicates of `group` removed."""
        row = self.record["groups"].set_index("group").loc[group or UNGROUPED]
        return int(row["n_samples"] - row.get("n_libraries", row["n_samples"]))

    def has_same_comparison(self, record: Mapping[str, Any]) -> bool:
        """Return True if `record` has the `primary` and the `groupby` of the tests."""
        return all(record["params"].get(role) == self.params.get(role) for role in ("primary", "groupby"))

    def read_log_expression(self, group: str | None, model: Model, genes: Integers) -> Floats:
        """Return the tested log expression of `genes` in the samples of `model`."""
        if not get_stored_data_type(self.params).has_counts:
            matrix = get_stored_matrix(self.adata, self.params.get("layer"))
        else:
            matrix = read_slot(self.adata, "layers", prefix_key("log_cpm", self.key))
        if (method := self.params["normalization"]) in LOG_NORMALIZATIONS:
            values = normalize_log_values(to_dense(matrix)[model.rows], method)[:, genes]
        else:
            values = to_dense(matrix[:, genes])[model.rows].astype(float)
        means = next(iter(self.read_test_tables(group).values()))["ave_expr"].to_numpy()[genes]
        is_tested = ~np.isnan(means)
        if not self.count_summed_samples(group):  # Otherwise the means are of the summed replicates.
            validate_reproduced("the expression", np.nanmean(values[:, is_tested], axis=0), means[is_tested])
        return values

    def read_step_record(self, name: str, group: str | None) -> Mapping[str, Any] | None:
        """Return the record of the earlier step `name`, or None if the tests did not use its result."""
        slot = Slot("uns", prefix_key(name, self.key))
        later_slots = get_slots_written_after(self.adata, prefix_key("de", self.key))
        if not has_record(self.adata, name, self.key) or slot in later_slots:
            return None
        record = get_slot_value(self.adata, slot)
        if "strategy" in self.params or name == "voom":  # One call wrote these and the tests.
            return record
        if record["n_obs"] != self.adata.n_obs or not self.has_same_comparison(record):
            return None
        used = set(self.get_covariates(group))
        proposed = set(_select_terms(record, group, "role", "covariate"))
        rejected = set(record["params"]["candidates"]) - proposed
        is_fitted = (record["terms"]["group"] == (group or UNGROUPED)).any()
        return record if is_fitted and proposed <= used and not rejected & used else None

    def _get_variables(self, term: str) -> set[str]:
        return set(get_formula_variables(term)) if is_formula(term, self.adata.obs) else {term}


def read_current_record(adata: AnnData, name: str, key: str | None) -> Mapping[str, Any]:
    """Call `read_record`, and also raise if the record derives from tests that were since replaced."""
    record = read_record(adata, name, key)
    if "analysis" in record:
        analysis = StoredAnalysis(adata, record["params"].get("key") if name == "gene_sets" else key)
        validate_reproduced("the analysis", analysis.checksum, record["analysis"], redo=f"tl.{name}")
    return record


def _select_terms(record: Mapping[str, Any], group: str | None, column: str, value: str) -> list[str]:
    terms = record["terms"]
    return list(terms["term"][(terms[column] == value) & (terms["group"] == (group or UNGROUPED))])


def parse_stored_contrasts(stored: str | np.ndarray | None) -> Contrasts | None:
    if not isinstance(stored, str):  # A single pair of levels is stored as an array.
        return None if stored is None else list(stored)
    contrasts = json.loads(stored)
    for contrast in contrasts.values() if isinstance(contrasts, dict) else ():
        for weights in contrast if isinstance(contrast, list) else [contrast]:
            if isinstance(weights, dict):  # NumPy scalars are stored as strings.
                weights.update({level: float(weight) for level, weight in weights.items()})
    return contrasts
