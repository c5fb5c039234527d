import numpy as np
import pytest
from r_oracle import run_r

from rnacov._engines.voom.lowess import Lowess

SPANS = (0.1, 0.5, 1.0)
SHAPES = {
    "even": lambda rng: rng.uniform(0, 10, 500),
    "skewed": lambda rng: rng.lognormal(size=2001),
    "ties": lambda rng: rng.integers(0, 12, 300).astype(float),
    "ties_wider_than_a_window": lambda rng: np.append(np.zeros(150), rng.uniform(0, 5, 100)),
    "gap": lambda rng: np.append(rng.normal(size=100), rng.normal(50, size=20)),
    "constant": lambda rng: np.ones(20),
    **{f"{size}_points": lambda rng, size=size: rng.normal(size=size) for size in (1, 2, 3, 4, 7, 12)},
}


def simulate_points(shape):
    rng = np.random.default_rng(0)
    x = np.sort(SHAPES[shape](rng))
    return x, np.sin(x) + 0.3 * rng.standard_t(2, len(x))


def fit_curve(lowess, y):
    return np.interp(lowess.x, lowess.knots_x, lowess.fit(y))


@pytest.fixture(scope="module")
def r_curves():
    inputs = {f"xy_{shape}": np.column_stack(simulate_points(shape)) for shape in SHAPES}
    code = """
    smooth <- function(xy) sapply(spans, function(span) lowess(xy[, 1], xy[, 2], f = span)$y)
    result <- lapply(mget(ls(pattern = "^xy_")), smooth)
    """
    return run_r(code, packages=[], spans=SPANS, **inputs)


@pytest.mark.parametrize("span", SPANS)
@pytest.mark.parametrize("shape", SHAPES)
def test_matches_r(r_curves, shape, span):
    x, y = simulate_points(shape)
    expected = r_curves[f"xy_{shape}"].reshape(len(x), -1)[:, SPANS.index(span)]
    np.testing.assert_allclose(fit_curve(Lowess.from_x(x, span), y), expected, atol=1e-9)


def test_single_precision_is_close_to_r(r_curves):
    x, y = simulate_points("skewed")
    curve = fit_curve(Lowess.from_x(x, 0.5), y.astype(np.float32))
    np.testing.assert_allclose(curve, r_curves["xy_skewed"][:, 1], atol=1e-4)


@pytest.mark.parametrize(
    "reshape",
    [lambda x: x, np.round, lambda x: x + 3 * (x > 7), lambda x: np.maximum(x, 3)],
    ids=["smooth", "ties", "gap", "floor"],
)
def test_binning_keeps_a_trend_of_many_genes_to_four_digits(reshape):
    rng = np.random.default_rng(0)
    x = reshape(np.sort(rng.normal(6, 3, 10_000)))
    y = (0.5 + 1 / (1 + np.exp(x / 2))) * rng.lognormal(0, 0.2, len(x))
    expected = run_r("result <- list(y = lowess(x, y, f = 0.4)$y)", packages=[], x=x, y=y)["y"]
    binned = Lowess.from_x(x, 0.4).to_binned()
    assert len(binned.bins)
    np.testing.assert_allclose(fit_curve(binned, y.astype(np.float32)), expected, rtol=1e-4)


def test_windows_too_narrow_for_the_grid_are_not_binned(r_curves):
    x, y = simulate_points("skewed")
    np.testing.assert_allclose(
        fit_curve(Lowess.from_x(x, 0.1).to_binned(), y), r_curves["xy_skewed"][:, 0], atol=1e-9
    )


def test_a_line_is_reproduced():
    x = np.linspace(0, 10, 300)
    np.testing.assert_allclose(fit_curve(Lowess.from_x(x, 0.3), 2 * x + 1), 2 * x + 1)


def test_outliers_are_ignored():
    x = np.linspace(0, 10, 300)
    y = x + np.random.default_rng(0).normal(0, 0.01, 300)
    y[5::20] += 30
    np.testing.assert_allclose(fit_curve(Lowess.from_x(x, 0.3), y), x, atol=0.02)
