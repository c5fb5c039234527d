"""The step that fits the final model and tests the primary."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from rnacov._analyses.differential import diagnostics, schema
from rnacov._analyses.differential.absent_genes import AbsentGeneMask
from rnacov._analyses.differential.missing_values import add_observed_counts
from rnacov._analyses.differential.observed_values import run_engine
from rnacov._analyses.differential.proportions import compute_proportions
from rnacov._analyses.differential.weights import list_voom_slots
from rnacov._analyses.surrogates.variance_correction import SurrogateVarianceCorrection
from rnacov._core.arrays import Floats
from rnacov._core.errors import DesignError, InputError
from rnacov._core.formatting import format_names
from rnacov._core.group import Group
from rnacov._core.options import TEST_OPTIONS, Options
from rnacov._core.parallel import map_parts
from rnacov._core.result import Result
from rnacov._core.schema import Columns
from rnacov._design.aliasing import MAX_COLUMNS
from rnacov._design.blocks import convert_saturated_blocks
from rnacov._design.contrasts import Hypothesis
from rnacov._design.inflation import compute_variance_inflation
from rnacov._design.model import Model
from rnacov._engines.depth_bias import remove_depth_bias
from rnacov._engines.moderated_tests import ContrastEstimates
from rnacov._engines.multiple_testing import adjust_p_values, compute_q_values
from rnacov._engines.protocol import EngineInput, EngineResult
from rnacov._engines.registry import is_count_engine, select_engine, validate_engine
from rnacov._engines.voom.weights import LinearFit

# The level at which the log and the record count discoveries.
FDR = 0.05


def list_test_slots(options: Options) -> list[tuple[str, str]]:
    voom = list_voom_slots(options) if options.data_type.has_counts else []
    sample_weights = [("obs", "sample_weight")] if options.sample_weights else []
    return [("uns", "de"), ("varm", "de"), *voom, *sample_weights]


def validate_tests(model: Model, options: Options) -> None:
    """Raise an error unless `model` has a hypothesis that can be tested with `options`."""
    validate_engine(options.engine)
    if model.primary is None:
        raise InputError("primary must name the column of obs to test.")
    joint = [hypothesis for hypothesis in model.hypotheses if hypothesis.is_joint]
    if options.min_log_fc and len(joint) == len(model.hypotheses):
        raise InputError(f"{model.primary.name!r} has an F test only, to which min_log_fc does not apply.")
    if options.min_log_fc and (labels := [test.label for test in joint if not test.is_overall]):
        raise InputError(
            f"The contrast {format_names(labels)} is an F test, to which min_log_fc does not apply."
        )
    for test in joint:
        if not test.is_overall and test.rows is not None and test.rows.any(axis=0).sum() > MAX_COLUMNS:
            raise InputError(f"The F test {test.label!r} has over {MAX_COLUMNS:,} levels. Name fewer.")
    if not _build_contrasts(model, options):
        raise DesignError(f"{model.hypotheses[0].label} cannot be tested. {model.hypotheses[0].reason}")


def compute_test_tables(group: Group, model: Model) -> dict[str, Columns]:
    """Return the table of each contrast, for a `model` that is not stored."""
    return run_differential_tests(group, model, group.fit_weights(model)).tests


def run_differential_tests(group: Group, model: Model, fit: LinearFit) -> Result:
    """Test the hypotheses of `model` with the engine that the options select. `fit` has its weights."""
    inputs = build_engine_input(group, model, fit)
    engine = select_engine(inputs, group.options.engine)
    output = run_engine(engine, inputs)
    result = _create_result(model, inputs.fit, group.options, engine.name, output)
    result.diagnostics += diagnostics.diagnose_depth(group)
    if is_count_engine(engine.name):
        result.log_cells["engine"] = engine.option
    mask = AbsentGeneMask(group, inputs.model)
    hypotheses = list(inputs.contrasts)

    def build_table(index: int) -> Columns:
        statistics = mask.apply(output.tables[index], hypotheses[index])
        if not group.options.data_type.is_expression:
            statistics = statistics | compute_proportions(group, inputs.model, hypotheses[index])
        return _build_table(statistics, inputs, output)

    tables = map_parts(build_table, len(hypotheses))
    result.tests = {hypothesis.label: table for hypothesis, table in zip(hypotheses, tables, strict=True)}
    add_observed_counts(result, group, inputs.model)
    result.tables["tests"] = schema.TESTS.build_columns(_list_tests(inputs.model, result.tests))
    return result


def build_engine_input(group: Group, model: Model, fit: LinearFit) -> EngineInput:
    # A count model takes the sample covariance and the surrogates' correction from the log scale.
    needs_log_scale = model.blocks or model.is_aligned.any() or group.options.sample_weights
    corrected = remove_depth_bias(group) if needs_log_scale else group
    fit = fit if corrected is group else corrected.fit_weights(model)
    # Planning only validates this conversion, and selection may since have saturated another block.
    model = convert_saturated_blocks(model)
    fit = replace(fit, design=model.design)
    create_correction = None
    if model.primary is not None and model.is_aligned.any():
        estimate_unadjusted = partial(_estimate_without_surrogates, corrected, model)
        create_correction = partial(
            SurrogateVarianceCorrection, fit, model, estimate_unadjusted, robust=group.options.robust
        )
    return EngineInput(group, model, fit, _build_contrasts(model, group.options), create_correction)


def _estimate_without_surrogates(group: Group, model: Model, rows: list[Floats]) -> list[ContrastEstimates]:
    """Return voom's estimates of the `rows` of each hypothesis, in `model` without aligned surrogates."""
    measured = model.drop_aligned_surrogates()
    contrasts = dict(zip(_build_contrasts(model, group.options), rows, strict=True))
    inputs = EngineInput(group, measured, group.fit_weights(measured), contrasts)
    estimates = select_engine(inputs, "voom").test_hypotheses(inputs).estimates
    assert estimates is not None
    return estimates


