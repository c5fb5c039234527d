"""Names and levels are data: never code, and never keys in a file."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from input_cases import FAST_OPTIONS, assert_same_numbers, make_study, run_plain_test

import rnacov as rc

NAMES = [
    "a b",
    "C57BL/6J",
    "a-b",
    "a+b",
    "a:b",
    "x[T.1]",
    "(a)",
    "2nd",
    "处理",
    "$a_{$",
    "`",
    "~1/0",
    "C",
    ".",
]


@pytest.fixture
def without_formulaic(monkeypatch):
    monkeypatch.setattr(formulaic, "Formula", lambda *_: pytest.fail("The text reached formulaic."))


def run_analysis(adata, primary="condition", fixed="sex", candidates=("batch", "rin"), **options):
    rc.tl.analyze(adata, primary, covariates=fixed, candidates=candidates, **FAST_OPTIONS, **options)
    return rc.get.results(adata)


@pytest.fixture(scope="module")
def expected():
    return run_analysis(make_study())


@pytest.mark.parametrize("name", NAMES)
def test_any_text_can_name_a_column_or_a_level(name, expected, without_formulaic):
    adata = make_study()
    adata.obs["condition"] = adata.obs["condition"].cat.rename_categories([name, f"{name} 2"])
    names = {"condition": name, "sex": f"{name}1", "batch": f"{name}12", "rin": f"{name}[T.{name}]"}
    adata.obs = adata.obs.rename(columns=names)
    actual = run_analysis(adata, name, names["sex"], [names["batch"], names["rin"]], reference=name)
    assert_same_numbers(actual, expected)
    assert set(actual["contrast"]) == {f"{name} 2 vs {name}"}
    assert set(rc.get.selection(adata)["covariate"]) == {names["batch"], names["rin"]}


@pytest.mark.parametrize("name", ["batch + rin", "np.log(age)", "batch:sex"])
def test_an_unmarked_formula_is_a_missing_column(name, without_formulaic):
    with pytest.raises(rc.InputError, match="obs has no column"):
        run_plain_test(make_study(), covariates=name)


@pytest.mark.parametrize(
    "term", ["~np.log(`age.years`)", "~log(scale)", "~np.log(Q('age.years'))", "~I(2 * log(abs(age)))"]
)
def test_a_formula_finds_its_columns(term):
    adata = make_study()
    adata.obs = adata.obs.assign(**{"age.years": adata.obs["age"], "scale": adata.obs["age"]})
    adata.obs["log_age"] = np.log(adata.obs["age"])
    assert_same_numbers(*(run_plain_test(adata, covariates=item) for item in (term, "log_age")))


def test_levels_inside_a_formula_are_not_parsed():
    adata = make_study()
    adata.obs["batch"] = adata.obs["batch"].cat.rename_categories(["1/0", "a]:b[T.", "`{x}"])
    options = {"primary": "~condition:batch", "covariates": ["condition", "batch"]}
    assert_same_numbers(run_plain_test(adata, **options), run_plain_test(make_study(), **options))


@pytest.mark.parametrize(
    "code",
    [
        "np.save('PATH', age)",
        "age.to_csv('PATH')",
        "open('PATH', 'w')",
        "I([open('PATH', 'w') for x in age])",
    ],
)
def test_a_term_read_from_a_file_can_only_compute(code, tmp_path):
    adata = make_study()
    run_plain_test(adata, covariates="age")
    terms = adata.uns["de"]["terms"]
    terms.loc[terms["term"] == "age", "term"] = "~" + code.replace("PATH", (tmp_path / "written").as_posix())
    with pytest.raises(rc.InputError, match="A formula cannot use"):
        run_plain_test(adata, covariates=rc.get.covariates(adata))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("term", "pattern"),
    [
        ("~rin +", "not a formula term"),
        ("~1", "has no term"),
        ("~cr(agee, df=3)", "Did you mean 'age'"),
        ("~np.log(rin - 100)", "NaN or infinite"),
        ("~np.log(batch)", "cannot be evaluated"),
    ],
)
def test_a_broken_formula(term, pattern):
    with pytest.raises(rc.InputError, match=pattern):
        run_plain_test(make_study(), covariates=term)


@pytest.mark.parametrize("key", ["a/b", "", "~a", 3])
def test_a_key_that_no_file_could_hold(key):
    with pytest.raises(rc.InputError, match="cannot name a slot"):
        rc.pp.log_cpm(make_study(), key_added=key)


def test_labels_of_groups_and_contrasts_are_no_keys():
    adata = make_study()
    adata.obs["type"] = pd.Categorical(["B/T", "B/T", "..", ".."] * 6)
    run_plain_test(adata, groupby="type", contrasts={"up/down": ("treated", "control")})
    keys = [*adata.varm, *adata.uns, *(name for table in adata.varm.values() for name in table)]
    assert all(key.isidentifier() for key in keys)
