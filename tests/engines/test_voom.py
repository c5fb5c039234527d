import numpy as np
import pytest

from rnacov._engines.blocks.covariance import INDEPENDENT
from rnacov._engines.voom.expression import Expression
from rnacov._engines.voom.lowess import Lowess
from rnacov._engines.voom.weights import compute_trend_weights

TRENDS = {
    "falling": (np.array([-1, 0, 0.001, 2.5, 9, 17]), np.array([1.2, 1.3, 1.3, 0.9, 0.45, 0.4])),
    "one_knot": (np.array([3.0]), np.array([0.5])),
}


@pytest.mark.parametrize("trend", TRENDS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 2e-5)])
def test_a_weight_is_the_inverse_fourth_power_of_the_trend(trend, dtype, tolerance):
    rng = np.random.default_rng(0)
    knots, heights = TRENDS[trend]
    fitted, means, depths = rng.normal(size=(7, 500)), rng.uniform(-8, 20, 500), rng.normal(size=7)
    expected = np.interp(fitted + means + depths[:, None], knots, heights) ** -4
    lowess = Lowess.from_x(knots, 1)._replace(knots=np.arange(len(knots)))
    expression = Expression(fitted, means, depths, lowess)
    actual = compute_trend_weights(expression, heights, fitted.astype(dtype), means, INDEPENDENT)
    np.testing.assert_allclose(actual, expected, rtol=tolerance)
