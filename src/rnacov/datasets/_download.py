"""Fetch and read the R data files of the real data sets."""

import os
from pathlib import Path
from typing import Any

_BASE_URL = "https://raw.githubusercontent.com/ntyet/csrnaseq/c4659aa8fc6165b8fc9c566ea267c41a5dd52fb0/"
_CACHE_VARIABLE = "RNACOV_DATA_DIR"
# The directory in the repository for each file type.
_DIRECTORIES = {".rda": "data", ".rds": "analysis/extra-rna-seq-data"}
_SHA256 = {
    "counts.rda": "89bfce00c8e7564bb96d1d67887455c561a4e13e00dc0aae271234758587c059",
    "FixCov.rda": "dd4f57ed077d27878c6ebc2bdab7f208e40ddbb5fdd6200b5f739554acab3958",
    "VarCov.rda": "720208b5201427d4baa77b25c880c0b52d090c663ef7732556c93477fb484807",
    "counts2.rds": "ff7443f3d9927900433b72be5ea79226bcd5fd046b6a36e8aeda755ef39c44c2",
    "covsets2.rds": "3fd1611749fc86077394ce131d93962a2e6f44ea5082a84bf3c430a1583e1571",
}


def read_r_object(name: str) -> Any:
    """Read the object in the `.rda` or `.rds` file `name`, and download it unless the cache has it intact."""
    import rdata

    path = _fetch_file(name)
    return rdata.read_rds(path) if path.suffix == ".rds" else rdata.read_rda(path)[path.stem]


def _fetch_file(name: str) -> Path:
    import pooch

    url = f"{_BASE_URL}{_DIRECTORIES[Path(name).suffix]}/{name}"
    cache = Path(os.environ.get(_CACHE_VARIABLE) or pooch.os_cache("rnacov")).expanduser()
    try:
        return Path(pooch.retrieve(url, f"sha256:{_SHA256[name]}", fname=name, path=cache))
    except OSError as error:
        raise OSError(
            f"Could not fetch {url} ({error}). Download it elsewhere into {cache}, or into the directory "
            f"in the environment variable {_CACHE_VARIABLE}. datasets.simulated needs no download."
        ) from error
