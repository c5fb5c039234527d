"""Small studies of a real effect, in which a reference fit replaces the unknown truth."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from rnacov import get, tl
from rnacov._core.arrays import Integers
from rnacov._core.docstrings import add_parameter_docs
from rnacov._core.errors import InputError, suggest_names
from rnacov._core.validation import Seed, check_count, check_flag, resolve_seed
from rnacov.datasets._draws import make_numbered_names
from rnacov.sim import _source
from rnacov.sim._log_suppression import suppress_messages
from rnacov.sim._truth import copy_input_obs

MIN_GROUP_SIZE = 2


@add_parameter_docs
def subsample(
    adata: AnnData,
    primary: str,
    *,
    per_group: int,
    donor: str | None = None,
    paired: bool = False,
    n_genes: int = 3000,
    rng: Seed = 0,
    layer: str | None = None,
) -> AnnData:
    """Draw a small study of a real effect, with the plain model of the held-out samples as its reference.

    Parameters
    ----------
    {adata}
    primary
        A column of `obs` with two levels.
    per_group
        The number of samples to draw from each level. At least two of each must remain for the reference.
    donor
        A column of `obs`. No two drawn samples then share a donor, and the reference has no drawn donor.
    paired
        Draw `per_group` donors with a sample of both levels. The pairing is not passed to the analysis.
    n_genes
        The maximum number of genes to draw from those with 10 counts in 30% of the samples.
    {rng, layer}

    Returns
    -------
    The drawn samples x genes, with `var["reference_log_fc"]` and `var["reference_p_value"]`. `uns["truth"]`
    has the `primary` and the reference's `contrast`.

    Examples
    --------
    >>> adata = rc.sim.subsample(rc.datasets.simulated(), "condition", per_group=4, n_genes=500)
    >>> rc.tl.differential_expression(adata, "condition")
    >>> scores = rc.sim.score(adata)[["confirmed", "wrong_sign", "log_fc_rmse"]]
    """
    check_count("per_group", per_group, minimum=MIN_GROUP_SIZE)
    check_flag("paired", paired)
    if paired and donor is None:
        raise InputError("paired=True needs donor=, the column of obs that identifies the pairs.")
    generator = np.random.default_rng(resolve_seed(rng))
    source, groups, donors = _read_source(adata, primary, donor, n_genes, layer, generator)
    draw_samples = _source.draw_paired_samples if paired else _source.draw_unrelated_samples
    drawn = draw_samples(groups, donors, per_group, generator)
    held_out = np.flatnonzero(~np.isin(donors, donors[drawn]))
    for level, count in zip(groups.levels, np.bincount(groups.codes[held_out], minlength=2), strict=True):
        if count < MIN_GROUP_SIZE:
            raise InputError(
                f"per_group={per_group} leaves {count} samples with {primary} = {level!r} for the "
                f"reference, which needs {MIN_GROUP_SIZE}. Lower it."
            )
    return _attach_reference(source[drawn].copy(), source[held_out].copy(), primary)


@add_parameter_docs
def mislabel(
    adata: AnnData,
    primary: str,
    *,
    per_group: int,
    moved: int | Mapping[str, int] = 1,
    donor: str | None = None,
    n_genes: int = 3000,
    rng: Seed = 0,
    layer: str | None = None,
) -> AnnData:
    """Draw a study of a real effect with wrong labels, and use the correctly labelled fit as its reference.

    Parameters
    ----------
    {adata}
    primary, per_group
        As in :func:`subsample`, but no samples are held out. `per_group` counts the correct labels.
    moved
        The number of samples of each level that get the other label, so 1 is a swap. `{"control": 3}` labels
        three controls as treated, like non-responders.
    donor, n_genes
        As in :func:`subsample`.
    {rng, layer}

    Returns
    -------
    The same slots as :func:`subsample`, with the wrong labels in `primary` and `obs["is_mislabelled"]`.

    Examples
    --------
    >>> adata = rc.sim.mislabel(rc.datasets.simulated(), "condition", per_group=6, n_genes=500)
    >>> int(adata.obs["is_mislabelled"].sum())
    2
    """
    check_count("per_group", per_group, minimum=MIN_GROUP_SIZE)
    generator = np.random.default_rng(resolve_seed(rng))
    source, groups, donors = _read_source(adata, primary, donor, n_genes, layer, generator)
    moved_counts = _parse_moved(moved, groups.levels, per_group)
    drawn = _source.draw_unrelated_samples(groups, donors, per_group, generator)
    study = _attach_reference(source[drawn].copy(), source[drawn].copy(), primary)
    codes = groups.codes[drawn]
    is_moved = np.zeros(len(drawn), bool)
    for code, count in enumerate(moved_counts):
        is_moved[generator.choice(np.flatnonzero(codes == code), count, replace=False)] = True
    study.obs[primary] = pd.Categorical.from_codes(np.where(is_moved, 1 - codes, codes), list(groups.levels))
    study.obs["is_mislabelled"] = is_moved
    return study


def _read_source(
    adata: AnnData, primary: str, donor: str | None, n_genes: int, layer: str | None, rng: np.random.Generator
) -> tuple[AnnData, _source.Factor, Integers]:
    """Return all samples with `n_genes` drawn genes, the factor `primary`, and the codes of `donor`."""
    counts = _source.read_integer_counts(adata, layer)
    groups = _source.read_binary_factor(adata, primary)
    donors = np.arange(adata.n_obs) if donor is None else _source.read_complete_factor(adata, donor).codes
    genes = _source.draw_expressed_genes(counts, n_genes, rng)
    obs = copy_input_obs(adata)
    obs[primary] = pd.Categorical.from_codes(groups.codes, list(groups.levels))
    return AnnData(counts[:, genes], obs, pd.DataFrame(index=adata.var_names[genes])), groups, donors


def _parse_moved(moved: int | Mapping[str, int], levels: tuple[str, ...], per_group: int) -> list[int]:
    """Return the number of samples to relabel in each of the `levels`."""
    by_level = moved if isinstance(moved, Mapping) else dict.fromkeys(levels, moved)
    by_level = {str(level): count for level, count in by_level.items()}
    for level, count in by_level.items():
        if level not in levels:
            raise InputError(f"moved names the unknown level {level!r}. {suggest_names(level, levels)}")
        check_count("moved", count, minimum=0)
        if count >= per_group:
            raise InputError(f"Moving {count} of {per_group} samples leaves no true {level!r}. Move fewer.")
    return [by_level.get(level, 0) for level in levels]


def _attach_reference(study: AnnData, reference: AnnData, primary: str) -> AnnData:
    reference.var_names = make_numbered_names("gene", reference.n_vars)  # The real names may repeat.
    with suppress_messages():
        # The fit is unfiltered, so that it covers every gene that passes the study's own filter.
        tl.differential_expression(reference, primary, filter_genes=False, n_jobs=1, key_added="sim")
    results = get.results(reference, key="sim").set_index("variable").reindex(reference.var_names)
    study.var["reference_log_fc"] = results["log_fc"].to_numpy()
    study.var["reference_p_value"] = results["p_value"].to_numpy()
    contrast = str(results["contrast"].dropna().iloc[0])
    study.uns["truth"] = {"primary": primary, "contrast": contrast, "knows_genes": False}
    return study
