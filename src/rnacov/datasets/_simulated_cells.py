"""A simulated single-cell study in which every donor is sampled in both conditions."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from rnacov._core.arrays import Floats, Integers
from rnacov._core.validation import Seed, check_count
from rnacov.datasets import _draws

_CELL_TYPE_PROPORTIONS = {"T cell": 0.46, "monocyte": 0.3, "B cell": 0.2, "dendritic cell": 0.04}
_CELL_TYPES = list(_CELL_TYPE_PROPORTIONS)
_GENE_SETS = _draws.make_numbered_names("pathway", 8)
# The treatment raises (1) or lowers (-1) these gene sets. The other sets are null.
_RESPONSES = [
    *((cell_type, "pathway1", 1) for cell_type in _CELL_TYPES),
    ("T cell", "pathway2", 1),
    ("monocyte", "pathway3", 1),
    ("monocyte", "pathway4", -1),
    ("B cell", "pathway5", -1),
]
_CELL_DISPERSION = 0.3


def simulated_cells(
    *, n_donors: int = 12, cells_per_sample: int = 200, n_genes: int = 1500, rng: Seed = 0
) -> AnnData:
    """Simulate single cells from many donors, with a known response to a treatment. Needs no download.

    Each donor gives a control and a treated sample. There are four cell types with marker genes; dendritic
    cells are so rare that many samples have fewer than ten. The treatment raises one gene set in every cell
    type, and moves four more in one cell type each. Expression also depends on the donor and on the batch in
    which a sample was processed. Age and sex have no effect. The genes and gene sets are synthetic.

    Parameters
    ----------
    n_donors, cells_per_sample, n_genes
        At least 2 donors, a mean of at least 10 cells in a sample, and at least 250 genes.
    rng
        Seed or generator.

    Returns
    -------
    Cells x genes, with

    `X`
        Integer counts, as a CSR matrix.
    `obs`
        `sample`, `donor`, `condition` ("control", "treated"), `batch`, `age`, `sex` and `cell_type`.
    `var["marker_of"]`
        The cell type that a gene marks, missing for other genes.
    `varm["true_log_fc"]`
        Log2 of treated over control, a column for each cell type. It is 0 for unchanged genes.
    `uns["gene_sets"]`
        The sets for :func:`rnacov.tl.gene_sets`: `source` is the gene set and `target` the gene.
    `uns["truth"]`
        `relevant`, the covariates that affect expression, and `responses`, a table of the gene sets that
        the treatment moves: `cell_type`, `source` and `direction` (1 or -1).

    Examples
    --------
    >>> cells = rc.datasets.simulated_cells()
    >>> bulk = rc.pp.pseudobulk(cells, "sample", groupby="cell_type")
    """
    check_count("n_donors", n_donors, minimum=2)
    check_count("cells_per_sample", cells_per_sample, minimum=10)
    check_count("n_genes", n_genes, minimum=250)
    rng = np.random.default_rng(rng)
    genes = pd.Index(_draws.make_numbered_names("gene", n_genes))
    abundance = _draws.draw_abundance(n_genes, rng, log2_sd=1.8)
    markers, members = _draw_marker_and_set_genes(abundance, rng)
    log_fc = _draw_responses(members, n_genes, rng)
    samples = _draw_samples(n_donors, rng)

    treated = (samples["condition"] == "treated").to_numpy()
    log2_effects = (  # samples x cell types x genes
        _draw_cell_type_effects(markers, n_genes, rng)
        + treated[:, None, None] * log_fc
        + _draw_unwanted_effects(samples, n_genes, rng)
    )
    obs, counts = _draw_cells(samples, n_genes * abundance * 2**log2_effects, cells_per_sample, rng)

    marker_codes = np.full(n_genes, -1)
    marker_codes[markers] = np.arange(len(_CELL_TYPES))[:, None]
    gene_sets = {"source": np.repeat(_GENE_SETS, members.shape[1]), "target": genes[members.ravel()]}
    responses = pd.DataFrame(_RESPONSES, columns=["cell_type", "source", "direction"])
    return AnnData(
        counts,
        obs=obs,
        var=pd.DataFrame({"marker_of": pd.Categorical.from_codes(marker_codes, _CELL_TYPES)}, index=genes),
        varm={"true_log_fc": pd.DataFrame(log_fc.T, index=genes, columns=_CELL_TYPES)},
        uns={
            "gene_sets": pd.DataFrame(gene_sets),
            "truth": {"relevant": ["donor", "batch"], "responses": responses},
        },
    )


def _draw_marker_and_set_genes(abundance: Floats, rng: np.random.Generator) -> tuple[Integers, Integers]:
    """Draw the markers of each cell type and the members of each gene set from the more abundant genes."""
    pool = rng.permutation(np.flatnonzero(abundance > np.median(abundance)))
    n_markers = len(abundance) // 100
    set_size = len(abundance) // 50
    markers, members, _ = np.split(
        pool, np.cumsum([n_markers * len(_CELL_TYPES), set_size * len(_GENE_SETS)])
    )
    return markers.reshape(-1, n_markers), np.sort(members.reshape(-1, set_size))


def _draw_responses(members: Integers, n_genes: int, rng: np.random.Generator) -> Floats:
    log_fc = np.zeros((len(_CELL_TYPES), n_genes))
    for cell_type, gene_set, direction in _RESPONSES:
        changed = members[_GENE_SETS.index(gene_set)]
        sizes = _draws.draw_fold_changes(len(changed), rng)
        log_fc[_CELL_TYPES.index(cell_type), changed] = direction * sizes
    return log_fc


def _draw_samples(n_donors: int, rng: np.random.Generator) -> pd.DataFrame:
    donors = pd.DataFrame(
        {
            "donor": _draws.make_numbered_names("donor", n_donors),
            "age": rng.uniform(20, 70, n_donors).round(1),
            "sex": _draws.draw_balanced_labels(["female", "male"], n_donors, rng),
        }
    )
    batches = _draws.make_numbered_names("batch", 3)
    samples = pd.concat(
        donors.assign(condition=condition, batch=_draws.draw_balanced_labels(batches, n_donors, rng))
        for condition in ("control", "treated")
    )
    samples["sample"] = samples["donor"] + "_" + samples["condition"]
    samples = samples.sort_values("sample")[["sample", "donor", "condition", "batch", "age", "sex"]]
    return samples.astype(dict.fromkeys(samples.columns.drop("age"), "category"))


def _draw_cell_type_effects(markers: Integers, n_genes: int, rng: np.random.Generator) -> Floats:
    effects = _draws.draw_factor_effects(np.arange(len(_CELL_TYPES)), n_genes, rng, proportion=0.3, sd=0.8)
    effects[:, markers.ravel()] = -2
    np.put_along_axis(effects, markers, 2.5, axis=1)
    return effects


def _draw_unwanted_effects(samples: pd.DataFrame, n_genes: int, rng: np.random.Generator) -> Floats:
    """Draw donor and batch effects that all cell types of a sample share, and independent noise."""
    shared = sum(
        _draws.draw_factor_effects(samples[name].cat.codes.to_numpy(), n_genes, rng, proportion, sd)
        for name, proportion, sd in [("donor", 0.8, 0.4), ("batch", 0.4, 0.35)]
    )
    noise = rng.normal(0, 0.15, (len(samples), len(_CELL_TYPES), n_genes))
    return np.expand_dims(shared, 1) + noise


def _draw_cells(
    samples: pd.DataFrame, mean_counts: Floats, cells_per_sample: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, sparse.csr_matrix]:
    """Draw one sample at a time, so that the whole matrix is never dense."""
    sizes = np.rint(cells_per_sample * rng.uniform(0.6, 1.4, len(samples))).astype(int)
    compositions = rng.dirichlet(100 * np.array(list(_CELL_TYPE_PROPORTIONS.values())), len(samples))
    cell_types = []
    matrices = []
    for size, composition, sample_means in zip(sizes, compositions, mean_counts, strict=True):
        cell_types.append(rng.choice(len(_CELL_TYPES), size, p=composition))
        depth = rng.lognormal(0, 0.35, (size, 1))
        counts = _draws.draw_counts(depth * sample_means[cell_types[-1]], _CELL_DISPERSION, rng)
        matrices.append(sparse.csr_matrix(counts))
    obs = samples.iloc[np.repeat(np.arange(len(samples)), sizes)]
    obs = obs.set_axis(_draws.make_numbered_names("cell", sizes.sum()))
    obs = obs.assign(cell_type=pd.Categorical.from_codes(np.concatenate(cell_types), _CELL_TYPES))
    return obs, sparse.vstack(matrices, format="csr")
