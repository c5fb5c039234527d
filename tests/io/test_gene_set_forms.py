"""Every form of gene sets gives the same result, or an error with a remedy that works."""

import gzip
import re

import numpy as np
import pandas as pd
import pytest
from gene_set_cases import make_analyzed_study, make_consecutive_sets, run_gene_sets

import rnacov as rc

NET = make_consecutive_sets(make_analyzed_study())
TABLE = pd.DataFrame([(name, gene) for name in NET for gene in NET[name]], columns=["source", "target"])
GMT = "".join(f"{name}\tna\t" + "\t".join(genes) + "\n" for name, genes in NET.items())
GMX = pd.DataFrame({name: ["na", *genes] for name, genes in NET.items()}).to_csv(sep="\t", index=False)


def assert_clean(adata, net, **options):
    pd.testing.assert_frame_equal(
        run_gene_sets(adata, net, **options), run_gene_sets(make_analyzed_study(), NET)
    )


@pytest.mark.parametrize(
    "net",
    [
        TABLE,
        TABLE.astype("category").assign(weight=2.5),
        pd.concat([TABLE, TABLE[:30]]),
        pd.concat([TABLE, TABLE[:30]]).assign(weight=1),
        pd.concat([TABLE, pd.DataFrame({"source": ["set0", None, "set1"], "target": [None, "G3", " "]})]),
        pd.concat([TABLE.assign(weight=1), pd.DataFrame({"source": ["set0"], "target": "G99", "weight": 0})]),
        TABLE.assign(target=TABLE["target"] + " "),
        TABLE.groupby("source")["target"].agg(list),
        {name: {*genes, "absent"} for name, genes in NET.items()},
        {name: dict.fromkeys(genes, 1) for name, genes in NET.items()} | {"set3": np.array(NET["set3"])},
        NET | {"empty": [], "tiny": ["G1", "G2", "G1", "G1", "G1"], "everything": list(TABLE["target"])},
    ],
)
def test_tables_and_mappings(net):
    assert_clean(make_analyzed_study(), net)


def test_columns_without_descriptions_are_recognized_or_rejected(tmp_path):
    path = tmp_path / "markers.csv"
    columns = pd.DataFrame(NET)
    columns.to_csv(path, index=False)
    with pytest.raises(rc.InputError, match=r"\.gmx for columns"):
        run_gene_sets(make_analyzed_study(), path)
    columns.loc[10:, "set2"] = None
    columns.to_csv(path, index=False)
    sizes = run_gene_sets(make_analyzed_study(), path).set_index("gene_set")["n_genes"]
    assert sizes.to_dict() == columns.count().to_dict()


def test_dorothea_signs_are_weights():
    assert run_gene_sets(make_analyzed_study(), TABLE[:20].assign(mor=-1))["direction"].item() == "down"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.gmt", GMT.encode()),
        ("a.gmt.gz", gzip.compress(GMT.encode())),
        ("a.txt", GMT.replace("\tna\t", "\t\t").replace("\n", "\t\t\r\n\r\n").encode("utf-8-sig")),
        ("a.gmt", GMT.encode("utf-16")),
        ("a.csv", GMT.replace("\t", ";").encode()),
        ("undescribed.gmt", GMT.replace("\tna", "").encode()),
        ("sized.gmt", GMT.replace("\tna", "\t20").encode()),
        ("quoted.gmt", re.sub(r"\w+", r'"\g<0>"', GMT).encode()),
        ("enrichr.txt", re.sub(r"G\d+", r"\g<0>,1.0", GMT).replace("\tna", "\t").encode()),
        ("a.gmx", pd.DataFrame(NET).to_csv(sep="\t", index=False).encode()),
        ("columns.txt", GMX.encode()),
        ("columns.gmt", GMX.encode()),
        ("named.txt", pd.DataFrame({name: [name, *NET[name]] for name in NET}).to_csv(index=False).encode()),
        ("empty_second.gmt", GMT.replace("\n", "\nno genes\tna\n", 1).encode()),
        ("twice.gmt", f"# A comment\n{GMT}{GMT}".encode()),
    ],
)
def test_gmt_files(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    assert_clean(make_analyzed_study(), str(tmp_path / name))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TABLE.to_csv().encode(), "read it with pandas"),
        (TABLE.assign(weight=1).to_csv(sep="\t", index=False).encode(), "read it with pandas"),
        (f"{GMT}set0\tna\tG77\n".encode(), "several sets called 'set0'"),
        (b"", "no set with any gene"),
        (None, "does not exist"),
    ],
)
def test_a_wrong_file_raises(content, message, tmp_path):
    if content is not None:
        (tmp_path / "a.gmt").write_bytes(content)
    with pytest.raises(rc.InputError, match=message):
        run_gene_sets(make_analyzed_study(), tmp_path / "a.gmt")