def report_discoveries(result: Result) -> Result:
    """Add each contrast's diagnostics and log cell to `result`, and return it."""
    for label, table in result.tests.items():
        count = count_significant_genes(table)
        diagnostic = diagnostics.DISCOVERIES(contrast=label, count=count, fdr=FDR)
        result.log_cells[label] = f"{count:,}"
        if "adj_p_value_plain" in table:
            plain = count_significant_genes(table, "adj_p_value_plain")
            strict = count_significant_genes(table, "adj_p_value_strict")
            diagnostic = diagnostics.VARIANT_DISCOVERIES(
                contrast=label, count=count, fdr=FDR, plain=plain, strict=strict
            )
            result.log_cells[label] += f" (plain {plain:,}, strict {strict:,})"
        result.diagnostics.append(diagnostic)
        if not result.params["min_log_fc"]:  # Against a threshold, null p-values are not uniform.
            result.diagnostics += diagnostics.diagnose_p_values(table["p_value"], label)
    return result


def count_significant_genes(table: Columns, column: str = "adj_p_value") -> int:
    return int(np.sum(table[column] <= FDR))


def _build_contrasts(model: Model, options: Options) -> dict[Hypothesis, Floats]:
    """Return the contrasts over all design columns, for each hypothesis that can be tested."""
    # An F test cannot apply `min_log_fc`, so it is omitted rather than reported beside thresholded tests.
    return {
        hypothesis: model.pad_contrasts(hypothesis.rows)
        for hypothesis in model.hypotheses
        if hypothesis.rows is not None and not (hypothesis.is_joint and options.min_log_fc)
    }


def _build_table(statistics: Columns, inputs: EngineInput, output: EngineResult) -> Columns:
    """Return the stored columns of one test, from the engine's `statistics`."""
    adjusted = adjust_p_values(statistics["p_value"])
    columns = statistics | {
        "adj_p_value": adjusted,
        "q_value": compute_q_values(statistics["p_value"], adjusted=adjusted),
        "ave_expr": inputs.fit.expression.means,
        "residual_df": output.residual_df,
    }
    return {name: columns[name] for name in sorted(columns, key=schema.STORED_NAMES.index)}


def _list_tests(model: Model, tables: dict[str, Columns]) -> Iterator[tuple[str, str, str, str, int]]:
    for hypothesis in model.hypotheses:
        kind = "F" if hypothesis.is_joint else "t"
        if hypothesis.rows is None:
            yield hypothesis.label, kind, "skipped", hypothesis.reason, 0
        elif hypothesis.label in tables:
            yield hypothesis.label, kind, "ok", "", count_significant_genes(tables[hypothesis.label])


def _create_result(
    model: Model, fit: LinearFit, options: Options, engine: str, output: EngineResult
) -> Result:
    """Return the result with the summary and the diagnostics of `model`, but without its tests."""
    inflation = compute_variance_inflation(model)
    correlations = dict(zip(model.random_effects, fit.covariance.correlations, strict=True))
    # With one block, the trend's correlation is limma's consensus, which has no slopes.
    consensus = fit.trend_covariance if fit.trend_covariance and len(model.blocks) == 1 else fit.covariance
    result = Result("de", model, options.to_params(TEST_OPTIONS))
    result.diagnostics += diagnostics.diagnose_model(model, engine, inflation, correlations)
    result.summary_statistics = {
        "n_libraries": len(model.rows),
        "residual_df": model.residual_df,
        "prior_df": output.prior_df,
        "prior_variance": output.prior_variance,
        "correlation": consensus.correlation if model.blocks else np.nan,
        "variance_inflation": inflation,
        "engine": engine,
    }
    if fit.covariance.sample_weights is not None:
        result.obs["sample_weight"] = fit.covariance.sample_weights
    if options.correlation is None:
        result.tables["components"] = schema.COMPONENTS.build_columns(correlations.items())
    return result
