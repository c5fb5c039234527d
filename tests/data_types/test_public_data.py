"""Real sample sheets and matrices, read the obvious way, with every column offered as a candidate."""

import numpy as np
import pytest
from input_cases import FAST_OPTIONS
from shared_data import read_shared

import rnacov as rc

pytestmark = pytest.mark.filterwarnings("ignore::rnacov.RnacovWarning")

# The primary, the columns that need declaring or correcting, and the options.
STUDIES = {
    "rfi": ("Line", [], {}),
    "zebrafish_abamectin": ("Treatment", [], {}),
    "gtex_brain": ("class", ["death"], {}),
    "bottomly": ("strain", ["experiment.number", "lane.number"], {}),
    "pasilla": ("condition", ["number of lanes"], {}),
    "gilad_encode": ("species", [], {}),
    "zebrafish_ercc": ("condition", [], {}),
    "kuppe_heart_pseudobulk": ("patient_group", [], {"groupby": "cell_type"}),
    "hedenfalk": ("mutation", [], {"log_input": True}),
    "brem_yeast": ("column", [], {"log_input": True}),
    "rodwell_kidney": ("age", [], {"log_input": True}),
}


@pytest.mark.parametrize("name", STUDIES)
def test_only_the_ambiguous_columns_raise(name):
    primary, ambiguous, options = STUDIES[name]
    adata = read_shared(name)
    adata = adata[:, :: 1 + adata.n_vars // 1500].copy()
    if name == "hedenfalk":
        adata.X = np.log2(adata.X)
    for column in ambiguous:
        with pytest.raises(rc.InputError, match=column):
            rc.tl.analyze(adata, primary, candidates=column, **options)
        adata.obs[column] = adata.obs[column].astype("category")
    candidates = adata.obs.columns.difference([primary, options.get("groupby", "")])
    rc.tl.analyze(adata, primary, candidates=candidates, **options, **FAST_OPTIONS)
    assert rc.get.results(adata)["p_value"].between(0, 1).all()
    assert set(rc.get.selection(adata)["covariate"]) == set(candidates)


@pytest.mark.parametrize("name", ["hedenfalk", "brem_yeast", "rodwell_kidney"])
def test_arrays_are_not_counts(name):
    with pytest.raises(rc.InputError, match="log_input=True"):
        rc.pp.log_cpm(read_shared(name))
