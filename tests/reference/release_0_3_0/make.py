"""Write a result of every kind with rnacov 0.3.0, together with the output of the calls that read it.

Run this only in an environment that has release 0.3.0. Later releases must keep reading the files.

    python tests/reference/release_0_3_0/make.py CASE...
"""

import json
import lzma
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import rnacov as rc

DIRECTORY = Path(__file__).parent
sys.path.insert(0, str(DIRECTORY.parents[1]))

from release_cases import FOLLOW_UP_TOOLS, draw_plot, read_output, run_follow_up  # noqa: E402

GENE_COUNT = 80
USAGE_ERRORS = (rc.InputError, rc.DesignError)
GETTER_TABLES = {
    "batch_genes": ["genes", "scores", "components", "one_vs_rest", "summary"],
    "ruv_genes": ["genes", "scores"],
    "association_scan": ["pairs", "genes", "markers"],
    "covariate_association": ["components", "genes", "terms"],
    "sample_qc": ["samples", "correlations"],
}


def simulate_study(sample_count=24):
    return rc.datasets.simulated(n_samples=sample_count, n_genes=GENE_COUNT)


def simulate_cells():
    cells = rc.datasets.simulated_cells(n_donors=6, cells_per_sample=150, n_genes=250)
    return cells[:, np.sort(np.argsort(np.ravel(cells.X.sum(axis=0)))[-GENE_COUNT:])].copy()


def add_gene_sets(adata, **options):
    rc.tl.gene_sets(adata, {"first": adata.var_names[:20], "second": adata.var_names[15:45]}, **options)


def build_default_analysis():
    adata = simulate_study(36)
    rc.tl.analyze(adata, "condition", candidates=["rin", "age"])
    rc.tl.sensitivity(adata)
    add_gene_sets(adata)
    add_gene_sets(adata, key_added="other_sets", min_genes=25)
    rc.tl.to_scanpy(adata)
    rc.pp.remove_effects(adata, "condition", covariates=rc.get.covariates(adata))
    assert "sv1" in adata.obs
    return adata


def build_two_blocks():
    adata = simulate_study(36)
    adata.obs["donor"] = np.repeat([f"d{index}" for index in range(12)], 3)
    adata.obs["plate"] = [f"p{index % 5}" for index in range(36)]
    rc.tl.differential_expression(adata, "condition", covariates=["rin"], block=["donor", "plate"])
    add_gene_sets(adata)
    return adata


def build_technical_replicates():
    adata = rc.datasets.simulated(n_samples=12, n_genes=200)
    adata.X = np.random.default_rng(1).poisson(20 * adata.X)  # Summing needs the evidence of deep libraries.
    replicate = adata[:3].copy()
    replicate.X = np.random.default_rng(0).binomial(replicate.X.astype(int), 0.5)
    adata.X[:3] -= replicate.X
    replicate.obs_names = [f"{name}_rerun" for name in replicate.obs_names]
    adata = ad.concat([adata, replicate], merge="same")
    rc.tl.analyze(adata, "condition", covariates=["batch"])
    assert adata.uns["de"]["groups"]["n_libraries"].item() == 12
    assert adata.uns["de"]["groups"]["warnings"].item()
    return adata


def build_composition():
    adata = rc.pp.cell_counts(simulate_cells(), "sample", groupby="cell_type")
    rc.tl.analyze(adata, "condition", candidates=["age"], block="donor")
    return adata


def build_shared_effects():
    cells = simulate_cells()
    adata = rc.pp.pseudobulk(cells, "sample", groupby="cell_type")
    rc.pp.add_composition(adata, rc.pp.cell_counts(cells, "sample", groupby="cell_type"))
    rc.tl.analyze(adata, "condition", groupby="cell_type", block="donor")
    rc.tl.shared_effects(adata)
    add_gene_sets(adata)
    return adata


