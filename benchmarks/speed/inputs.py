"""The inputs. Each is made once, and kept in a temporary directory for Python and for R."""

import hashlib
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

# rnacov is imported only where an input is made, so that a peer can load one in an environment without it.
sys.path.append(str(Path(__file__).parents[1]))

N_MARKERS, N_CELLS = 500, 50_000
N_CELL_TYPES, N_DONORS = 20, 100
WELLS_PER_PLATE = 384
CONTROLS_PER_PLATE = 12
SIZES = ("small", "rfi", "large", "huge", "cells", "cell_types", "mixed")
SHAPES = {
    "small": (6, 15_000),
    "large": (500, 20_000),
    "huge": (1_000, 60_000),
    "cell_types": (N_CELL_TYPES * N_DONORS, 15_000),
    "many_candidates": (200, 5_000),
    "many_samples": (5_000, 300),
    "mixed": (300, 15_000),
    "many_donors": (6_000, 15_000),
    "donors_120": (360, 3_000),
    "donors_1200": (3_600, 3_000),
    "screen": (3 * (300 + CONTROLS_PER_PLATE), 5_000),
    "large_screen": (3 * (2_000 + 6 * CONTROLS_PER_PLATE), 10_000),
}


@dataclass(frozen=True)
class Roles:
    """Columns of `obs`. `covariates` are those of a fixed model; in simulated data, the relevant ones."""

    covariates: tuple[str, ...]
    candidates: tuple[str, ...]
    primary: str = "condition"
    batch: str = "batch"
    block: str = "donor"


def build_simulated_roles(n_candidates, n_relevant):
    candidates = ("batch", "sex", *(f"x{index}" for index in range(n_candidates - 2)))
    return Roles(candidates[:n_relevant], candidates)


# From the most relevant to the least.
RFI_MODEL = ("Mono", "Concb", "Neut", "Block", "RINa", "Baso")
RFI_OTHERS = ("Lymp", "RFI", "Diet", "Conca", "Order", "Eosi", "RINb")
ROLES = {
    "small": build_simulated_roles(2, 1),
    "rfi": Roles(RFI_MODEL, RFI_MODEL + RFI_OTHERS, primary="Line", batch="Block", block="Order"),
    "large": build_simulated_roles(25, 5),
    "huge": build_simulated_roles(25, 5),
    "cells": Roles((), ()),
    "cell_types": build_simulated_roles(15, 4),
    "many_candidates": build_simulated_roles(100, 5),
    "many_samples": build_simulated_roles(5, 3),
    "mixed": Roles(("age",), ()),
    **dict.fromkeys(["many_donors", "donors_120", "donors_1200"], Roles(("age",), ())),
    **dict.fromkeys(["screen", "large_screen"], Roles(("plate",), ())),
}


@dataclass(frozen=True)
class Input:
    """A picklable reference to an input, which another process can load."""

    directory: Path
    roles: Roles
    shape: tuple[int, int]
    label: str

    def load(self):
        return ad.read_h5ad(self.directory / "input.h5ad")


def get_input(size, seed):
    """Generate the input, unless it is cached for this source code and `seed`."""
    cache_key = Path(__file__).read_text() + (Path(__file__).parents[1] / "pseudobulk_scale.py").read_text()
    cache_key += str(seed)
    digest = hashlib.sha256(cache_key.encode()).hexdigest()[:8]
    directory = Path(tempfile.gettempdir()) / "rnacov-speed" / f"{size}-{digest}"
    if not directory.exists():
        partial_directory = directory.with_suffix(".draft")
        partial_directory.mkdir(parents=True, exist_ok=True)
        write_input(size, partial_directory, seed)
        partial_directory.rename(directory)
    n_samples, n_genes = map(int, (directory / "shape.txt").read_text().split())
    label = {"rfi": "RFI", "cells": f"{n_samples:,} cells, CSR"}.get(size, f"{n_samples:,} x {n_genes:,}")
    return Input(directory, ROLES[size], (n_samples, n_genes), label)


