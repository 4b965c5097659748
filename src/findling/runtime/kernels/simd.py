"""A float32 vector type for kernels. LLVM lowers it to AVX, SSE or NEON.

Vectors add, subtract, multiply and divide, with each other and with a scalar on the right; a
product that feeds a sum becomes one fused instruction. Positions count elements from the start
of a contiguous float32 array, whatever its shape, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any, Protocol, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from findling.arrays import Bytes, Floats
from findling.runtime.kernels.jit import kernel, subroutine

LANES = 8


class Vector(Protocol):
    def __add__(self, other: "Vector | float", /) -> "Vector": ...
    def __sub__(self, other: "Vector | float", /) -> "Vector": ...
    def __mul__(self, other: "Vector | float", /) -> "Vector": ...
    def __truediv__(self, other: "Vector | float", /) -> "Vector": ...


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"float32x{lanes}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        super().__init__(manager, vector, _llvm_type(vector.lanes))


def _llvm_type(lanes: int) -> Any:
    return ir.VectorType(ir.FloatType(), lanes)


def _is_dense(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, at: Any, lanes: int) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), _llvm_type(lanes).as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), picks)
    return builder.shuffle_vector(first, second, mask)


def _spread(builder: Any, scalar: Any, lanes: int) -> Any:
    blank = ir.Constant(_llvm_type(lanes), ir.Undefined)
    first = builder.insert_element(blank, scalar, ir.IntType(32)(0))
    return _shuffle(builder, first, blank, [0] * lanes)


def _loader(lanes: int) -> Callable[[Floats, int], Vector]:
    def define(typing: Any, array: Any, at: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pointer = _pointer(context, builder, array, values[0], values[1], lanes)
            return builder.load(pointer, align=4)

        return (_VectorType(lanes)(array, types.intp), emit) if _is_dense(array) else None

    return cast(Callable[[Floats, int], Vector], intrinsic(define))


def _load_bytes(typing: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source, wanted = context.make_array(array)(context, builder, values[0]), values[1]
        last = builder.sub(source.nitems, wanted.type(LANES))
        start = builder.select(builder.icmp_signed("<", wanted, last), wanted, last)
        pointer = builder.bitcast(builder.gep(source.data, [start]), ir.IntType(64).as_pointer())
        surplus_bits = builder.mul(builder.sub(wanted, start), wanted.type(8))
        word = builder.lshr(builder.load(pointer, align=1), surplus_bits)
        octets = builder.bitcast(word, ir.VectorType(ir.IntType(8), LANES))
        return builder.uitofp(octets, _llvm_type(LANES))

    dense = isinstance(array, types.Array) and array.dtype == types.uint8 and array.layout == "C"
    return (_VectorType(LANES)(array, types.intp), emit) if dense else None


def _store(typing: Any, array: Any, at: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _pointer(context, builder, array, values[0], values[1], vector.lanes)
        builder.store(values[2], pointer, align=4)

    return (types.void(array, types.intp, vector), emit) if _is_dense(array) else None


def _broadcast(typing: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        return _spread(builder, builder.load(builder.gep(data, [values[1]])), LANES)

    return (_VectorType(LANES)(array, types.intp), emit) if _is_dense(array) else None


def _full(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _spread(builder, values[0], LANES)

    return _VectorType(LANES)(types.float32), emit


def _sqrt(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shape = ir.FunctionType(values[0].type, [values[0].type])
        name = f"llvm.sqrt.v{vector.lanes}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), values)

    return vector(vector), emit


def _lanewise(
    combine: Callable[[Any, Any, Any], Any],
) -> Callable[[Vector, Vector | float], Vector]:
    def define(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            other = values[1] if right == left else _spread(builder, values[1], left.lanes)
            return combine(builder, values[0], other)

        return left(left, right if right == left else types.float32), emit

    return cast(Callable[[Vector, Vector | float], Vector], intrinsic(define))


def _define_operator(instruction: str, *spellings: Callable[[Any, Any], Any]) -> None:
    apply = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))

    def choose(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if isinstance(left, _VectorType) else None

    for spelling in spellings:
        overload(spelling, strict=False, jit_options={"forceinline": True})(choose)


def _transpose_block(
    typing: Any, source: Any, at: Any, source_step: Any, target: Any, to: Any, target_step: Any
) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def rows(array_type: Any, array: Any, start: Any, step: Any) -> list[Any]:
            starts = [builder.add(start, builder.mul(step, step.type(k))) for k in range(LANES)]
            return [_pointer(context, builder, array_type, array, row, LANES) for row in starts]

        block = [builder.load(row, align=4) for row in rows(source, *values[:3])]
        for span in (4, 2, 1):  # Swap the off-diagonal quarters of ever smaller squares.
            upper = [k + LANES - span if k & span else k for k in range(LANES)]
            lower = [k + span for k in upper]
            for top in (k for k in range(LANES) if not k & span):
                pair = block[top], block[top + span]
                block[top] = _shuffle(builder, *pair, upper)
                block[top + span] = _shuffle(builder, *pair, lower)
        for vector, row in zip(block, rows(target, *values[3:]), strict=True):
            builder.store(vector, row, align=4)

    signature = types.void(source, types.intp, types.intp, target, types.intp, types.intp)
    return (signature, emit) if _is_dense(source) and _is_dense(target) else None


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv, operator.itruediv)

load = _loader(LANES)
load4 = _loader(4)
load_bytes: Callable[[Bytes, int], Vector] = intrinsic(_load_bytes)
"""Bytes as floats, with zeros past the end of the array, which must hold LANES or more."""
store: Callable[[Floats, int, Vector], None] = intrinsic(_store)
broadcast: Callable[[Floats, int], Vector] = intrinsic(_broadcast)
"""One element of an array, in every lane."""
full: Callable[[float], Vector] = intrinsic(_full)
sqrt: Callable[[Vector], Vector] = intrinsic(_sqrt)
maximum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
minimum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
transpose_block: Callable[[Floats, int, int, Floats, int, int], None] = intrinsic(_transpose_block)
"""Transpose LANES x LANES values: (source, start, row step, target, start, row step)."""


@subroutine
def whole_vectors(count: int) -> int:
    """`count` rounded up to a multiple of LANES."""
    return (count + LANES - 1) // LANES * LANES


@subroutine
def transpose(source: Floats, target: Floats) -> None:
    """Write a matrix whose sides are multiples of LANES, transposed, at the start of `target`."""
    rows, cols = source.shape
    for col in range(0, cols, LANES):
        for row in range(0, rows, LANES):
            transpose_block(source, row * cols + col, cols, target, col * rows + row, rows)


@kernel
def aligned(count: int) -> Floats:
    """Room for `count` floats that starts on a cache line, so that no vector straddles two."""
    room = np.empty(count + 16, np.float32)
    start = -np.intp(room.ctypes.data) % 64 // 4
    return room[start : start + count]
