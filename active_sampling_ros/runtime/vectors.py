"""The numba type of a short vector, and the LLVM code that `simd` and `shuffles` have in common."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

from active_sampling_ros.runtime.jit import CHECKED

# An intrinsic's first parameter is numba's own, and callers leave it out.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic

INT32 = ir.IntType(32)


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


def shuffle(builder: Any, value: Any, lanes: Any, more: Any = None) -> Any:
    """Pick `lanes` of `value`. Those past its end are picked from `more`."""
    order = list(lanes)
    return builder.shuffle_vector(
        value, more or value, ir.Constant(ir.VectorType(INT32, len(order)), order)
    )


def from_lanes(builder: Any, values: list[Any]) -> Any:
    result = ir.Constant(ir.VectorType(values[0].type, len(values)), ir.Undefined)
    for lane, value in enumerate(values):
        result = builder.insert_element(result, value, INT32(lane))
    return result


def broadcast(context: Any, builder: Any, value: Any, kind: Any, wanted: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    scalar = context.cast(builder, value, kind, wanted.dtype)
    return shuffle(builder, from_lanes(builder, [scalar]), [0] * wanted.lanes)


def common_type(first: Any, second: Any) -> Vector | None:
    """The vector type of two operands: both of that type, or one of them a number."""
    for this, other in ((first, second), (second, first)):
        if isinstance(this, Vector) and (this == other or isinstance(other, types.Number)):
            return this
    return None


def address_of(context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any) -> Any:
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


def call_llvm(builder: Any, name: str, value: Any) -> Any:
    kind = ir.FunctionType(value.type, [value.type])
    function = cgutils.get_or_insert_function(
        builder.module, kind, f"{name}.v{value.type.count}f32"
    )
    return builder.call(function, [value])
