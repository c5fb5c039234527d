"""The methods paragraph says what was run, and nothing else."""

import re
import warnings
from pathlib import Path

import anndata as ad
import numpy as np
import pytest
from analysis_cases import make_small_study, make_tissue_study

import rnacov as rc
from rnacov._core.references import load_references
from rnacov._data_types.library_sizes import NORMALIZATION_METHODS as NORMALIZATIONS
from rnacov.get import _data_methods

pytestmark = pytest.mark.filterwarnings("ignore::rnacov.RnacovWarning")
FAST_OPTIONS = {"n_replicates": 5, "n_jobs": 1}
CITATION = re.compile(r"([A-Z][\w-]+)(?: et al\.| and [A-Z]\w+)? (\d{4})(?=[;)])")


def get_checked_paragraph(adata, **options):
    """Return the methods paragraph, after asserting that its citations match the listed references."""
    text, _, *references = rc.get.methods(adata, **options).split("\n")
    listed = {re.match(r"(\S+) .*?\((\d{4})\)", reference).groups() for reference in references}
    assert set(CITATION.findall(text)) == listed
    return text


def fit_study(primary="condition", **options):
    adata = make_small_study(n_genes=150)
    if options.get("log_input"):
        adata.X = np.log2(adata.X + 1)
    rc.tl.differential_expression(adata, primary, n_jobs=1, **options)
    return adata


@pytest.mark.parametrize(
    ("options", "included", "excluded"),
    [
        (
            {},
            ["24 samples", "TMM", "Chen", "voom", "no covariate"],
            ["select", "urrogate", "robust", "TREAT"],
        ),
        ({"covariates": ["batch", "rin"]}, ["adjusted for batch and rin"], ["select"]),
        ({"normalization": "rle", "filter_genes": False}, ["Anders", "had a nonzero count"], ["TMM", "Chen"]),
        ({"normalization": "rin"}, ["given, in the column rin"], ["TMM"]),
        ({"log_input": True}, ["log scale"], ["voom", "TMM", "Chen", "counts"]),
        ({"robust": True, "sample_weights": True}, ["Phipson", "Liu"], ["TREAT"]),
        ({"primary": "dose", "min_log_fc": 0.5}, ["change of 0.5 (TREAT", "high vs none"], ["F test"]),
        ({"primary": "dose"}, ["F test was applied to dose.", "each contrast"], ["TREAT"]),
        ({"block": "donor", "correlation": 0.3}, ["same donor", "set to 0.30"], ["mixed", "dream"]),
    ],
)
def test_each_option_is_described(options, included, excluded):
    text = get_checked_paragraph(fit_study(**options))
    assert [phrase for phrase in included if phrase not in text] == []
    assert [phrase for phrase in excluded if phrase in text] == []


def test_blocks_are_described_by_the_method_that_the_record_shows():
    adata = fit_study(block="donor")
    assert "mixed model with a random intercept for donor" in get_checked_paragraph(adata)
    assert "as in dream" in get_checked_paragraph(adata)
    assert "Smyth et al. 2005" not in get_checked_paragraph(adata)
    assert "rnacov's own method" in get_checked_paragraph(adata)
    assert "limma" not in get_checked_paragraph(adata)
    del adata.uns["de"]["groups"]["engine"]  # As in a file of 0.3.0.
    assert "rnacov's own method" in get_checked_paragraph(adata)
    del adata.uns["de"]["components"]
    assert "as in limma" in get_checked_paragraph(adata)
    assert f"estimated as {adata.uns['de']['groups']['correlation'].item():.2f}" in get_checked_paragraph(
        adata
    )
    assert "mixed" not in get_checked_paragraph(adata)


def test_blocks_with_aligned_surrogates_are_not_described_as_dream():
    adata = make_small_study(n_genes=150)
    rc.tl.analyze(adata, "condition", block=["donor", "lane"], random_slopes=False, n_sv=1, n_jobs=1)
    assert re.search("random intercept for (donor and lane|lane and donor)", get_checked_paragraph(adata))
    assert "correlations common to all genes" in get_checked_paragraph(adata)
    assert not re.search("dream|limma", get_checked_paragraph(adata))


def test_genes_removed_beforehand_are_not_described_as_having_no_counts():
    adata = rc.datasets.simulated(n_genes=300)
    adata.X[:, :20] = 1
    rc.pp.filter_genes(adata, "condition")
    assert adata.n_vars <= 280
    rc.tl.differential_expression(adata, "condition", filter_genes=False)
    assert f"the {adata.n_vars} genes of the supplied table" in get_checked_paragraph(adata)
    assert "excluded" not in get_checked_paragraph(adata)


def test_each_citation_key_matches_its_reference():
    for topic in load_references().values():
        for citation, reference in topic.items():
            assert reference.startswith(citation.split()[0])
            assert f"({citation.split()[-1]})." in reference


