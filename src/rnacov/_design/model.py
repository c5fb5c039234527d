"""The validated model of one group of samples."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import replace
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from rnacov._core.arrays import Booleans, Floats, Integers
from rnacov._design.candidates import ExcludedCandidate
from rnacov._design.contrasts import Hypothesis
from rnacov._design.random_slopes import MIN_SLOPE_DF, add_random_slopes, count_slope_df
from rnacov._design.terms import Term, build_design, sum_df
from rnacov._engines.blocks.replication import RandomEffect


@dataclass(frozen=True)
class Model:
    """`rows` are the samples' indices in the AnnData."""

    rows: Integers
    primary: Term | None
    covariates: tuple[Term, ...] = ()
    candidates: tuple[Term, ...] = ()
    excluded: tuple[ExcludedCandidate, ...] = ()
    hypotheses: tuple[Hypothesis, ...] = ()
    blocks: Mapping[str, Integers] = field(default_factory=dict)
    """As returned by `encode_blocks`."""
    confounded_covariates: tuple[Term, ...] = ()
    """The covariates with every latent factor as a confounder. Empty if they equal `covariates`."""
    random_slopes: bool = False

    @cached_property
    def random_effects(self) -> Mapping[str, RandomEffect]:
        """The blocks and, with `random_slopes`, their estimable slopes on the primary."""
        if not self.blocks or not self.random_slopes or self.primary is None:
            return self.blocks
        measured = [term for term in self.covariates if term.kind != "surrogate"]
        return add_random_slopes(self.blocks, self.primary, measured)

    @cached_property
    def slope_df(self) -> dict[str, int]:
        """The df of the variance of each random slope, beyond any intercept of its block."""
        design = self.drop_aligned_surrogates().design
        return {
            name: count_slope_df(design, self._get_intercepts(name), slope)
            for name, slope in self.random_effects.items()
            if name not in self.blocks
        }

    def find_pooled_slopes(self, names: Iterable[str]) -> list[int]:
        """Return the indices in `names` of the slopes whose variance must come from all genes.

        A slope that replaces its block's intercept is not among them: it has the variance between levels.
        """
        return [
            index
            for index, name in enumerate(names)
            if self.slope_df.get(name, MIN_SLOPE_DF) < MIN_SLOPE_DF and self._get_intercepts(name)
        ]

    def _get_intercepts(self, slope_name: str) -> list[RandomEffect]:
        return [effect for name, effect in self.random_effects.items() if slope_name.startswith(f"{name}:")]

    @property
    def terms(self) -> list[Term]:
        """The terms in the order of the design: the covariates, then any primary."""
        return [*self.covariates, *([self.primary] if self.primary else [])]

    @property
    def terms_primary_first(self) -> list[Term]:
        return [*([self.primary] if self.primary else []), *self.covariates]

    def __str__(self) -> str:
        return "Model: " + (" + ".join(map(str, self.terms_primary_first)) or "intercept")

    @property
    def null_design(self) -> Floats:
        return build_design(self.covariates, len(self.rows))

    @property
    def design(self) -> Floats:
        return build_design(self.terms, len(self.rows))

    @property
    def residual_df(self) -> int:
        return len(self.rows) - self.design.shape[1]

    @property
    def is_aligned(self) -> Booleans:
        """A mask of the design's columns that are aligned surrogates."""
        return np.array([False, *(term.is_aligned for term in self.terms for _ in range(term.df))])

    def pad_contrasts(self, rows: Floats) -> Floats:
        """Extend `rows`, which are contrasts of the primary's columns, to all columns of the design."""
        return np.pad(rows, ((0, 0), (1 + sum_df(self.covariates), 0)))

    def add_covariates(self, terms: Sequence[Term]) -> Model:
        return replace(self, covariates=(*self.covariates, *terms))

    def drop_covariates(self, names: Collection[str]) -> Model:
        return replace(self, covariates=tuple(term for term in self.covariates if term.name not in names))

    def drop_aligned_surrogates(self) -> Model:
        return self.drop_covariates([term.name for term in self.covariates if term.is_aligned])

    def take(self, order: Integers) -> Model:
        """Return the model of the samples at the indices `order`."""
        return replace(
            self,
            rows=self.rows[order],
            primary=self.primary and self.primary.take(order),
            covariates=tuple(term.take(order) for term in self.covariates),
            candidates=tuple(term.take(order) for term in self.candidates),
            blocks=encode_blocks({name: levels[order] for name, levels in self.blocks.items()}),
        )


def encode_blocks(labels: Mapping[str, np.ndarray]) -> dict[str, Integers]:
    """Return the level codes of the blocks in `labels` that have several levels and a repeated one.

    The block with the fewest levels comes first. Of two that partition the samples identically, one is kept.
    Names and labels affect neither the codes nor their order.
    """
    codes = {name: pd.factorize(values)[0] for name, values in labels.items()}
    blocks: dict[str, Integers] = {}
    for name in sorted(codes, key=lambda name: (codes[name].max(), codes[name].tolist(), name)):
        levels = codes[name]
        is_copy = any(is_nested(other, levels) for other in blocks.values())
        if 1 < levels.max() + 1 < len(levels) and not is_copy:
            blocks[name] = levels
    return blocks


def is_nested(inner: Integers, outer: Integers) -> bool:
    """Return True if each level of `inner` occurs with only one level of `outer`."""
    return len(set(zip(inner.tolist(), outer.tolist(), strict=True))) == len(set(inner.tolist()))
