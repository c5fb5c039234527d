"""The step that associates columns of `obs` with principal components, surrogate variables and genes."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from rnacov._analyses import pca
from rnacov._analyses.covariate_association import diagnostics, schema, variance_components
from rnacov._analyses.covariate_association.variance_partition import VariancePartition, partition_variance
from rnacov._analyses.sample_qc.technical_replicates import detect_replicates, format_libraries, has_repeats
from rnacov._core.arrays import Floats, Integers
from rnacov._core.diagnostics import Diagnostic
from rnacov._core.errors import DesignError
from rnacov._core.formatting import format_names
from rnacov._core.group import Group
from rnacov._core.options import Options
from rnacov._core.result import Result, to_string_array
from rnacov._core.schema import Columns
from rnacov._design.candidates import ExcludedCandidate
from rnacov._design.model import Model
from rnacov._design.planning import ModelBuilder
from rnacov._design.roles import Roles
from rnacov._design.terms import Term
from rnacov._engines.projection import sum_column_squares


class TermBuilder:
    """Builds each column as the only candidate of a model, so that none is excluded for aliasing another."""

    def __init__(self, obs: pd.DataFrame, names: Sequence[str], roles: Roles) -> None:
        self.blocks = roles.blocks
        # A block is a factor, whatever its dtype.
        obs = obs.astype({name: "category" for name in self.blocks if name in obs})
        self._builders = [
            ModelBuilder(obs, Roles.from_arguments(candidates=[name], groupby=roles.groupby))
            for name in dict.fromkeys([*names, *self.blocks])
        ]

    def build_terms(self, label: str) -> tuple[list[Term], list[ExcludedCandidate]]:
        """Return the usable and the excluded terms of the group `label`."""
        models = [builder.build_model(label) for builder in self._builders]
        terms = [term for model in models for term in model.candidates]
        excluded = [term for model in models for term in model.excluded]
        if not terms:
            raise DesignError(f"No column can be used. {_format_exclusions(excluded)}.")
        return terms, excluded

    def validate_model(self, model: Model, options: Options) -> None:
        if self.blocks and not model.blocks:
            raise DesignError(f"No two samples share a level of {format_names(self.blocks)}. Omit block=.")
        groups = self._builders[0].groups
        self.build_terms(next(label for label, rows in groups.items() if model.rows[0] in rows))


def associate_covariates(
    group: Group, builder: TermBuilder, surrogates: Mapping[str, Floats], n_pcs: int
) -> Result:
    terms, excluded = builder.build_terms(group.label)
    centered = group.center_log_values()[0]
    components = pca.compute_principal_components(centered, n_pcs)
    in_group = {name: values[group.model.rows] for name, values in surrogates.items()}
    descriptions, scores = _append_surrogates(components, in_group, centered)
    associations = _build_association_table(descriptions, scores, terms, group.model.blocks)
    partition = partition_variance(centered, [term.columns for term in terms])
    by_gene = {f"marginal{index}": values for index, values in enumerate(partition.marginal)}
    by_gene |= {f"unique{index}": values for index, values in enumerate(partition.unique)}
    by_gene |= {"shared": partition.shared, "residual": partition.residual}
    result = Result(
        schema.NAME,
        summary_statistics={"residual_df": partition.residual_df},
        tables={
            "components": associations,
            "terms": _build_term_table(terms, excluded, partition, len(centered)),
        },
        sources={"surrogate_sums": np.array([np.nansum(np.abs(values)) for values in surrogates.values()])},
        obsm={f"{schema.NAME}_pca": components.scores},
        varm={schema.NAME: by_gene},
    )
    result.diagnostics += _describe_terms(terms, result.tables)
    if excluded:
        result.diagnostics.append(diagnostics.TERMS_EXCLUDED(reasons=_format_exclusions(excluded)))
    if partition.residual_df == 0:
        result.diagnostics.append(diagnostics.SATURATED(count=len(centered)))
    if builder.blocks:
        fixed = [term for term in terms if term.name not in builder.blocks]
        by_gene |= _add_variance_components(result, centered, fixed, group.model.blocks)
    elif group.data_type.is_expression and has_repeats(libraries := detect_replicates(group)[1]):
        names = format_libraries(group, libraries)
        result.diagnostics.append(diagnostics.REPLICATES_IGNORED(libraries=names))
    return result


def _append_surrogates(
    components: pca.PrincipalComponents, surrogates: Mapping[str, Floats], centered: Floats
) -> tuple[Columns, Floats]:
    """Return the columns that describe the `components` and `surrogates`, and the scores of both."""
    # A group with fewer surrogates than another has NaN in the remaining ones.
    present = {name: values - values.mean() for name, values in surrogates.items() if np.ptp(values) > 0}
    factors = np.array(list(present.values())).reshape(len(present), len(centered)).T
    explained = sum_column_squares((factors.T @ centered).T) / sum_column_squares(factors)
    n_pcs = components.scores.shape[1]
    columns = {
        "component": to_string_array([*(f"PC{index + 1}" for index in range(n_pcs)), *present]),
        "source": to_string_array(["pca"] * n_pcs + ["surrogate"] * len(present)),
        "variance_share": np.append(
            components.variance_proportions, explained / components.total_sum_of_squares
        ),
    }
    return columns, np.hstack([components.scores, factors])


def _build_association_table(
    components: Columns, scores: Floats, terms: Sequence[Term], blocks: Mapping[str, Integers]
) -> Columns:
    fits = [pca.compute_anova(term.columns, scores) for term in terms]
    p_values = np.column_stack([fit.p_values for fit in fits])
    for index, term in enumerate(terms if blocks else ()):
        others = [levels for name, levels in blocks.items() if name != term.name]
        p_values[:, index] = variance_components.test_term_with_blocks(term.basis, scores, others)
    return {
        **{name: np.repeat(values, len(terms)) for name, values in components.items()},
        "term": np.tile(to_string_array(term.name for term in terms), scores.shape[1]),
        "r2": np.column_stack([fit.r2 for fit in fits]).ravel(),
        "p_value": p_values.ravel(),
        "adj_p_value": false_discovery_control(p_values.ravel()),
    }


def _build_term_table(
    terms: list[Term], excluded: list[ExcludedCandidate], partition: VariancePartition, n_samples: int
) -> Columns:
    medians = np.column_stack([np.median(partition.marginal, axis=1), np.median(partition.unique, axis=1)])
    rows = [
        (term.name, term.kind, term.df, unique_df, term.df / (n_samples - 1), *medians[index], index, "")
        for index, (term, unique_df) in enumerate(zip(terms, partition.unique_dfs, strict=True))
    ]
    rows += [(term.name, term.kind, 0, 0, np.nan, np.nan, np.nan, -1, term.reason) for term in excluded]
    return schema.TERMS.build_columns(rows)


def _add_variance_components(
    result: Result, centered: Floats, fixed: Sequence[Term], blocks: Mapping[str, Integers]
) -> Columns:
    """Add the median components and their diagnostics to `result`, and return the columns by gene."""
    bases = [term.basis for term in fixed]
    proportions = variance_components.estimate_variance_components(centered, bases, list(blocks.values()))
    by_name = dict(zip([*(term.name for term in fixed), *blocks], proportions, strict=False))
    table = result.tables["terms"]
    names = table["term"][table["number"] >= 0]
    by_term = np.array([by_name.get(name, np.full(centered.shape[1], np.nan)) for name in names])
    medians = np.median(by_term, axis=1)
    table["median_component"] = np.append(medians, np.full(len(table["term"]) - len(names), np.nan))
    listed = [f"{name} {median:.1%}" for name, median in zip(names, medians, strict=True) if median >= 0]
    result.diagnostics.append(diagnostics.VARIANCE_COMPONENTS(components=listed))
    if len(aliased := names[np.isnan(medians)]):
        result.diagnostics.append(diagnostics.COMPONENTS_ALIASED(names=aliased))
    columns = {f"component{index}": values for index, values in enumerate(by_term)}
    return columns | {"residual_component": proportions[-1]}


def _describe_terms(terms: Sequence[Term], tables: Mapping[str, Columns]) -> Iterator[Diagnostic]:
    associations = tables["components"]
    for term, proportion in zip(terms, tables["terms"]["median_marginal"], strict=False):
        best = np.argmax(np.where(associations["term"] == term.name, associations["r2"], -1))
        closest = {name: associations[name][best] for name in ("component", "r2", "p_value")}
        yield diagnostics.TERM_SUMMARY(term=term, proportion=proportion, **closest)


def _format_exclusions(excluded: Sequence[ExcludedCandidate]) -> str:
    return "; ".join(f"{term.name!r} ({term.reason})" for term in excluded)