@pytest.mark.parametrize(
    ("strategy", "included", "excluded"),
    [
        ("joint", ["adjusts for latent factors", "aligned", "error in the surrogate"], ["Noorzahan"]),
        ("fsr_sva", ["Nguyen", "reweighted", "Noorzahan"], ["aligned", "error in the surrogate"]),
        ("svaall_fsr", ["given all candidates", "and the surrogate variables by"], ["aligned"]),
        ("sva0", ["reweighted"], ["Nguyen", "select"]),
        ("fsr", ["Nguyen"], ["idden", "surrogate"]),
    ],
)
def test_each_strategy_is_described(strategy, included, excluded):
    adata = make_small_study(n_genes=150)
    rc.tl.analyze(
        adata, "condition", candidates=["batch", "rin", "sex"], strategy=strategy, n_sv=1, **FAST_OPTIONS
    )
    text = get_checked_paragraph(adata)
    assert [phrase for phrase in included if phrase not in text] == []
    assert [phrase for phrase in excluded if phrase in text] == []


def test_unused_steps_are_not_described():
    adata = make_small_study(n_genes=150)
    rc.tl.analyze(adata, "condition", candidates=["batch", "rin"], n_sv=1, **FAST_OPTIONS)
    rc.tl.sensitivity(adata, n_sv=[0], n_jobs=1)
    assert "repeated" in get_checked_paragraph(adata)
    rc.tl.differential_expression(adata, "condition", covariates="age", n_jobs=1)
    assert not re.search("select|surrogate|repeated", get_checked_paragraph(adata))
    rc.tl.differential_expression(adata, "condition", covariates="sv1", key_added="b", n_jobs=1)
    assert "in another model, by rnacov's aligned" in get_checked_paragraph(adata, key="b")


def test_groups_and_their_terms_are_counted():
    adata = make_tissue_study(n_genes=100)
    adata = adata[(adata.obs["tissue"] != "lung") | (adata.obs["condition"] == "control")].copy()
    covariates = {"gut": ["rin", "age"], "skin/hair": ["rin"], "lung": []}
    rc.tl.differential_expression(adata, "condition", covariates=covariates, groupby="tissue", n_jobs=1)
    assert "(2 groups of 16 to 24 samples; 1 more could not be fitted)" in get_checked_paragraph(adata)
    assert "adjusted for rin and age (in 1 of 2 groups)" in get_checked_paragraph(adata)


def test_the_version_is_that_which_ran_the_analysis():
    with warnings.catch_warnings(action="ignore"):
        adata = ad.read_h5ad(Path(__file__).parents[1] / "reference" / "format_1" / "plain.h5ad")
    for record in adata.uns.values():
        if "params" in record:
            record["version"] = "0.0.7"
    assert "rnacov 0.0.7," in get_checked_paragraph(adata)
    assert rc.__version__ not in get_checked_paragraph(adata)


def test_a_composition_is_not_described_as_genes():
    cells = rc.datasets.simulated_cells(n_genes=250, cells_per_sample=60)
    counts = rc.pp.cell_counts(cells, "sample", groupby="cell_type")
    rc.tl.analyze(counts, "condition", n_jobs=1)
    assert "4 cell types" in get_checked_paragraph(counts)
    assert not re.search(r"\b[Gg]enes?\b|TMM|per million", get_checked_paragraph(counts))


def test_every_gene_set_collection_is_described():
    adata = fit_study()
    rc.tl.gene_sets(adata, {"first": adata.var_names[:30]}, method="camera")
    rc.tl.gene_sets(adata, {"second": adata.var_names[30:60]}, method="fry", key_added="more")
    assert re.search("test camera.*test fry", get_checked_paragraph(adata))


def test_every_method_has_a_description():
    assert set(_data_methods._NORMALIZATIONS) == set(NORMALIZATIONS)


def test_a_missing_or_stale_result_raises():
    with pytest.raises(rc.InputError, match=r"Run rc\.tl\.differential_expression"):
        rc.get.methods(make_small_study())
    with pytest.raises(rc.StaleResultError):
        rc.get.methods(fit_study()[:10])


@pytest.mark.filterwarnings("ignore::rnacov.RnacovWarning")
def test_groups_that_treat_the_block_differently_get_separate_sentences():
    adata = rc.datasets.simulated(n_genes=300)
    adata.obs["tissue"] = ["gut", "skin"] * (adata.n_obs // 2)
    adata.obs["mouse"] = [f"m{row}" if row % 2 else f"m{row // 4 * 4}" for row in range(adata.n_obs)]
    rc.tl.differential_expression(
        adata, "condition", block="mouse", groupby="tissue", random_slopes=False, n_jobs=1
    )
    paragraph = rc.get.methods(adata)
    assert "a random intercept for mouse (1 group)." in paragraph
    assert "since mouse added nothing to the model (1 group)." in paragraph
