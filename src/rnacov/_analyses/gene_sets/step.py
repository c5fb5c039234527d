"""The step that tests gene sets in a fitted model."""

from collections.abc import Iterator, Mapping, Sequence
from copy import replace
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from scipy import sparse
from scipy.stats import false_discovery_control

from rnacov._analyses.differential.step import FDR, count_significant_genes
from rnacov._analyses.gene_sets import diagnostics, residuals, schema
from rnacov._analyses.gene_sets.statistics import (
    METHODS,
    GeneStatistics,
    SetWeights,
    compute_mean_correlations,
)
from rnacov._core.arrays import Booleans, Floats, Integers
from rnacov._core.diagnostics import Diagnostic
from rnacov._core.errors import DesignError, InputError
from rnacov._core.result import Result, to_string_array
from rnacov._core.schema import Columns
from rnacov._core.validation import AtLeast, Interval, validate_fields
from rnacov._design.model import Model
from rnacov._engines.projection import RANK_TOLERANCE
from rnacov._engines.voom.weights import LinearFit

type SetTestName = Literal["additive", "camera", "fry"]

N_LEADING_GENES = 10


@dataclass(frozen=True)
class GeneSetOptions:
    method: SetTestName
    min_genes: Annotated[int, AtLeast(1)]
    gene_correlation: Annotated[float, Interval(0, 1, includes_lower=True)] | None

    def __post_init__(self) -> None:
        validate_fields(self)
        if self.gene_correlation is not None and self.method != "camera":
            raise InputError(
                "gene_correlation= requires method='camera'. The others estimate it for each set."
            )


