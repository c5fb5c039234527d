"""The results that hold log-CPM, library sizes and voom weights."""

from rnacov._core.group import Group
from rnacov._core.options import TEST_OPTIONS, Options
from rnacov._core.result import Result
from rnacov._design.model import Model
from rnacov._engines.voom.weights import LinearFit


def list_log_cpm_slots(options: Options) -> list[tuple[str, str]]:
    # If the caller's library sizes are already in this column, it is not written.
    is_given = options.normalization == options.prefix_key("lib_size")
    return [("layers", "log_cpm"), *([] if is_given else [("obs", "lib_size")])]


def list_voom_slots(options: Options) -> list[tuple[str, str]]:
    return [*list_log_cpm_slots(options), ("layers", "voom_weights"), ("varm", "voom"), ("uns", "voom")]


def build_log_cpm_results(group: Group) -> list[Result]:
    assert group.library_sizes is not None
    results = [Result("log_cpm", layers={"log_cpm": group.get_log_values()})]
    if ("obs", "lib_size") in list_log_cpm_slots(group.options):
        results.append(Result("lib_size", obs={"lib_size": group.library_sizes}))
    return results


def build_voom_results(
    group: Group, model: Model, fit: LinearFit, *, is_for_tests: bool = True
) -> list[Result]:
    if fit.trend is None or fit.expression.lowess is None:
        return [Result("voom")]  # An empty result removes the stale weights of an earlier run.
    weights = Result(
        "voom",
        model,
        group.options.to_params(TEST_OPTIONS) if is_for_tests else {},
        tables={"trend": {"log_count": fit.expression.lowess.knots_x, "root_sd": fit.trend}},
        # Untested genes are included, so that the layer is finite.
        layers={"voom_weights": fit.predict_weights(group.get_log_values())},
        varm={"voom": {"log_count": fit.expression.lowess.x, "root_sd": fit.root_sd}},
    )
    return [*build_log_cpm_results(group), weights]
