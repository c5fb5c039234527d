import gzip

import pytest


@pytest.fixture
def write(tmp_path):
    """Return a function that saves content under a file name and returns the path."""

    def save(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = text.encode() if isinstance(text, str) else text
        path.write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return path

    return save
