"""Cleveland's (1979) robust locally weighted regression, for many responses over the same x."""

from typing import NamedTuple

import numpy as np

from rnacov._core.arrays import Floats, Integers
from rnacov._engines.kernels.jit import inline_kernel, kernel

ROBUSTNESS_ITERATIONS = 3
# The curve is computed at knots about this fraction of the range apart, and interpolated linearly.
KNOT_SPACING = 0.01
# A binned fit uses this many nodes, and requires the minimum number of them in every window's radius.
_GRID_NODES = 768
_MIN_NODES_PER_RADIUS = 20


class Lowess(NamedTuple):
    """The knots and their windows, which depend on x alone."""

    x: Floats
    span: float
    knots: Integers
    starts: Integers
    stops: Integers
    radii: Floats
    bins: Integers
    """If binned, the first point after each node, and `starts` and `stops` index nodes. Otherwise empty."""

    @classmethod
    def from_x(cls, x: Floats, span: float) -> Lowess:
        """Build the windows for ascending `x`, each with the fraction `span` of the points."""
        size = min(len(x), max(2, int(span * len(x) + 1e-7)))
        knots = _select_knots(x)
        centres = x[knots]
        # Each window is shifted right while that reduces its radius.
        first = np.searchsorted((x[: len(x) - size] + x[size:]) / 2, centres)
        radii = np.maximum(centres - x[first], x[first + size - 1] - centres)
        # By the usual convention, points in the outermost thousandth of the radius have no weight.
        starts = np.maximum(first, np.searchsorted(x, centres - 0.999 * radii))
        stops = np.searchsorted(x, centres + 0.999 * radii, side="right")
        return cls(x, float(span), knots, starts, stops, radii, np.empty(0, int))

    @property
    def knots_x(self) -> Floats:
        return self.x[self.knots]

    def to_binned(self) -> Lowess:
        """Return an approximation that fits the points after linear binning onto a grid."""
        grid = np.linspace(self.x[0], self.x[-1], _GRID_NODES)
        if len(self.x) < _GRID_NODES or self.radii.min() <= _MIN_NODES_PER_RADIUS * (grid[1] - grid[0]):
            return self
        centres = self.x[self.knots]
        starts = grid.searchsorted(centres - self.radii)
        stops = grid.searchsorted(centres + self.radii)
        bins = np.append(self.x.searchsorted(grid[:-1]), len(self.x))
        return self._replace(starts=starts, stops=stops, bins=bins)

    def fit(self, y: Floats) -> Floats:
        """Return the smoothed `y` at each knot, in the dtype of `y`."""
        fitted = np.empty(len(self.knots), y.dtype)
        distances = np.empty_like(y)
        grid = np.empty((3, len(self.bins)), y.dtype)
        converted = self._replace(x=np.asarray(self.x, y.dtype), radii=np.asarray(self.radii, y.dtype))
        _run_lowess(converted, y, np.empty_like(y), distances, distances.view(f"i{y.itemsize}"), grid, fitted)
        return fitted


def _select_knots(x: Floats) -> Integers:
    """Return the knot indices: each is the last point within the spacing, or else the next distinct one."""
    spacing = KNOT_SPACING * (x[-1] - x[0])
    knots = [0]
    while x[knots[-1]] < x[-1]:
        next_distinct, stop = x.searchsorted((x[knots[-1]], x[knots[-1]] + spacing), side="right")
        knots.append(max(next_distinct, stop - 1))
    return np.array(knots)


@kernel
def _run_lowess(
    lowess: Lowess,
    y: Floats,
    robustness: Floats,
    distances: Floats,
    bits: Integers,
    grid: Floats,
    fitted: Floats,
) -> None:
    """Write the value at each knot to `fitted`. The other arrays are scratch; `bits` views `distances`."""
    x = lowess.x
    for point in range(len(y)):
        robustness[point] = 1
    for iteration in range(ROBUSTNESS_ITERATIONS + 1):
        for index, knot in enumerate(lowess.knots):
            fitted[index] = y[knot]  # The fallback for a window with zero total weight.
        if len(lowess.bins):
            _bin_linearly(x, y, robustness, lowess.bins, grid)
            _fit_knots(lowess, grid[0], grid[1], grid[2], fitted)
        else:
            _fit_knots(lowess, x, y, robustness, fitted)
        if iteration == ROBUSTNESS_ITERATIONS:
            break
        mean_distance = _compute_absolute_residuals(x, y, lowess.knots, fitted, distances)
        max_fitted = 0.0
        for height in fitted:
            max_fitted = max(max_fitted, abs(height))
        scale = 6 * _compute_median(distances, bits)
        # If the curve interpolates most points, rounding errors would be treated as outliers.
        if scale <= max(1e-7 * mean_distance, 100 * np.finfo(y.dtype).eps * max_fitted):
            break
        _compute_bisquare_weights(distances, scale, robustness)


