"""Groups, files and subsets, for the tools that rank genes, scan markers and test components."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import rnacov as rc

pytestmark = pytest.mark.filterwarnings(
    "ignore::rnacov.RnacovWarning", "ignore:Variable names are not unique"
)

POSITIONS = pd.DataFrame({"chr": "chr/1", "pos": np.arange(20) * 50}, [f"m:{index}" for index in range(20)])
SCAN = {
    "gene_positions": ["chr", "pos"],
    "marker_positions": POSITIONS,
    "cis_window": 20,
    "p_threshold": 0.01,
}
CALLS = {
    "batch_genes": (
        "batch/run",
        {"outcome": "condition"},
        ["genes", "scores", "components", "one_vs_rest", "summary"],
    ),
    "ruv_genes": ("condition", {}, ["genes", "scores"]),
    "association_scan": ("snps", {"covariates": ["rin"], **SCAN}, ["genes", "pairs", "markers"]),
    "covariate_association": (["batch/run", "rin", "site"], {}, ["genes", "components", "terms"]),
}
for_each_tool = pytest.mark.parametrize("tool", CALLS)


def make_study():
    adata = rc.datasets.simulated(n_samples=49, n_genes=300)
    adata.obs["batch/run"] = adata.obs["batch"].astype(str) + "/é"
    adata.obs["site"] = ["lone", *np.random.default_rng(0).permutation(["T/NK", "B"] * 24)]
    adata.var["chr"], adata.var["pos"] = "chr/1", np.arange(300) * 5
    genotypes = np.random.default_rng(0).binomial(2, 0.4, (49, 20))
    adata.obsm["snps"] = pd.DataFrame(genotypes, adata.obs_names, POSITIONS.index)
    return adata


def run_tool(tool, adata, **options):
    getattr(rc.tl, tool)(adata, CALLS[tool][0], **CALLS[tool][1], **options)
    return adata


def read_tables(tool, adata, **options):
    return [getattr(rc.get, tool)(adata, table, **options) for table in CALLS[tool][2]]


def assert_same_tables(actual, expected):
    for table, expected_table in zip(actual, expected, strict=True):
        assert len(table)
        pd.testing.assert_frame_equal(
            table.reset_index(drop=True), expected_table.reset_index(drop=True), check_dtype=False
        )


@for_each_tool
def test_a_group_is_analyzed_like_a_separate_object(tool):
    adata = run_tool(tool, make_study(), groupby="site")
    alone = run_tool(tool, make_study()[adata.obs["site"] == "T/NK"].copy())
    assert_same_tables(read_tables(tool, adata, group="T/NK"), read_tables(tool, alone))
    assert all(set(table["group"]) == {"B", "T/NK"} for table in read_tables(tool, adata))
    with pytest.raises(rc.InputError, match="was skipped"):
        read_tables(tool, adata, group="lone")


@for_each_tool
@pytest.mark.parametrize(("groupby", "kind"), [(None, "h5ad"), ("site", "h5ad"), ("site", "zarr")])
def test_round_trip(tool, groupby, kind, tmp_path):
    adata = run_tool(tool, make_study(), groupby=groupby, key_added="a")
    adata.obs = adata.obs.rename(columns={"batch/run": "renamed"})
    getattr(adata, f"write_{kind}")(tmp_path / f"a.{kind}")
    loaded = getattr(ad, f"read_{kind}")(tmp_path / f"a.{kind}")
    assert_same_tables(read_tables(tool, loaded, key="a"), read_tables(tool, adata, key="a"))
    loaded.obs = loaded.obs.rename(columns={"renamed": "batch/run"})
    assert_same_tables(
        read_tables(tool, run_tool(tool, loaded, groupby=groupby, key_added="a"), key="a"),
        read_tables(tool, adata, key="a"),
    )


@for_each_tool
def test_subsets_are_correct_or_stale(tool):
    adata = run_tool(tool, make_study())
    subset = adata[::-1, ::-2]
    for actual, full in zip(read_tables(tool, subset), read_tables(tool, adata), strict=True):
        if "variable" in full:
            order = [name for name in ("variable", "term", "marker") if name in full]
            actual, full = (
                actual.sort_values(order),
                full[full["variable"].isin(subset.var_names)].sort_values(order),
            )
        assert_same_tables([actual], [full])
    with pytest.raises(rc.StaleResultError):
        read_tables(tool, adata[1:])


@for_each_tool
def test_repeated_gene_names_and_the_order_of_samples_change_nothing(tool):
    adata = make_study()[::-1].copy()
    adata.var_names = ["same"] * adata.n_vars
    actual, expected = (
        [
            table.drop(columns="variable", errors="ignore")
            for table in read_tables(tool, run_tool(tool, source))
        ]
        for source in (adata, make_study())
    )
    assert_same_tables(actual, expected)


@for_each_tool
def test_a_rerun_removes_its_own_slots_and_keeps_user_slots(tool):
    rerun, single_run = (
        run_tool(tool, run_tool(tool, make_study(), groupby="site")),
        run_tool(tool, make_study()),
    )
    assert (set(rerun.var), set(rerun.varm)) == (set(single_run.var), set(single_run.varm))
    adata = make_study()
    adata.varm[tool] = np.ones((300, 1))
    with pytest.raises(rc.InputError, match="key_added"):
        run_tool(tool, adata)


@for_each_tool
def test_rows_of_zero_cells_are_excluded(tool):
    adata = make_study()
    adata.X[5], adata.obs["n_cells"] = 0, 50 * (np.arange(49) != 5)
    adata.obs.loc[adata.obs_names[5], ["batch/run", "rin"]] = np.nan
    without = adata[adata.obs["n_cells"] > 0].copy()
    assert_same_tables(read_tables(tool, run_tool(tool, adata)), read_tables(tool, run_tool(tool, without)))
    assert list(rc.pp.log_ratios(adata, adata.var_names[:2], adata.var_names[2:4]).obs_names) == list(
        without.obs_names
    )


def test_a_gene_that_the_user_flagged_is_not_overwritten_but_reordered_flags_are():
    adata = rc.datasets.simulated(n_genes=200)
    rc.tl.batch_genes(adata, "batch")
    adata = adata[:, ::-1].copy()
    rc.tl.batch_genes(adata, "batch")
    added = adata.var_names[~adata.var["batch_gene"]][0]
    adata.var.loc[added, "batch_gene"] = True
    with pytest.raises(rc.InputError, match="rnacov did not write"):
        rc.tl.batch_genes(adata, "batch")
    assert adata.var.loc[added, "batch_gene"]
