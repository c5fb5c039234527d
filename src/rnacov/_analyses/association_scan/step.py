"""The step that tests every gene against every marker, and builds the result tables."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from rnacov._analyses.association_scan import diagnostics
from rnacov._analyses.association_scan.accumulators import BestMarkers, Pairs
from rnacov._analyses.association_scan.markers import Markers
from rnacov._analyses.association_scan.positions import Positions
from rnacov._analyses.association_scan.scanner import TILE_MARKERS, CisWindows, Scanner
from rnacov._core.arrays import Floats, Integers
from rnacov._core.diagnostics import Diagnostic
from rnacov._core.errors import DesignError
from rnacov._core.group import Group
from rnacov._core.options import Options
from rnacov._core.result import Result
from rnacov._core.schema import Columns
from rnacov._core.validation import AtLeast, Interval, validate_fields
from rnacov._design.model import Model

type MissingGenotypes = Literal["raise", "mean"]


@dataclass(frozen=True)
class ScanOptions:
    p_threshold: Annotated[float, Interval(0, 1)]
    max_pairs: Annotated[int, AtLeast(1)]
    missing: MissingGenotypes
    cis_window: Annotated[float, Interval(0, np.inf, includes_lower=True)]
    cis_only: bool

    def __post_init__(self) -> None:
        validate_fields(self)


def validate_residual_df(model: Model, options: Options) -> None:
    if model.residual_df < 2:
        raise DesignError(
            f"Too few samples: {len(model.rows)}, for {model.design.shape[1]} model columns and a marker. At "
            "least one more sample than columns is needed: use fewer covariates."
        )


def scan_markers(group: Group, markers: Markers, positions: Positions | None, options: ScanOptions) -> Result:
    model = group.model
    whiten = (group.sort_genes() if model.blocks else group).estimate_covariance(model.design).whiten
    windows = None if positions is None else positions.build_windows(group.genes, options.cis_window)
    scanner = Scanner(
        lambda genes: whiten(group.get_log_values(group.genes[genes])),
        whiten(model.design),
        len(group.genes),
        len(markers.names),
        p_threshold=options.p_threshold,
        max_pairs=options.max_pairs,
        windows=windows,
        cis_only=options.cis_only,
    )
    by_marker = _scan_batches(scanner, markers, model.rows, whiten)
    _validate_test_count(scanner)
    genes = _build_best_marker_columns(scanner, scanner.best, markers.names)
    if windows is not None:
        cis_columns = _build_best_marker_columns(scanner, scanner.best_cis, markers.names)
        genes |= {f"cis_{name}": values for name, values in cis_columns.items()}
    peaks = scanner.best.markers[genes["p_value"] <= options.p_threshold]
    by_marker |= {"n_pairs": scanner.pairs.counts, "n_best": np.bincount(peaks, minlength=len(markers.names))}
    pairs = _build_pair_columns(scanner, group, windows)
    # Pairs refer to genes by this index, which survives renaming, reordering and subsetting.
    annotation = {"gene": np.arange(len(group.feature_names))}
    result = Result(
        "association_scan",
        model,
        vars(options),
        summary_statistics=_summarize_scan(scanner, len(pairs["gene"])),
        tables={"pairs": pairs, "markers": by_marker | (positions.markers.columns if positions else {})},
        varm={"association_scan": genes},
        annotation=annotation | (positions.genes.columns if positions else {}),
    )
    result.diagnostics += _diagnose_scan(result, genes)
    return result


def _scan_batches(
    scanner: Scanner, markers: Markers, rows: Integers, whiten: Callable[[Floats], Floats]
) -> Columns:
    """Scan all `markers`, and return each one's name, status and number of missing genotypes."""
    varies = np.empty(len(markers.names), dtype=bool)
    n_missing = np.empty(len(markers.names), int)
    for start, genotypes in markers.iter_batches(rows, TILE_MARKERS):
        batch = slice(start, start + TILE_MARKERS)
        is_missing = np.isnan(genotypes)
        varies[batch] = np.fmin.reduce(genotypes) < np.fmax.reduce(genotypes)
        n_missing[batch] = is_missing.sum(axis=0)
        genotypes[is_missing] = 0
        genotypes -= genotypes.sum(axis=0) / np.maximum(len(rows) - n_missing[batch], 1)
        genotypes[is_missing | ~varies[batch]] = 0  # After centering, zero is the marker's mean.
        scanner.scan_markers(start, whiten(genotypes))
    status = np.select([~varies, scanner.marker_norms == 0], ["constant", "aliased"], "tested")
    return {"marker": markers.names, "status": status.astype(object), "n_missing": n_missing}


def _validate_test_count(scanner: Scanner) -> None:
    if not scanner.marker_norms.any():
        raise DesignError("No marker can be tested: each is constant or aliased with the covariates.")
    if np.all(scanner.gene_norms == 0):
        raise DesignError("The covariates fit every gene exactly, so nothing is left to test.")
    if not scanner.best.n_tests.any():
        raise DesignError("No gene has a marker in its cis window. Check the positions, or widen cis_window.")


def _build_best_marker_columns(scanner: Scanner, best: BestMarkers, names: np.ndarray) -> Columns:
    tests = scanner.test_pairs(Pairs(np.arange(len(best.markers)), best.markers, best.correlations))
    adjusted = np.minimum(tests["p_value"] * best.n_tests, 1)
    is_tested = best.markers >= 0
    adjusted[is_tested] = false_discovery_control(adjusted[is_tested])
    used = np.unique(best.markers[is_tested])
    codes = np.where(is_tested, np.searchsorted(used, best.markers), -1)
    markers = pd.Categorical.from_codes(codes, pd.Index(names)[used])
    return {"marker": markers, **tests, "adj_p_value": adjusted, "n_tests": best.n_tests}


def _build_pair_columns(scanner: Scanner, group: Group, windows: CisWindows | None) -> Columns:
    pairs = scanner.pairs.get_sorted_pairs()
    table = {"gene": group.genes[pairs.genes], "marker": pairs.markers} | scanner.test_pairs(pairs)
    # The discarded pairs still count as tests.
    n_tests = scanner.best.n_tests.sum()
    adjusted = false_discovery_control(table["p_value"]) * n_tests / max(len(pairs.genes), 1)
    table["adj_p_value"] = np.minimum(adjusted, 1)
    return table if windows is None else table | {"cis": windows.contains(pairs.genes, pairs.markers)}


def _summarize_scan(scanner: Scanner, n_kept: int) -> dict[str, float]:
    return {
        "df": scanner.df,
        "n_markers": int(np.count_nonzero(scanner.marker_norms)),
        "n_tests": int(scanner.best.n_tests.sum()),
        "n_pairs": int(scanner.pairs.counts.sum()),
        "n_pairs_kept": n_kept,
    }


def _diagnose_scan(result: Result, genes: Columns) -> Iterator[Diagnostic]:
    counts = result.summary_statistics
    markers = result.tables["markers"]
    yield diagnostics.SCAN_SUMMARY(model=result.model, total=len(markers["marker"]), **counts)
    if "cis_n_tests" in genes:
        yield diagnostics.CIS_GENES(count=np.count_nonzero(genes["cis_n_tests"]))
    if len(aliased := markers["marker"][markers["status"] == "aliased"]):
        yield diagnostics.MARKERS_ALIASED(names=aliased)
    if counts["n_pairs_kept"] < counts["n_pairs"]:
        yield diagnostics.PAIRS_TRUNCATED(p_value=result.tables["pairs"]["p_value"][-1], **counts)
