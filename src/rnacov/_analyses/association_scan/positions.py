"""Genomic coordinates of genes and markers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rnacov._analyses.association_scan.scanner import CisWindows
from rnacov._core.arrays import Floats, Integers
from rnacov._core.errors import InputError, suggest_names
from rnacov._core.formatting import format_names


@dataclass(frozen=True)
class Loci:
    """An unknown locus has an empty chromosome name and NaN positions."""

    chromosomes: np.ndarray
    starts: Floats
    ends: Floats

    @property
    def columns(self) -> dict[str, np.ndarray]:
        return {"chromosome": self.chromosomes, "position": (self.starts + self.ends) / 2}


@dataclass(frozen=True)
class Positions:
    genes: Loci
    markers: Loci

    def build_windows(self, genes: Integers, width: float) -> CisWindows:
        """Extend `genes` by `width` on both sides. Chromosomes are offset so that no window spans two."""
        chromosomes = pd.Index(np.unique(self.markers.chromosomes))
        longest = np.nanmax(np.concatenate([self.genes.ends, self.markers.ends]))
        width = min(width, longest)
        offsets = np.append(np.arange(len(chromosomes)) * (np.ceil(2 * longest) + 1), np.nan)
        gene_offsets = offsets[chromosomes.get_indexer(self.genes.chromosomes[genes])]
        return CisWindows(
            offsets[chromosomes.get_indexer(self.markers.chromosomes)] + self.markers.starts,
            gene_offsets + (self.genes.starts[genes] - width),
            gene_offsets + (self.genes.ends[genes] + width),
        )


def read_positions(
    var: pd.DataFrame,
    gene_positions: Sequence[str] | None,
    marker_positions: pd.DataFrame | None,
    marker_names: np.ndarray,
) -> Positions | None:
    if gene_positions is None and marker_positions is None:
        return None
    if gene_positions is None or marker_positions is None:
        raise InputError("A cis window needs both gene_positions= and marker_positions=.")
    genes = _parse_loci(_select_gene_columns(var, gene_positions), "gene_positions")
    markers = _parse_loci(_align_marker_table(marker_positions, marker_names), "marker_positions")
    gene_chromosomes, marker_chromosomes = (set(loci.chromosomes) - {""} for loci in (genes, markers))
    if not gene_chromosomes & marker_chromosomes:
        raise InputError(
            f"No chromosome has both genes and markers: the genes lie on "
            f"{format_names(sorted(gene_chromosomes), 4) or 'none'} and the markers on "
            f"{format_names(sorted(marker_chromosomes), 4) or 'none'}. Use the same names in both, "
            "and give the chromosome first."
        )
    return Positions(genes, markers)


def _select_gene_columns(var: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    if not isinstance(names, list | tuple) or len(names) not in (2, 3):
        raise InputError(
            "gene_positions takes names of columns of var: the chromosome and the position, or the "
            "chromosome, the start and the end."
        )
    for name in names:
        if name not in var.columns:
            raise InputError(f"var has no column {name!r}. {suggest_names(name, var.columns)}")
    return var[list(names)]


def _align_marker_table(table: pd.DataFrame, names: np.ndarray) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame) or table.shape[1] != 2:
        raise InputError(
            "marker_positions takes a table that is indexed by marker and has two columns: the chromosome, "
            "then the position."
        )
    index = table.index.astype(str)
    if index.has_duplicates:
        raise InputError(
            f"marker_positions repeats {format_names(index[index.duplicated()])}. Keep one row of each."
        )
    rows = index.get_indexer(names)
    if (rows < 0).any():
        raise InputError(
            f"marker_positions has no row for {format_names(names[rows < 0])}. Index it by the markers' "
            "names; a marker whose position is unknown may have NaN."
        )
    return table.iloc[rows]


def _parse_loci(table: pd.DataFrame, option: str) -> Loci:
    spans = table.iloc[:, 1:]
    is_numeric = all(dtype.kind in "iuf" for dtype in spans.dtypes)
    if not is_numeric or np.any(((values := spans.to_numpy(float, na_value=np.nan)) < 0) | np.isinf(values)):
        raise InputError(
            f"{option} must give the chromosome and then finite, non-negative numbers, which "
            f"{format_names(spans.columns)} does not hold. Use NaN where a position is unknown."
        )
    codes, distinct = pd.factorize(table.iloc[:, 0])
    # One missing value turns chromosome 1 into 1.0.
    chromosomes = np.array([*(str(name).strip().removesuffix(".0") for name in distinct), ""], object)[codes]
    is_known = (chromosomes != "") & ~np.isnan(values).any(axis=1)
    values = np.where(is_known[:, None], values, np.nan)
    # Genes on the reverse strand may start after they end.
    return Loci(np.where(is_known, chromosomes, ""), values.min(axis=1), values.max(axis=1))
