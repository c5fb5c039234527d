import datetime
import logging

import anndata as ad
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from shared_data import read_shared

import rnacov as rc


def make_cells(**columns):
    obs = pd.DataFrame(columns)
    obs.index = [f"cell{n}" for n in range(len(obs))]
    counts = np.random.default_rng(0).poisson(4, (len(obs), 5))
    return ad.AnnData(counts, obs=obs, var=pd.DataFrame({"length": range(5)}, index=list("abcde")))


def run_pseudobulk(cells, sample="sample", **options):
    return rc.pp.pseudobulk(cells, sample, **{"min_cells": 1, "n_jobs": 1, **options})


def round_trip(adata, directory):
    adata.copy().write_h5ad(directory / "bulk.h5ad")
    adata.copy().write_zarr(directory / "bulk.zarr")
    return ad.read_h5ad(directory / "bulk.h5ad"), ad.read_zarr(directory / "bulk.zarr")


def to_list(column):
    return [None if pd.isna(value) else value for value in column]


@pytest.mark.parametrize(
    ("study", "sample", "groupby"),
    [
        ("kang_ifnb", ["donor", "condition"], "cell_type"),
        ("kang_ctrl_8donors", ["donor"], "cell_type"),
        ("zhao_glioblastoma", ["patient_id", "condition"], None),
    ],
)
def test_real_studies_match_pandas(study, sample, groupby):
    cells = read_shared(study)
    keys = [*sample, groupby] if groupby else sample
    grouped = cells.to_df().groupby([cells.obs[key] for key in keys], observed=True)
    expected = grouped.sum()[grouped.size() >= 10]
    bulk = rc.pp.pseudobulk(cells, sample, groupby=groupby, n_jobs=1)
    np.testing.assert_array_equal(bulk.X, expected)
    assert list(bulk.obs[keys].itertuples(index=False, name=None)) == list(expected.index)
    assert list(bulk.obs["n_cells"]) == list(grouped.size()[expected.index])


def test_rows_follow_the_order_of_the_categories():
    cells = make_cells(sample=pd.Categorical(list("abab"), list("xba")), kind=["T", "T", "B", "T"])
    bulk = run_pseudobulk(cells, groupby="kind")
    assert list(bulk.obs_names) == ["b_T", "a_B", "a_T"]
    assert list(bulk.obs["sample"].cat.categories) == ["b", "a"]
    assert isinstance(bulk.X, np.ndarray)
    np.testing.assert_array_equal(bulk.X, [cells.X[1] + cells.X[3], cells.X[2], cells.X[0]])
    pd.testing.assert_frame_equal(bulk.var, cells.var)


def test_the_cells_are_not_modified():
    cells = make_cells(sample=list("aabb"))
    before = cells.copy()
    bulk = run_pseudobulk(cells)
    bulk.var.loc["a", "length"] = 99
    pd.testing.assert_frame_equal(cells.obs, before.obs)
    pd.testing.assert_frame_equal(cells.var, before.var)
    np.testing.assert_array_equal(cells.X, before.X)
    assert not cells.uns


def test_what_is_dropped_is_counted_logged_and_saved(caplog, tmp_path):
    cells = make_cells(
        sample=["a", "a", "a", "a", "b", "c", "c", None, " "],
        kind=["T", "T", np.nan, "", "T", "T", "T", "T", "T"],
        depth=range(9),
        dose=[0.1, 1, 10] * 3,
    )
    cells.X[5:7] = 0
    with caplog.at_level(logging.INFO, logger="rnacov"):
        bulk = run_pseudobulk(cells, groupby="kind", min_cells=2)
    assert list(bulk.obs_names) == ["a_T"]
    np.testing.assert_array_equal(bulk.X[0], cells.X[0] + cells.X[1])
    [line] = caplog.messages
    assert all(
        part in line
        for part in ["4 cells without a label", "1 row of fewer than 2", "1 row without counts", "'dose'"]
    )
    for adata in (bulk, *round_trip(bulk, tmp_path)):
        assert {key: np.asarray(value).tolist() for key, value in adata.uns["pseudobulk"].items()} == {
            "sample": ["sample"],
            "groupby": ["kind"],
            "min_cells": 2,
            "n_cells_column": "n_cells",
            "n_unlabelled_cells": 4,
            "n_small_rows": 1,
            "n_empty_rows": 1,
            "averaged_columns": ["depth"],
            "varying_columns": ["dose"],
            "version": rc.__version__,
            "format_version": 2,
        }


