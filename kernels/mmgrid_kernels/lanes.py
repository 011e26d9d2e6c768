"""Eight numbers as one value, for loops that mix vector arithmetic with scalar look-ups.

LLVM vectorises a loop whole or not at all. So computing indices and counting them would take a
loop each, and the processor's vector units, its counters and its memory would take turns to idle.
Written in lanes, all three work at once.

Lanes have ``+ - * & | << >>`` and ``< > >= ==``. The right operand may be a number, which is cast
to the lanes' dtype; unlike Numba's scalars, lanes never widen. LLVM maps them to whatever vectors
the processor has. All of this is callable from kernels only.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from mmgrid_kernels.intrinsics import element_pointer

LANES = 8
#: For annotations.
type Lanes = Any


class _LanesType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"lanes({dtype})")


@register_model(_LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, LANES))


def _operands(context: Any, builder: Any, kinds: Any, values: Any, like: Any) -> list[Any]:
    """Return values as vectors of the type `like`, with a number in every lane."""
    blank, vectors = context.get_value_type(like)(None), []
    for kind, value in zip(kinds, values, strict=True):
        if not isinstance(kind, _LanesType):
            number = context.cast(builder, value, kind, like.dtype)
            value = builder.insert_element(blank, number, cgutils.int32_t(0))
            zeros = ir.VectorType(cgutils.int32_t, LANES)(None)
            value = builder.shuffle_vector(value, blank, zeros)
        vectors.append(value)
    return vectors


def _sort_of(dtype: Any) -> int:
    """Return 0 for floats, 1 for signed integers and 2 for unsigned ones."""
    return 0 if isinstance(dtype, types.Float) else 1 if getattr(dtype, "signed", False) else 2


def _define(function: Any, emit: Callable[..., Any], result: Any = None) -> None:
    """Give lanes an operator. ``emit(builder, sort, left, right)`` returns its instruction."""

    def typer(left: Any, right: Any) -> Any:
        if isinstance(left, _LanesType) and (right == left or isinstance(right, types.Number)):
            return result or left
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        like = signature.args[0]
        operands = _operands(context, builder, signature.args, args, like)
        return emit(builder, _sort_of(like.dtype), *operands)

    type_callable(function)(lambda context: typer)
    lower_builtin(function, _LanesType, types.Any)(generate)


def _arithmetic(*names: str) -> Callable[..., Any]:
    return lambda builder, sort, *operands: getattr(builder, names[sort])(*operands)


def _comparison(sign: str) -> Callable[..., Any]:
    names = ("fcmp_ordered", "icmp_signed", "icmp_unsigned")
    return lambda builder, sort, *operands: getattr(builder, names[sort])(sign, *operands)


def _choice(sign: str) -> Callable[..., Any]:
    return lambda builder, sort, a, b: builder.select(_comparison(sign)(builder, sort, a, b), a, b)


def lesser(a: Lanes, b: Lanes) -> Lanes:
    """Return the lesser in each lane, and `b` where either is NaN."""


def greater(a: Lanes, b: Lanes) -> Lanes:
    """Return the greater in each lane, and `b` where either is NaN."""


_define(operator.add, _arithmetic("fadd", "add", "add"))
_define(operator.sub, _arithmetic("fsub", "sub", "sub"))
_define(operator.mul, _arithmetic("fmul", "mul", "mul"))
_define(operator.and_, _arithmetic("", "and_", "and_"))
_define(operator.or_, _arithmetic("", "or_", "or_"))
_define(operator.lshift, _arithmetic("", "shl", "shl"))
_define(operator.rshift, _arithmetic("", "ashr", "lshr"))
_define(lesser, _choice("<"))
_define(greater, _choice(">"))
_define(operator.lt, _comparison("<"), _LanesType(types.boolean))
_define(operator.gt, _comparison(">"), _LanesType(types.boolean))
_define(operator.ge, _comparison(">="), _LanesType(types.boolean))
_define(operator.eq, _comparison("=="), _LanesType(types.boolean))


@intrinsic
def filled(typing: Any, number: Any, dtype: Any) -> Any:
    """Return lanes of `dtype` that all hold a number."""
    kind = _LanesType(dtype.dtype)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _operands(context, builder, [number], args[:1], kind)[0]

    return kind(number, dtype), generate


def _span(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Point at the lanes from ``args[0][args[1]]`` on. Numba's bounds checks cover them."""
    array = signature.args[0]
    if context.enable_boundscheck:
        size = context.make_array(array)(context, builder, args[0]).nitems
        start = context.cast(builder, args[1], signature.args[1], types.intp)
        for index in (start, builder.add(start, start.type(LANES - 1))):
            cgutils.do_boundscheck(context, builder, index, size)
    pointer = context.get_value_type(_LanesType(array.dtype)).as_pointer()
    return builder.bitcast(element_pointer(context, builder, signature, args), pointer)


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """Return ``array[index : index + LANES]``, all of which must exist."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_span(context, builder, signature, args), align=1)

    return _LanesType(array.dtype)(array, index), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Set ``array[index : index + LANES]`` to lanes whose dtype is as wide as the array's."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = builder.bitcast(args[2], context.get_value_type(_LanesType(array.dtype)))
        builder.store(vector, _span(context, builder, signature, args), align=1)

    return types.void(array, index, lanes), generate


@intrinsic
def gather(typing: Any, array: Any, indices: Any) -> Any:
    """Return ``array[indices]``, for unsigned lanes."""
    kind = _LanesType(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        item = array.dtype(array, indices.dtype)
        get = context.get_function(operator.getitem, item)
        lanes = context.get_value_type(kind)(None)
        for lane in map(cgutils.int32_t, range(LANES)):
            value = get(builder, [args[0], builder.extract_element(args[1], lane)])
            lanes = builder.insert_element(lanes, value, lane)
        return lanes

    return kind(array, indices), generate


@intrinsic
def bitcast(typing: Any, lanes: Any, dtype: Any) -> Any:
    """Read the same bits as another dtype of the same width."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(signature.return_type))

    return _LanesType(dtype.dtype)(lanes, dtype), generate


@intrinsic
def narrowed(typing: Any, lanes: Any) -> Any:
    """Round float64 to float32, or keep the low half of 64-bit integers as uint32."""
    is_float = isinstance(lanes.dtype, types.Float)
    kind = _LanesType(types.float32 if is_float else types.uint32)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        narrow = builder.fptrunc if is_float else builder.trunc
        return narrow(args[0], context.get_value_type(kind))

    return kind(lanes), generate


@intrinsic
def where(typing: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """Do ``np.where``. `chosen` is lanes, and `otherwise` may be a number."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(
            args[0], *_operands(context, builder, signature.args[1:], args[1:], chosen)
        )

    return chosen(condition, chosen, otherwise), generate


@intrinsic
def first(typing: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(args[0], cgutils.int32_t(0))

    return lanes.dtype(lanes), generate


@intrinsic
def bits_of(typing: Any, condition: Any) -> Any:
    """Return an integer with a bit for each lane in which a comparison holds."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(condition), generate
