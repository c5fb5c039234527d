"""Elementary functions of float64 SIMD vectors. LLVM would call the scalar library function for each lane."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from rnacov._engines.kernels.jit import inline_kernel
from rnacov._engines.kernels.simd import intrinsic

_MANTISSA_BITS = 52
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP_COEFFICIENTS = tuple(1 / math.factorial(power) for power in range(7, -1, -1))
_ATANH_COEFFICIENTS = tuple(2 / power for power in range(17, 0, -2))


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return left(left, right), generate


@inline_kernel
def exp(value: Any) -> Any:
    """Return e to the power `value`, with a relative error below 1e-10 for magnitudes up to 30."""
    reduced = value * (1 / 256)
    result = reduced * (1 / 362_880) + 1 / 40_320  # The Taylor series, from the ninth power down.
    for coefficient in _EXP_COEFFICIENTS:
        result = result * reduced + coefficient
    for _ in range(8):
        result *= result
    return result


@inline_kernel
def log(value: Any) -> Any:
    """Return the natural logarithm of a positive, normal `value`, from the series of atanh."""
    mantissa, exponent = _split_exponent(value)
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    series = square * (2 / 21) + 2 / 19
    for coefficient in _ATANH_COEFFICIENTS:
        series = series * square + coefficient
    return series * ratio + exponent * math.log(2)


@intrinsic
def _split_exponent(_: Any, value: Any) -> Any:
    """Return the mantissa of `value`, between the roots of 1/2 and 2, and its binary exponent."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats = arguments[0].type
        integers = ir.VectorType(ir.IntType(64), value.count)
        shift = ir.Constant(integers, [_MANTISSA_BITS] * value.count)
        bits = builder.bitcast(arguments[0], integers)
        root_half = ir.Constant(integers, [_ROOT_HALF_BITS] * value.count)
        exponent = builder.ashr(builder.sub(bits, root_half), shift)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), floats)
        # AVX2 converts only 32-bit integers to floats.
        narrow = builder.trunc(exponent, ir.VectorType(ir.IntType(32), value.count))
        return context.make_tuple(builder, signature.return_type, [mantissa, builder.sitofp(narrow, floats)])

    return types.UniTuple(value, 2)(value), generate
