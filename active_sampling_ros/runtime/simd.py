"""Short vectors for kernels, on LLVM's generic vector types, so they compile for x86 and Arm alike.

Inside a kernel, vectors take + - * / & >> < > == != and abs(), lane by lane, and `vector[i]`. A
scalar operand is repeated across the lanes. An array is addressed by flat index, whatever its
shape, and must be C-contiguous. Bounds are checked only under NUMBA_BOUNDSCHECK=1.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from active_sampling_ros.runtime.jit import CHECKED

LANES = 8  # of float32: one AVX register, or two of NEON's

# An intrinsic's first parameter is numba's own, and callers leave it out.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic

_INT32 = ir.IntType(32)


class Vector(types.Type):
    """The numba type of `lanes` values of one `dtype`."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        self.is_float = isinstance(dtype, types.Float)
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _shuffle(builder: Any, value: Any, lanes: Any, more: Any = None) -> Any:
    """Pick `lanes` of `value`. Those past its end are picked from `more`."""
    order = list(lanes)
    return builder.shuffle_vector(
        value, more or value, ir.Constant(ir.VectorType(_INT32, len(order)), order)
    )


def _from_lanes(builder: Any, values: list[Any]) -> Any:
    result = ir.Constant(ir.VectorType(values[0].type, len(values)), ir.Undefined)
    for lane, value in enumerate(values):
        result = builder.insert_element(result, value, _INT32(lane))
    return result


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, wanted: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    scalar = context.cast(builder, value, kind, wanted.dtype)
    return _shuffle(builder, _from_lanes(builder, [scalar]), [0] * wanted.lanes)


def _common(first: Any, second: Any) -> Vector | None:
    """The vector type of two operands: both of that type, or one of them a number."""
    for this, other in ((first, second), (second, first)):
        if isinstance(this, Vector) and (this == other or isinstance(other, types.Number)):
            return this
    return None


def _address(context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any) -> Any:
    """A pointer to the element that the first two arguments, an array and an index, name."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    if CHECKED:
        _check_bounds(context, builder, array, index, pointee)
    return builder.bitcast(builder.gep(array.data, [index]), pointee.as_pointer())


def _check_bounds(context: Any, builder: Any, array: Any, index: Any, pointee: Any) -> None:
    """Raise IndexError unless all the bytes of a `pointee` at `index` lie inside `array`."""
    lanes, lane = getattr(pointee, "count", 1), getattr(pointee, "element", pointee)
    start, length = builder.mul(index, array.itemsize), builder.mul(array.nitems, array.itemsize)
    stop = builder.add(start, start.type(lanes * context.get_abi_sizeof(lane)))
    is_before = builder.icmp_signed("<", start, start.type(0))
    with builder.if_then(builder.or_(is_before, builder.icmp_signed(">", stop, length)), False):
        context.call_conv.return_user_exc(builder, IndexError, ("a vector is out of bounds",))


def _call_llvm(builder: Any, name: str, value: Any) -> Any:
    kind = ir.FunctionType(value.type, [value.type])
    function = cgutils.get_or_insert_function(
        builder.module, kind, f"{name}.v{value.type.count}f32"
    )
    return builder.call(function, [value])


def _define(operations: list[Any], emit: Any, *, compares: bool = False) -> None:
    """Teach numba a lane-wise operation of two operands."""

    def typer(first: Any, second: Any) -> Vector | None:
        kind = _common(first, second)
        return Vector(types.boolean, kind.lanes) if kind and compares else kind

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = _common(*signature.args)
        assert kind is not None
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, kind, *(_broadcast(context, builder, *pair, kind) for pair in pairs))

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
    return lambda value: value if isinstance(value, Vector) and value.is_float else None


@lower_builtin(abs, Vector)
def _lower_abs(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _call_llvm(builder, "llvm.fabs", arguments[0])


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
        return builder.load(_address(context, builder, signature, arguments, pointee), align=1)

    return result(array, index, lanes), emit


@intrinsic
def element(typing: Any, array: Any, index: Any) -> Any:
    """One element of `array`, without the test for a negative index that `array[index]` makes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointee = context.get_value_type(array.dtype)
        return builder.load(_address(context, builder, signature, arguments, pointee))

    return array.dtype(array, index), emit


@intrinsic
def load_word(typing: Any, array: Any, index: Any) -> Any:
    """The eight bytes at a flat index of `array`, as one integer."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, ir.IntType(64))
        return builder.load(address, align=1)

    return types.int64(array, index), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector into `array` from a flat index on, or one element at it."""
    if getattr(value, "dtype", value) != array.dtype or array.layout != "C":
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, arguments[2].type)
        builder.store(arguments[2], address, align=1)

    return types.void(array, index, value), emit


@intrinsic
def vector(typing: Any, values: Any) -> Any:
    """A vector of a tuple's values. Made of other vectors' lanes, it compiles to a shuffle."""
    if not isinstance(values, types.UniTuple):
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _from_lanes(builder, cgutils.unpack_tuple(builder, arguments[0]))

    return Vector(types.unliteral(values.dtype), values.count)(values), emit


@intrinsic
def repeat(typing: Any, value: Any) -> Any:
    """A vector with `value` in each of LANES lanes."""
    result = Vector(types.unliteral(value), LANES)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _broadcast(context, builder, arguments[0], signature.args[0], result)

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
    result = _common(chosen, otherwise)
    if result is None:
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments[1:], signature.args[1:], strict=True)
        return builder.select(
            arguments[0], *(_broadcast(context, builder, *p, result) for p in pairs)
        )

    return result(mask, chosen, otherwise), emit


@intrinsic
def sqrt(typing: Any, value: Any) -> Any:
    """The square root of each float32 lane."""
    return value(value), lambda _, builder, __, values: _call_llvm(builder, "llvm.sqrt", values[0])


@intrinsic
def rounded(typing: Any, value: Any) -> Any:
    """The whole number nearest to each float32 lane."""
    return value(value), lambda _, builder, __, values: _call_llvm(builder, "llvm.rint", values[0])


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
            halves = (_shuffle(builder, rest, range(start, start + half)) for start in (0, half))
            rest = _arithmetic("add")(builder, value, *halves)
        return builder.extract_element(rest, _INT32(0))

    return value.dtype(value), emit


@intrinsic
def deal_pairs(typing: Any, first: Any, second: Any) -> Any:
    """From a0 a1 a2 a3 ... and b0 b1 b2 b3 ..., the vectors a0 a1 b0 b1 ... and a2 a3 b2 b3 ..."""
    picks = (0, 1, first.lanes, first.lanes + 1)
    order = [start + pick for start in range(0, first.lanes, 4) for pick in picks]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b = arguments
        both = [_shuffle(builder, a, [lane + pair for lane in order], b) for pair in (0, 2)]
        return context.make_tuple(builder, signature.return_type, both)

    return types.UniTuple(first, 2)(first, second), emit


@intrinsic
def pair_products(typing: Any, first: Any, second: Any) -> Any:
    """Multiply two int16 vectors, and add neighbouring products as int32: one x86 instruction."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.VectorType(_INT32, first.lanes)
        products = builder.mul(*(builder.sext(argument, wide) for argument in arguments))
        return builder.add(*(_shuffle(builder, products, range(i, first.lanes, 2)) for i in (0, 1)))

    return Vector(types.int32, first.lanes // 2)(first, second), emit
