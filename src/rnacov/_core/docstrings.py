"""One description for each option that several public functions share."""

import inspect
import re
from collections.abc import Callable
from textwrap import fill, indent
from typing import Any

from rnacov._core.schema import TableSchema

PARAMETER_DOCS = {
    "adata": "The data, as samples x genes. The counts are in `X` or a layer, and the sample sheet is in "
    "`obs`.",
    "primary": "The variable whose effect is tested. Give a column of `obs`, or a formula term that begins "
    'with `~`, such as `"~genotype:treatment"` or `"~cr(age, df=4)"`. Categories, strings and booleans are '
    "compared level by level, and floats are fitted as slopes.",
    "covariates": "These terms are always adjusted for. With `groupby`, you can also give a mapping from "
    "each group to its own terms.",
    "candidates": "These terms are adjusted for only if the selection keeps them. All levels of a factor "
    "are kept or dropped together.",
    "reference": "The other levels of `primary` are compared with this one. The default is the first level. "
    'With `"rest"`, each level of a column is compared with the mean of the others, unless a level has that '
    "name.",
    "contrasts": "Chooses the comparisons to test. Give pairs of levels with the reference second, as in "
    '`[("high", "control")]`, or named weights that sum to zero, as in `{"dosed": {"high": 0.5, "low": 0.5, '
    '"control": -1}}`. By default each level is compared with `reference`, and if there are more than two, '
    "an F test asks whether any of them differ. A list of contrasts under one name is one F test.",
    "engine": 'Chooses the test. `"voom"` is voom-limma, with a mixed model if there is a `block`. '
    '`"negative_binomial"` is a quasi-likelihood test of the counts. The default is voom, unless shallow '
    "libraries would bias it.",
    "min_log_fc": "Tests whether the absolute log2 fold change is larger than this value, and not merely "
    "different from zero (TREAT). No F test is made then.",
    "robust": "Keeps genes with unusually large or small variances from distorting the typical variance, "
    "towards which each gene's variance is shrunk (Phipson et al. 2016).",
    "trend": "With `log_input`, lets the typical variance depend on a feature's mean, as limma-trend does. "
    "Weak intensities are usually noisier than strong ones.",
    "sample_weights": "Estimates how noisy each sample is, and gives the noisy ones less weight (Liu et al. "
    "2015).",
    "correlation": "Sets one correlation between the samples of a `block` for all genes, as limma does. By "
    "default each gene has its own.",
    "fsr": "Sets the false selection rate to aim for, which is roughly the proportion of the selected "
    "covariates that are irrelevant. It is defined as their number divided by one more than the number "
    "selected. A higher value keeps more candidates.",
    "n_pseudo": "Sets how many pseudo-variables are added to each replicate of the selection. These are "
    "random columns that show how easily pure noise gets selected.",
    "n_replicates": "Sets how often the selection is repeated with new pseudo-variables. The default is 100 "
    "times, and up to 400 while the decision on a candidate is uncertain.",
    "pseudo_variables": 'Chooses how the pseudo-variables are made. `"noise"` draws normal random numbers, '
    'and `"permutation"` shuffles columns of the candidates. `"orthogonal_noise"` and '
    '`"orthogonal_permutation"` also make them uncorrelated with the real terms. You can instead pass an '
    "array of your own, of shape replicates x samples x `n_pseudo`.",
    "estimator": 'Chooses how the proportion of noise in a selection is estimated. `"re"` compares the '
    "number of pseudo-variables selected with the number of all terms selected in the same replicates. "
    '`"er"` compares it with the number of candidates selected when no pseudo-variables are added.',
    "n_sv": "Sets the number of surrogate variables, or names a rule that finds it. The rules are "
    '`"spectral"` (the default for the method `"aligned"`), `"permutation"` (the default for the other '
    'methods) and `"leek"`.',
    "assume": "Says how to treat variation that is associated with the primary, if you know its cause. "
    '`"randomized"` takes it as part of the effect, and `"confounded"` takes it as a batch to adjust for. '
    'By default the data decide. It needs the method `"aligned"`, and cannot be combined with a number for '
    "`n_sv`.",
    "controls": 'Names genes that the primary is known not to affect, which the methods `"supervised"` and '
    '`"ruv4"` need. Give a boolean column of `var`, a boolean mask or a list of gene names.',
    "n_permutations": 'Sets how often the data are shuffled when `n_sv="permutation"` counts the latent '
    "factors. A factor counts if it is stronger than those of the shuffled data. More shuffles take longer, "
    "and make the count depend less on the seed.",
    "duplicates": "Says how to treat technical replicates, such as the sequencing lanes or copies of one "
    'library. `"sum"` sums them, `"error"` raises an error that names them, and `"ignore"` treats them as '
    "biological replicates.",
    "missing": 'Says how to treat a missing value in `obs`. `"error"` raises an error that names it. '
    '`"drop"` excludes the samples that lack the primary, a covariate, a block or `groupby`. `"fill"` '
    "imputes a covariate from the samples with the same primary. A candidate is always imputed so.",
    "layer": "Names the layer that holds the counts. By default they are read from `X`.",
    "lengths": "Names a layer or an entry of `obsm` with each gene's length in each sample, so that a "
    "switch to a longer isoform is not mistaken for higher expression. By default pytximport's lengths are "
    "used if its counts are unscaled. `False` uses none.",
    "normalization": "Chooses how library sizes are computed, so that samples of different depth can be "
    'compared. For counts the methods are `"tmm"` (the default), '
    '`"tmmwsp"`, `"rle"`, `"upper_quartile"` (the 75th percentile '
    'itself) and `"total"`. You can also name a column of `obs` that holds library sizes of your own. '
    'With `log_input`, `"median"` equalizes the medians of the samples and `"quantile"` their distributions; '
    "by default the values are used as they are.",
    "span": "Sets how smooth voom's mean-variance trend is, as the fraction of the genes that shapes each "
    "point of the curve. A larger value gives a smoother curve. By default it is chosen from the number of "
    "genes.",
    "filter_genes": "Excludes weakly expressed genes from the fit, so that their results are NaN. Genes "
    "without any count are always excluded.",
    "log_input": "Declares that the values are log expression, as from arrays or proteomics. They get no "
    "voom weights, and only constant genes are excluded. NaN marks a missing value.",
    "groupby": "Runs a separate analysis for each level of this column of `obs`, such as the cell type. A "
    "level that cannot be fitted is skipped, and the reason is stored.",
    "block": "Names the column of `obs` that marks repeated measures, such as the donor, or several "
    "columns, which may be crossed or nested. Samples with the same value are treated as correlated, by a "
    "random intercept.",
    "random_slopes": "Lets the primary's effect vary between the levels of each `block`, wherever the design "
    "has the replicates to estimate that. `False` gives random intercepts only.",
    "rng": "Seeds the random draws, with an integer or a `numpy.random.Generator`. The same seed gives the "
    "same result at any `n_jobs`.",
    "n_jobs": "Sets how many cores are used. The default follows `joblib.parallel_config(n_jobs=...)` if "
    "you have set that, and otherwise uses all cores.",
    "key_added": "Puts a prefix on the name of everything that is stored, so that several analyses can "
    'share one object. For example, `"a"` gives `a_de` and `a_sv1`.',
    "ax": "The plot is drawn on these matplotlib axes. This works only for a plot of one panel.",
    "gene_symbols": "Names a column of `var` with the genes' symbols. A gene without a symbol keeps its "
    "name, and genes that share a symbol stay separate. Plots, the report and gene sets default to a column "
    "named `feature_name` or `gene_name`.",
    "key": "Chooses which analysis to read, by the `key_added` that it was given.",
    "group": "Chooses one group, if the analysis was run with `groupby`.",
}


