"""The scenarios of real_biology.py. `BUILDERS` maps each part to a function of the data directory."""

from functools import partial

import numpy as np
from studies import read_cells, read_study

import rnacov as rc

# With the default of ten cells per sample, these types would retain too few donors.
RARE_CELL_TYPES = {"Dendritic cells": 2, "Megakaryocytes": 2}


def build_real_effects(data):
    yeast = partial(rc.sim.subsample, read_yeast(data), "strain")
    kidney = partial(rc.sim.subsample, read_study(data, "tcga_kidney"), "tissue", donor="patient")
    return {
        **{f"yeast {n} v {n}": partial(yeast, per_group=n) for n in (3, 6, 12)},
        **{f"kidney {n} v {n}": partial(kidney, per_group=n) for n in (8, 20)},
        "Bottomly 5 v 5": partial(rc.sim.subsample, read_study(data, "bottomly"), "strain", per_group=5),
    }


def build_unidentifiable(data):
    blood = read_study(data, "tb_hiv")
    return {"tuberculosis 8 v 8": partial(rc.sim.subsample, blood, "Disease", per_group=8)}


def build_mislabelled(data):
    yeast = partial(rc.sim.mislabel, read_yeast(data), "strain")
    return {
        "yeast, one wrong": partial(yeast, per_group=8, moved={"Snf2": 1}),
        "yeast, 3 of 13 unaffected": partial(yeast, per_group=10, moved={"WT": 3}),
        "yeast, a swap": partial(yeast, per_group=8),
        "Bottomly, a swap": partial(rc.sim.mislabel, read_study(data, "bottomly"), "strain", per_group=10),
    }


def build_held_out_effects(data):
    draw = {name: partial(rc.sim.subsample, *study) for name, study in read_held_out_studies(data).items()}
    return {
        "fission minute 0 or 30, 3 v 3": partial(draw["stress"], per_group=3),
        "fission early or late, 8 v 8": partial(draw["phase"], per_group=8),
        "zebrafish lower or higher doses, 3 v 3": partial(draw["dose"], per_group=3),
        "Kuppe Fib or Endo, 6 v 6": partial(draw["heart"], per_group=6, donor="donor_id"),
        "Gilad human or mouse, 4 v 4": partial(draw["species"], per_group=4, donor="tissue"),
        "Kang B or CD4 T cells, 3 v 3": partial(draw["blood"], per_group=3, donor="donor"),
    }


def build_held_out_mislabelled(data):
    draw = {name: partial(rc.sim.mislabel, *study) for name, study in read_held_out_studies(data).items()}
    return {
        "fission minute 0 or 30, one wrong": partial(draw["stress"], per_group=6, moved={"0": 1}),
        "Kuppe Fib or Endo, a swap": partial(draw["heart"], per_group=10, donor="donor_id"),
        "Kuppe Fib or Endo, 3 of 13 unaffected": partial(
            draw["heart"], per_group=10, moved={"Endo": 3}, donor="donor_id"
        ),
        "Gilad human or mouse, a swap": partial(draw["species"], per_group=10),
        "Kang B or CD4 T cells, a swap": partial(draw["blood"], per_group=8),
    }


def build_misspecified(data):
    pigs = read_study(data, "rfi")
    return {
        **{
            f"variance: {n} v {n}, SD x 2.5": partial(rc.sim.poisson, per_group=n, sd_ratio=2.5)
            for n in (6, 15)
        },
        "direction: RFI 10 v 10": partial(rc.sim.thin, pigs, n_samples=20, changed=0.2, direction="up"),
        "undeclared: 8 donors x 2": partial(rc.sim.poisson, per_group=4, samples_per_donor=2),
    }


def build_null(data):
    return {
        **build_null_splits("Kang", read_cells(data, "kang_ctrl_8donors"), "donor", "cell_type"),
        **build_null_splits("pig airway", read_cells(data, "pig_airway"), "pig", "celltype"),
    }


