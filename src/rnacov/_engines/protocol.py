"""The interface of a test engine. To add one, implement `Engine` in a file and list it in `registry.py`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rnacov._core.arrays import Booleans, Floats
from rnacov._core.group import Group
from rnacov._core.parallel import map_parts
from rnacov._data_types.base import DataType
from rnacov._design.contrasts import Hypothesis
from rnacov._design.model import Model
from rnacov._engines.moderated_tests import (
    ContrastEstimates,
    StatisticColumns,
    compute_f_test,
    compute_t_test,
)
from rnacov._engines.moderation import ModeratedVariances
from rnacov._engines.voom.weights import LinearFit


class VarianceCorrection(Protocol):
    """The correction of a test for aligned surrogates, which are estimated from the same data."""

    @property
    def shift(self) -> Floats:
        """For each column of the design, the effect that normalization leaves in unaffected genes."""

    def rotate_to_strata(self, contrasts: Floats, /) -> Floats:
        """Return equivalent `contrasts`, each as far as possible between or within blocks."""

    def estimate_variances(self, contrasts: Floats, /) -> tuple[Floats, float | Floats]:
        """Return each gene's residual variance for `contrasts`, and its degrees of freedom."""

    def interpolate_variances(
        self, hypotheses: list[Floats], estimates: list[ContrastEstimates], /
    ) -> list[ContrastEstimates]:
        """Return the `estimates` of `hypotheses` with the variance that weights below 1 leave in them."""


@dataclass(frozen=True)
class EngineInput:
    """One model of one group, with the hypotheses to test."""

    group: Group
    """Has the options, the counts (`get_matrix(group.genes)`) and their offsets (`library_sizes`)."""
    model: Model
    """Its `blocks` are the random effects. Saturated blocks are also among its fixed effects."""
    fit: LinearFit
    """The design, and the log expression with its precision weights and sample covariance."""
    contrasts: Mapping[Hypothesis, Floats]
    """For each hypothesis, one row per contrast of the design's columns."""
    create_correction: Callable[[Floats], VarianceCorrection] | None = None
    """Set if `model` has aligned surrogates. It takes each gene's fraction of the model's residual df."""
    is_missing: Booleans | None = None
    """Marks the values to which `fit` gives a negligible weight. Only the mixed engine gets any."""


@dataclass(frozen=True)
class EngineResult:
    """The tests of one model. Each array has one value per tested gene."""

    tables: list[StatisticColumns]
    """`log_fc`, `se`, `stat`, `df` and `p_value` for each hypothesis. An F test has NaN in the first two."""
    residual_df: Floats
    prior_variance: float
    prior_df: float
    estimates: list[ContrastEstimates] | None = None
    """The inputs of `tables`, if these are Wald tests."""


class Engine(Protocol):
    """A method that tests every gene. It is stateless."""

    name: str
    """Stored in the column `engine` of the record's table `groups`."""
    option: str
    """The value of the parameter `engine` that allows this engine. Several engines may have the same."""
    fit_templates: Mapping[type[DataType], str]
    """For each supported data type, the methods sentence, with the fields `feature`, `model` and `span`."""
    moderation_template: str
    """The methods sentence on moderation, with the fields `feature` and `robust`."""

    def find_limitation(self, inputs: EngineInput) -> str | None:
        """Return why the engine cannot test `inputs`, as a clause such as "it needs a block", or None."""

    def is_default(self, inputs: EngineInput) -> bool:
        """Return True if `engine=None` may choose this engine for `inputs`."""

    def test_hypotheses(self, inputs: EngineInput) -> EngineResult:
        """Test `inputs.contrasts`: by a t test against `min_log_fc`, or by an F test for a joint one."""


def compute_wald_tests(
    inputs: EngineInput, estimates: list[ContrastEstimates], residual_df: Floats, prior: ModeratedVariances
) -> EngineResult:
    """Return the moderated t and F tests of `estimates`, which has one item per hypothesis."""
    min_log_fc = inputs.group.options.min_log_fc
    is_joint = [hypothesis.is_joint for hypothesis in inputs.contrasts]

    def test(index: int) -> StatisticColumns:
        estimate = estimates[index]
        return compute_f_test(estimate) if is_joint[index] else compute_t_test(estimate, min_log_fc)

    tables = map_parts(test, len(estimates))
    return EngineResult(tables, residual_df, prior.prior_variance, float(np.max(prior.prior_df)), estimates)