def add_column_docs[Function: Callable[..., Any]](**schemas: TableSchema) -> Callable[[Function], Function]:
    """Replace each docstring line of the form `<name>` by the described columns of `schemas[name]`."""

    def format_columns(match: re.Match[str]) -> str:
        entries = (
            _format_entry(f"`{column.name}`", column.description) for column in schemas[match[2]].columns
        )
        return indent("\n".join(entries), match[1])

    return lambda function: _substitute(function, r"^( *)<(\w+)>$", format_columns)


def add_parameter_docs[Function: Callable[..., Any]](function: Function) -> Function:
    """Replace each docstring line of the form `{layer, span}` by those options' descriptions."""

    def format_parameters(match: re.Match[str]) -> str:
        return "\n".join(_format_entry(name, PARAMETER_DOCS[name]) for name in re.split(r",\s+", match[1]))

    return _substitute(function, r"^\{([\w,\s]+)\}$", format_parameters)


def _substitute[Function: Callable[..., Any]](
    function: Function, pattern: str, render: Callable[[re.Match[str]], str]
) -> Function:
    function.__doc__ = re.sub(pattern, render, inspect.cleandoc(function.__doc__ or ""), flags=re.MULTILINE)
    return function


def _format_entry(heading: str, description: str) -> str:
    return f"{heading}\n{indent(fill(description, 96), '    ')}"