def build_noise_candidates(data):
    studies = {
        "Bottomly": (read_study(data, "bottomly"), "strain"),
        "tuberculosis": (read_study(data, "tb_hiv"), "Disease"),
        "GTEx": (read_study(data, "gtex_brain"), "class"),
        "RFI": (read_study(data, "rfi"), "Line"),
        "kidney": (read_study(data, "tcga_kidney"), "tissue"),
    }
    return {name: partial(rc.sim.noise_candidates, *study) for name, study in studies.items()}


def build_sex_confounding(data):
    gtex = read_study(data, "gtex_brain")
    sex_genes = gtex.var_names[(gtex.var["chr"] == "Y") | (gtex.var["symbol"] == "XIST")]
    confounded = partial(rc.sim.confound, gtex, "sex", share=0.8, keep_genes=sex_genes)
    return {"GTEx, all 40 samples": confounded, "GTEx, 10 of each sex": partial(confounded, per_level=10)}


def build_paired(data):
    """Return paired scenarios, with the pairs in obs["donor"]."""
    cells = read_cells(data, "kang_ctrl_8donors")
    kidney = read_study(data, "tcga_kidney")
    kidney.obs["donor"] = kidney.obs["patient"]
    return {
        **{
            f"Kang {name}, 4 donors": partial(draw_thinned_pairs, subset_by(cells, "cell_type", [name]))
            for name in ("CD14+ Monocytes", "CD4 T cells")
        },
        "kidney, 4 patients": partial(
            rc.sim.subsample, kidney, "tissue", per_group=4, donor="donor", paired=True
        ),
    }


def read_held_out_studies(data):
    """Return each held-out study with its primary."""
    fission = read_study(data, "fission")
    fission.obs["is_late"] = fission.obs["minute"] >= 60
    zebrafish = read_study(data, "zebrafish_abamectin")
    zebrafish.obs["is_higher"] = zebrafish.obs["Treatment"].isin(["mid", "high"])
    heart = read_study(data, "kuppe_heart_pseudobulk")
    blood = rc.pp.pseudobulk(read_cells(data, "kang_ctrl_8donors"), "donor", groupby="cell_type")
    return {
        "stress": (subset_by(fission, "minute", [0, 30]), "minute"),
        "phase": (fission, "is_late"),
        "dose": (zebrafish, "is_higher"),
        "heart": (subset_by(heart, "cell_type", ["Fib", "Endo"]), "cell_type"),
        "species": (read_study(data, "gilad_encode"), "species"),
        "blood": (subset_by(blood, "cell_type", ["B cells", "CD4 T cells"]), "cell_type"),
    }


def build_null_splits(study, cells, donor, cell_type):
    scenarios = {
        f"{study} {name}, 3 samples a donor": partial(
            split_repeats, subset_by(cells, cell_type, [name]), donor, RARE_CELL_TYPES.get(name, 10)
        )
        for name in sorted(cells.obs[cell_type].unique())
    }
    bulk = rc.pp.pseudobulk(cells, donor, groupby=cell_type)
    scenarios[f"{study}, cell types pooled"] = partial(rc.sim.split_donors, bulk, donor, covariates=cell_type)
    return scenarios


def split_repeats(cells, donor, min_cells, *, rng):
    rng = np.random.default_rng(rng)
    samples = rc.sim.deal_cells(cells, donor, samples_per_donor=3, min_cells=min_cells, rng=rng)
    return rc.sim.split_donors(samples, donor, rng=rng)


def draw_thinned_pairs(cells, *, rng):
    rng = np.random.default_rng(rng)
    return rc.sim.thin(rc.sim.deal_cells(cells, "donor", rng=rng), n_samples=8, donor="donor", rng=rng)


def read_yeast(data):
    return subset_by(read_study(data, "schurch_yeast"), "excluded", [False])


def subset_by(adata, column, values):
    return adata[adata.obs[column].isin(values)].copy()


BUILDERS = {
    "real": build_real_effects,
    "unclear": build_unidentifiable,
    "labels": build_mislabelled,
    "errors": build_misspecified,
    "null": build_null,
    "noise": build_noise_candidates,
    "sex": build_sex_confounding,
    "pairing": build_paired,
    "held_out_real": build_held_out_effects,
    "held_out_labels": build_held_out_mislabelled,
}