def write_input(size, directory, seed):
    rng = np.random.default_rng([seed, *size.encode()])
    if size == "cells":
        import pseudobulk_scale

        counts = sparse.vstack(list(pseudobulk_scale.make_chunks(N_CELLS)), format="csr")
        adata = ad.AnnData(counts, obs=pseudobulk_scale.make_obs(N_CELLS, n_donors=10))
    elif size == "cell_types":
        adata = simulate_cell_types(SHAPES[size][1], ROLES[size], rng)
    else:
        if size == "rfi":
            adata = read_rfi()
        elif size.endswith("screen"):
            adata = simulate_screen(*SHAPES[size], rng)
        elif size == "mixed" or "donors" in size:
            adata = simulate_pools(*SHAPES[size], rng)
        else:
            n_samples, n_genes = SHAPES[size]
            adata = simulate_counts(draw_samples(n_samples, ROLES[size], rng), n_genes, ROLES[size], rng)
        adata.obs["library"] = adata.X.sum(axis=1).astype(float)
        genotypes = np.resize([0.0, 1, 2, 1], adata.n_obs)
        adata.obsm["markers"] = np.column_stack([rng.permutation(genotypes) for _ in range(N_MARKERS)])
        write_for_r(adata, ROLES[size], directory)
        adata.X = adata.X.astype(np.float32)  # As scanpy's readers give counts.
    adata.write_h5ad(directory / "input.h5ad")
    (directory / "shape.txt").write_text(f"{adata.n_obs} {adata.n_vars}\n")


def write_for_r(adata, roles, directory):
    adata.X.astype(np.int32).tofile(directory / "counts.bin")
    adata.obsm["markers"].tofile(directory / "markers.bin")
    adata.obs.to_csv(directory / "samples.csv")
    pd.Series(vars(roles), name="column").explode().to_csv(directory / "roles.csv", index_label="role")


def read_rfi():
    """Downloaded, unless its files are in RNACOV_DATA_DIR."""
    import rnacov as rc

    pigs = rc.datasets.rfi()
    return ad.AnnData(np.ascontiguousarray(pigs.X, np.int32), pigs.obs, pigs.var[[]])


