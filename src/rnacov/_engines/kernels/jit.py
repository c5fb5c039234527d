"""Decorators that compile the numba kernels."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit

from rnacov._core.digest import compute_digest

# Reassociation and contraction allow vectorization. NaN and infinity keep their IEEE semantics.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    "no_cfunc_wrapper": True,
}
# The modules whose code is inlined into the kernels of other modules.
SHARED_FILES = ("jit.py", "simd.py", "tiles.py", "normal_equations.py", "cholesky.py", "elementary.py")
_DIGEST = compute_digest([Path(__file__).with_name(name).read_text("utf-8") for name in SHARED_FILES])


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` for calls from Python, with a disk cache if a writable directory exists."""
    # numba invalidates its cache by the kernel's own file only, so the name includes the digest.
    function.__qualname__ += f"_{_DIGEST[:8]}"
    try:
        return njit(cache=True, nogil=True, **_OPTIONS)(function)
    except RuntimeError:  # numba's "no locator available", in a read-only installation with no home.
        return njit(nogil=True, **_OPTIONS)(function)


# For functions that only kernels call. Reference counting is off, which removes the call overhead, so they
# may neither allocate nor return an array.
_INLINE_OPTIONS: dict[str, Any] = {"no_cpython_wrapper": True, "forceinline": True, "_nrt": False}
inline_kernel: Callable[[Callable[..., Any]], Callable[..., Any]] = njit(**_OPTIONS, **_INLINE_OPTIONS)
