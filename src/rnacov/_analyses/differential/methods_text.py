"""The methods text of the final model and its tests."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rnacov._analyses.selection.methods_text import format_term_frequencies
from rnacov._core.formatting import join_words, pluralize
from rnacov._data_types.declaration import get_stored_data_type
from rnacov._data_types.log_normalization import LOG_NORMALIZATIONS
from rnacov._design.roles import to_name_tuple
from rnacov._engines.registry import get_engine, is_count_engine

type Record = Mapping[str, Any]

_MAX_LISTED_CONTRASTS = 8


def describe_model(
    record: Record, feature: str, terms: Sequence[str], aligned: Collection[str], *, has_fitted_zeros: bool
) -> Iterator[str]:
    """Yield the sentences for a model adjusted for `terms`. `aligned` lists groups with such surrogates."""
    params = record["params"]
    engines = _get_engine_names(record, aligned)
    adjusted = f"adjusted for {join_words(terms)}" if terms else "with no covariate"
    yield from _describe_depth_bias(record)
    yield from _format_templates(
        [get_engine(name).fit_templates[type(get_stored_data_type(params))] for name in engines.values()],
        feature=feature,
        model=f"a linear model of {params['primary']}, {adjusted}",
        span=f", with a span of {params['span']:g}" if "span" in params else "",
    )
    yield from _describe_missing_values(record, feature)
    if params["sample_weights"]:
        yield "Samples were weighted by their estimated precision (Ritchie et al. 2006; Liu et al. 2015)."
    yield from _describe_blocks(record, feature, engines, aligned)
    # With aligned surrogates, variances between blocks are moderated as in the mixed engine.
    blocked = record["groups"].dropna(subset="correlation")["group"]
    moderated_as = engines | {
        group: "mixed" for group in blocked if group in aligned and engines[group] == "voom"
    }
    yield from _format_templates(
        [get_engine(name).moderation_template for name in moderated_as.values()],
        feature=feature,
        robust=", with a robust prior (Phipson et al. 2016)" if params["robust"] else "",
    )
    if np.isfinite(max_prior_df := get_stored_data_type(params).max_prior_df):
        yield f"The prior was limited to {max_prior_df:g} degrees of freedom."
    if params.get("trend"):
        yield f"The prior variance was a smooth function of each {feature}'s mean (Law et al. 2014)."
    count_engines = [name for name in engines.values() if is_count_engine(name)]
    if has_fitted_zeros and len(count_engines) < len(engines):
        yield "Zeros that the model fitted exactly did not count as degrees of freedom (Lun and Smyth 2017)."
    if aligned:
        yield "Standard errors allowed for the error in the surrogate variables."
    yield from _describe_tests(
        record, "quasi-likelihood" if len(count_engines) == len(engines) else "moderated"
    )
    if count_engines and record["groups"]["correlation"].notna().any():
        yield "The count model allowed for the blocks through its working values (Breslow and Clayton 1993)."


def describe_log_scale_analyses(record: Record, further: Collection[str]) -> Iterator[str]:
    """Yield a sentence if any of the records named `further` refitted a count model on the log scale."""
    subjects = {"gene_sets": "gene set tests", "shared_effects": "pooled effects"}
    names = [subject for name, subject in subjects.items() if name in further]
    if names and any(map(is_count_engine, _get_engine_names(record, ()).values())):
        yield (
            f"The {join_words(names)} used voom instead of the count model, on log counts per million from "
            "which any bias due to sequencing depth had been subtracted."
        )


def _get_diagnostic_codes(record: Record) -> set[str]:
    return set(record["diagnostics"]["code"]) if "diagnostics" in record else set()


def _describe_missing_values(record: Record, feature: str) -> Iterator[str]:
    if "missing_values" in _get_diagnostic_codes(record):
        yield (
            f"Each {feature} was fitted on its observed values, with its own degrees of freedom, and was not "
            "tested where these could not estimate the contrast. No test used an imputed value as an "
            f"observation. For any step that pools the {feature}s (selection, latent factors, sample checks, "
            "weights and correlations), missing values were drawn from a factor model."
        )
        if record["params"]["normalization"] in LOG_NORMALIZATIONS:
            yield (
                f"For normalization, a missing value was taken as its {feature}'s mean plus its sample's "
                "median offset."
            )


def _describe_depth_bias(record: Record) -> Iterator[str]:
    codes = _get_diagnostic_codes(record)
    if "count_model_selected" in codes:
        yield "Where sequencing depth differed enough with the primary to bias voom, a count model was used."
    if "sparse_library_sizes" in codes:
        yield "The sizes of libraries with many zeros were re-estimated from their mean log counts."


def _get_engine_names(record: Record, aligned: Collection[str]) -> dict[str, str]:
    """Return the engine of each fitted group. For a record of 0.3.0 or older, which has none, infer it."""
    groups = record["groups"][record["groups"]["status"] == "ok"]
    if "engine" in groups:
        return dict(zip(groups["group"], groups["engine"], strict=True))
    mixed = set(record["components"]["group"]) - set(aligned) if "components" in record else set()
    return {group: "mixed" if group in mixed else "voom" for group in groups["group"]}


def _format_templates(templates: Sequence[str], **fields: str) -> Iterator[str]:
    """Format each distinct one of the groups' `templates`, with its number of groups if they differ."""
    for template, count in Counter(templates).items():
        scope = f" ({pluralize(count, 'group')})" if count < len(templates) else ""
        yield f"{template.format(**fields).removesuffix('.')}{scope}."


