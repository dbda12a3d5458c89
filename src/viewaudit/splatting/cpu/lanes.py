"""`Lanes`: sixteen float32 values that numba handles as one, with ordinary arithmetic.

LLVM maps them to whatever vectors the processor has (one AVX-512 register, two AVX2, four NEON), so the compositor
does not depend on the auto-vectoriser. Plain numbers broadcast. Comparisons give a mask for `where` and `any_of`.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 16
_FLOATS, _INTEGERS, _BITS = (ir.VectorType(kind, WIDTH) for kind in (ir.FloatType(), ir.IntType(32), ir.IntType(1)))


class LanesType(types.Type):
    pass


class MaskType(types.Type):
    pass


Lanes = Any  # for annotations
_lanes, _mask = LanesType("Lanes"), MaskType("LaneMask")
register_model(LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))
register_model(MaskType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _BITS))


def _vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The arguments, with plain numbers broadcast."""

    def broadcast(value: Any, kind: Any) -> Any:
        single = context.cast(builder, value, kind, types.float32)
        first = builder.insert_element(_FLOATS(None), single, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _INTEGERS(None))

    pairs = zip(values, signature.args, strict=True)
    return [broadcast(value, kind) if isinstance(kind, types.Number) else value for value, kind in pairs]


def _call(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values, **options)


def _operator(function: Callable[..., Any], result: Any, emit: Callable[..., Any]) -> None:
    type_callable(function)(lambda _: lambda a, b: result if _lanes in (a, b) else None)
    for kinds in [(LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)]:
        lower_builtin(function, *kinds)(lambda c, builder, s, v: emit(builder, *_vectors(c, builder, s, v)))


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])  # allows fused multiply-add


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _operator(getattr(operator, _name), _lanes, _arithmetic(_instruction))
    _operator(getattr(operator, "i" + _name), _lanes, _arithmetic(_instruction))
for _name, _symbol in {"lt": "<", "gt": ">", "ge": ">="}.items():
    _operator(getattr(operator, _name), _mask, _comparison(_symbol))


@intrinsic
def broadcast(_: Any, number: Any) -> Any:
    return _lanes(number), lambda c, builder, s, v: _vectors(c, builder, s, v)[0]


@intrinsic
def where(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    return _lanes(mask, yes, no), lambda c, builder, s, v: builder.select(*_vectors(c, builder, s, v))


@intrinsic
def any_of(_: Any, mask: Any) -> Any:
    return types.boolean(mask), lambda c, builder, s, v: _call(
        builder, "llvm.vector.reduce.or.v16i1", ir.IntType(1), *v
    )


@intrinsic
def absolute(_: Any, lanes: Any) -> Any:
    return _lanes(lanes), lambda c, builder, s, v: _call(builder, "llvm.fabs.v16f32", _FLOATS, *v)


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = ir.FloatType()(-0.0)
        return _call(builder, "llvm.vector.reduce.fadd.v16f32", ir.FloatType(), start, *values, fastmath=["reassoc"])

    return types.float32(lanes), emit


def _row_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    row = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [builder.mul(row, row.type(WIDTH))]), _FLOATS.as_pointer())


@intrinsic
def load(_: Any, rows: Any, row: Any) -> Any:
    """One row of a contiguous float32 array [R, 16]."""
    return _lanes(rows, row), lambda c, builder, s, v: builder.load(_row_pointer(c, builder, s, v), align=4)


@intrinsic
def store(_: Any, rows: Any, row: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _row_pointer(context, builder, signature, values), align=4)

    return types.void(rows, row, lanes), emit


@intrinsic
def _bits_as_exponent(_: Any, lanes: Any) -> Any:
    """The power of two whose biased exponent is in each lane's lowest bits."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(builder.shl(builder.bitcast(values[0], _INTEGERS), _INTEGERS([23] * WIDTH)), _FLOATS)

    return _lanes(lanes), emit


_ROUNDER = 1.5 * 2**23 + 127  # adding it rounds to a whole number, and leaves that plus the bias in the lowest bits
_LOG2_E, _LN_2 = math.log2(math.e), math.log(2)


@njit(inline="always")
def exp(x: Lanes) -> Lanes:
    """To about 2e-7 for x below 80. It saturates at exp(-80)."""
    x = where(x > -80.0, x, -80.0)
    shifted = x * _LOG2_E + _ROUNDER
    r = x - (shifted - _ROUNDER) * _LN_2
    series = 1.0 + r * (1.0 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * _bits_as_exponent(shifted)
