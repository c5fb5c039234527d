from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from rnacov import get
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.storage.records import read_record
from rnacov._core.validation import check_count
from rnacov.pl._axes import label_axes
from rnacov.pl._panels import Panel, draw_panels, make_empty_panel, make_panels_by_group
from rnacov.pl._stored_tests import Cutoff, StoredTest, read_tests
from rnacov.pl._style import GREY, get_text_color


@add_parameter_docs
def gene_sets(
    adata: AnnData,
    *,
    n_sets: int = 15,
    level: float = 0.05,
    contrast: str | None = None,
    group: str | None = None,
    key: str | None = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Plot the gene sets with the smallest p-values, with upregulated sets to the right.

    A set's number of tested genes is in brackets. A prefix of all sets, such as `HALLMARK_`, is removed.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.gene_sets`.
    n_sets
        The maximum number of sets in a panel.
    level
        Sets with an `adj_p_value` of at most `level` are coloured.
    contrast
        As in :func:`rnacov.get.gene_sets`. By default all contrasts are drawn.
    {group, key, ax}

    Returns
    -------
    The Axes or, with several groups or contrasts, the Figure.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.differential_expression(adata, "condition", covariates=["batch", "rin"])
    >>> net = {"induced": adata.var_names[adata.var["true_log_fc"] > 0], "other": adata.var_names[:50]}
    >>> rc.tl.gene_sets(adata, net)
    >>> ax = rc.pl.gene_sets(adata)
    """
    check_count("n_sets", n_sets, minimum=1)
    cutoff = Cutoff(level)
    record = read_record(adata, "gene_sets", key)
    all_sets = get.gene_sets(adata, contrast=contrast, key=key)
    prefix = _find_common_prefix(all_sets["gene_set"].unique())

    def make_panels(label: str | None) -> Iterator[Panel]:
        sets = get.gene_sets(adata, group=label, key=key)
        tests = read_tests(adata, label, record["params"].get("key"))
        for name in all_sets["contrast"].unique():
            if len(rows := sets[sets["contrast"] == name]):
                yield _make_panel(rows, tests[name], prefix, n_sets, cutoff)
            else:
                yield make_empty_panel(name, "No set was tested for this contrast in this group.")

    return draw_panels(make_panels_by_group(record, group, make_panels), ax)


def _find_common_prefix(names: Sequence[str]) -> str:
    """Return the prefix of all `names` up to the first underscore, as in MSigDB, or an empty string."""
    prefix = names[0].partition("_")[0] + "_"
    return prefix if len(names) > 1 and all(name.startswith(prefix) for name in names) else ""


def _make_panel(sets: pd.DataFrame, test: StoredTest, prefix: str, n_sets: int, cutoff: Cutoff) -> Panel:
    is_up = (sets["direction"] == "up").to_numpy()
    is_significant = cutoff.is_significant(sets)
    colors = np.where(is_significant, np.where(is_up, *test.colors), GREY)[:n_sets]
    log_p_values = np.log10(np.maximum(sets["p_value"].to_numpy(), np.finfo(float).tiny))
    lengths = np.where(is_up, -log_p_values, log_p_values)[:n_sets]
    legend = {
        f"{np.sum(is_significant & ~is_up):,} down": Patch(color=test.colors[1]),
        f"{np.sum(is_significant & is_up):,} up at {cutoff}": Patch(color=test.colors[0]),
        f"{np.sum(~is_significant):,} other": Patch(color=GREY),
    }

    def draw(ax: Axes) -> None:
        ax.barh(range(len(lengths)), lengths, 0.7, color=colors)
        ax.axvline(0, color=get_text_color(), linewidth=0.8)
        ax.xaxis.set_major_formatter(lambda value, _: f"{abs(value):g}")
        limit = 1.08 * max(np.abs(lengths).max(), 2)
        ax.set(xlim=(-limit, limit), xlabel="← down      −log10 p-value      up →")
        label_axes(ax, test.contrast, legend)

    names = [f"{row.gene_set.removeprefix(prefix)} ({row.n_genes})" for row in sets[:n_sets].itertuples()]
    return Panel.from_rows(draw, names)
