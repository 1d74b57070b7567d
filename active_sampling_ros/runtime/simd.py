"""Short vectors for kernels, on LLVM's generic vector types, so they compile for x86 and Arm alike.

Inside a kernel, vectors take + - * / & >> < > == != and abs(), lane by lane, and `vector[i]`. A
scalar operand is repeated across the lanes. An array is addressed by flat index, whatever its
shape, and must be C-contiguous. Bounds are checked only under NUMBA_BOUNDSCHECK=1.
"""

from __future__ import annotations

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from active_sampling_ros.runtime.vectors import (
    INT32,
    Vector,
    address_of,
    broadcast,
    call_llvm,
    common_type,
    from_lanes,
    intrinsic,
    shuffle,
)

LANES = 8  # of float32: one AVX register, or two of NEON's


def _define(operations: list[Any], emit: Any, *, compares: bool = False) -> None:
    """Teach numba a lane-wise operation of two operands."""

    def typer(first: Any, second: Any) -> Vector | None:
        kind = common_type(first, second)
        return Vector(types.boolean, kind.lanes) if kind and compares else kind

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = common_type(*signature.args)
        assert kind is not None
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, kind, *(broadcast(context, builder, *pair, kind) for pair in pairs))

    for operation in operations:
        type_callable(operation)(lambda context: typer)
        for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
            lower_builtin(operation, *operands)(lower)


def _arithmetic(name: str) -> Any:
    def emit(builder: Any, kind: Vector, first: Any, second: Any) -> Any:
        if kind.is_float:  # "contract" lets a product and a sum fuse
            return getattr(builder, "f" + name)(first, second, flags=["contract"])
        return getattr(builder, name)(first, second)

    return emit


def _comparison(symbol: str) -> Any:
    def emit(builder: Any, kind: Vector, first: Any, second: Any) -> Any:
        if kind.is_float:
            return builder.fcmp_ordered(symbol, first, second)
        compare = builder.icmp_signed if kind.dtype.signed else builder.icmp_unsigned
        return compare(symbol, first, second)

    return emit


def _shift_right(builder: Any, kind: Vector, value: Any, bits: Any) -> Any:
    return (builder.ashr if kind.dtype.signed else builder.lshr)(value, bits)


def _choice(symbol: str) -> Any:
    compare = _comparison(symbol)
    return lambda builder, kind, a, b: builder.select(compare(builder, kind, a, b), a, b)


def minimum(first: Any, second: Any) -> Any:
    """The smaller of each pair of lanes."""
    raise TypeError("vectors exist only inside kernels")


def maximum(first: Any, second: Any) -> Any:
    """The larger of each pair of lanes."""
    raise TypeError("vectors exist only inside kernels")


_define([operator.add, operator.iadd], _arithmetic("add"))
_define([operator.sub, operator.isub], _arithmetic("sub"))
_define([operator.mul, operator.imul], _arithmetic("mul"))
_define([operator.truediv], _arithmetic("div"))
_define([operator.and_], _arithmetic("and_"))
_define([operator.rshift], _shift_right)
_define([operator.lt], _comparison("<"), compares=True)
_define([operator.gt], _comparison(">"), compares=True)
_define([operator.eq], _comparison("=="), compares=True)
_define([operator.ne], _comparison("!="), compares=True)
_define([minimum], _choice("<"))
_define([maximum], _choice(">"))


@type_callable(abs)
def _type_abs(context: Any) -> Any:
    return lambda value: value if isinstance(value, Vector) else None


