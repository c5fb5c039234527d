"""The stored analysis, read once for all sections, and the helpers that the sections have in common."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import pandas as pd
from anndata import AnnData

from rnacov._core.arrays import Booleans
from rnacov._core.errors import StaleResultError, warn
from rnacov._core.loading import get_feature_labels
from rnacov._core.storage.gene_labels import get_gene_labels
from rnacov._core.storage.records import is_grouped, read_group_rows, read_record, select_groups
from rnacov._core.storage.stored_analysis import StoredAnalysis
from rnacov._report.blocks import Block, Details, Image, Notice, Text
from rnacov.get._adjustment import read_adjustments
from rnacov.pl._expression import GroupExpression
from rnacov.pl._stored_tests import Cutoff, StoredTest, read_tests

# Static figures are slow to draw, so with more groups or comparisons than this they are omitted.
MAX_STATIC_FIGURES = 8


@dataclass(frozen=True)
class ReportRequest:
    """The arguments of `report`."""

    adata: AnnData
    key: str | None
    gene_symbols: str | None
    cutoff: Cutoff
    sample_values: bool = False

    def read_table(self, getter: Callable[..., pd.DataFrame]) -> pd.DataFrame:
        """Call `getter`, a function of `get`, with this key and these gene symbols."""
        table = getter(self.adata, gene_symbols=self.gene_symbols, key=self.key)
        if self.gene_symbols is None:
            return table
        return table.rename(columns={table.columns[table.columns.get_loc("variable") + 1]: "symbol"})


class ReportAnalysis:
    """The tests that `request` selects. Without `groupby`, `groups` has one entry, whose `group` is None."""

    def __init__(self, request: ReportRequest) -> None:
        self.request = request
        self.stored = StoredAnalysis(request.adata, request.key)
        self.is_grouped = is_grouped(self.stored.record)
        self.groups = read_adjustments(self.stored)
        self.tests = [
            test for row in self.groups for test in read_tests(request.adata, row.group, request.key).values()
        ]
        self.names = get_gene_labels(request.adata, request.gene_symbols)
        self.noun = get_feature_labels(request.adata, self.stored.params).noun
        self.load_samples = cache(partial(GroupExpression, self.stored))

    def get_statistics(self, group: str | None) -> pd.Series:
        return read_group_rows(self.stored.record, "groups", group).iloc[0]

    def is_significant(self, test: StoredTest, column: str = "adj_p_value") -> Booleans:
        return test.table[column].to_numpy() <= self.request.cutoff.level


def format_test_name(test: StoredTest) -> str:
    return f"{test.contrast} in {test.group}" if test.group else test.contrast


def wrap_group(group: str | None, blocks: Iterable[Block]) -> list[Block]:
    """Put `blocks` in a collapsible block titled `group`, if there is a group."""
    return [Details(group, list(blocks))] if group else list(blocks)


def make_images_by_group(
    request: ReportRequest, name: str, plot: Callable[..., Any], caption: str, **options: Any
) -> Iterator[Block]:
    """Call `plot`, a function of `pl`, with `options` for each fitted group of the record `name`."""
    groups = select_groups(read_record(request.adata, name, request.key), None)
    if len(groups) > MAX_STATIC_FIGURES:
        yield Text(f"For the figure of a group, call rc.pl.{plot.__name__} with group=.", "aside")
        return
    for group in groups:
        figure = plot(request.adata, group=group or None, key=request.key, **options)
        yield from wrap_group(group, [Image.from_plot(figure, caption)])


def collect_unless_stale(description: str, blocks: Iterator[Block]) -> list[Block]:
    """Consume `blocks`. If their result is stale, warn and return a notice that names `description`."""
    try:
        return list(blocks)
    except StaleResultError as error:
        return [warn_about_omission(description, error)]


def warn_about_omission(description: str, error: StaleResultError) -> Notice:
    message = f"The report omits {description}. {error}"
    warn(message)
    return Notice("warning", "", message)
