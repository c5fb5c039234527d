"""The JavaScript libraries that the page inlines, which are read from their Python distributions."""

from functools import cache
from importlib.metadata import distribution

from rnacov._report.packing import compress_bytes

# itables bundles DataTables with JSZip.
_BUNDLES = {"plotly": "plotly/package_data/plotly.min.js", "itables": "itables/html/dt_bundle.js"}


@cache
def read_libraries() -> dict[str, str]:
    """Return each compressed bundle, by the name of its distribution, without importing the package."""
    files = {name: distribution(name).locate_file(path) for name, path in _BUNDLES.items()}
    return {name: compress_bytes(file.read_text("utf-8").encode(), 4) for name, file in files.items()}
