"""The rnacov calls. Each function prepares its input, and returns the public call that is timed."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from inputs import convert_to_log_cpm, write_files
from scipy import sparse

import rnacov as rc

# The peers get the same: library sizes, span and every gene.
COMMON_OPTIONS = {"normalization": "library", "span": 0.5, "filter_genes": False}
LOG_INPUT_OPTIONS = {"log_input": True, "filter_genes": False}
N_GENOME_MARKERS = 20_000  # As in peers.R.


def prepare_model(adata, roles, **options):
    test = partial(rc.tl.differential_expression, adata, roles.primary, covariates=list(roles.covariates))
    return partial(test, **COMMON_OPTIONS, **options)


def prepare_default_model(adata, roles):
    return partial(rc.tl.differential_expression, adata, roles.primary, covariates=list(roles.covariates))


def prepare_blocked_model(adata, roles):
    return prepare_model(adata, roles, block=roles.block)


def prepare_crossed_blocks(adata, roles):
    return partial(prepare_default_model(adata, roles), block=["donor", "pool"])


def prepare_mixed_model(adata, roles):
    return partial(prepare_crossed_blocks(adata, roles), random_slopes=False)  # As in peers.R.


def prepare_screen(adata, roles):
    return partial(prepare_default_model(adata, roles), reference="control", engine="voom")


def prepare_sparse_model(adata, roles):
    adata.X = sparse.csr_matrix(adata.X)
    return prepare_model(adata, roles)


def prepare_voom(adata, roles):
    return partial(rc.pp.voom, adata, roles.primary, covariates=list(roles.covariates), **COMMON_OPTIONS)


def prepare_selection(adata, roles, n_replicates=100, **options):
    select = partial(rc.tl.select_covariates, adata, roles.primary, candidates=list(roles.candidates))
    return partial(select, n_replicates=n_replicates, **COMMON_OPTIONS | options)


def prepare_analyze(adata, roles, **options):
    return partial(rc.tl.analyze, adata, roles.primary, candidates=list(roles.candidates), **options)


def prepare_analyze_cell_types(adata, roles, n_types):
    return prepare_analyze(
        adata[adata.obs["cell_type"].cat.codes < n_types].copy(), roles, groupby="cell_type"
    )


def prepare_surrogates(adata, roles, method):
    return partial(
        rc.tl.surrogate_variables,
        convert_to_log_cpm(adata),
        roles.primary,
        method=method,
        **LOG_INPUT_OPTIONS,
    )


def prepare_log_cpm(adata, roles):
    return partial(rc.pp.log_cpm, adata, normalization="tmm", filter_genes=False)


def prepare_filter_genes(adata, roles):
    return partial(rc.pp.filter_genes, adata, roles.primary)


def prepare_pseudobulk(adata, roles):
    return partial(rc.pp.pseudobulk, adata, "donor", groupby="cell_type", min_cells=1)


def prepare_batch_genes(adata, roles):
    return partial(
        rc.tl.batch_genes, convert_to_log_cpm(adata), roles.batch, outcome=roles.primary, **LOG_INPUT_OPTIONS
    )


def prepare_scan(adata, roles):
    covariates = list(roles.covariates)
    return partial(
        rc.tl.association_scan,
        convert_to_log_cpm(adata),
        "markers",
        covariates=covariates,
        **LOG_INPUT_OPTIONS,
    )


def prepare_genome_scan(adata, roles, cis_only=False):
    """Markers in the order of their positions, as genotype files have them, on one chromosome of 3 Gb."""
    rng = np.random.default_rng(0)
    adata.obsm["markers"] = rng.binomial(2, 0.3, (adata.n_obs, N_GENOME_MARKERS)).astype(np.int8)
    if not cis_only:
        return prepare_scan(adata, roles)
    adata.var["chromosome"], adata.var["position"] = "1", rng.integers(3e9, size=adata.n_vars)
    gene_positions = pd.DataFrame(
        {"chromosome": "1", "position": np.sort(rng.integers(3e9, size=N_GENOME_MARKERS))}
    )
    positions = {
        "gene_positions": ["chromosome", "position"],
        "marker_positions": gene_positions.rename(index=str),
    }
    return partial(prepare_scan(adata, roles), cis_only=True, **positions)


def prepare_remove_effects(adata, roles):
    covariates = list(roles.covariates)
    return partial(
        rc.pp.remove_effects,
        convert_to_log_cpm(adata),
        roles.primary,
        covariates=covariates,
        **LOG_INPUT_OPTIONS,
    )


def prepare_log_ratios(adata, roles):
    return partial(rc.pp.log_ratios, adata, adata.var_names[:180], adata.var_names[180:200])


def prepare_covariate_association(adata, roles):
    return partial(
        rc.tl.covariate_association,
        convert_to_log_cpm(adata),
        [roles.primary, roles.batch],
        **LOG_INPUT_OPTIONS,
    )


def prepare_ruv_genes(adata, roles):
    return partial(rc.tl.ruv_genes, convert_to_log_cpm(adata), roles.primary, **LOG_INPUT_OPTIONS)


def prepare_sensitivity(adata, roles):
    rc.tl.analyze(adata, roles.primary, covariates=list(roles.covariates))
    return partial(rc.tl.sensitivity, adata)


def prepare_sample_qc(adata, roles):
    return partial(rc.tl.sample_qc, adata, roles.primary)


def prepare_variance_components(adata, roles):
    return partial(rc.tl.covariate_association, adata, roles.primary, block=["donor", "pool"])


def prepare_report(adata, roles):
    rc.tl.analyze(adata, roles.primary, covariates=list(roles.covariates))
    return partial(rc.report, adata, Path(tempfile.gettempdir()) / "rnacov-speed" / "report.html")


def prepare_read_counts(adata, roles):
    return partial(rc.read_counts, *write_files(adata))


def prepare_cell_counts(adata, roles):
    return partial(rc.pp.cell_counts, adata, "donor", groupby="cell_type")


def prepare_by_cell_type(function_name, adata, roles, **options):
    rc.tl.differential_expression(adata, roles.primary, groupby="cell_type")
    return partial(getattr(rc.tl, function_name), adata, **options)