def test_only_columns_that_are_constant_within_every_row_are_kept():
    size = 1500
    cells = make_cells(
        sample=["a"] * size + ["b"] * size + [None],
        missing_for_one=[np.nan] * size + [2.5] * size + [7],
        partly_missing=[np.nan] + [1.0] * 2 * size,
        varies_late=["x"] * (2 * size - 1) + ["y", "x"],
        lists=[[1]] * (2 * size + 1),
    )
    bulk = run_pseudobulk(cells)
    assert list(bulk.obs.columns) == ["sample", "missing_for_one", "n_cells", "psbulk_cells", "psbulk_counts"]
    assert to_list(bulk.obs["missing_for_one"]) == [None, 2.5]
    assert bulk.uns["pseudobulk"]["groupby"] == []


DAYS = [datetime.date(2020, 1, 2), datetime.date(2020, 10, 1), None]
DAY_STRINGS = ["2020-01-02", "2020-10-01", None]
COLUMNS = {
    "object": (pd.Series(["x", "y", None], dtype=object), ["x", "y", None]),
    "string": (pd.array(["x", "y", None], dtype="string"), ["x", "y", None]),
    "arrow string": (pd.array(["x", "y", None], dtype=pd.ArrowDtype(pa.string())), ["x", "y", None]),
    "string levels": (pd.Categorical(pd.array(["x", "y", None], dtype="string")), ["x", "y", None]),
    "integer levels": (pd.Categorical(pd.array([2, 10, None])), [2, 10, None]),
    "nullable integer": (pd.array([2, 10, None]), [2, 10, None]),
    "arrow integer": (pd.array([2, 10, None], dtype="int32[pyarrow]"), [2, 10, None]),
    "nullable float": (pd.array([0.5, 1.5, None]), [0.5, 1.5, None]),
    "nullable boolean": (pd.array([False, True, None]), [False, True, None]),
    "object boolean": (pd.Series([False, True, None]), [False, True, None]),
    "arrow boolean": (pd.array([False, True, None], dtype="bool[pyarrow]"), [False, True, None]),
    "datetime": (pd.to_datetime(DAYS), DAY_STRINGS),
    "date": (pd.Series(DAYS), DAY_STRINGS),
    "arrow date": (pd.array(DAYS, dtype="date32[pyarrow]"), DAY_STRINGS),
    "date levels": (pd.Categorical(pd.to_datetime(DAYS)), DAY_STRINGS),
    "bins": (pd.cut([30, 60, np.nan], [0, 50, 100]), ["(0, 50]", "(50, 100]", None]),
    "mixed": (pd.Series([1, "x", None]), ["1", "x", None]),
    "arrow dictionary": (
        pd.arrays.ArrowExtensionArray(pa.array(["x", "y", None]).dictionary_encode()),
        ["x", "y", None],
    ),
}


@pytest.mark.parametrize(("values", "expected"), COLUMNS.values(), ids=COLUMNS)
def test_any_type_of_column_is_carried_over_and_can_label_samples(values, expected, tmp_path):
    cells = make_cells(sample=list("abcabc"), extra=pd.Series(values).array[[0, 1, 2] * 2], blank=[None] * 6)
    bulk = run_pseudobulk(cells)
    for adata in (bulk, *round_trip(bulk, tmp_path)):
        assert to_list(adata.obs["extra"]) == expected
        assert adata.obs["blank"].isna().all()
    by_extra = run_pseudobulk(cells, "extra")
    np.testing.assert_array_equal(by_extra.X, bulk.X[:2])
    assert list(by_extra.obs_names) == [str(value) for value in expected[:2]]


def test_a_column_keeps_its_meaning_as_factor_string_or_number():
    digits = ["1", "2", "3"]
    bulk = run_pseudobulk(
        make_cells(
            sample=list("abc"),
            factor=pd.Categorical(digits, digits[::-1], ordered=True),
            text=digits,
            number=[1, 2, 3],
        )
    )
    assert list(bulk.obs["factor"].cat.categories) == digits[::-1]
    assert bulk.obs["factor"].cat.ordered
    assert bulk.obs["text"].dtype != "category"
    assert bulk.obs["number"].dtype == np.int64


def test_durations_become_days():
    bulk = run_pseudobulk(make_cells(sample=list("abc"), wait=pd.to_timedelta(["36h", "2D", None])))
    assert to_list(bulk.obs["wait"]) == [1.5, 2, None]


@pytest.mark.filterwarnings("ignore:Suffix used")
def test_labels_may_hold_any_characters_and_never_collide(tmp_path):
    samples, cell_types = ["a_b", "a", "a", "患者 1/2"], ["c", "b_c", "b_c-1", "CD4+/CD8- [T]: $x$"]
    cells = make_cells(sample=samples, kind=cell_types)
    bulk = run_pseudobulk(cells, groupby="kind")
    for adata in (bulk, *round_trip(bulk, tmp_path)):
        assert adata.obs_names.is_unique
        for sample, kind, counts in zip(samples, cell_types, cells.X, strict=True):
            row = (adata.obs["sample"] == sample) & (adata.obs["kind"] == kind)
            np.testing.assert_array_equal(adata.X[row.to_numpy()], [counts])