def draw_samples(n_samples, roles, rng):
    index = np.arange(n_samples)
    obs = pd.DataFrame(
        {
            "condition": np.where(index < n_samples // 2, "control", "treated"),
            "batch": [f"batch{part}" for part in index % min(4, n_samples // 3)],
            "sex": rng.permutation(np.resize(["female", "male"], n_samples)),
            "donor": [f"donor{part}" for part in index % (n_samples // 2)],
        },
        index=[f"sample{part}" for part in index],
        dtype="category",
    )
    return obs.assign(**{name: rng.normal(size=n_samples) for name in roles.candidates[2:]})


def simulate_counts(obs, n_genes, roles, rng):
    """Simulate Poisson log-normal counts, with effects of the primary, covariates and two latent factors."""
    measured = pd.get_dummies(obs[[roles.primary, *roles.covariates]], drop_first=True).to_numpy(float)
    causes = np.column_stack([measured, rng.normal(size=(len(obs), 2))])
    shape = (causes.shape[1], n_genes)
    effects = rng.normal(0, 0.3, shape) * (rng.random(shape) < 0.2)
    log_level, noise_sd = rng.normal(4, 2, n_genes), rng.lognormal(np.log(0.25), 0.3, n_genes)
    counts = np.empty((len(obs), n_genes), np.int32)
    for sample, log_depth in enumerate(rng.normal(0, 0.3, len(obs))):
        noise = noise_sd * rng.normal(size=n_genes)
        counts[sample] = rng.poisson(np.exp(log_depth + log_level + causes[sample] @ effects + noise))
    return ad.AnnData(counts, obs.copy(), pd.DataFrame(index=[f"gene{part}" for part in range(n_genes)]))


def simulate_pools(n_samples, n_genes, rng):
    """Three samples a donor, in 20 pools. Donors vary as much as the residuals do, and pools half as much."""
    donor = np.arange(n_samples) // 3
    pool = rng.permutation(n_samples) % 20
    labels = {"condition": np.where(donor < n_samples // 6, "control", "treated")}
    labels |= {"donor": [f"donor{part}" for part in donor], "pool": [f"pool{part}" for part in pool]}
    obs = pd.DataFrame(labels, dtype="category").assign(age=rng.normal(size=n_samples)).rename(index=str)
    donor_effects = rng.normal(0, 0.25, (donor.max() + 1, n_genes)) + rng.normal(5.5, 1, n_genes)
    pool_effects = rng.normal(0, 0.125, (20, n_genes))
    counts = np.empty((n_samples, n_genes), np.int32)
    for sample in range(n_samples):
        logs = donor_effects[donor[sample]] + pool_effects[pool[sample]] + rng.normal(0, 0.25, n_genes)
        counts[sample] = rng.poisson(np.exp(logs + rng.normal(0, 0.3)))
    return ad.AnnData(counts, obs, pd.DataFrame(index=[f"gene{part}" for part in range(n_genes)]))


def simulate_screen(n_samples, n_genes, rng):
    """Three replicates of perturbations that each change 1% of the genes, on plates with controls."""
    wells = np.arange(n_samples // 3)
    conditions = [
        f"drug{well}" if well % WELLS_PER_PLATE >= CONTROLS_PER_PLATE else "control" for well in wells
    ]
    plates = [f"plate{replicate}-{well // WELLS_PER_PLATE}" for replicate in range(3) for well in wells]
    obs = pd.DataFrame({"condition": conditions * 3, "plate": plates}, dtype="category").rename(index=str)
    plate_means = rng.normal(4, 1.5, n_genes) + rng.normal(0, 0.15, (len(set(plates)), n_genes))
    counts = np.empty((n_samples, n_genes), np.int32)
    for well, condition in enumerate(conditions):
        effects = np.zeros(n_genes)
        if condition != "control":
            effects[rng.integers(n_genes, size=n_genes // 100)] = rng.normal(size=n_genes // 100)
        for sample in range(well, n_samples, len(wells)):
            logs = plate_means[obs["plate"].array.codes[sample]] + effects + rng.normal(0, 0.25, n_genes)
            counts[sample] = rng.poisson(np.exp(logs + rng.normal(0, 0.2)))
    return ad.AnnData(counts, obs, pd.DataFrame(index=[f"gene{part}" for part in range(n_genes)]))


def simulate_cell_types(n_genes, roles, rng):
    """A row for each donor and cell type. Every cell type has levels and effects of its own."""
    donors = draw_samples(N_DONORS, roles, rng)
    donors["donor"] = pd.Categorical(donors.index)
    types = {f"type{part:02}": simulate_counts(donors, n_genes, roles, rng) for part in range(N_CELL_TYPES)}
    return ad.concat(types, label="cell_type", index_unique="-")


def write_files(adata):
    """A count table and a sample sheet."""
    directory = Path(tempfile.gettempdir()) / "rnacov-speed"
    adata.to_df().T.astype(int).to_csv(directory / "counts.tsv", sep="\t")
    adata.obs.to_csv(directory / "sheet.csv")
    return directory / "counts.tsv", directory / "sheet.csv"


def select_first_genes(adata, n_genes):
    """A new object without results. With all genes it shares `X`, so that memory is counted once."""
    X = adata.X if n_genes >= adata.n_vars else adata.X[:, :n_genes].copy()
    return ad.AnnData(X, adata.obs.copy(), adata.var[:n_genes].copy(), obsm=dict(adata.obsm))


def convert_to_log_cpm(adata):
    """For steps that follow normalization, so that no side is timed on it."""
    values = adata.X + np.float64(0.5)
    values *= 1e6 / (adata.obs[["library"]].to_numpy() + 1)
    adata.X = None
    adata.X = np.log2(values, out=values)
    return adata
