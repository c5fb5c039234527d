"""AnnData objects with the results of every tool, and the output of `get` for them in JSON types."""

import warnings
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from input_cases import FAST_OPTIONS, make_study
from release_cases import convert_to_json

import rnacov as rc

FORMATS = {"h5ad": (ad.AnnData.write_h5ad, ad.read_h5ad), "zarr": (ad.AnnData.write_zarr, ad.read_zarr)}
# Each function of `get`, with its tables and the record that it needs.
GETTERS = {
    "results": ([], "de"),
    "statistics": ([], "de"),
    "summary": ([], "de"),
    "covariates": ([], "de"),
    "methods": ([], "de"),
    "diagnostics": ([], "de"),
    "shared_effects": ([], "shared_effects"),
    "selection": ([], "covariates"),
    "surrogate_variables": ([], "sva"),
    "sensitivity": ([], "sensitivity"),
    "sample_qc": ([], "sample_qc"),
    "gene_sets": ([], "gene_sets"),
    "batch_genes": (["genes", "scores", "components", "one_vs_rest", "summary"], "batch_genes"),
    "ruv_genes": (["genes", "scores"], "ruv_genes"),
    "association_scan": (["pairs", "genes", "markers"], "association_scan"),
    "covariate_association": (["components", "genes", "terms"], "covariate_association"),
}


def build_plain_case(n_genes=200):
    adata = make_study(24, n_genes)
    rc.tl.analyze(
        adata, "condition", candidates=["batch", "rin", "age"], n_sv=2, sample_weights=True, **FAST_OPTIONS
    )
    rc.pp.remove_effects(adata, "condition", covariates=rc.get.covariates(adata), n_jobs=1)
    _run_gene_screens(adata, "condition")
    return adata


def build_empty_case():
    """Use `key_added`, and find no candidate, no surrogate and no gene-marker pair."""
    adata, options = make_study(), {"key_added": "a", "n_jobs": 1}
    rc.tl.analyze(adata, "condition", n_sv=0, **options)
    rc.pp.remove_effects(adata, "condition", covariates=[], **options)
    _run_gene_screens(adata, "condition", p_threshold=1e-300, key_added="a")
    return adata


def build_grouped_case(n_genes=200):
    """Use special characters, duplicate genes, an excluded candidate, and a skipped group and contrast."""
    adata = make_study(48, n_genes)
    adata.var_names = [f"g/{index // 2}" for index in range(n_genes)]
    adata.obs["cell type"] = ["CD4+/CD8- T"] * 26 + ["NA"] * 20 + ["../稀"] * 2
    adata.obs["2: dose [µM]"] = ["1/10", "$x_{", "0"] * 8 + ["1/10", "0"] * 12
    adata.obs["~site"] = "one"
    rc.tl.analyze(
        adata,
        "2: dose [µM]",
        covariates="~cr(age, df=3)",
        candidates=["~site", "condition", "rin"],
        contrasts={"a/b": ("1/10", "0"), "": {"$x_{": 1, "0": -1}},
        groupby="cell type",
        **FAST_OPTIONS,
    )
    rc.tl.gene_sets(adata, {"a/b": adata.var_names[:40]}, n_jobs=1)
    _run_gene_screens(adata, "2: dose [µM]", groupby="cell type")
    return adata


def build_pseudobulk_case():
    """Chain the single steps on a pseudobulk with blocks, with covariates by group."""
    cells = rc.datasets.simulated_cells(n_donors=6, cells_per_sample=100, n_genes=250)
    bulk = rc.pp.pseudobulk(cells, "sample", groupby="cell_type")
    options = {"groupby": "cell_type", "n_jobs": 1}
    rc.pp.filter_genes(bulk, "condition", **options)
    rc.pp.log_cpm(bulk, **options)
    rc.pp.voom(bulk, "condition", **options)
    options["block"] = "donor"
    rc.tl.select_covariates(
        bulk, "condition", candidates=["sex", "age"], n_replicates=np.int64(10), **options
    )
    rc.tl.surrogate_variables(bulk, "condition", covariates=rc.get.covariates(bulk), **options)
    rc.tl.differential_expression(
        bulk, "condition", covariates=rc.get.covariates(bulk), reference=np.str_("control"), **options
    )
    rc.tl.shared_effects(bulk, n_jobs=1)
    return bulk