def test_a_users_n_cells_is_not_overwritten():
    bulk = run_pseudobulk(make_cells(sample=list("aab"), n_cells=[5000, 5000, 8000]))
    assert list(bulk.obs["n_cells"]) == [5000, 8000]
    assert list(bulk.obs[bulk.uns["pseudobulk"]["n_cells_column"]]) == [2, 1]


def test_colours_stay_with_their_categories():
    cells = make_cells(sample=pd.Categorical(list("abbcc")), cluster=pd.Categorical(list("xyxyx")))
    cells.uns.update(sample_colors=["red", "green", "blue"], cluster_colors=["cyan", "pink"])
    bulk = run_pseudobulk(cells, min_cells=2)
    assert list(bulk.obs["sample"].cat.categories) == ["b", "c"]
    assert list(bulk.uns["sample_colors"]) == ["green", "blue"]
    assert "cluster_colors" not in bulk.uns


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample": "Sampel"}, "Did you mean 'sample'"),
        ({"groupby": "kinds"}, "Did you mean 'kind'"),
        ({"layer": "count"}, "Did you mean 'counts'"),
        ({"sample": []}, "at least one"),
        ({"groupby": "sample"}, "more than once"),
        ({"groupby": ["kind", "sex"]}, "one column"),
        ({"sample": "sex"}, "'Male'.*'male '"),
        ({"sample": "blank"}, "No cell has a label in 'blank'"),
        ({"min_cells": 3}, "largest has 2"),
        ({"min_cells": -1}, "min_cells"),
        ({"min_cells": 0.5}, "min_cells"),
    ],
)
def test_errors_name_the_cause(options, message):
    cells = make_cells(
        sample=list("aab"), kind=list("TTT"), sex=["Male", "male ", "Female"], blank=[None] * 3
    )
    cells.layers["counts"] = cells.X
    with pytest.raises(rc.InputError, match=message):
        run_pseudobulk(cells, **options)


@pytest.mark.parametrize("part", [np.s_[:0], np.s_[:, :0]])
def test_an_empty_object_raises(part):
    with pytest.raises(rc.InputError, match="empty"):
        run_pseudobulk(make_cells(sample=list("aab"))[part])


def test_measurements_are_averaged_and_codes_are_not():
    rng = np.random.default_rng(0)
    cells = make_cells(
        sample=np.repeat(list("abc"), 40),
        depth=pd.array(rng.integers(500, 5000, 120)),
        mito=np.where(np.arange(120) < 50, np.nan, rng.random(120)),
        dose=[0.0, 2.5] * 60,
    )
    bulk = run_pseudobulk(cells)
    expected = cells.obs.groupby("sample")[["depth", "mito"]].mean().astype(float)
    np.testing.assert_allclose(bulk.obs[["depth", "mito"]], expected)
    assert bulk.uns["pseudobulk"]["averaged_columns"] == ["depth", "mito"]
    assert "dose" not in bulk.obs


def test_batches_with_numbers_for_names_stay_a_factor():
    cells = make_cells(
        sample=list("abcdefgh"), group=list("xxxxyyyy"), batch=pd.Categorical([1, 2, 3, 1] * 2)
    )
    bulk = run_pseudobulk(cells)
    rc.tl.differential_expression(bulk, "group", covariates="batch", filter_genes=False, n_jobs=1)
    assert list(bulk.uns["de"]["terms"]["kind"]) == ["factor", "factor"]


def test_a_sampling_time_with_two_values_per_donor_is_not_averaged():
    cells = make_cells(sample=[f"d{index // 10}" for index in range(240)], days=np.arange(240.0) // 5)
    assert "days" not in run_pseudobulk(cells).obs


def test_concatenated_cell_types_are_not_independent_replicates():
    cells = rc.datasets.simulated_cells(n_donors=4, cells_per_sample=100, n_genes=250)
    bulk = rc.pp.pseudobulk(cells, ["donor", "condition"], groupby="cell_type")
    with pytest.raises(rc.InputError, match="only 8 samples"):
        rc.tl.differential_expression(ad.concat([bulk[:10], bulk[10:]]), "condition")


def test_pairs_and_partitioned_samples_without_a_record_are_no_pooled_cell_types():
    cells = rc.datasets.simulated_cells(n_donors=4, cells_per_sample=100, n_genes=250)
    pairs = rc.pp.pseudobulk(cells, ["donor", "condition"])
    dealt = rc.sim.thin(rc.sim.deal_cells(cells, "donor"), n_samples=8, donor="donor")
    for adata, primary in (
        (ad.concat([pairs[:4], pairs[4:]]), "condition"),
        (dealt, dealt.uns["truth"]["primary"]),
    ):
        rc.tl.differential_expression(adata, primary)
        assert adata.uns["de"]["groups"]["residual_df"].item() == 6
