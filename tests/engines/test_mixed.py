"""Without moderation the mixed models are lmerTest's, and in a balanced design the analysis of variance."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rnacov._core.parallel import use_cores
from rnacov._engines.mixed import model as fit
from rnacov._engines.mixed.engine import _EXCLUDED_WEIGHT
from rnacov._engines.mixed.equations import MixedModelEquations
from rnacov._engines.mixed.model import MixedModel
from rnacov._engines.mixed.sparsity import SparsityPattern
from rnacov._engines.mixed.strata import Strata
from rnacov._engines.moderated_tests import compute_f_test


def read_reference(name):
    return pd.read_csv(Path(__file__).parents[1] / "reference" / "mixed" / f"{name}.csv.gz")


def build_reference_model(blocks):
    samples = read_reference("samples")
    columns = [
        np.ones(len(samples)),
        samples["ill"],
        samples["dose"],
        *pd.get_dummies(samples["tissue"]).T.to_numpy()[1:],
    ]
    levels = [pd.factorize(samples[name])[0] for name in blocks]
    return MixedModel(
        read_reference("values").to_numpy(),
        read_reference("weights").to_numpy(),
        np.column_stack(columns),
        levels,
    )


@pytest.mark.parametrize("blocks", ["donor", "pool donor", "family donor", "family pool donor"])
def test_an_unbalanced_weighted_design_matches_lmertest(blocks):
    expected = (
        read_reference("fits").query("blocks == @blocks").pivot(index="gene", columns="name", values="value")
    )
    model = build_reference_model(blocks.split())
    components = model.fit_reml().compute_components()
    ill, dose, joint, tissue = model.estimate_contrasts(
        components, [np.eye(5)[rows] for rows in ([1], [2], [1, 3, 4], [3, 4])]
    )
    actual = dict(zip([*blocks.split(), "Residual"], components.variances.T, strict=True))
    for name, tested in ("ill", ill), ("dose", dose):
        actual[f"{name} estimate"] = tested.estimates[0]
        actual[f"{name} se"] = np.sqrt(tested.variances[0])
        actual[f"{name} df"] = tested.df
    actual |= {
        "joint F": compute_f_test(joint)["stat"],
        "joint df": joint.df,
        "tissue F": compute_f_test(tissue)["stat"],
    }
    assert set(actual) == set(expected)
    for name, values in actual.items():
        np.testing.assert_allclose(values, expected[name], rtol=1e-3, atol=1e-8, err_msg=name)
    assert blocks == "donor" or (components.variances == 0).any()


@pytest.mark.parametrize("seed", range(10))
def test_the_sparse_likelihood_matches_the_dense_formula_in_any_layout(seed):
    rng = np.random.default_rng(seed)
    n_samples = 60
    sizes = rng.integers(2, 45, rng.integers(1, 5))
    blocks = [pd.factorize(rng.integers(size, size=n_samples))[0] for size in sizes]
    basis = np.linalg.qr(rng.normal(size=(n_samples, rng.integers(1, 20))))[0]
    values = rng.normal(size=(n_samples, 19))
    weights = rng.lognormal(size=values.shape)
    ratios = rng.lognormal(size=(19, 1, len(blocks))) * (rng.random((19, 1, len(blocks))) < 0.8)
    actual = np.hstack(
        MixedModelEquations(
            values, weights, basis, SparsityPattern.from_blocks(blocks)
        ).compute_likelihood_terms(ratios)
    )
    for y, w, ratio, (log_determinant, rss) in zip(values.T, weights.T, ratios[:, 0], actual, strict=True):
        covariance = np.diag(1 / w) + np.tensordot(ratio, [codes[:, None] == codes for codes in blocks], 1)
        precision = np.linalg.inv(covariance)
        normal = basis.T @ precision @ basis
        left = y - basis @ np.linalg.solve(normal, basis.T @ precision @ y)
        assert rss == pytest.approx(left @ precision @ left)
        expected = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(normal)[1] + np.log(w).sum()
        assert log_determinant == pytest.approx(expected)


def test_the_strata_of_a_balanced_design_are_its_mean_squares_also_where_a_component_is_zero():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(4, 3, 2, 200)) + 0.3 * rng.normal(size=(4, 3, 1, 200))
    model = MixedModel(
        values.reshape(24, -1), np.ones((24, 200)), np.ones((24, 1)), [np.arange(24) // 6, np.arange(24) // 2]
    )
    optimum = model.fit_reml()
    strata = Strata.from_reml_fit(optimum, np.ones(200), np.ones(200, bool))
    family_effects = 6 * values.mean(axis=(1, 2)).var(axis=0, ddof=1)
    donor_effects = 2 * values.mean(axis=2).var(axis=1, ddof=1).mean(axis=0)
    within = values.var(axis=2, ddof=1).mean(axis=(0, 1))
    expected = np.column_stack([(family_effects - donor_effects) / 6, (donor_effects - within) / 2, within])
    assert (optimum.ratios == 0).mean() > 0.2
    np.testing.assert_allclose(
        (strata.to_variances @ strata.mean_squares[:, :, None])[:, :, 0], expected, atol=1e-3
    )
    np.testing.assert_allclose(strata.df, np.tile([3, 8, 12], (200, 1)), rtol=1e-3)


def test_no_gene_fails_however_extreme_its_variances():
    model = build_reference_model(["pool", "donor"])
    donor_effects = np.random.default_rng(0).normal(size=18)[model.blocks[1]]
    noise = model.values[:, 0]
    values = np.column_stack(
        [donor_effects, donor_effects + 1e-5 * noise, 0 * noise, model.design[:, 2], 1e6 * noise]
    )
    model = MixedModel(values, model.weights[:, :5], model.design, model.blocks)
    optimum = model.fit_reml()
    tested = model.estimate_contrasts(optimum.compute_components(), [np.eye(5)[[1]]])[0]
    assert np.isfinite([tested.estimates[0], tested.variances[0], tested.df]).all()
    donors = np.unique(model.blocks[1], return_index=True)[1]
    between_donors = np.linalg.lstsq(model.design[donors, :2], donor_effects[donors])[1][0] / 16
    strata = Strata.from_reml_fit(optimum, np.ones(5), np.ones(5, bool))
    variances = (strata.to_variances @ strata.mean_squares[:, :, None])[:, :, 0]
    np.testing.assert_allclose(variances[:2, 1], between_donors, rtol=1e-2)


def test_samples_of_negligible_weight_are_equivalent_to_excluded_samples():
    model = build_reference_model(["pool", "donor"])
    is_kept = model.design[:, 1] == 0
    blocks = [pd.factorize(levels[is_kept])[0] for levels in model.blocks]
    design = np.delete(model.design, 1, axis=1)[is_kept]
    expected = MixedModel(model.values[is_kept], model.weights[is_kept], design, blocks).fit_reml()
    weights = model.weights * np.where(is_kept, 1, _EXCLUDED_WEIGHT)[:, None]
    faint = MixedModel(model.values * is_kept[:, None], weights, model.design, model.blocks)
    actual = faint.fit_reml(expected.df)
    np.testing.assert_allclose(
        actual.compute_components().variances, expected.compute_components().variances, rtol=0.1, atol=0.01
    )


def test_batches_and_cores_change_nothing(monkeypatch):
    model = build_reference_model(["pool", "donor"])
    whole = model.fit_reml().ratios
    monkeypatch.setattr(fit, "_BATCH_VALUES", 1)
    monkeypatch.setattr(fit, "_MIN_BATCH_GENES", 5)
    with use_cores(2):
        np.testing.assert_allclose(model.fit_reml().ratios, whole, rtol=1e-6)
