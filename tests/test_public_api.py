"""Every public function follows the same conventions, and its examples run."""

import ast
import doctest
import inspect
import re
from importlib import import_module

import pytest

import rnacov

SUBPACKAGES = ["pp", "tl", "get", "pl", "datasets", "sim"]
FUNCTIONS = {
    f"{subpackage}.{name}": function
    for subpackage in SUBPACKAGES
    for name, function in inspect.getmembers(import_module(f"rnacov.{subpackage}"), inspect.isfunction)
    if not name.startswith("_")
} | {"read_counts": rnacov.read_counts, "report": rnacov.report}
ANALYSIS_FUNCTIONS = [name for name in FUNCTIONS if name.startswith(("pp.", "tl."))]

SHARED_DEFAULTS = {
    "layer": None,
    "normalization": None,
    "span": None,
    "filter_genes": True,
    "log_input": False,
    "groupby": None,
    "block": None,
    "rng": 0,
    "n_jobs": None,
    "key_added": None,
}
OTHER_SPELLINGS = {"seed", "random_state", "n_cores", "n_threads", "group_by", "layer_key", "inplace", "copy"}
STEPS = ["tl.select_covariates", "tl.surrogate_variables", "tl.differential_expression"]
# Their examples download data.
ONLINE = re.compile(r"datasets\.(rfi|zebrafish)\(")


def get_parameters(name):
    return inspect.signature(FUNCTIONS[name]).parameters


def get_sections(name):
    parts = re.split(r"^(\w[\w ]*)\n-{3,}$", inspect.getdoc(FUNCTIONS[name]) or "", flags=re.M)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


@pytest.mark.parametrize("subpackage", SUBPACKAGES)
def test_every_public_function_is_listed(subpackage):
    names = {name.split(".")[1] for name in FUNCTIONS if name.startswith(f"{subpackage}.")}
    assert names <= set(import_module(f"rnacov.{subpackage}").__all__)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_at_most_three_arguments_are_positional(name):
    kinds = [parameter.kind for parameter in get_parameters(name).values()]
    assert inspect.Parameter.VAR_POSITIONAL not in kinds
    assert kinds.count(inspect.Parameter.POSITIONAL_OR_KEYWORD) <= 3
    assert not OTHER_SPELLINGS & set(get_parameters(name))


@pytest.mark.parametrize("name", ANALYSIS_FUNCTIONS)
def test_shared_options_are_keywords_with_one_default(name):
    assert next(iter(get_parameters(name))) == "adata"
    for option in SHARED_DEFAULTS.keys() & get_parameters(name).keys():
        assert get_parameters(name)[option].default == SHARED_DEFAULTS[option], option
        assert get_parameters(name)[option].kind is inspect.Parameter.KEYWORD_ONLY, option


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name.startswith("get.")])
def test_getters_take_the_key(name):
    assert get_parameters(name)["key"].default is None


@pytest.mark.parametrize("name", FUNCTIONS)
def test_no_parameter_is_ignored(name):
    [definition] = ast.parse(inspect.getsource(FUNCTIONS[name])).body
    used = {
        node.id for statement in definition.body for node in ast.walk(statement) if isinstance(node, ast.Name)
    }
    assert set(get_parameters(name)) <= used


@pytest.mark.parametrize("step", STEPS)
def test_analyze_takes_the_options_of_its_steps(step):
    assert SHARED_DEFAULTS.keys() - {"rng"} <= get_parameters(step).keys()
    combined = get_parameters("tl.analyze")
    for option, parameter in get_parameters(step).items():
        if option == "correlation":  # It belongs to one model, and analyze fits many.
            continue
        assert option in combined
        # The strategy sets the method, and analyze sums the technical replicates that a test rejects.
        if parameter.default is not parameter.empty and option not in ("primary", "method", "duplicates"):
            assert combined[option].default == parameter.default, option


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_parameter_is_documented_in_order(name):
    headings = re.findall(
        r"^(\S[^:\n]*?)(?: :.*)?\n    \S", get_sections(name).get("Parameters", ""), flags=re.M
    )
    assert [part.strip("* ") for heading in headings for part in heading.split(",")] == list(
        get_parameters(name)
    )
    assert get_sections(name)["Returns"].strip()
    assert ">>>" in get_sections(name)["Examples"]


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if not ONLINE.search(FUNCTIONS[name].__doc__)])
def test_examples_run(name, example_namespace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(FUNCTIONS[name].__doc__, example_namespace, name, None, 0)
    report = []
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(examples, out=report.append).failed == 0, "".join(report)
    if name.startswith("pl."):
        import_module("matplotlib.pyplot").close("all")
