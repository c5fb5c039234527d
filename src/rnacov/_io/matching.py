"""Matching samples to the rows of the sheet by name, without the directories and suffixes that tools add."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from rnacov._core.errors import InputError
from rnacov._core.formatting import format_names
from rnacov._io.headers import normalize_name

# In order of preference.
SAMPLE_COLUMNS = ("sample", "sampleid", "samplename", "samples")
_ROOT = re.compile(r"([A-Za-z]:)?[/\\]")
_EXTENSION = re.compile(
    r"(?i)\.(bam|sam|cram|txt|tsv|csv|tab|counts?|htseq|gbgout|out|xlsx?|gz|genes\.results)$"
)
_TOOL_SUFFIX = re.compile(
    r"[._-]?(Aligned|ReadsPerGene|accepted_hits|rna_seq\.augmented_star_gene_counts)$"
    r"|(?i:[._-]?Aligned\.sortedByCoord$|(^|[._-])(markdup|dedup|umi_dedup|htseq|featureCounts|counts?)$"
    # After an underscore, "sorted" can describe the cells.
    r"|\.(name)?sort(ed)?$)"
)


@dataclass(frozen=True)
class Match:
    """For each sample of the counts, the `rows` that name it in the sheet's `column`."""

    column: str
    rows: list[list[int]]
    allows_unlisted: bool

    @property
    def n_matched(self) -> int:
        return len({rows[0] for rows in self.rows if rows})

    @property
    def is_complete(self) -> bool:
        required = [rows for rows in self.rows if rows or not self.allows_unlisted]
        return 0 < self.n_matched == len(required) and all(len(rows) == 1 for rows in required)


def find_name_columns(columns: Iterable[str]) -> list[str]:
    """Return the `columns` that are called `sample` or similar, in order of preference."""
    return [column for key in SAMPLE_COLUMNS for column in columns if normalize_name(column) == key]


def match_samples(labels: list[str], sheet: dict[str, list[str]], *, subset: bool) -> Match:
    """Find the column of `sheet` that names each of the `labels` once or, with `subset`, at most once."""
    named = find_name_columns(sheet)
    expected = named[0] if named else next(iter(sheet))
    names = shorten_names(labels)
    matches = {
        column: Match(column, _find_rows(labels, names, entries, by_prefix=column == expected), subset)
        for column, entries in sheet.items()
    }
    if named and matches[expected].is_complete:
        return matches[expected]
    n_matched = max(match.n_matched for match in matches.values())
    complete = [match for match in matches.values() if match.is_complete and match.n_matched == n_matched]
    if any(match.rows != complete[0].rows for match in complete):
        raise InputError(
            f"The sheet's columns {format_names(match.column for match in complete)} all hold the sample "
            "names, but in different rows. Rename the correct one to 'sample'."
        )
    # Another column of numbers, such as the order of extraction, can equal numbered samples by chance.
    eligible = [
        match
        for match in matches.values()
        if match.column in (expected, *named) or not all(map(str.isdigit, filter(None, sheet[match.column])))
    ]
    best = max(eligible, key=lambda match: (match.n_matched, match.is_complete, match.column == expected))
    if not best.is_complete:
        raise InputError(_describe_mismatch(names, sheet[best.column], best))
    return best


def is_file_name(label: str) -> bool:
    return bool(_EXTENSION.search(label) or _ROOT.match(label))


def strip_suffixes(label: str) -> str:
    """Return the base name of a path without what tools append. Other labels are returned unchanged."""
    return _split_path(label)[-1]


def shorten_names(labels: list[str]) -> list[str]:
    """Return a distinct name for each label. Directories distinguish files of the same name."""
    paths = [_split_path(label) for label in labels]
    common = set.intersection(*map(set, paths))
    with_directories = ["_".join(part for part in path if part not in common) or path[-1] for path in paths]
    for names in [path[-1] for path in paths], with_directories, labels:
        if len(set(names)) == len(names):
            return names
    repeated = [name for name, count in Counter(labels).items() if count > 1]
    raise InputError(f"The counts name the samples {format_names(repeated)} twice. Give each a unique name.")


def _split_path(label: str) -> list[str]:
    """Return the directories and the bare name, which is absent in `liver/Aligned.out.bam`."""
    if not is_file_name(label):
        return [label]
    *directories, name = re.split(r"[/\\]", label)
    while suffix := _EXTENSION.search(name) or _TOOL_SUFFIX.search(name):
        name = name[: suffix.start()]
    return [part for part in (*directories, name) if part not in ("", ".", "..")] or [label]


def _find_rows(
    labels: list[str], names: list[str], entries: list[str], *, by_prefix: bool
) -> list[list[int]]:
    """Return each sample's indices in `entries`, by the strictest rule that finds any."""
    exact = _index_rows(entries)
    bare = _index_rows(map(strip_suffixes, entries))
    caseless = _index_rows(map(str.casefold, entries))
    # R turns `1-a` into `X1.a` in a header, and so do nf-core's tables.
    mangled = _index_rows(
        re.sub(r"^(?=[\d_])", "x", re.sub(r"[^\w.]", ".", entry)).casefold() for entry in entries
    )
    rows = [
        exact[label] or bare[name] or caseless[name.casefold()] or mangled[name.casefold()]
        for label, name in zip(labels, names, strict=True)
    ]
    # Sequencing centers append barcodes and lanes to every file name. `a_10` does not have the prefix `a_1`.
    if by_prefix and not any(rows) and all(map(is_file_name, labels)):
        return [
            [row for end in re.finditer("[._-]", name) for row in exact[name[: end.start()]]]
            for name in names
        ]
    return rows


def _index_rows(keys: Iterable[str]) -> defaultdict[str, list[int]]:
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        if key:
            rows[key].append(row)
    return rows


def _describe_mismatch(names: list[str], entries: list[str], match: Match) -> str:
    location = f"the sheet's column {match.column!r}"
    rows_by_name = dict(zip(names, match.rows, strict=True))
    absent = [name for name, rows in rows_by_name.items() if not rows]
    if absent and not (match.allows_unlisted and match.n_matched):
        matched = {row for rows in match.rows for row in rows}
        unmatched = [entry for row, entry in enumerate(entries) if entry and row not in matched]
        instead = f", which has {format_names(unmatched)} instead" if unmatched else ""
        subset = ", or pass subset=True to keep only the listed samples" if match.n_matched else ""
        return (
            f"The samples {format_names(absent)} of the counts are not in {location}{instead}. Give every "
            f"sample a row, with the same spelling, in a column called 'sample'{subset}. Every numeric "
            "column of the counts is read as a sample; if its rows are the samples, pass "
            "samples_in_rows=True."
        )
    for name, rows in rows_by_name.items():
        if len(rows) > 1:
            return (
                f"The sample {name!r} is listed twice or more in {location}, as "
                f"{format_names(entries[row] for row in rows)}. Keep one row for it, under its full name."
            )
    colliding = [name for name, rows in rows_by_name.items() if rows and match.rows.count(rows) > 1]
    return (
        f"The samples {format_names(colliding)} of the counts match the same rows in {location}. Give each a "
        "row under its full name or, if they are lanes of one library, sum their counts."
    )