def build_log_input():
    adata = simulate_study()
    adata.X = np.log2(1e6 * (adata.X + 0.5) / adata.X.sum(axis=1, keepdims=True))
    rc.tl.analyze(adata, "batch", covariates=["condition"], n_sv=1, log_input=True, robust=True)
    return adata


def build_key_added():
    """Use a key, an imputed covariate, a skipped group, sample weights and each gene screen."""
    adata = simulate_study(42)
    adata.obs["tissue"] = ["liver", "lung"] * 20 + ["skin"] * 2
    adata.obs.loc[adata.obs_names[0], "age"] = np.nan
    genotypes = np.random.default_rng(0).binomial(2, 0.4, (adata.n_obs, 3))
    adata.obsm["genotypes"] = pd.DataFrame(genotypes, adata.obs_names, ["rs1", "rs2", "rs3"])
    options = {"groupby": "tissue", "key_added": "a"}
    model = {"covariates": ["age"], "missing": "fill", "method": "irw", "n_sv": 1}
    rc.tl.analyze(adata, "condition", sample_weights=True, **model, **options)
    rc.tl.batch_genes(adata, "batch", outcome="condition", n_features=5, n_pcs=4, **options)
    rc.tl.ruv_genes(adata, "condition", n_features=5, n_sv=1, **options)
    rc.tl.association_scan(adata, "genotypes", covariates="condition", p_threshold=0.05, **options)
    rc.tl.covariate_association(adata, ["condition", "rin"], n_pcs=3, **options)
    return adata


def build_pandas_2():
    """Write on the oldest libraries that 0.3.0 supports."""
    assert pd.__version__.startswith("2.")
    adata = build_shared_effects()
    rc.tl.sensitivity(adata, n_sv=[0, 1])
    rc.tl.batch_genes(adata, "batch", groupby="cell_type", n_features=5, n_pcs=3)
    return adata


def is_supported(call):
    try:
        call()
    except USAGE_ERRORS:
        return False
    return True


def list_getter_calls(key):
    for name in rc.get.__all__:
        for options in [{"table": table} for table in GETTER_TABLES.get(name, [])] or [{}]:
            yield name, {"key": key, **options}
    yield "shared_effects", {"key": key, "by_group": True}
    yield "gene_sets", {"key": "other_sets"}


def record_outputs(adata):
    key = "a" if "a_de" in adata.uns else None
    groups = adata.uns["a_de" if key else "de"]["groups"].query("status == 'ok'")["group"]
    plot_options = {"key": key, "group": groups.iloc[0] or None}
    plots = [name for name in rc.pl.__all__ if name not in ("study", "compare")]
    return {
        "key": key,
        "getters": [
            [name, options, read_output(adata, name, options)]
            for name, options in list_getter_calls(key)
            if is_supported(partial(read_output, adata, name, options))
        ],
        "follow_ups": {
            name: run_follow_up(adata.copy(), name, key)
            for name in FOLLOW_UP_TOOLS
            if is_supported(partial(run_follow_up, adata.copy(), name, key))
        },
        "plots": [name for name in plots if is_supported(partial(draw_plot, adata, name, plot_options))],
        "plot_options": plot_options,
    }


def write_case(name):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "case.h5ad"
        globals()[f"build_{name}"]().write_h5ad(path)
        (DIRECTORY / f"{name}.h5ad.xz").write_bytes(lzma.compress(path.read_bytes()))
        adata = ad.read_h5ad(path)
        rc.report(adata, path.with_suffix(".html"), key="a" if "a_de" in adata.uns else None)
    outputs = json.dumps(record_outputs(adata)).encode()
    (DIRECTORY / f"{name}.json.xz").write_bytes(lzma.compress(outputs))


if __name__ == "__main__":
    assert rc.__version__ == "0.3.0"
    warnings.simplefilter("ignore")
    plt.switch_backend("Agg")
    for case_name in sys.argv[1:]:
        write_case(case_name)