@lower_builtin(abs, Vector)
def _lower_abs(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    (value,), zero = arguments, arguments[0].type(None)
    if signature.return_type.is_float:
        return call_llvm(builder, "llvm.fabs", value)
    return builder.select(builder.icmp_signed("<", value, zero), builder.sub(zero, value), value)


@type_callable(operator.getitem)
def _type_lane(context: Any) -> Any:
    return lambda value, lane: value.dtype if isinstance(value, Vector) else None


@lower_builtin(operator.getitem, Vector, types.Integer)
def _lower_lane(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.extract_element(*arguments)


@intrinsic
def load(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`lanes` elements of `array`, from a flat index on. `lanes` must be a constant."""
    if not isinstance(lanes, types.IntegerLiteral) or array.layout != "C":
        return None
    result = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointee = context.get_value_type(result)
        return builder.load(address_of(context, builder, signature, arguments, pointee), align=1)

    return result(array, index, lanes), emit


@intrinsic
def element(typing: Any, array: Any, index: Any) -> Any:
    """One element of `array`, without the test for a negative index that `array[index]` makes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointee = context.get_value_type(array.dtype)
        return builder.load(address_of(context, builder, signature, arguments, pointee))

    return array.dtype(array, index), emit


@intrinsic
def load_word(typing: Any, array: Any, index: Any) -> Any:
    """The eight bytes at a flat index of `array`, as one integer."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = address_of(context, builder, signature, arguments, ir.IntType(64))
        return builder.load(address, align=1)

    return types.int64(array, index), emit


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Ask for the cache line of a flat index, which may be out of bounds."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, INT32, INT32, INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0i8")
        builder.call(function, [address, INT32(0), INT32(3), INT32(1)])  # read, keep, data

    return types.void(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector into `array` from a flat index on, or one element at it."""
    if getattr(value, "dtype", value) != array.dtype or array.layout != "C":
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = address_of(context, builder, signature, arguments, arguments[2].type)
        builder.store(arguments[2], address, align=1)

    return types.void(array, index, value), emit


@intrinsic
def vector(typing: Any, values: Any) -> Any:
    """A vector of a tuple's values. Made of other vectors' lanes, it compiles to a shuffle."""
    if not isinstance(values, types.UniTuple):
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return from_lanes(builder, cgutils.unpack_tuple(builder, arguments[0]))

    return Vector(types.unliteral(values.dtype), values.count)(values), emit


@intrinsic
def repeat(typing: Any, value: Any) -> Any:
    """A vector with `value` in each of LANES lanes."""
    result = Vector(types.unliteral(value), LANES)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return broadcast(context, builder, arguments[0], signature.args[0], result)

    return result(value), emit


@intrinsic
def convert(typing: Any, value: Any, dtype: Any) -> Any:
    """Convert between integer types, or between signed integers and floats, as C would."""
    result = Vector(dtype.instance_type, value.lanes)
    if value.is_float or result.is_float:
        instruction = "fptosi" if value.is_float else "sitofp"
    elif result.dtype.bitwidth < value.dtype.bitwidth:
        instruction = "trunc"
    else:
        instruction = "sext" if value.dtype.signed else "zext"

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(arguments[0], context.get_value_type(result))

    return result(value, dtype), emit


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Lane by lane, `chosen` where `mask` holds and `otherwise` elsewhere."""
    result = common_type(chosen, otherwise)
    if result is None:
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments[1:], signature.args[1:], strict=True)
        return builder.select(
            arguments[0], *(broadcast(context, builder, *p, result) for p in pairs)
        )

    return result(mask, chosen, otherwise), emit


@intrinsic
def sqrt(typing: Any, value: Any) -> Any:
    """The square root of each float32 lane."""
    return value(value), lambda _, builder, __, values: call_llvm(builder, "llvm.sqrt", values[0])


@intrinsic
def rounded(typing: Any, value: Any) -> Any:
    """The whole number nearest to each float32 lane."""
    return value(value), lambda _, builder, __, values: call_llvm(builder, "llvm.rint", values[0])


@intrinsic
def squared_length(typing: Any, x: Any, y: Any) -> Any:
    """x² + y² in each float32 lane, with both squares rounded: nothing fuses."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # The sum must go without "contract" too: for numba 0.55's LLVM, that alone allows fusing.
        return builder.fadd(*(builder.fmul(value, value) for value in arguments))

    return x(x, y), emit


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum of the lanes, whose number must be a power of two."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rest = arguments[0]
        while (half := rest.type.count // 2) > 0:
            halves = (shuffle(builder, rest, range(start, start + half)) for start in (0, half))
            rest = _arithmetic("add")(builder, value, *halves)
        return builder.extract_element(rest, INT32(0))

    return value.dtype(value), emit


@intrinsic
def pair_products(typing: Any, first: Any, second: Any) -> Any:
    """Multiply two int16 vectors, and add neighbouring products as int32: one x86 instruction."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.VectorType(INT32, first.lanes)
        products = builder.mul(*(builder.sext(argument, wide) for argument in arguments))
        return builder.add(*(shuffle(builder, products, range(i, first.lanes, 2)) for i in (0, 1)))

    return Vector(types.int32, first.lanes // 2)(first, second), emit


@intrinsic
def high_product(typing: Any, value: Any, factor: Any) -> Any:
    """Each int16 lane times `factor` / 65536, rounded down. `factor` is an int16 too."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.VectorType(INT32, value.lanes)
        factors = broadcast(context, builder, arguments[1], signature.args[1], value)
        product = builder.mul(builder.sext(arguments[0], wide), builder.sext(factors, wide))
        return builder.trunc(builder.lshr(product, wide([16] * value.lanes)), arguments[0].type)

    return value(value, factor), emit
