"""A numba SIMD vector type with one gene per lane, so that scalar code runs on vector registers.

Vectors support `+ - * /` with vectors and scalars, and LLVM maps them to the processor's registers. With
LLVM's auto-vectorizer instead, the same loops accumulate in memory and take twice as long.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as typed_intrinsic
from numba.extending import lower_builtin, models, register_model, type_callable

# Four 256-bit registers: enough independent sums to hide the latency of a multiply-add.
VECTOR_BYTES = 128

# Callers omit an intrinsic's first argument, which type checkers cannot express.
intrinsic: Callable[..., Callable[..., Any]] = typed_intrinsic


class VectorType(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        self.count = VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(name=f"Lanes({dtype})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: VectorType) -> None:
        element_type = manager.lookup(numba_type.dtype).get_value_type()
        super().__init__(manager, numba_type, ir.VectorType(element_type, numba_type.count))


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Load the vector at `row` and `column` of a C-ordered `matrix`, without a bounds check."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_address(context, builder, signature, arguments), align=1)

    return VectorType(matrix.dtype)(matrix, types.intp, types.intp), generate


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """Store `value` at `row` and `column` of `matrix`. A scalar is broadcast to every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = _broadcast_to_vector(context, builder, arguments[3], value, VectorType(matrix.dtype))
        builder.store(vector, _get_address(context, builder, signature, arguments), align=1)

    return types.void(matrix, types.intp, types.intp, value), generate


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Prefetch the vector at `row` and `column` of `matrix`. An address out of bounds is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        byte = ir.IntType(8).as_pointer()
        word = ir.IntType(32)
        function = builder.module.declare_intrinsic(
            "llvm.prefetch", [byte], ir.FunctionType(ir.VoidType(), [byte, word, word, word])
        )
        start = builder.bitcast(_get_address(context, builder, signature, arguments), byte)
        for offset in range(63, VECTOR_BYTES, 64):  # The last byte of each cache line.
            builder.call(function, [builder.gep(start, [word(offset)]), word(0), word(2), word(1)])

    return types.void(matrix, types.intp, types.intp), generate


@intrinsic
def zeros(_: Any, matrix: Any) -> Any:
    """Return a zero vector with the dtype of `matrix`."""
    numba_type = VectorType(matrix.dtype)
    return numba_type(matrix), lambda context, *_: ir.Constant(context.get_value_type(numba_type), None)


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0].type
        name = f"llvm.sqrt.v{value.count}f{value.dtype.bitwidth}"
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(vector, [vector]), name)
        return builder.call(function, arguments)

    return value(value), generate


def _get_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    numba_type = signature.args[0]
    matrix = context.make_array(numba_type)(context, builder, arguments[0])
    element = cgutils.get_item_pointer(context, builder, numba_type, matrix, arguments[1:3])
    return builder.bitcast(element, context.get_value_type(VectorType(numba_type.dtype)).as_pointer())


def _broadcast_to_vector(
    context: Any, builder: Any, value: Any, numba_type: Any, vector_type: VectorType
) -> Any:
    if numba_type == vector_type:
        return value
    empty = ir.Constant(context.get_value_type(vector_type), None)
    scalar = context.cast(builder, value, numba_type, vector_type.dtype)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    mask = ir.Constant(ir.VectorType(ir.IntType(32), vector_type.count), None)
    return builder.shuffle_vector(first, empty, mask)


def _register_operator(operation: Callable[..., Any], instruction: str) -> None:
    def result_type(left: Any, right: Any) -> VectorType | None:
        return next((numba_type for numba_type in (left, right) if isinstance(numba_type, VectorType)), None)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        left, right = (_broadcast_to_vector(context, builder, *pair, signature.return_type) for pair in pairs)
        return getattr(builder, instruction)(left, right, flags=("contract",))

    type_callable(operation)(lambda _: result_type)
    for operands in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
        lower_builtin(operation, *operands)(generate)


for _operation, _in_place, _instruction in (
    (operator.add, operator.iadd, "fadd"),
    (operator.sub, operator.isub, "fsub"),
    (operator.mul, operator.imul, "fmul"),
    (operator.truediv, operator.itruediv, "fdiv"),
):
    _register_operator(_operation, _instruction)
    _register_operator(_in_place, _instruction)
