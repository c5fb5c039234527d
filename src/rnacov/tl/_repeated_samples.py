"""The diagnostic for descriptive analyses of pseudobulk rows that share a sample."""

from collections.abc import Callable

import pandas as pd
from anndata import AnnData

from rnacov._analyses.covariate_association.diagnostics import SAMPLES_REPEATED
from rnacov._core.group import Group
from rnacov._core.result import Result
from rnacov._core.runner import Step
from rnacov._core.storage.pseudobulk_metadata import get_sample_columns


def add_repeat_check(step: Callable[[Group], Result], adata: AnnData, groupby: str | None) -> Step:
    """Wrap `step` to warn if several rows of a group come from one sample. In a test, that is an error."""
    samples = get_sample_columns(adata)
    columns = list(dict.fromkeys([*samples, *([] if groupby is None else [groupby])]))
    is_known = samples and all(name in adata.obs for name in columns)
    is_repeat = pd.DataFrame(adata.obs[columns]).duplicated().to_numpy() if is_known else None

    def run_checked(group: Group) -> list[Result]:
        result = step(group)
        if is_repeat is not None and not group.model.blocks and is_repeat[group.model.rows].any():
            result.diagnostics.append(SAMPLES_REPEATED())
        return [result]

    return run_checked
