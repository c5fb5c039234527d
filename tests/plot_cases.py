"""Analysed studies for the tests of the plots, and functions that inspect a figure."""

import warnings
from functools import cache
from itertools import combinations

import anndata as ad
import numpy as np
from analysis_cases import CANDIDATES, make_small_study, make_tissue_study
from matplotlib.text import Text

import rnacov as rc

FAST_OPTIONS = {"n_replicates": 5, "n_jobs": 1}
SPECIAL_CHARACTER_LEVELS = [
    "_vehicle control with 0.1% DMSO for a day",
    r"$5 of interferon beta for a day $\x^",
]


@cache
def get_analysed_study():
    """Return a study with most analyses. It is cached, so copy it before modifying it."""
    adata = make_small_study()
    adata.obs["constant"] = 1.0
    rc.tl.analyze(adata, "condition", candidates=[*CANDIDATES, "constant"], n_sv=2, **FAST_OPTIONS)
    rc.tl.differential_expression(adata, "condition", key_added="plain", n_jobs=1)
    rc.tl.differential_expression(adata, "dose", covariates="batch", key_added="dose", n_jobs=1)
    rc.tl.covariate_association(adata, ["condition", "batch", "rin"], n_pcs=4, n_jobs=1)
    rc.tl.batch_genes(adata, "batch", outcome="condition", n_jobs=1)
    rc.tl.sensitivity(adata, n_sv=range(4), n_jobs=1)
    return adata


@cache
def get_grouped_study():
    """Return an analysis by tissue, in which the lung has one condition and is skipped."""
    adata = make_tissue_study()
    adata = adata[(adata.obs["tissue"] != "lung") | (adata.obs["condition"] == "control")].copy()
    with warnings.catch_warnings(action="ignore"):
        rc.tl.analyze(
            adata, "condition", candidates=["batch", "rin", "sex"], groupby="tissue", **FAST_OPTIONS
        )
        rc.tl.sensitivity(adata, n_sv=[0, 1], n_jobs=1)
    return adata


@cache
def get_special_character_study():
    """Return a study with 30 candidates, duplicate gene names, and long labels that are invalid mathtext."""
    adata, rng = rc.datasets.simulated(n_samples=48, n_genes=150), np.random.default_rng(1)
    adata.obs["condition"] = adata.obs["condition"].cat.rename_categories(SPECIAL_CHARACTER_LEVELS)
    for number in range(25):
        adata.obs[rf"_$\percent of reads mapped to region {number} after trimming^$"] = rng.normal(size=48)
    with warnings.catch_warnings(action="ignore"):
        adata.var_names = [rf"$\g{number // 2}^$" for number in range(adata.n_vars)]
        rc.tl.analyze(adata, "condition", candidates=adata.obs.columns[1:], n_replicates=2, n_jobs=1)
    return adata


@cache
def get_twenty_group_study():
    parts = {
        f"CD{number}-positive, alpha-beta memory T cell of the gut": make_small_study(
            n_samples=8, n_genes=80, rng=number
        )
        for number in range(20)
    }
    adata = ad.concat(parts, label="cell_type", index_unique="-")
    with warnings.catch_warnings(action="ignore"):
        rc.tl.differential_expression(adata, "condition", covariates="rin", groupby="cell_type", n_jobs=1)
    return adata


def get_points(collection):
    return np.asarray(collection.get_offsets())


def get_labelled_points(ax, label):
    (collection,) = [collection for collection in ax.collections if collection.get_label() == label]
    return get_points(collection)


def get_row_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def get_all_text(artist):
    """Return all the text of `artist`, an Axes or a Figure, on one line."""
    return " ".join(" ".join(text.get_text() for text in artist.findobj(Text)).split())


def assert_readable(figure):
    """Assert that no text extends beyond `figure` or overlaps other text."""
    figure.draw_without_rendering()
    texts = list(figure.texts)
    for ax in figure.axes:
        texts += [ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts]
        texts += ax.get_legend().get_texts() if ax.get_legend() else []
        for index, axis in enumerate([ax.xaxis, ax.yaxis]):
            low, high = sorted(axis.get_view_interval())
            texts += [label for label in axis.get_ticklabels() if low <= label.get_position()[index] <= high]
    # The box around slanted text is far larger than the text.
    boxes = [(text, Text.get_window_extent(text)) for text in texts if text.get_visible() and text.get_text()]
    for text, box in boxes:
        assert figure.bbox.contains(*box.p0), text
        assert figure.bbox.contains(*box.p1), text
    horizontal = [(text, box.padded(-0.5)) for text, box in boxes if text.get_rotation() % 90 == 0]
    for (first, box), (second, other) in combinations(horizontal, 2):
        assert not box.overlaps(other), (first, second)