@inline_kernel
def _compute_median(values: Floats, bits: Integers) -> float:
    """Return the median of nonnegative `values`, by a vectorized binary search on their `bits`."""
    rank = (len(values) - 1) // 2
    lower = bits.dtype.type(0)
    for bit in range(8 * bits.itemsize - 2, -1, -1):
        trial = bits.dtype.type(lower | 1 << bit)
        n_below = bits.dtype.type(0)
        for point in range(len(bits)):
            n_below = bits.dtype.type(n_below + (bits[point] < trial))
        if n_below <= rank:
            lower = trial
    n_at_most = 0
    first = 0
    successor = -1
    for point in range(len(bits)):
        n_at_most += bits[point] <= lower
        if bits[point] == lower:
            first = point
        elif bits[point] > lower and (successor < 0 or bits[point] < bits[successor]):
            successor = point
    return values[first] if n_at_most > len(values) // 2 else (values[first] + values[successor]) / 2


@inline_kernel
def _bin_linearly(x: Floats, y: Floats, robustness: Floats, bins: Integers, out: Floats) -> None:
    """Write each node's x, mean `y` and weight to `out`, splitting each point between its two nodes."""
    width = (x[-1] - x[0]) / x.dtype.type(len(bins) - 1)
    nodes = out[0]
    means = out[1]
    weights = out[2]
    for node in range(len(bins)):
        nodes[node] = x[0] + node * width
        means[node] = 0
        weights[node] = 0
    for node in range(len(bins) - 1):
        total = sum_y = sum_d = sum_dy = x.dtype.type(0)
        for point in range(np.uint64(bins[node]), np.uint64(bins[node + 1])):
            moment = robustness[point] * (x[point] - nodes[node])
            total += robustness[point]
            sum_y += robustness[point] * y[point]
            sum_d += moment
            sum_dy += moment * y[point]
        weights[node] += total - sum_d / width
        means[node] += sum_y - sum_dy / width
        weights[node + 1] = sum_d / width
        means[node + 1] = sum_dy / width
    for node in range(len(bins)):
        means[node] /= weights[node] if weights[node] != 0 else 1


@inline_kernel
def _fit_knots(lowess: Lowess, x: Floats, y: Floats, robustness: Floats, fitted: Floats) -> None:
    """Write to `fitted` the local linear fit at each knot, under tricube times `robustness` weights."""
    zero = x.dtype.type(0)
    one = x.dtype.type(1)
    starts = lowess.starts
    stops = lowess.stops
    radii = lowess.radii
    x_range = lowess.x[-1] - lowess.x[0]
    for index, knot in enumerate(lowess.knots):
        centre = lowess.x[knot]
        inverse_radius = one / radii[index] if radii[index] > 0 else zero
        total = sum_d = sum_dd = sum_y = sum_dy = zero
        for point in range(np.uint64(starts[index]), np.uint64(stops[index])):
            d = x[point] - centre
            u = abs(d) * inverse_radius
            kernel_root = one - u * u * u
            weight = kernel_root * kernel_root * kernel_root * robustness[point]
            total += weight
            sum_d += weight * d
            sum_dd += weight * d * d
            sum_y += weight * y[point]
            sum_dy += weight * d * y[point]
        if total <= 0:
            continue
        mean_d = sum_d / total
        mean_y = sum_y / total
        x_variance = sum_dd / total - mean_d * mean_d
        has_slope = x_variance > (0.001 * x_range) ** 2
        covariance = sum_dy / total - mean_d * mean_y
        fitted[index] = mean_y - mean_d * covariance / x_variance if has_slope else mean_y


@inline_kernel
def _compute_absolute_residuals(x: Floats, y: Floats, knots: Integers, fitted: Floats, out: Floats) -> float:
    """Write the absolute residuals to `out`, and return their mean."""
    total = 0.0
    for index in range(len(knots)):
        start = knots[index]
        stop = len(x)
        slope = x.dtype.type(0)
        if index + 1 < len(knots):
            stop = knots[index + 1]
            slope = (fitted[index + 1] - fitted[index]) / (x[stop] - x[start])
        height = fitted[index]
        origin = x[start]
        for point in range(np.uint64(start), np.uint64(stop)):
            out[point] = abs(y[point] - height - slope * (x[point] - origin))
            total += out[point]
    return total / len(x)


@inline_kernel
def _compute_bisquare_weights(distances: Floats, scale: float, out: Floats) -> None:
    for point in range(len(distances)):
        u = distances[point] / scale
        out[point] = 1.0 if u <= 0.001 else 0.0 if u > 0.999 else (1 - u * u) ** 2
