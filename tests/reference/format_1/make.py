"""Write the files of format version 1, and what `get` read from them before they were saved.

This needs a release that writes format 1. Do not replace the files: later releases must keep reading them.

    python tests/reference/format_1/make.py
"""

import json
import sys
from pathlib import Path

DIRECTORY = Path(__file__).parent
sys.path.insert(0, str(DIRECTORY.parents[1]))

import storage_cases as cases  # noqa: E402

for name in "plain", "grouped":
    adata = cases.build_case(name, n_genes=24)
    assert adata.uns["rnacov"]["format_version"] == 1
    lines = ",\n".join(json.dumps(output, ensure_ascii=False) for output in cases.collect_outputs(adata))
    (DIRECTORY / f"{name}.json").write_text(f"[\n{lines}\n]\n", "utf-8")
    cases.write_file(adata, DIRECTORY / f"{name}.h5ad")
