"""Covariate selection, surrogate variables and differential expression for AnnData."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rnacov._core.errors import DesignError, InputError, RnacovWarning, StaleResultError
from rnacov._version import __version__

if TYPE_CHECKING:
    from rnacov import datasets, get, pl, pp, sim, tl
    from rnacov._io.assembly import read_counts
    from rnacov._report.page import report

_SUBPACKAGES = ("datasets", "get", "pl", "pp", "sim", "tl")
_MODULE_OF = {"read_counts": "rnacov._io.assembly", "report": "rnacov._report.page"}

__all__ = [
    "DesignError",
    "InputError",
    "RnacovWarning",
    "StaleResultError",
    "__version__",
    "datasets",
    "get",
    "pl",
    "pp",
    "read_counts",
    "report",
    "sim",
    "tl",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, since numba and matplotlib are slow to import.
    if name in _SUBPACKAGES:
        return import_module(f"rnacov.{name}")
    if name in _MODULE_OF:
        return getattr(import_module(_MODULE_OF[name]), name)
    raise AttributeError(f"module 'rnacov' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
