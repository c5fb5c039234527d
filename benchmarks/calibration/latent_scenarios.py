"""The scenarios of latent_factors.py. Each is a function from a random generator to a `Study`."""

from functools import partial
from typing import NamedTuple

import anndata as ad
import numpy as np
import pandas as pd
from studies import read_cells, read_study

import rnacov as rc

GENE_COUNT = 3000
# The correlation with the first principal component, the fraction of changed genes, and their SD.
THINNING = {
    "random": (0, 0.1, 0.8),
    "confounded": (0.6, 0.1, 0.8),
    "faint": (0.6, 0.1, 0.3),
    "sparse": (0.6, 0.01, 0.8),
}


class Study(NamedTuple):
    """The primary is obs["group"]. `truth` is a mask of the changed genes, or a reference fit's table."""

    adata: ad.AnnData
    truth: np.ndarray | pd.DataFrame
    options: dict = {}  # noqa: RUF012


def read_source(data, name, primary, query=None):
    """Read the samples that match `query`, with the genes that have 10 reads in 30% of all samples."""
    adata = read_study(data, name)
    obs = adata.obs if query is None else adata.obs.query(query)
    counts = adata.to_df()
    labels = obs[primary] if primary in obs else obs.eval(primary)
    counts = counts.loc[obs.index, (counts >= 10).mean() >= 0.3]
    return ad.AnnData(counts.round().astype(float), obs.assign(group=labels.astype(str)))


def fit_reference(adata, **options):
    adata = adata.copy()
    rc.tl.differential_expression(adata, "group", filter_genes=False, duplicates="ignore", **options)
    return adata.varm["de"]


def draw_genes(adata, rng):
    return adata[:, np.sort(rng.permutation(adata.n_vars)[:GENE_COUNT])].copy()


def draw_samples(adata, sample_count, rng):
    return adata[rng.permutation(adata.n_obs)[:sample_count]]


def draw_groups(adata, group_size, rng):
    """Return `group_size` samples of each group from distinct patients, and the other patients' samples."""
    patients = pd.factorize(adata.obs["patient"] if "patient" in adata.obs else adata.obs_names)[0]
    rows = []
    for _, members in sorted(adata.obs.groupby("group", observed=True).indices.items()):
        rows.extend(rng.choice(members[~np.isin(patients[members], patients[rows])], group_size, False))
    return adata[np.sort(rows)].copy(), adata[~np.isin(patients, patients[rows])]


def thin_counts(adata, log_fc, rng):
    adata.X = rng.binomial(adata.X.astype(int), np.exp2(log_fc - log_fc.max(axis=0))).astype(float)


def draw_subsample(source, group_size, rng):
    adata, held_out = draw_groups(draw_genes(source, rng), group_size, rng)
    return Study(adata, fit_reference(held_out))


def draw_cohort(source, withheld, rng):
    """Keep all samples. The reference also has the `withheld` covariates."""
    adata = draw_genes(source, rng)
    adata.obs = adata.obs.astype(dict.fromkeys(withheld, "category"))
    return Study(adata, fit_reference(adata, covariates=withheld))


def draw_batch(source, batch_sizes, group_size, batch_sd, rng):
    """Add a batch effect to half the genes, in `batch_sizes` samples of the second and the first group."""
    study = draw_subsample(source, group_size, rng)
    groups = sorted(study.adata.obs.groupby("group", observed=True).indices.items(), reverse=True)
    rows = [rng.choice(members, size, False) for (_, members), size in zip(groups, batch_sizes, strict=True)]
    log_fc = np.zeros(study.adata.shape)
    gene_count = study.adata.n_vars
    log_fc[np.concatenate(rows)] = (rng.random(gene_count) < 0.5) * rng.normal(0, batch_sd, gene_count)
    thin_counts(study.adata, log_fc, rng)
    return study


def draw_mislabelled(source, group_size, error_counts, rng):
    """Give `error_counts` samples of each group the other label. The reference has the true labels."""
    adata = draw_groups(draw_genes(source, rng), group_size, rng)[0]
    reference = fit_reference(adata)
    codes, levels = pd.factorize(adata.obs["group"].astype(str), sort=True)
    rows = [rng.choice(np.flatnonzero(codes == code), size, False) for code, size in enumerate(error_counts)]
    codes[np.concatenate(rows)] ^= 1
    adata.obs["group"] = levels[codes]
    return Study(adata, reference)