def build_log_ratio_case():
    """Use log input, and several contrasts with their F test."""
    adata = make_study()
    rc.pp.log_cpm(adata, n_jobs=1)
    ratios = rc.pp.log_ratios(adata, adata.var_names[:8], adata.var_names[8:12])
    rc.tl.differential_expression(ratios, "batch", log_input=True, n_jobs=1)
    return ratios


CASES = {
    "plain": build_plain_case,
    "nothing_found": build_empty_case,
    "grouped": build_grouped_case,
    "from_cells": build_pseudobulk_case,
    "ratios": build_log_ratio_case,
}


def _run_gene_screens(adata, primary, p_threshold=0.01, **options):
    rc.tl.sensitivity(adata, n_sv=[0, 1], key=options.get("key_added"), n_jobs=1)
    options["n_jobs"] = 1
    genotypes = np.random.default_rng(0).binomial(2, 0.4, (adata.n_obs, 4))
    adata.obsm["genotypes"] = pd.DataFrame(genotypes, adata.obs_names, ["1:5", "rs 2", "c", "d"])
    rc.tl.batch_genes(adata, "batch", outcome=primary, n_features=5, n_pcs=4, **options)
    rc.tl.ruv_genes(adata, primary, n_features=5, **options)
    rc.tl.association_scan(adata, "genotypes", covariates=primary, p_threshold=p_threshold, **options)
    rc.tl.covariate_association(adata, [primary, "rin"], n_pcs=3, **options)


def build_case(name, **sizes):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return CASES[name](**sizes)


def write_file(adata, path):
    with warnings.catch_warnings(action="ignore"):
        FORMATS[Path(path).suffix[1:]][0](adata, path)


def read_file(path):
    with warnings.catch_warnings(action="ignore"):
        return FORMATS[Path(path).suffix[1:]][1](path)


def list_getter_calls(adata):
    """Yield the name and the options of every call of `get` that `adata` supports."""
    for name, (tables, record_name) in GETTERS.items():
        for key, stored in (None, record_name), ("a", f"a_{record_name}"):
            if stored in adata.uns and name in (
                "methods",
                "diagnostics",
                "shared_effects",
            ):  # These cover all groups.
                yield name, {"key": key}
            elif stored in adata.uns:
                groups = adata.uns[stored]["groups"].query("status == 'ok' and group != ''")["group"]
                for group in [None, *groups[-1:]]:
                    for table in [{"table": table} for table in tables] or [{}]:
                        yield name, {"key": key, "group": group, **table}


def call_getter(adata, name, options):
    output = getattr(rc.get, name)(adata, **options)
    # The columns of get.statistics are genes, whose names may repeat.
    return convert_to_json(output.T if name == "statistics" else output)


def collect_outputs(adata):
    return [[name, options, call_getter(adata, name, options)] for name, options in list_getter_calls(adata)]


def assert_same_outputs(adata, expected):
    """Compare the columns in `expected`, since later releases may add others."""
    assert expected
    for name, options, recorded in expected:
        actual = call_getter(adata, name, options)
        if isinstance(recorded, dict) and "(index)" in recorded:
            actual = {column: actual[column] for column in recorded}
        assert actual == recorded, f"get.{name}({options}) has changed"


def assert_rerun_succeeds(adata):
    """Assert that a rerun recognizes and replaces the stored slots."""
    key = "a" if "a_de" in adata.uns else None
    params = adata.uns["a_de" if key else "de"]["params"]
    options = {"groupby": params.get("groupby"), "log_input": params["log_input"], "key_added": key}
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        rc.tl.analyze(adata, "condition", n_sv=0, **options, **FAST_OPTIONS)
    assert not any(name.endswith("sv1") for name in adata.obs)
    assert set(rc.get.results(adata, key=key)["contrast"]) == {"treated vs control"}
