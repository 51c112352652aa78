"""Sixteen float32 values as one numba value, held in vector registers.

The compiler does not vectorise loops as short as a layer's maps. `Lanes` takes the arithmetic
operators, and a comparison gives a bit for each lane.
Arrays are contiguous and indexed as if flat, with no check of bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from spikeorder.base.arrays import GRID
from spikeorder.base.jit import inline
from spikeorder.engine.kernels.vectors import BIT, FLOATS, INTS, LANES, spread

DOUBLES = ir.VectorType(ir.DoubleType(), LANES)


class Lanes(types.Type):
    def __init__(self, vector: Any) -> None:
        self.vector = vector
        super().__init__(f"Lanes({vector})")


#: `WIDE` lanes hold float64 and `UNITS` int32, for sums that must not round.
LANES_TYPE, WIDE, UNITS = Lanes(FLOATS), Lanes(DOUBLES), Lanes(INTS)
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [at])


def _pointer(context: Any, builder: Any, kind: Any, place: Any, vector: Any) -> Any:
    return builder.bitcast(address(context, builder, kind, *place), vector.as_pointer())


@intrinsic
def filled(_: Any, value: Any) -> Any:
    return LANES_TYPE(types.float32), lambda context, builder, _, args: spread(builder, args[0])


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    kind = {types.float64: WIDE, types.int32: UNITS}.get(array.dtype, LANES_TYPE)

    def code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, array, args, kind.vector), align=4)

    return kind(array, types.intp), code


@intrinsic
def store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    def code(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, array, args[:2], FLOATS), align=4)

    return types.void(array, types.intp, lanes), code


@intrinsic
def accumulate(_: Any, sums: Any, at: Any, terms: Any, start: Any) -> Any:
    """sums[at:] += terms[start:], in int32."""

    def code(context: Any, builder: Any, _: Any, args: Any) -> None:
        target = _pointer(context, builder, sums, args[:2], INTS)
        term = builder.load(_pointer(context, builder, terms, args[2:], INTS), align=4)
        builder.store(builder.add(builder.load(target, align=4), term), target, align=4)

    return types.void(sums, types.intp, terms, types.intp), code


@intrinsic
def plus(_: Any, left: Any, right: Any) -> Any:
    return UNITS(UNITS, UNITS), lambda _, builder, __, args: builder.add(*args)


def _currents(builder: Any, units: Any) -> Any:
    return builder.fmul(builder.sitofp(units, FLOATS), FLOATS([1 / GRID] * LANES))


@intrinsic
def currents(_: Any, units: Any) -> Any:
    """Counts of grid units as currents."""
    return LANES_TYPE(UNITS), lambda _, builder, __, args: _currents(builder, args[0])


@intrinsic
def drain(_: Any, sums: Any, at: Any) -> Any:
    """int32 counts of grid units as currents. They are left at 0."""

    def code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        source = _pointer(context, builder, sums, args, INTS)
        units = builder.load(source, align=4)
        builder.store(INTS(None), source, align=4)
        return _currents(builder, units)

    return LANES_TYPE(sums, types.intp), code


@intrinsic
def narrowed(_: Any, wide: Any) -> Any:
    return LANES_TYPE(WIDE), lambda _, builder, __, args: builder.fptrunc(args[0], FLOATS)


@intrinsic
def choose(_: Any, bits: Any, a: Any, b: Any) -> Any:
    """`a` in the lanes whose bits are set, and `b` in the others."""

    def code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        mask = builder.bitcast(builder.trunc(args[0], ir.IntType(LANES)), ir.VectorType(BIT, LANES))
        return builder.select(mask, args[1], args[2])

    return LANES_TYPE(types.int64, a, b), code


@inline
def only(lanes: Any, bits: int) -> Any:
    """The lanes whose bits are set, and 0 in the others."""
    return choose(bits, lanes, filled(np.float32(0)))


@intrinsic
def highest(_: Any, lanes: Any) -> Any:
    def code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [FLOATS])
        reduce = cgutils.get_or_insert_function(
            builder.module, kind, "llvm.vector.reduce.fmax.v16f32"
        )
        return builder.call(reduce, args, fastmath=("nnan",))

    return types.float32(lanes), code


@intrinsic
def bit_count(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest bit, and 64 if there is none."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(
        args[0], cgutils.false_bit
    )


def _define(function: Any, result: Any, emit: Callable[..., Any]) -> None:
    @intrinsic
    def lowered(_: Any, left: Any, right: Any) -> Any:
        def code(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return emit(builder, *(spread(builder, arg) for arg in args))

        return result(left, right), code

    @overload(function, inline="never", jit_options={"forceinline": True})
    def typed(left, right):  # type: ignore[no-untyped-def]
        if LANES_TYPE in (left, right) and {left, right} <= {LANES_TYPE, types.float32}:
            return lambda left, right: lowered(left, right)
        return None


def _bits(comparison: str) -> Callable[..., Any]:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(comparison, left, right), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return emit


_define(operator.add, LANES_TYPE, ir.IRBuilder.fadd)
_define(operator.sub, LANES_TYPE, ir.IRBuilder.fsub)
_define(operator.truediv, LANES_TYPE, ir.IRBuilder.fdiv)
_define(operator.mul, LANES_TYPE, ir.IRBuilder.fmul)
_define(np.maximum, LANES_TYPE, lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
_define(operator.gt, types.int64, _bits(">"))
_define(operator.ge, types.int64, _bits(">="))
_define(operator.ne, types.int64, _bits("!="))
