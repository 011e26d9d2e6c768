"""Machine instructions that Numba has no name for. All are callable from kernels only."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

#: Memory to prefetch: the address of its first item, and the bytes from each item to the next.
type Stream = tuple[int, int]


def element_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Point at ``args[0][args[1]]``, counting through a contiguous array as if it were flat."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.gep(array.data, [context.cast(builder, args[1], signature.args[1], types.intp)])


def _prefetch(builder: Any, pointer: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for_reading, all_levels, data = map(cgutils.int32_t, (0, 3, 1))
    builder.call(function, [pointer, for_reading, all_levels, data])


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start loading ``array.flat[index]`` into the cache. An index out of range is harmless."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = element_pointer(context, builder, signature, args)
        _prefetch(builder, builder.bitcast(pointer, cgutils.voidptr_t))

    return types.void(array, index), generate


@intrinsic
def prefetch_at(typing: Any, stream: Any, index: Any) -> Any:
    """Start loading one item of a stream, which need not exist."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start, step = cgutils.unpack_tuple(builder, args[0])
        address = builder.add(start, builder.mul(args[1], step))
        _prefetch(builder, builder.inttoptr(address, cgutils.voidptr_t))

    return types.void(types.UniTuple(types.int64, 2), types.int64), generate


@intrinsic
def atomic_add(typing: Any, array: Any, index: Any, amount: Any) -> Any:
    """Add to ``array.flat[index]``, an integer that other threads add to too; return the old."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = element_pointer(context, builder, signature, args)
        return builder.atomic_rmw("add", address, args[2], "monotonic")

    return array.dtype(array, index, array.dtype), generate


def _bitcast(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.bitcast(args[0], context.get_value_type(signature.return_type))


@intrinsic
def float_bits(typing: Any, value: Any) -> Any:
    """Return the bits of a float64 as an int64."""
    return types.int64(types.float64), _bitcast


@intrinsic
def bits_float(typing: Any, bits: Any) -> Any:
    """Return the float64 with the bits of an int64."""
    return types.float64(types.int64), _bitcast


def _vector(context: Any, builder: Any, kind: Any, data: Any, n: Any) -> Any:
    """Return an array of `n` values that has no owner, and so no reference count."""
    array = context.make_array(kind)(context, builder)
    size = context.get_abi_sizeof(context.get_data_type(kind.dtype))
    step = context.get_constant(types.intp, size)
    populate_array(array, builder.bitcast(data, array.data.type), [n], [step], step, meminfo=None)
    return array._getvalue()


@intrinsic(prefer_literal=True)
def on_stack(typing: Any, n: Any, dtype: Any) -> Any:
    """Return a constant number of unset values, which last until the calling function returns.

    Views of an allocated array count references, by atomic steps that are slow in a short block.
    """
    kind = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = cgutils.alloca_once(builder, context.get_data_type(kind.dtype), n.literal_value)
        data.align = 64
        return _vector(context, builder, kind, data, args[0])

    return kind(n, dtype), generate


def _viewer(*, readonly: bool) -> Any:
    def view_at(typing: Any, address: Any, n: Any, dtype: Any) -> Any:
        kind = types.Array(dtype.dtype, 1, "C", readonly=readonly)

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            data = builder.inttoptr(args[0], cgutils.voidptr_t)
            return _vector(context, builder, kind, data, args[1])

        return kind(types.int64, types.intp, dtype), generate

    return intrinsic(view_at)


#: ``array_at(address, n, dtype)`` views memory, read-only. The caller keeps its owner alive.
array_at = _viewer(readonly=True)
writable_at = _viewer(readonly=False)


@intrinsic
def call_at(typing: Any, address: Any, words: Any) -> Any:
    """Call the C function at an address with a tuple of int64, and ignore its result."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.intp_t] * len(words))
        function = builder.inttoptr(args[0], kind.as_pointer())
        builder.call(function, cgutils.unpack_tuple(builder, args[1]))

    return types.void(types.intp, types.UniTuple(types.intp, len(words))), generate


@intrinsic
def words_of(typing: Any, array: Any) -> Any:
    """View a vector of integers as uint32. ``view`` takes far longer to compile."""
    kind = types.Array(types.uint32, 1, "C", readonly=not array.mutable)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = context.make_array(array)(context, builder, args[0])
        n = builder.udiv(builder.mul(source.nitems, source.itemsize), source.nitems.type(4))
        return _vector(context, builder, kind, source.data, n)

    return kind(array), generate


@intrinsic
def trailing_zeros(typing: Any, bits: Any) -> Any:
    """Return the place of the lowest bit that is set."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(types.int64), generate


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """Return ``a * b + c``, in one instruction where the processor has it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.fmuladd.f64")
        return builder.call(function, args)

    return types.float64(types.float64, types.float64, types.float64), generate
