"""The Python peers. Each function prepares its input in the peer's own layout, and returns the timed call."""

from functools import partial

import anndata as ad
import numpy as np
import pandas as pd
import scipy
from inputs import convert_to_log_cpm, write_files

SPAN = {"span": 0.5, "adaptive_span": False}


def transpose_counts(adata):
    return np.ascontiguousarray(adata.X.T, float)


def encode_columns(adata, names):
    return pd.get_dummies(adata.obs[list(names)], drop_first=True).to_numpy(float)


def build_design(adata, roles, covariates=None):
    """The primary has two levels, and is column 1."""
    covariates = roles.covariates if covariates is None else covariates
    terms = [encode_columns(adata, [name]) for name in (roles.primary, *covariates)]
    return np.column_stack([np.ones(adata.n_obs), *terms])


def bind_voom(function, adata, roles):
    library = adata.obs["library"].to_numpy()
    return partial(function, transpose_counts(adata), build_design(adata, roles), lib_size=library, **SPAN)


def get_block_codes(adata, roles):
    return adata.obs[roles.block].cat.codes.to_numpy()


def prepare_edgepython_voom(adata, roles):
    import edgepython

    return bind_voom(edgepython.voom, adata, roles)


def prepare_edgepython_model(adata, roles, **options):
    import edgepython

    fit_genes = bind_voom(edgepython.voom_lmfit, adata, roles)

    def fit_model():  # edgepython has no eBayes, so its steps are computed here.
        fit = fit_genes(**options)
        prior = edgepython.squeeze_var(fit["sigma"] ** 2, fit["df_residual"])
        t = fit["coefficients"][:, 1] / fit["stdev_unscaled"][:, 1] / np.sqrt(prior["var_post"])
        return scipy.stats.false_discovery_control(
            2 * scipy.special.stdtr(fit["df_residual"] + prior["df_prior"], -abs(t))
        )

    return fit_model


def prepare_edgepython_count_model(adata, roles):
    import edgepython

    counts = transpose_counts(adata)
    design = build_design(adata, roles)

    def fit_model():
        fit = edgepython.glm_ql_fit(edgepython.make_dgelist(counts, adata.obs["library"].to_numpy()), design)
        return edgepython.top_tags(edgepython.glm_ql_ftest(fit, coef=1))

    return fit_model


def prepare_pydeseq2_model(adata, roles):
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    counts = adata.to_df().astype(int)
    design = pd.DataFrame(build_design(adata, roles), adata.obs_names).rename(columns=str)
    options = {"n_cpus": 1, "quiet": True}

    def fit_model():  # Without the refit of outliers, which the others lack.
        model = DeseqDataSet(counts=counts, metadata=adata.obs, design=design, refit_cooks=False, **options)
        model.deseq2()
        DeseqStats(model, np.eye(design.shape[1])[1], **options).summary()

    return fit_model


def prepare_edgepython_blocked_model(adata, roles):
    return prepare_edgepython_model(adata, roles, block=get_block_codes(adata, roles))


def prepare_edgepython_correlation(adata, roles):
    import edgepython

    voom = prepare_edgepython_voom(adata, roles)()
    arguments = voom["E"], voom["design"], get_block_codes(adata, roles)
    return partial(edgepython.duplicate_correlation, *arguments, weights=voom["weights"])


def prepare_edgepython_log_cpm(adata, roles):
    import edgepython

    counts = transpose_counts(adata)

    def fit_model():
        totals = counts.sum(axis=0)
        return edgepython.cpm(counts, totals * edgepython.calc_norm_factors(counts, totals), log=True)

    return fit_model


def prepare_edgepython_filter(adata, roles):
    import edgepython

    counts, group = transpose_counts(adata), adata.obs[roles.primary].cat.codes.to_numpy()
    return lambda: counts[edgepython.filter_by_expr(counts, group=group)]


def prepare_pylimma_voom(adata, roles):
    import pylimma

    return bind_voom(pylimma.voom, adata, roles)


def prepare_pylimma_model(adata, roles):
    import pylimma

    voom, design = prepare_pylimma_voom(adata, roles), build_design(adata, roles)
    return lambda: scipy.stats.false_discovery_control(
        pylimma.e_bayes(pylimma.lm_fit(voom(), design))["p_value"][:, 1]
    )


def prepare_pylimma_remove_effects(adata, roles):
    import pylimma

    model = {"covariates": encode_columns(adata, roles.covariates), "design": build_design(adata, roles, ())}
    return partial(pylimma.remove_batch_effect, transpose_counts(convert_to_log_cpm(adata)), **model)


def prepare_scanpy_pca(adata, roles, n_components=50):
    import scanpy

    return partial(scanpy.pp.pca, convert_to_log_cpm(adata), n_comps=min(n_components, adata.n_obs - 1))


def prepare_scanpy_pseudobulk(adata, roles):
    import scanpy

    return partial(scanpy.get.aggregate, adata, ["donor", "cell_type"], "sum")


def prepare_decoupler_filter(adata, roles):
    import decoupler

    return partial(decoupler.pp.filter_by_expr, adata, roles.primary)


def prepare_decoupler_pseudobulk(adata, roles):
    import decoupler

    return partial(decoupler.pp.pseudobulk, adata, "donor", "cell_type")


def prepare_pandas_read_counts(adata, roles):
    counts, sheet = write_files(adata)

    def read():
        table = pd.read_csv(counts, sep="\t", index_col=0).T
        return ad.AnnData(table, pd.read_csv(sheet, index_col=0).loc[table.index])

    return read