def _describe_blocks(
    record: Record, feature: str, engines: Mapping[str, str], aligned: Collection[str]
) -> Iterator[str]:
    params = record["params"]
    if not (columns := to_name_tuple(params.get("block"), "block")):
        return
    blocks = join_words(columns)
    groups = record["groups"].set_index("group").loc[list(engines)]
    treatments = [
        _classify_blocks(record, correlation, engines[group].endswith("mixed") or group in aligned)
        for group, correlation in zip(engines, groups["correlation"], strict=True)
    ]
    for treatment, subset in groups.groupby(np.array(treatments), sort=False):
        scope = f" ({pluralize(len(subset), 'group')})" if len(subset) < len(groups) else ""
        if treatment == "independent":
            yield f"Samples were treated as independent, since {blocks} added nothing to the model{scope}."
        elif treatment == "inestimable":
            yield f"The model had no random effect, since the variance of {blocks} was not estimable{scope}."
        elif treatment == "consensus":
            bounds = dict.fromkeys(f"{bound:.2f}" for bound in subset["correlation"].agg(["min", "max"]))
            source = "set to" if "correlation" in params else "estimated as"
            yield (
                f"Samples of the same {blocks} were treated as correlated, by generalized least squares with "
                f"one correlation for all {feature}s (Smyth et al. 2005), {source} "
                f"{' to '.join(bounds)}{scope}."
            )
        else:
            mixed = {group: engines[group] for group in subset.index}
            yield from _describe_mixed_model(record, feature, mixed, set(aligned) & set(mixed), scope)


def _classify_blocks(record: Record, correlation: float, has_gene_variances: bool) -> str:
    """Return how the tests of one group, with this consensus `correlation`, allowed for the blocks."""
    if np.isnan(correlation):
        return "independent"
    if "correlation" in record["params"]:
        return "consensus"
    if correlation == 0:
        return "inestimable"
    return "mixed" if has_gene_variances and "components" in record else "consensus"


def _has_mixed_engine(engines: Mapping[str, str]) -> bool:
    return any(name.endswith("mixed") for name in engines.values())


def _describe_mixed_model(
    record: Record, feature: str, engines: Mapping[str, str], aligned: Collection[str], scope: str
) -> Iterator[str]:
    components = record["components"]
    names = [list(components["block"][components["group"] == group]) for group in engines]
    suffix = f":{record['params']['primary'].removeprefix('~')}"
    intercepts = [[name for name in group if not name.endswith(suffix)] for group in names]
    slopes = [[name.removesuffix(suffix) for name in group if name.endswith(suffix)] for group in names]
    parts = {
        "a random intercept for": intercepts,
        f"an independent random effect of {suffix[1:]} within": slopes,
    }
    effects = [
        f"{kind} {join_words(format_term_frequencies(blocks))}"
        for kind, blocks in parts.items()
        if any(blocks)
    ]
    yield f"The model was a linear mixed model with {', and '.join(effects)}{scope}."
    if _has_mixed_engine(engines):
        subject = "In the groups without surrogate variables, variance" if aligned else "Variance"
        yield (
            f"{subject} components were estimated for each {feature} by restricted maximum likelihood, as in "
            "dream (Hoffman and Roussos 2021). Degrees of freedom followed Satterthwaite's approximation "
            "(Satterthwaite 1946) at any sample size, whereas dream uses Kenward-Roger below 20 samples."
        )
    if aligned:
        subject = (
            "Effects" if len(aligned) == len(engines) else "In the groups with surrogate variables, effects"
        )
        yield (
            f"{subject} were estimated under correlations common to all {feature}s (Smyth et al. 2005), and "
            f"tested against each {feature}'s own variances between and within blocks (Satterthwaite 1946)."
        )


def _describe_tests(record: Record, kind_of_test: str) -> Iterator[str]:
    tests = record["tests"].query("status == 'ok'")
    single, joint = (tests["contrast"][tests["test"] == kind].unique() for kind in ("t", "F"))
    if len(single):
        threshold = record["params"]["min_log_fc"]
        treat = f" against an absolute log2 fold change of {threshold:g} (TREAT; McCarthy and Smyth 2009)"
        contrasts = join_words(single, _MAX_LISTED_CONTRASTS)
        yield f"A {kind_of_test} t test{treat if threshold else ''} was applied to {contrasts}."
    if len(joint):
        names = [name.removesuffix(" (F test)") for name in joint]
        yield f"A {kind_of_test} F test was applied to {join_words(names, _MAX_LISTED_CONTRASTS)}."
    scope = " within each contrast" if len(single) + len(joint) > 1 else ""
    if "groupby" in record["params"]:
        scope = " within each contrast and group"
    yield f"P-values were adjusted for the false discovery rate{scope} (Benjamini and Hochberg 1995)."
