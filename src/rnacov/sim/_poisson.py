import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.validation import Seed, check_count, check_number, resolve_seed
from rnacov.datasets._draws import make_numbered_names
from rnacov.sim._effects import draw_log_fold_changes, label_groups
from rnacov.sim._source import MIN_GENES
from rnacov.sim._truth import build_simulated_adata

# The scaled inverse chi-squared distribution of the genes' variances on the log2 scale, as in limma's prior.
PRIOR_SD = 0.25
PRIOR_DF = 8
# The normal distribution of the natural logarithm of the genes' mean counts.
MEAN_LOG_COUNT = 5
SD_LOG_COUNT = 1.3
# Far above any real count, and within the range of NumPy's Poisson generator.
MAX_MEAN_COUNT = 1e12


@add_parameter_docs
def poisson(
    *,
    per_group: int = 6,
    samples_per_donor: int = 1,
    sd_ratio: float = 1.0,
    n_genes: int = 3000,
    changed: float = 0.1,
    effect_sd: float = 1.2,
    rng: Seed = 0,
) -> AnnData:
    """Simulate counts with unequal variances or undeclared repeated measures, and no latent factor.

    Counts are Poisson about a log-normal mean. A gene's biological standard deviation is about 0.25 on the
    log2 scale, and genes are independent.

    Parameters
    ----------
    per_group
        The number of donors in each of the two groups.
    samples_per_donor
        Above 1, donors have a random effect as large as the residual variance, unknown to the analysis.
    sd_ratio
        The biological standard deviation of the treated group over that of the controls.
    n_genes, changed, effect_sd
        As in :func:`thin`.
    {rng}

    Returns
    -------
    Samples x genes, with `obs["group"]`, `obs["donor"]` and the :ref:`ground truth <truth>`.

    Examples
    --------
    >>> rc.sim.poisson(per_group=4, samples_per_donor=2).shape
    (16, 3000)
    """
    check_count("per_group", per_group, minimum=2)
    check_count("samples_per_donor", samples_per_donor, minimum=1)
    check_count("n_genes", n_genes, minimum=MIN_GENES)
    check_number("sd_ratio", sd_ratio, above=0, at_most=10)
    check_number("effect_sd", effect_sd, above=0, at_most=5)
    generator = np.random.default_rng(resolve_seed(rng))
    donors = np.repeat(np.arange(2 * per_group), samples_per_donor)
    is_treated = donors >= per_group
    log_fc = draw_log_fold_changes(changed, effect_sd, n_genes, generator)
    gene_sds = PRIOR_SD / np.sqrt(generator.chisquare(PRIOR_DF, n_genes) / PRIOR_DF)
    noise = generator.standard_normal((len(donors), n_genes))
    if samples_per_donor > 1:
        noise += generator.standard_normal((2 * per_group, n_genes))[donors]
    log_changes = np.outer(is_treated, log_fc) + np.outer(np.where(is_treated, sd_ratio, 1), gene_sds) * noise
    means = generator.lognormal(MEAN_LOG_COUNT, SD_LOG_COUNT, n_genes) * np.exp2(log_changes)
    counts = generator.poisson(np.minimum(means, MAX_MEAN_COUNT))
    obs = pd.DataFrame({"group": label_groups(is_treated)}, index=make_numbered_names("sample", len(donors)))
    obs["donor"] = pd.Categorical.from_codes(donors, make_numbered_names("donor", 2 * per_group))
    return build_simulated_adata(counts, obs, make_numbered_names("gene", n_genes), log_fc, relevant=[])