@pytest.mark.parametrize(
    ("net", "message"),
    [
        (TABLE.set_axis(["geneset", "genesymbol"], axis=1), "rename"),
        (TABLE.assign(weight=np.nan), "'G0' of the set 'set0' has a weight that is not a finite number"),
        (pd.concat([TABLE.assign(weight=1), TABLE[25:26].assign(weight=-1)]), "'G25' of the set 'set1' is"),
        (TABLE.groupby("source", as_index=False).agg(list), "explode"),
        ({"a": "G1"}, "list of genes"),
        ({"a": pd.Series({"G1": 0.5})}, "to_dict"),
        (NET["set0"], "not a list"),
        ({}, "no set with any gene"),
        ({"all": list(TABLE["target"])}, "method='fry'"),
        ({"a": ["ISG15", "MX1"]}, "like 'ISG15', 'MX1', and the data like 'G0'"),
    ],
)
def test_a_wrong_net_raises_and_nothing_is_stored(net, message):
    adata = make_analyzed_study()
    with pytest.raises(rc.InputError, match=message):
        run_gene_sets(adata, net)
    assert "gene_sets" not in adata.uns


def test_ids_point_to_the_column_of_symbols():
    adata = make_analyzed_study()
    adata.var["name"] = pd.Categorical(adata.var_names)
    adata.var_names = [f"ENSG{number:011}" for number in range(adata.n_vars)]
    with pytest.raises(rc.InputError, match="Pass gene_symbols='name', which finds 200"):
        run_gene_sets(adata, NET)
    assert_clean(adata, NET, gene_symbols="name")


def test_another_case_raises_although_some_names_agree():
    adata = make_analyzed_study()
    adata.var_names = [*adata.var_names[:10], *adata.var_names[10:].str.lower()]
    with pytest.raises(rc.InputError, match=r"have 10 of the 200 .* differ in case"):
        run_gene_sets(adata, NET)
    adata.var["upper"] = adata.var_names.str.upper()
    assert_clean(adata, NET, gene_symbols="upper")


def test_versions_of_ids_are_pointed_out():
    adata = make_analyzed_study()
    adata.var_names = adata.var_names + ".12"
    with pytest.raises(rc.InputError, match="version"):
        run_gene_sets(adata, NET)
    adata.var["id"] = adata.var_names.str.split(".").str[0]
    assert_clean(adata, NET, gene_symbols="id")


def test_a_small_panel_of_genes_is_no_mistake():
    net = {"set0": [*NET["set0"], *(f"other{number}" for number in range(500))]}
    assert run_gene_sets(make_analyzed_study(), net)["n_genes"].item() == 20


def test_numeric_ids_match_whatever_their_type():
    adata = make_analyzed_study()
    adata.var["entrez"] = np.arange(adata.n_vars)
    by_id = run_gene_sets(adata, TABLE.assign(target=np.arange(200.0)), gene_symbols="entrez")
    expected = run_gene_sets(make_analyzed_study(), NET)
    expected["leading_genes"] = expected["leading_genes"].str.replace("G", "")
    pd.testing.assert_frame_equal(by_id, expected)


def test_genes_of_one_symbol_are_all_members_and_those_without_one_stay_in_the_background():
    adata = make_analyzed_study()
    adata.var["symbol"] = [*"AABBC", *[None] * 195]
    by_symbol = run_gene_sets(adata, {"a": ["A", "B", "C", None, "nan"]}, gene_symbols="symbol")
    by_name = run_gene_sets(adata, {"a": adata.var_names[:5]})
    symbols = adata.var["symbol"][by_name.pop("leading_genes").item().split(", ")]
    assert by_symbol.pop("leading_genes").item() == ", ".join(symbols)
    pd.testing.assert_frame_equal(by_symbol, by_name)


def test_a_set_of_one_gene_can_be_asked_for():
    sets = run_gene_sets(make_analyzed_study(), {"one": ["G0"]}, min_genes=1)
    assert 0 < sets["p_value"].item() < 1
    assert sets["gene_correlation"].isna().all()