def draw_thinned(source, sample_count, settings, level_count, rng):
    """Add effects of a primary with `level_count` levels, or of a continuous one if that is None."""
    correlation, changed_fraction, effect_sd = settings
    adata = draw_genes(draw_samples(source[:, np.median(source.X, axis=0) >= 10], sample_count, rng), rng)
    logs = np.log2((adata.X + 0.5) / adata.X.sum(axis=1, keepdims=True))
    component = np.linalg.svd((logs - logs.mean(axis=0)) / logs.std(axis=0), full_matrices=False)[0][:, 0]
    scores = correlation * sample_count**0.5 * component
    scores += (1 - correlation**2) ** 0.5 * rng.standard_normal(sample_count)
    is_changed = rng.random(adata.n_vars) < changed_fraction
    if level_count is None:
        adata.obs["group"] = scores
        log_fc = np.outer(scores / scores.std() / 2, rng.normal(0, effect_sd, adata.n_vars))
    else:
        codes = np.argsort(np.argsort(scores)) * level_count // sample_count
        adata.obs["group"] = np.array(list("abcd"))[codes]
        if level_count == 2:
            log_fc = np.outer(codes, rng.normal(0, effect_sd, adata.n_vars))
        else:
            log_fc = rng.normal(0, effect_sd / 2**0.5, (level_count, adata.n_vars))[codes]
    thin_counts(adata, log_fc * is_changed, rng)
    return Study(adata, is_changed)


def draw_increases(source, group_size, rng):
    """Raise a fifth of the genes in one of two random groups."""
    adata = draw_genes(draw_samples(source, 2 * group_size, rng), rng)
    is_treated = np.arange(adata.n_obs) >= group_size
    adata.obs["group"] = is_treated
    is_changed = rng.random(adata.n_vars) < 0.2
    thin_counts(adata, np.outer(is_treated, is_changed * abs(rng.normal(0, 0.8, adata.n_vars))), rng)
    return Study(adata, is_changed)


def simulate_poisson(noise, rng):
    """Return counts with the samples x genes `noise`. A tenth of the genes differ between the two halves."""
    is_treated = np.arange(len(noise)) >= len(noise) / 2
    effects = (rng.random(GENE_COUNT) < 0.1) * rng.normal(0, 1.2, GENE_COUNT)
    log_fc = np.outer(is_treated, effects) + noise * np.sqrt(0.5 / rng.chisquare(8, GENE_COUNT))
    adata = ad.AnnData(rng.poisson(rng.lognormal(5, 1.3, GENE_COUNT) * np.exp2(log_fc)).astype(float))
    adata.obs["group"] = is_treated
    return Study(adata, effects != 0)


def simulate_unequal_variances(rng):
    return simulate_poisson(rng.standard_normal((12, GENE_COUNT)) * np.repeat([[1], [2.5]], 6, axis=0), rng)


def simulate_undeclared_donors(rng):
    donor_effects = rng.standard_normal((8, GENE_COUNT)).repeat(2, axis=0)
    return simulate_poisson(donor_effects + rng.standard_normal(donor_effects.shape), rng)


