import os
import sys

import pytest

import rnacov

# No test may open a window.
os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture(autouse=True)
def _close_figures():
    """Close each test's figures, since some tests assert that none is open."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture
def example_namespace():
    """Return the globals of the examples in docstrings."""
    return {"rc": rnacov}
