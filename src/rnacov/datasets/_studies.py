"""The two real studies on which the covariate selection method was published."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov.datasets._download import read_r_object

_BLOOD_COUNTS = ["neut", "lymp", "mono", "eosi", "baso"]


def rfi() -> AnnData:
    """Load RNA-seq of 31 pigs from two lines, bred for low and for high residual feed intake (RFI).

    The data are those of Liu et al. (2016), ArrayExpress E-MTAB-4179, as filtered for the R package
    `csrnaseq <https://github.com/ntyet/csrnaseq>`_, which accompanies the work of Nguyen and Nettleton.
    The first call downloads 0.6 MB to the user's cache directory, or to the one in the environment
    variable `RNACOV_DATA_DIR`.

    Returns
    -------
    31 samples x 12,280 genes, with

    `X`
        Integer counts.
    `obs`
        The variable of interest, `Line` ("LRFI", "HRFI"), and 13 candidate covariates: the factors `Diet`,
        `Block` and `Order`; `RFI` itself; RNA concentration (`Conca`, `Concb`) and integrity (`RINa`,
        `RINb`); and the blood cell counts `Neut`, `Lymp`, `Mono`, `Eosi` and `Baso`.

    Examples
    --------
    >>> adata = rc.datasets.rfi()  # doctest: +SKIP
    >>> rc.tl.analyze(adata, "Line", candidates=list(adata.obs.columns.drop("Line")))  # doctest: +SKIP
    """
    counts = read_r_object("counts.rda").to_pandas()
    line = read_r_object("FixCov.rda")["Line"].astype(int)
    obs = read_r_object("VarCov.rda").astype(float)
    obs.insert(0, "Line", pd.Categorical.from_codes(line - 1, ["LRFI", "HRFI"]))
    for name in ("Diet", "Block", "Order"):
        obs[name] = pd.Categorical([f"{name.lower()}{level:.0f}" for level in obs[name]])
    obs.columns = [name.capitalize() if name in _BLOOD_COUNTS else str(name) for name in obs.columns]
    obs.index = [f"pig{name.removeprefix('X')}" for name in counts.columns]
    return _build_adata(counts, obs, genes=[f"gene{number}" for number in counts.index])


def zebrafish() -> AnnData:
    """Load RNA-seq of 12 samples of zebrafish embryos, exposed to three doses of abamectin or to none.

    The data are ArrayExpress E-MTAB-9852, as prepared for the R package
    `csrnaseq <https://github.com/ntyet/csrnaseq>`_. The first call downloads 0.6 MB, as :func:`rfi` does.

    Returns
    -------
    12 samples x 25,390 genes, with

    `X`
        Integer counts.
    `obs`
        The variable of interest, `Treatment` ("normal", "low", "mid", "high"); `Batch`; RNA integrity,
        `RIN`; and `ExtractionDate`, a factor that `Batch` determines.

    Examples
    --------
    >>> adata = rc.datasets.zebrafish()  # doctest: +SKIP
    >>> rc.tl.analyze(adata, "Treatment", candidates=["Batch", "RIN"])  # doctest: +SKIP
    """
    counts = read_r_object("counts2.rds")
    sheet = read_r_object("covsets2.rds").set_index("ID").loc[counts.columns]
    obs = pd.DataFrame(
        {
            "Treatment": pd.Categorical(
                _convert_to_strings(sheet["Treatment"]), ["normal", "low", "mid", "high"]
            ),
            "Batch": pd.Categorical(_convert_to_strings(sheet["Batch"]), ["T6", "T8", "T14_3"]),
            "RIN": sheet["RIN"].to_numpy(float),
            "ExtractionDate": pd.Categorical(_convert_to_strings(sheet["ExtractionDate"])),
        },
        index=_convert_to_strings(sheet.index),
    )
    return _build_adata(counts, obs, genes=_convert_to_strings(counts.index))


def _convert_to_strings(values: Iterable[object]) -> list[str]:
    # rdata gives nullable strings, which anndata does not write by default.
    return [str(value) for value in values]


def _build_adata(counts: pd.DataFrame, obs: pd.DataFrame, *, genes: list[str]) -> AnnData:
    """Transpose R's genes x samples `counts` into an AnnData."""
    return AnnData(np.array(counts.T, dtype=np.int32, order="C"), obs=obs, var=pd.DataFrame(index=genes))
