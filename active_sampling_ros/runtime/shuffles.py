"""Rearranging the lanes of `simd`'s vectors, inside kernels."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from active_sampling_ros.runtime.vectors import INT32, Vector, from_lanes, intrinsic, shuffle

PICK_ON_X86, PICK_ON_ARM = "llvm.x86.ssse3.pshuf.b.128", "llvm.aarch64.neon.tbl1.v16i8"


@intrinsic
def joined(typing: Any, first: Any, second: Any) -> Any:
    """The lanes of `first`, and then those of `second`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return shuffle(builder, arguments[0], range(2 * first.lanes), arguments[1])

    return Vector(first.dtype, 2 * first.lanes)(first, second), emit


@intrinsic
def repeated_pair(typing: Any, pair: Any, times: Any) -> Any:
    """The two lanes of an int16 vector, a constant number of `times` over."""
    if pair != Vector(types.int16, 2) or not isinstance(times, types.IntegerLiteral):
        return None
    result = Vector(types.int16, 2 * times.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # As one word, the pair is loaded and repeated by a single instruction.
        word = builder.bitcast(arguments[0], ir.VectorType(INT32, 1))
        words = shuffle(builder, word, [0] * times.literal_value)
        return builder.bitcast(words, context.get_value_type(result))

    return result(pair, times), emit


@intrinsic
def dealt(typing: Any, value: Any, hands: Any) -> Any:
    """The lanes dealt out in turn to a constant number of vectors: value[0::hands], and so on."""
    if not isinstance(hands, types.IntegerLiteral):
        return None
    count = hands.literal_value

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        orders = (range(hand, value.lanes, count) for hand in range(count))
        vectors = [shuffle(builder, arguments[0], order) for order in orders]
        return context.make_tuple(builder, signature.return_type, vectors)

    return types.UniTuple(Vector(value.dtype, value.lanes // count), count)(value, hands), emit


@intrinsic
def zipped(typing: Any, first: Any, second: Any) -> Any:
    """From a0 a1 ... and b0 b1 ..., the two halves of a0 b0 a1 b1 ..."""
    order = [lane + side for lane in range(first.lanes) for side in (0, first.lanes)]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        halves = order[: first.lanes], order[first.lanes :]
        vectors = [shuffle(builder, arguments[0], half, arguments[1]) for half in halves]
        return context.make_tuple(builder, signature.return_type, vectors)

    return types.UniTuple(first, 2)(first, second), emit


@intrinsic
def deal_pairs(typing: Any, first: Any, second: Any) -> Any:
    """From a0 a1 a2 a3 ... and b0 b1 b2 b3 ..., the vectors a0 a1 b0 b1 ... and a2 a3 b2 b3 ..."""
    picks = (0, 1, first.lanes, first.lanes + 1)
    order = [start + pick for start in range(0, first.lanes, 4) for pick in picks]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b = arguments
        both = [shuffle(builder, a, [lane + pair for lane in order], b) for pair in (0, 2)]
        return context.make_tuple(builder, signature.return_type, both)

    return types.UniTuple(first, 2)(first, second), emit


@intrinsic
def picked(typing: Any, value: Any, lanes: Any) -> Any:
    """value[lanes], for two vectors of 16 bytes. Each of `lanes` must be under 16."""
    if not value == lanes == Vector(types.uint8, 16):
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # LLVM has no generic name for this instruction, and seldom finds it by itself.
        triple, _, features = context.codegen().magic_tuple()
        is_arm, (source, picks) = triple.startswith(("aarch64", "arm64")), arguments
        if is_arm or "+ssse3" in features:
            kind = ir.FunctionType(source.type, [source.type] * 2)
            name = PICK_ON_ARM if is_arm else PICK_ON_X86
            function = cgutils.get_or_insert_function(builder.module, kind, name)
            return builder.call(function, arguments)
        each = [builder.extract_element(picks, INT32(lane)) for lane in range(16)]
        return from_lanes(builder, [builder.extract_element(source, pick) for pick in each])

    return value(value, lanes), emit
