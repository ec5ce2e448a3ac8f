"""A vector of 32 floats for compiled code, which LLVM maps to whatever SIMD the processor has.

Numba vectorises loops over arrays, but does not keep an array of running sums in registers, which
is what the sweep spends its time on. Nothing here checks bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 32

_INT: Any = ir.IntType(32)
_FLOATS: Any = ir.VectorType(ir.FloatType(), WIDTH)
_INTS: Any = ir.VectorType(_INT, WIDTH)
_FLAGS = ("contract", "arcp")


def _intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's decorator, with a type: callers leave out the first argument."""
    return intrinsic(typer)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_Lanes)
class _Registers(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_LANES = _Lanes()


@_intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """`array.ravel()[start : start + WIDTH]` of a contiguous float32 array."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), _FLOATS.as_pointer())
        return builder.load(address, align=4, typ=_FLOATS)

    if array.dtype == types.float32 and array.layout == "C":
        return _LANES(array, types.intp), emit
    return None


@_intrinsic
def splat(_: Any, value: Any) -> Any:
    """`value` in every lane."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        first = builder.insert_element(_FLOATS(None), arguments[0], _INT(0))
        return builder.shuffle_vector(first, first, _INTS(None))

    return _LANES(types.float32), emit


@_intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return types.float32(_LANES, types.intp), emit


@_intrinsic
def greater(_: Any, left: Any, right: Any) -> Any:
    """An integer whose bit `i` says whether lane `i` of `left` is the greater."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", *arguments), ir.IntType(WIDTH))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(_LANES, _LANES), emit


@_intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.int64), emit


@_intrinsic
def log(_: Any, vector: Any) -> Any:
    """Natural logarithms of positive numbers, to within 0.006: the exponent, plus a parabola."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        def times(vector: Any, factor: float) -> Any:
            return builder.fmul(vector, _FLOATS([factor] * WIDTH), flags=_FLAGS)

        bits = builder.bitcast(arguments[0], _INTS)
        line = builder.sitofp(builder.sub(bits, _INTS([127 << 23] * WIDTH)), _FLOATS)
        part = builder.sitofp(builder.and_(bits, _INTS([(1 << 23) - 1] * WIDTH)), _FLOATS)
        bulge = builder.fmul(part, builder.fsub(_FLOATS([2.0**23] * WIDTH), part))
        return times(builder.fadd(line, times(bulge, 0.3466 / 2**23)), math.log(2) / 2**23)

    return _LANES(_LANES), emit


def _define(function: Callable[..., Any], instruction: str) -> None:
    @_intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=_FLAGS)

        return _LANES(_LANES, _LANES), emit

    @overload(function)
    def _(left, right):  # noqa: ANN001, ANN202 (numba wants both signatures alike)
        return (lambda left, right: apply(left, right)) if left == right == _LANES else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
