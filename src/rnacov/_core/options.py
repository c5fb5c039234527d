"""The options that the public functions share, with their constraints. `docstrings.py` describes each."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from anndata import AnnData

from rnacov._core.arrays import Booleans, Floats
from rnacov._core.errors import InputError
from rnacov._core.validation import AtLeast, Interval, Seed, check_jobs, resolve_seed, validate_fields
from rnacov._data_types.base import DataType
from rnacov._data_types.declaration import COUNTS, get_stored_data_type, resolve_data_type
from rnacov._data_types.gene_lengths import resolve_lengths_key

type PseudoVariableGenerator = Literal["orthogonal_noise", "noise", "orthogonal_permutation", "permutation"]
type Estimator = Literal["re", "er"]
type CountMethod = Literal["spectral", "permutation", "leek"]
type Assumption = Literal["randomized", "confounded"]
type Duplicates = Literal["sum", "error", "ignore"]

# The options that every record stores, and those that each step adds to its own.
DATA_OPTIONS = ("layer", "lengths", "normalization", "span", "filter_genes", "log_input", "rng", "key_added")
SELECTION_OPTIONS = ("fsr", "n_pseudo", "n_replicates", "pseudo_variables", "estimator")
SURROGATE_OPTIONS = ("method", "n_sv", "n_permutations", "assume")
TEST_OPTIONS = ("min_log_fc", "robust", "trend", "sample_weights", "correlation", "duplicates", "engine")


@dataclass(frozen=True)
class Options:
    """The validated options of one call. Those that a function does not take keep their defaults."""

    data_type: DataType = COUNTS
    layer: str | None = None
    lengths: str | bool = False
    """The key of the gene lengths in use, or False."""
    normalization: str = "tmm"
    span: Annotated[float, Interval(0, 1)] | None = None
    filter_genes: bool = True
    log_input: bool = False
    rng: int = 0
    n_jobs: int | None = None
    key_added: str | None = None
    reference_types: str | None = None
    """Each group's reference cell types in JSON, from a stored analysis whose scale must be kept."""

    fsr: Annotated[float, Interval(0, 1)] = 0.05
    n_pseudo: Annotated[int, AtLeast(1)] = 3
    n_replicates: Annotated[int, AtLeast(1)] | None = None
    pseudo_variables: str = "orthogonal_noise"
    """A `PseudoVariableGenerator`, or "given"."""
    estimator: Estimator = "re"
    given_pseudo_variables: Floats | None = field(default=None, repr=False)
    """The caller's array of replicates x samples x `n_pseudo`."""

    method: str = "aligned"
    n_sv: Annotated[int, AtLeast(0)] | CountMethod = "spectral"
    n_permutations: Annotated[int, AtLeast(1)] = 20
    controls: Booleans | None = field(default=None, repr=False)
    assume: Assumption | None = None

    engine: str | None = None
    min_log_fc: Annotated[float, Interval(0, 100, includes_lower=True)] = 0.0
    robust: bool = False
    trend: bool = False
    sample_weights: bool = False
    correlation: Annotated[float, Interval(-1, 0.999)] | None = None
    duplicates: Duplicates = "ignore"

    def __post_init__(self) -> None:
        validate_fields(self)
        check_jobs(self.n_jobs)
        if self.layer is not None and not isinstance(self.layer, str):
            raise InputError(f"layer= takes the name of a layer, not a {type(self.layer).__name__}.")
        if self.trend and self.data_type.has_counts:
            raise InputError(
                "trend=True needs log_input=True. For counts, the weights already model the trend."
            )
        self.prefix_key("")

    @classmethod
    def from_arguments(
        cls,
        adata: AnnData,
        *,
        lengths: str | bool = False,
        log_input: bool = False,
        normalization: str | None = None,
        rng: Seed = 0,
        **arguments: Any,
    ) -> Self:
        """Validate the `arguments` of a public function, and resolve those that depend on `adata`."""
        data_type = resolve_data_type(adata, log_input=log_input)
        lengths_key = resolve_lengths_key(adata, lengths, has_counts=data_type.has_counts)
        arguments["normalization"] = data_type.resolve_normalization(normalization)
        return cls(data_type, lengths=lengths_key, log_input=log_input, rng=resolve_seed(rng), **arguments)

    @classmethod
    def from_params(cls, params: Mapping[str, Any], **overrides: Any) -> Self:
        """Restore the data options and the test options from the `params` of a stored analysis."""
        stored = {
            name: params[name] for name in (*DATA_OPTIONS, *TEST_OPTIONS, "reference_types") if name in params
        }
        return cls(get_stored_data_type(params), **stored | overrides)

    @property
    def requested_surrogate_count(self) -> int:
        """`n_sv` if it is an integer, and otherwise 0."""
        return 0 if isinstance(self.n_sv, str) else self.n_sv

    @property
    def is_replay(self) -> bool:
        """Whether pseudo-variables were given. They serve to repeat a run, so every pass must be exact."""
        return self.given_pseudo_variables is not None

    def prefix_key(self, name: str) -> str:
        return prefix_key(name, self.key_added)

    def to_params(self, names: tuple[str, ...]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}


def prefix_key(name: str, key: str | None) -> str:
    """Return the slot `name` with the prefix `key`, which is the caller's `key_added`."""
    if key is None:
        return name
    if not isinstance(key, str) or not re.fullmatch(r"[^/\\\x00~][^/\\\x00]*", key):
        raise InputError(
            f"The key {key!r} cannot name a slot. Use a string with no slash and no leading '~'."
        )
    return f"{key}_{name}"
