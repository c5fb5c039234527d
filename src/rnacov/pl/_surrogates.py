from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from rnacov._analyses.pca import compute_anova
from rnacov._core.arrays import Floats
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import InputError
from rnacov._core.formatting import pluralize
from rnacov._core.options import prefix_key
from rnacov._core.storage.records import read_group_labels, read_group_rows, read_record, read_slot
from rnacov._core.validation import check_count
from rnacov._design.columns import Column
from rnacov.pl._axes import label_axes, set_integer_ticks
from rnacov.pl._panels import Panel, draw_panels, make_empty_panel, make_panels_by_group
from rnacov.pl._sample_axis import SampleAxis, read_axis_column, read_flagged_rows
from rnacov.pl._style import BLUE, GREY, Legend, get_text_color

_MIN_COMPONENTS = 20


@add_parameter_docs
def surrogate_spectrum(
    adata: AnnData, *, group: str | None = None, key: str | None = None, ax: Axes | None = None
) -> Axes | Figure:
    """Plot the variance fraction of each leading residual component, with the threshold for a latent factor.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.analyze` or :func:`rnacov.tl.surrogate_variables`.
    {group, key, ax}

    Returns
    -------
    The Axes or, with several groups, the Figure.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.surrogate_variables(adata, "condition", covariates=["batch", "rin"])
    >>> ax = rc.pl.surrogate_spectrum(adata)
    """
    record = read_record(adata, "sva", key)
    return draw_panels(make_panels_by_group(record, group, partial(make_spectrum_panel, record)), ax)


@add_parameter_docs
def surrogates(
    adata: AnnData,
    by: str | None = None,
    *,
    number: int | None = None,
    group: str | None = None,
    key: str | None = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Plot each surrogate variable against a column of `obs`, with the R² of that column.

    Outliers are labelled. A surrogate that is dominated by one sample indicates a problem with that sample.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.analyze` or :func:`rnacov.tl.surrogate_variables`.
    by
        A column of `obs`, such as a suspected batch. By default the primary, or else the sample order.
    number
        One surrogate, counted from 1. By default each gets a panel.
    {group, key, ax}

    Returns
    -------
    The Axes or, with several groups or surrogates, the Figure.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.surrogate_variables(adata, "condition")
    >>> ax = rc.pl.surrogates(adata, "batch", number=1)
    """
    record = read_record(adata, "sva", key)
    if number is not None:
        check_count("number", number, minimum=1)
        if number > (last := record["groups"]["n_sv"].max()) > 0:
            raise InputError(f"number={number}, but the last surrogate variable is number {last:.0f}.")
    by = by or record["params"].get("primary")
    column = read_axis_column(adata, by, key) if by else Column("Sample number", np.arange(adata.n_obs) + 1.0)
    flagged_rows = read_flagged_rows(adata, key)

    def make_panels(label: str | None) -> list[Panel]:
        n_sv = int(read_group_rows(record, "groups", label)["n_sv"].item())
        in_group = label is None or read_group_labels(adata, record) == label
        panels = []
        for index in [index for index in range(1, n_sv + 1) if number in (None, index)]:
            name = prefix_key(f"sv{index}", key)
            values = read_slot(adata, "obs", name).to_numpy(float)
            rows = np.flatnonzero(in_group & ~np.isnan(values))
            axis = SampleAxis.from_column(adata, column, rows, flagged_rows)
            panels.append(Panel(partial(_draw_surrogate, axis, values[rows], name), *axis.panel_size))
        return panels or [make_empty_panel(pluralize(n_sv, "surrogate variable"), "Nothing to draw.")]

    return draw_panels(make_panels_by_group(record, group, make_panels), ax)


def make_spectrum_panel(record: Mapping[str, Any], group: str | None) -> Panel:
    result = read_group_rows(record, "groups", group).iloc[0]
    n_factors = int(result["n_sv"] + result.get("n_left_out", 0))
    spectrum = read_group_rows(record, "spectrum", group)[: max(_MIN_COMPONENTS, n_factors + 5)]
    title = pluralize(result["n_sv"], "surrogate variable")
    if spectrum.empty:
        return make_empty_panel(title, "The residuals were not searched.")
    if not isinstance(record["params"]["n_sv"], str):
        title += ", as requested"
    if record["params"].get("strategy") == "svaall_fsr":
        title += ", before selection"
    if n_factors > result["n_sv"]:
        title += f" of {n_factors} found"

    def draw(ax: Axes) -> None:
        x = spectrum["component"]
        ax.bar(x, spectrum["observed"], color=np.where(x <= n_factors, BLUE, GREY))
        legend: Legend = {"found": Patch(color=BLUE)} if n_factors else {}
        legend["noise"] = Patch(color=GREY)
        (legend["threshold"],) = ax.plot(x, spectrum["null"], ".-", color=get_text_color(), lw=1, ms=3)
        set_integer_ticks(ax.xaxis)
        ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=int(spectrum["observed"].max() <= 0.05)))
        ax.locator_params(axis="y", steps=[1, 2, 5, 10], nbins=5)
        ax.set_xlim(0.3, len(x) + 0.7)
        label_axes(ax, title, legend, xlabel="Residual component", ylabel="Fraction of residual variance")

    return Panel(draw)


def _draw_surrogate(axis: SampleAxis, values: Floats, title: str, ax: Axes) -> None:
    axis.label_outliers(ax, axis.draw_values(ax, values))
    is_observed = np.isfinite(axis.positions)
    x = axis.positions[is_observed]
    n_distinct = len(np.unique(x))
    if n_distinct > 1 and len(x) > (n_distinct if axis.levels else 2):
        design = np.eye(n_distinct)[x, 1:] if axis.levels else x[:, None]
        scores = values[is_observed, None] - values[is_observed].mean()
        title += f" (R² = {compute_anova(design, scores).r2[0]:.2f})"
    label_axes(ax, title, ylabel="Score (unit length)")
