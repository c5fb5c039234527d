from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from rnacov import get
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.loading import get_feature_labels
from rnacov._core.storage.records import read_record
from rnacov.pl._axes import annotate_rows, label_axes, set_integer_ticks
from rnacov.pl._panels import Panel, draw_grid, make_panels_by_group, make_untested_panel
from rnacov.pl._stored_tests import Cutoff, select_contrasts
from rnacov.pl._style import BLUE, ORANGE, REFERENCE_LINE

# A bar shorter than this fraction of the axis is hard to see, and is annotated with its count.
_MIN_BAR_FRACTION = 0.01
_OMITTED_UNITS = ("sample", "block")
_MAX_ROWS = 12
_CHANGE_LABELS = {"none": "(nothing)", "unadjusted": "(all adjustment)"}


@add_parameter_docs
def sensitivity(
    adata: AnnData, *, contrast: str | None = None, group: str | None = None, key: str | None = None
) -> Figure:
    """Plot the discoveries with each number of surrogates, and without each term, sample or block.

    Where the blue bars stay near the line, the final model's discoveries do not depend on that choice.

    Parameters
    ----------
    adata
        After :func:`rnacov.tl.sensitivity`.
    contrast, group, key
        As in :func:`~rnacov.pl.volcano`.

    Returns
    -------
    The Figure, with three panels for each group and contrast. The third has the most influential samples or
    blocks, and is missing if there was no leave-one-out analysis.

    Examples
    --------
    >>> adata = rc.datasets.simulated()
    >>> rc.tl.differential_expression(adata, "condition", covariates=["batch", "rin"])
    >>> rc.tl.sensitivity(adata, n_sv=range(3))
    >>> figure = rc.pl.sensitivity(adata)
    """
    record = read_record(adata, "sensitivity", key)
    contrasts = select_contrasts(adata, contrast, key)
    noun = get_feature_labels(adata, read_record(adata, "de", key)["params"]).noun
    axis_label = f"{noun.capitalize()}s at {Cutoff(record['params']['level'])}"
    units = [unit for unit in _OMITTED_UNITS if unit in set(record["models"]["change"])]
    row_length = 2 + len(units)

    def make_panels(label: str | None) -> Iterator[Panel]:
        models = get.sensitivity(adata, group=label, key=key)
        for name in contrasts:
            if len(rows := models[models["contrast"] == name]):
                yield from _ContrastPlots(rows, name, axis_label).make_panels(units)
            else:
                yield from row_length * [make_untested_panel(name)]

    panels = make_panels_by_group(record, group, make_panels, row_length)
    return draw_grid(panels, row_length if len(panels) <= 3 * row_length else 2 * row_length)


class _ContrastPlots:
    """The panels of the `models` of one `contrast`, on a common scale with this `axis_label`."""

    def __init__(self, models: pd.DataFrame, contrast: str, axis_label: str) -> None:
        self.models = models
        self.contrast = contrast
        self.axis_label = axis_label
        self.final = models[models["change"] == "none"].iloc[0]
        self.limit = 1.08 * max(models["n_discoveries"].max(), 1)

    def make_panels(self, units: Sequence[str]) -> Iterator[Panel]:
        changes = self.models["change"]
        yield Panel(self._draw_surrogate_counts)
        yield self._make_omission_panel(self.models[~changes.isin(["n_sv", *units])], "a term left out")
        for unit in units:
            models = self.models[changes == unit]
            order = np.argsort(-(models["n_lost"] + models["n_gained"]).to_numpy(), kind="stable")
            suffix = f" (top {_MAX_ROWS} of {len(models):,})" if len(models) > _MAX_ROWS else ""
            yield self._make_omission_panel(models.iloc[order[:_MAX_ROWS]], f"a {unit} left out{suffix}")

    def _draw_surrogate_counts(self, ax: Axes) -> None:
        models = self.models[(self.models["change"] == "n_sv") & (self.models["reason"] == "")]
        x = np.arange(len(models))
        ax.bar(x, models["n_shared"], color=BLUE)
        ax.bar(x, models["n_gained"], bottom=models["n_shared"], color=ORANGE)
        min_height = _MIN_BAR_FRACTION * self.limit
        for index, count in enumerate(models["n_discoveries"]):
            if count < min_height:
                ax.text(index, min_height, f"{count:.0f}", ha="center", va="bottom", size="small")
        ax.axhline(self.final["n_discoveries"], **REFERENCE_LINE)
        step = len(models) // 16 + 1
        ax.set_xticks(x[::step], [str(count) for count in models["n_sv"][::step]])
        ax.set_xlabel(f"Surrogate variables (final model: {self.final['n_sv']})")
        ax.grid(False, axis="x")
        set_integer_ticks(ax.yaxis)
        legend = {"also in the final model": Patch(color=BLUE), "new": Patch(color=ORANGE)}
        label_axes(ax, self.contrast, legend, ylim=(0, self.limit), ylabel=self.axis_label)

    def _make_omission_panel(self, models: pd.DataFrame, title: str) -> Panel:
        models = models.reset_index(drop=True)
        counts = models["n_discoveries"]
        fitted = models[models["reason"] == ""]

        def draw(ax: Axes) -> None:
            annotate_rows(ax, models["reason"])
            annotate_rows(ax, counts[counts < _MIN_BAR_FRACTION * self.limit].map("{:.0f}".format))
            ax.barh(fitted.index, fitted["n_shared"], 0.7, color=BLUE)
            ax.barh(fitted.index, fitted["n_gained"], 0.7, fitted["n_shared"], color=ORANGE)
            set_integer_ticks(ax.xaxis)
            n_final = self.final["n_discoveries"]
            legend = {f"final model: {n_final:,.0f}": ax.axvline(n_final, **REFERENCE_LINE)}
            label_axes(ax, f"{self.contrast}, {title}", legend, xlim=(0, self.limit), xlabel=self.axis_label)

        names = [_CHANGE_LABELS.get(row.change, row.term) for row in models.itertuples()]
        return Panel.from_rows(draw, names)
