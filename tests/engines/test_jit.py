import re
from pathlib import Path

from rnacov._engines.kernels import jit


def test_every_file_of_inline_kernels_is_in_the_cache_key():
    files = Path(jit.__file__).parents[2].rglob("*.py")
    texts = {file.name: file.read_text("utf-8") for file in files}
    # Private inline kernels serve only the kernels of their own file, which numba watches.
    inlined_files = {
        name for name, text in texts.items() if re.search(r"^@inline_kernel\ndef [a-z]", text, re.M)
    }
    assert inlined_files
    assert inlined_files <= set(jit.SHARED_FILES)
