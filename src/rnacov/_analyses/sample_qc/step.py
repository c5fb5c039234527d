"""The step that computes quality metrics for each sample and flags suspect ones."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rnacov._analyses.pca import compute_principal_components
from rnacov._analyses.sample_qc import flags, outliers, schema
from rnacov._analyses.sample_qc.diagnostics import NO_SAMPLES_FLAGGED, SAMPLES_FLAGGED, SEX_NOT_CHECKED
from rnacov._analyses.sample_qc.groups import build_unpaired_design, get_group_codes, infer_groups
from rnacov._analyses.sample_qc.sex import (
    SEX_NAMES,
    decode_sexes,
    infer_sex_from_counts,
    infer_sex_from_log_expression,
)
from rnacov._core.arrays import Booleans, Floats, Integers
from rnacov._core.diagnostics import Diagnostic
from rnacov._core.formatting import format_names
from rnacov._core.group import Group
from rnacov._core.result import Result, to_string_array
from rnacov._core.schema import Columns
from rnacov._data_types.gene_filter import sum_sample_counts
from rnacov._design.model import Model
from rnacov._engines.projection import compute_column_basis, sum_column_squares

# Distances use the most highly expressed genes. Labels and components use the most variable.
N_GENES = 2000
N_COMPONENT_GENES = 500
MAX_CORRELATION_COLUMNS = 100


@dataclass(frozen=True)
class SampleAnnotations:
    """Values for all rows of the AnnData, and indices into all of its genes."""

    sex_column: str | None = None
    annotated_sexes: Floats | None = None
    xist: Integers = field(default_factory=lambda: np.empty(0, int))
    y_genes: Integers = field(default_factory=lambda: np.empty(0, int))
    is_coded: bool = False
    """Whether `annotated_sexes` may be reversed, since the column has codes such as 1 and 2."""
    unchecked_reason: str = ""


class _GeneSubsets(NamedTuple):
    """Log values of the highly `expressed` genes, their Poisson variances, and centered `variable` genes."""

    expressed: Floats
    count_variances: Floats | None
    variable: Floats


def run_sample_qc(group: Group, annotations: SampleAnnotations, model: Model | None = None) -> Result:
    """Check the samples of `group` under the final `model`, by default the group's own.

    Technical replicates are checked as one library, since they would otherwise confirm each other's label.
    """
    table = _summarize_counts(group)
    low_depth = flags.flag_low_depth(table["total_counts"], group.data_type.count_noun)
    table["shallow"] = _to_column(low_depth, group)
    genes = _select_genes(group, table["shallow"] == "")
    table |= _check_expression(group, genes, model or group.model, table["shallow"] == "")
    sex_columns, unchecked_reason = _check_sexes(group, annotations, table["total_counts"])
    table |= sex_columns
    if group.unsummed is not None:
        group, libraries = group.unsummed
        table = {name: values[libraries] for name, values in table.items()} | _summarize_counts(group)
        genes = _select_genes(group, table["shallow"] == "")
    table["duplicate"] = _to_column(flags.flag_duplicates(group), group)
    # Until here, the column of each check holds its reasons.
    reasons = zip(*(table[name] for name in schema.FLAGS.names), strict=True)
    table["flag"] = to_string_array("; ".join(filter(None, row)) for row in reasons)
    table |= {name: table[name] != "" for name in schema.FLAGS.names}
    result = _build_result(group, table, genes, annotations.sex_column)
    if unchecked_reason and group.data_type.is_expression:
        result.diagnostics.append(SEX_NOT_CHECKED(reason=unchecked_reason))
    return result


def _summarize_counts(group: Group) -> Columns:
    totals = n_genes = np.full(len(group.raw_matrix), np.nan)
    if group.data_type.has_counts:
        totals = sum_sample_counts(group.raw_matrix)[group.raw_rows]
        n_genes = np.array([np.count_nonzero(row > 0) for row in group.raw_matrix], float)[group.raw_rows]
    return {"total_counts": totals, "n_genes": n_genes}


def _to_column(reasons: flags.Reasons, group: Group) -> np.ndarray:
    by_sample = dict(reasons)
    return to_string_array(by_sample.get(sample, "") for sample in range(len(group.sample_names)))


def _select_genes(group: Group, is_deep: Booleans) -> _GeneSubsets:
    """Select the most highly expressed genes, and those that vary most among the samples in `is_deep`."""
    expression = group.expression
    centered = expression.centred
    shallow = centered[~is_deep]
    squares = sum_column_squares(centered) - sum_column_squares(shallow)
    squares -= shallow.sum(axis=0) ** 2 / is_deep.sum()
    variable = centered.take(np.argsort(-squares, kind="stable")[:N_GENES], axis=1)
    expressed = centered[:, -N_GENES:] + expression.means[-N_GENES:]
    if expression.log_depths is None:
        return _GeneSubsets(expressed, None, variable)
    expected = np.outer(2**expression.log_depths, 2 ** expression.means[-N_GENES:])
    count_variances = 1 / (np.log(2) ** 2 * (expected + 1))
    return _GeneSubsets(expressed.astype(np.float32), count_variances.astype(np.float32), variable)


def _check_expression(group: Group, genes: _GeneSubsets, model: Model, is_deep: Booleans) -> Columns:
    """Check labels, distances and leverages. Surrogate variables are ignored, as they may fit an outlier."""
    model = model.drop_covariates([term.name for term in model.covariates if term.kind == "surrogate"])
    labels = get_group_codes(model)
    inferred = infer_groups(genes.variable.astype(np.float32), model, is_deep)
    centered = genes.expressed - genes.expressed.mean(axis=0)
    design = build_unpaired_design(model, inferred)
    distances = outliers.compute_distances(centered, design, inferred, is_deep, genes.count_variances)
    return {
        "mislabelled": _to_column(flags.flag_mislabeled(group, labels, inferred), group),
        "outlier": _to_column(flags.flag_outliers(distances, is_deep), group),
        "high_leverage": _to_column(flags.flag_high_leverage(model), group),
        "distance": distances,
        "correlation": outliers.correlate_with_group(genes.expressed, labels).astype(float),
        "leverage": np.sum(compute_column_basis(model.design) ** 2, axis=1),
    }


def _check_sexes(group: Group, annotations: SampleAnnotations, depths: Floats) -> tuple[Columns, str]:
    """Return the columns of the sex check, and the reason if it could check no sample."""
    inferred = annotated = np.full(len(depths), np.nan)
    reason = annotations.unchecked_reason
    if annotations.annotated_sexes is not None:
        annotated = annotations.annotated_sexes[group.model.rows]
        inferred = _infer_sexes(group, annotations, annotated, depths)
        if annotations.is_coded:
            if np.isnan(inferred).all():  # Log input is classified on the scale of the annotation.
                inferred = _infer_sexes(group, annotations, 1 - annotated, depths)
            annotated = decode_sexes(annotated, inferred)
        if np.isnan(inferred).all():
            reason = "XIST and the Y genes classify no sample"
        elif np.isnan(inferred + annotated).all():
            reason = f"the values of obs[{annotations.sex_column!r}] cannot be matched to the expressed sexes"
    mismatches = flags.flag_sex_mismatch(inferred, annotated, annotations.sex_column)
    return {
        "sex_mismatch": _to_column(mismatches, group),
        "expressed_sex": to_string_array(SEX_NAMES.get(sex, "") for sex in inferred),
    }, reason


def _infer_sexes(group: Group, annotations: SampleAnnotations, annotated: Floats, depths: Floats) -> Floats:
    xist = group.get_matrix(annotations.xist).sum(axis=1, dtype=float)
    y_genes = group.get_matrix(annotations.y_genes).sum(axis=1, dtype=float)
    if group.data_type.has_counts:
        return infer_sex_from_counts(xist, y_genes, depths)
    log_ratios = y_genes / len(annotations.y_genes) - xist / max(len(annotations.xist), 1)
    return infer_sex_from_log_expression(log_ratios, annotated)


def _select_correlation_samples(is_flagged: Booleans) -> Booleans:
    """Select all samples or, if they are too many, flagged ones first and evenly spaced others."""
    is_selected = np.full(len(is_flagged), len(is_flagged) <= MAX_CORRELATION_COLUMNS)
    if not is_selected.any():
        is_selected[np.flatnonzero(is_flagged)[: MAX_CORRELATION_COLUMNS // 2]] = True
        others = np.flatnonzero(~is_selected)
        indices = np.linspace(0, len(others) - 1, MAX_CORRELATION_COLUMNS - is_selected.sum())
        is_selected[others[indices.round().astype(int)]] = True
    return is_selected


def _build_result(group: Group, table: Columns, genes: _GeneSubsets, sex_column: str | None) -> Result:
    components = compute_principal_components(genes.variable[:, :N_COMPONENT_GENES], 2)
    padding = (0, 2 - components.scores.shape[1])  # A component that does not exist is zero.
    table["pc1"], table["pc2"] = np.pad(components.scores, ((0, 0), padding)).T
    proportions = np.pad(components.variance_proportions, padding)
    is_flagged = table["flag"] != ""
    n_flagged = int(is_flagged.sum())
    is_correlated = _select_correlation_samples(is_flagged)
    normalized = outliers.normalize_rows(genes.expressed)
    keys = {"row": group.model.rows, "level": get_group_codes(group.model), "is_correlated": is_correlated}
    # The first column links each sample to its row of the table, even after the AnnData is reordered.
    correlations = np.column_stack([group.model.rows, normalized @ normalized[is_correlated].T])
    return Result(
        "sample_qc",
        params={"sex": sex_column},
        summary_statistics={"pc1_share": proportions[0], "pc2_share": proportions[1], "n_flagged": n_flagged},
        tables={"samples": keys | {name: table[name] for name in schema.SAMPLES.names}},
        obsm={"sample_qc": correlations.astype(float)},
        diagnostics=[_diagnose_flags(group, table, n_flagged)],
    )


def _diagnose_flags(group: Group, table: Columns, count: int) -> Diagnostic:
    names = {name: sorted(map(str, group.sample_names[table[name]])) for name in schema.FLAGS.names}
    listed = "; ".join(f"{format_names(samples, 12)} ({name})" for name, samples in names.items() if samples)
    return SAMPLES_FLAGGED(count=count, flags=listed) if count else NO_SAMPLES_FLAGGED()