def split_donors(samples, covariates, rng):
    adata = samples.copy()
    donors = rng.permutation(sorted(adata.obs["donor"].unique()))
    adata.obs["group"] = adata.obs["donor"].isin(donors[: len(donors) // 2])
    return Study(adata, np.zeros(adata.n_vars, bool), {"block": "donor", "covariates": covariates})


def split_visits(cells, rng):
    cells = cells.copy()
    cells.obs["visit"] = rng.choice(["a", "b", "c"], cells.n_obs)
    return split_donors(rc.pp.pseudobulk(cells, ["donor", "visit"]), [], rng)


def build_real_effects(data):
    read = partial(read_source, data)
    yeast = read("schurch_yeast", "strain", "not excluded")
    kidney = read("tcga_kidney", "tissue")
    mice = read("bottomly", "strain")
    covid = read("covid_leukocytes", "disease")
    egfr = read("gfrn", "group == 'egfr'", "isControl or group == 'egfr'")
    return {
        "real: yeast 3 v 3": partial(draw_subsample, yeast, 3),
        "real: yeast 12 v 12": partial(draw_subsample, yeast, 12),
        "real: kidney 8 v 8": partial(draw_subsample, kidney, 8),
        "real: kidney 20 v 20": partial(draw_subsample, kidney, 20),
        "real: Bottomly 5 v 5": partial(draw_subsample, mice, 5),
        "real: tuberculosis 8 v 8": partial(draw_subsample, read("tb_hiv", "Disease"), 8),
        "real: COVID 13 v 13": partial(draw_subsample, covid, 13),
        "real: intensive care 30 v 30": partial(draw_subsample, read("covid_leukocytes", "icu"), 30),
        "cohort: COVID": partial(draw_cohort, covid, []),
        "cohort: age": partial(draw_cohort, read("covid_leukocytes", "age > 62", "age > 0"), []),
        "withheld: pasilla": partial(draw_cohort, read("pasilla", "condition"), ["type"]),
        "withheld: Bottomly": partial(draw_cohort, mice, ["experiment.number"]),
        "withheld: EGFR": partial(draw_cohort, egfr, ["batch"]),
        "withheld: rhinovirus": partial(draw_cohort, read("pdc_rhinovirus", "virus"), ["donorID"]),
        "planted: yeast, balanced": partial(draw_batch, yeast, (3, 3), 6, 0.8),
        "planted: yeast, 75%": partial(draw_batch, yeast, (6, 2), 8, 0.8),
        "planted: kidney, 75%": partial(draw_batch, kidney, (9, 3), 12, 1.2),
        "labels: yeast, one wrong": partial(draw_mislabelled, yeast, 8, (1, 0)),
        "labels: yeast, 3 of 13 unaffected": partial(draw_mislabelled, yeast, 10, (0, 3)),
        "labels: yeast, a swap": partial(draw_mislabelled, yeast, 8, (1, 1)),
        "labels: Bottomly, a swap": partial(draw_mislabelled, mice, 10, (1, 1)),
    }


def build_known_effects(data):
    pigs = read_source(data, "rfi", "Line")
    cells = read_cells(data, "kang_ctrl_8donors")
    pooled = rc.pp.pseudobulk(cells, "donor", groupby="cell_type")
    scenarios = {
        "variance: 6 v 6, SD x 2.5": simulate_unequal_variances,
        "one-sided: RFI 10 v 10": partial(draw_increases, pigs, 10),
        "undeclared: 8 donors x 2": simulate_undeclared_donors,
        "null: Kang monocytes": partial(split_visits, cells[cells.obs["cell_type"] == "CD14+ Monocytes"]),
        "null: Kang pooled": partial(split_donors, pooled, ["cell_type"]),
    }
    brain = read_source(data, "gtex_brain", "class")
    covid = read_source(data, "covid_leukocytes", "disease")
    for name, source, size in ("RFI", pigs, 20), ("GTEx", brain, 40), ("COVID", covid, 100):
        for kind, settings in THINNING.items():
            scenarios[f"{kind}: {name} {size}"] = partial(draw_thinned, source, size, settings, 2)
        for kind in "random", "confounded":
            draw = partial(draw_thinned, source, size, THINNING[kind])
            scenarios[f"{kind}: {name} {size}, continuous"] = partial(draw, None)
            scenarios[f"{kind}: {name} {size}, four levels"] = partial(draw, 4)
    return scenarios


def build_held_out(data):
    """Return scenarios from studies that took no part in tuning the weights."""
    read = partial(read_source, data)
    stress = read("fission", "minute", "minute in [0, 30]")
    phase = read("fission", "minute >= 60")
    species = read("gilad_encode", "species")
    zebrafish = read("zebrafish_abamectin", "Treatment in ['mid', 'high']")
    scenarios = {
        "real: fission stress 3 v 3": partial(draw_subsample, stress, 3),
        "real: fission phase 8 v 8": partial(draw_subsample, phase, 8),
        "real: Gilad 6 v 6": partial(draw_subsample, species, 6),
        "real: zebrafish 3 v 3": partial(draw_subsample, zebrafish, 3),
        "labels: fission stress, one wrong": partial(draw_mislabelled, stress, 6, (1, 0)),
        "labels: Gilad, a swap": partial(draw_mislabelled, species, 10, (1, 1)),
    }
    for name, source in ("fission", phase), ("Gilad", species), ("zebrafish", zebrafish):
        for kind in "random", "confounded":
            size = source.n_obs
            scenarios[f"{kind}: {name} {size}"] = partial(draw_thinned, source, size, THINNING[kind], 2)
    return scenarios