@dataclass(frozen=True)
class GeneSetTester:
    """`weights` are sets x all genes, which have `labels`, and `blocks` has the codes of all samples."""

    names: np.ndarray
    weights: sparse.csc_array
    labels: np.ndarray
    blocks: Sequence[Integers]
    options: GeneSetOptions

    def test_sets(
        self, genes: Integers, model: Model, fit: LinearFit, tables: Mapping[str, Columns]
    ) -> Result:
        """Test each contrast in `tables`, which has the tests of `genes`."""
        names = self._filter_sets(genes)[0]
        notes = [diagnostics.SETS_TESTED(count=len(names), total=len(self.names), method=self.options.method)]
        parts = []
        errors = []
        for hypothesis in model.hypotheses:
            if (label := hypothesis.label) not in tables or hypothesis.rows is None:
                continue
            if hypothesis.is_joint:
                notes.append(diagnostics.F_TEST_SKIPPED(contrast=label))
                continue
            is_tested = ~np.isnan(tables[label]["log_fc"])  # Log input may have missing values.
            try:
                tested_names, sets = self._filter_sets(genes[is_tested])
                statistics = self._compute_statistics(model, fit, hypothesis.rows, tables[label], is_tested)
            except DesignError as error:
                notes.append(diagnostics.CONTRAST_SKIPPED(contrast=label, reason=str(error)))
                errors.append(f"No set was tested for {label}. {error}")
                continue
            log_fc = tables[label]["log_fc"][is_tested]
            parts.append(self._test_contrast(tested_names, sets, statistics, label, log_fc, genes[is_tested]))
            notes += _describe_discoveries(label, parts[-1])
        if not parts:
            raise DesignError(" ".join(errors) or "It has only an F test, which has no direction.")
        table = {name: np.concatenate([part[name] for part in parts]) for name in schema.SETS.names}
        return Result(
            "gene_sets", summary_statistics={"n_sets": len(names)}, tables={"sets": table}, diagnostics=notes
        )

    def _filter_sets(self, genes: Integers) -> tuple[np.ndarray, SetWeights]:
        """Keep the sets with `min_genes` members in `genes` and, if the test is competitive, a complement."""
        weights = self.weights[:, genes].tocsr()
        sizes = np.diff(weights.indptr)
        kept = np.flatnonzero(sizes >= self.options.min_genes)
        if not len(kept):
            raise DesignError(
                f"No set has {self.options.min_genes} members among the {len(genes):,} tested genes; the "
                f"maximum is {sizes.max()}. Lower min_genes, or use larger sets."
            )
        sets = SetWeights(weights[kept])
        if not METHODS[self.options.method].is_competitive:
            return self.names[kept], sets
        is_proper = sets.centered_sums_of_squares > RANK_TOLERANCE * sets.sums_of_squares
        if not is_proper.any() or len(genes) < 3:
            raise DesignError("The sets leave too few tested genes to compare them with. Pass method='fry'.")
        return self.names[kept[is_proper]], sets if is_proper.all() else SetWeights(sets.weights[is_proper])

    def _compute_statistics(
        self, model: Model, fit: LinearFit, rows: Floats, table: Columns, is_tested: Booleans
    ) -> GeneStatistics:
        """Return the statistics of the contrast `rows`, for the genes of `table` in `is_tested`."""
        # Surrogate variables were fitted to the correlation between genes, which the residuals must retain.
        reduced = model.drop_covariates([term.name for term in model.covariates if term.kind == "surrogate"])
        reduced_fit = replace(fit, design=reduced.design)
        blocks = [np.unique(codes[model.rows], return_inverse=True)[1] for codes in self.blocks]
        if repeated := [codes for codes in blocks if codes.max() + 1 < len(codes)]:
            contrast = reduced.pad_contrasts(rows)[0]
            slopes = [effect for name, effect in model.random_effects.items() if name not in model.blocks]
            values = residuals.compute_stratified_residuals(reduced_fit, contrast, [*repeated, *slopes])
        elif METHODS[self.options.method].uses_qr_residuals:
            values = residuals.compute_qr_residuals(reduced_fit, np.argsort(model.rows))
        else:
            values = residuals.compute_sample_residuals(reduced_fit)
        unscaled_sd = np.sqrt(fit.estimate_contrasts(model.pad_contrasts(rows)).variances[0])
        # With min_log_fc, the column `stat` is measured from the threshold, so t is recomputed.
        t = table["log_fc"] / table["se"]
        effects = table["log_fc"] / unscaled_sd
        values = replace(values, values=values.values[:, is_tested])
        return GeneStatistics(t[is_tested], table["df"][is_tested], effects[is_tested], values)

    def _test_contrast(
        self,
        names: np.ndarray,
        sets: SetWeights,
        statistics: GeneStatistics,
        label: str,
        log_fc: Floats,
        genes: Integers,
    ) -> Columns:
        """Return the table of one contrast, sorted by p-value."""
        correlation = () if self.options.gene_correlation is None else (self.options.gene_correlation,)
        tests = METHODS[self.options.method].test(sets, statistics, *correlation)
        columns = {
            "gene_set": names,
            "contrast": to_string_array([label]).repeat(len(names)),
            "n_genes": sets.sizes.astype(int),
            "direction": to_string_array(["down", "up"])[(tests.stat > 0).astype(int)],
            "log_fc": sets.weights @ log_fc / sets.l1_norms,
            "gene_correlation": compute_mean_correlations(sets, tests.inflation),
            "stat": tests.stat,
            "p_value": tests.p_values,
            "adj_p_value": false_discovery_control(tests.p_values),
            "leading_genes": _list_leading_genes(sets.weights, statistics.t, tests.stat, self.labels[genes]),
        }
        order = np.lexsort((-np.abs(tests.stat), tests.p_values))
        return {name: values[order] for name, values in columns.items()}


def _list_leading_genes(
    weights: sparse.csr_array, t: Floats, shifts: Floats, labels: np.ndarray
) -> np.ndarray:
    """Join, for each row of `weights`, the `labels` of the genes that contribute most to its shift."""
    rows = np.repeat(np.arange(len(shifts)), np.diff(weights.indptr))
    contributions = weights.data * t[weights.indices] * np.sign(shifts)[rows]
    order = np.lexsort((-contributions, rows))
    is_leading = (np.arange(len(rows)) - weights.indptr[rows] < N_LEADING_GENES) & (contributions[order] > 0)
    ends = np.cumsum(np.bincount(rows[is_leading], minlength=len(shifts)))
    leading = labels[weights.indices[order[is_leading]]]
    return to_string_array(", ".join(names) for names in np.split(leading, ends[:-1]))


def _describe_discoveries(contrast: str, table: Columns) -> Iterator[Diagnostic]:
    count = count_significant_genes(table)
    yield diagnostics.SET_DISCOVERIES(contrast=contrast, count=count, fdr=FDR)
    if count:
        yield diagnostics.LEADING_SET(contrast=contrast, name=str(table["gene_set"][0]))
