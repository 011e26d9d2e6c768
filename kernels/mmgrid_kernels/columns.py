"""Reading columns of any dtype and layout as float64, a block at a time.

A kernel gets its columns as one int64 table with a row for each, which says where the column is in
memory. So every dtype, stride and number of columns is one signature, and nothing is copied beyond
a block that stays in the first-level cache. Whoever makes the table keeps the memory alive.
"""

from typing import Any

import numpy as np

from mmgrid_kernels.intrinsics import Stream, array_at, call_at, writable_at
from mmgrid_kernels.jit import In, Out, device, int64, kernel, routine
from mmgrid_kernels.lanes import LANES

#: Rows in a block.
BLOCK = 256

# The fields of a column's row. Strides are in bytes, and an address of 0 means "none". A column of
# codes has a lookup: the number for code c is at c + 1. Any but plain float64 needs the address of
# `converter`, which sets INEXACT if it meets an integer that float64 cannot tell from the next.
ADDRESS, STRIDE, KIND, WIDTH, SWAPPED, MASK, MASK_STRIDE, LOOKUP, LOOKUP_SIZE = range(9)
CONVERTER, INEXACT, _FIELDS = range(9, 12)
FLOAT, UNSIGNED = ord("f"), ord("u")

#: float64 tells whole numbers apart below this.
LARGEST_EXACT = 2.0**53
_CACHE_LINE = 64


@device
def read_block(column: Out, start: int, n: int, buffer: Out) -> In:
    """Return `n` values from row `start` on, with NaN where missing. They may be in `buffer`."""
    address, target = column[ADDRESS] + start * column[STRIDE], int64(buffer.ctypes.data)
    if column[CONVERTER]:
        call_at(column[CONVERTER], (int64(column.ctypes.data), start, n, target))
    elif column[STRIDE] == 8:
        target = address
    else:
        stride = column[STRIDE]
        for i in range(n):
            buffer[i] = array_at(address + i * stride, 1, np.float64)[0]
    return array_at(target, n, np.float64)


@routine
def converter(description: int, start: int, n: int, target: int) -> None:
    """Write `n` values of a column as float64, given the addresses of its row and of room."""
    column, out = writable_at(description, _FIELDS, np.int64), writable_at(target, n, np.float64)
    stride, width, is_float = column[STRIDE], column[WIDTH], column[KIND] == FLOAT
    address = column[ADDRESS] + start * stride
    if column[SWAPPED]:
        address, stride = _swap_bytes(address, stride, width, out), width
    if is_float and width == 8:
        _convert(address, stride, np.float64, out)
    elif is_float:
        _convert(address, stride, np.float32, out)
    elif width == 8:
        _convert(address, stride, np.int64, out)
    elif width == 4:
        _convert(address, stride, np.int32, out)
    elif width == 2:
        _convert(address, stride, np.int16, out)
    else:
        _convert(address, stride, np.int8, out)
    if column[KIND] == UNSIGNED:
        wrap = 2.0 * np.float64(np.uint64(1) << np.uint64(8 * width - 1))
        for i in range(n):
            out[i] += wrap if out[i] < 0 else 0.0
    if column[LOOKUP]:
        lookup = array_at(column[LOOKUP], column[LOOKUP_SIZE], np.float64)
        for i in range(n):
            out[i] = lookup[min(np.uint64(np.int64(out[i]) + 1), np.uint64(len(lookup) - 1))]
    if column[MASK]:
        mask, step = column[MASK] + start * column[MASK_STRIDE], column[MASK_STRIDE]
        for i in range(n):
            out[i] = np.nan if array_at(mask + i * step, 1, np.uint8)[0] else out[i]
    if width == 8 and not is_float and not column[LOOKUP]:
        large = 0
        for i in range(n):
            large += abs(out[i]) >= LARGEST_EXACT
        if large:
            column[INEXACT] = 1


@device
def read_lanes(column: Out, start: int, n: int, buffer: Out) -> In:
    """Do `read_block`, and repeat the last value up to a whole number of lanes."""
    values = read_block(column, start, n, buffer)
    address, length = int64(values.ctypes.data), n + -n % LANES
    if length > n:
        for i in range(length):
            buffer[i] = values[min(i, n - 1)]
        address = int64(buffer.ctypes.data)
    return array_at(address, length, np.float64)


@device(inline=True)
def upcoming(table: Out, j: int, row: int, lead: int, run: int) -> Stream:
    """Return the stream whose item i is to be prefetched with the lanes from ``row + i`` on.

    Asking for memory evenly hides its delay, where a burst stalls. A column is asked for `lead`
    rows early. Row-major columns share cache lines, so each asks for some of those `run` rows on.
    """
    stride = table[j, STRIDE]
    if stride == table[j, WIDTH] or not stride:
        return table[j, ADDRESS] + (row + lead) * stride, stride
    return table[j, ADDRESS] + (row + run) * stride + j * _CACHE_LINE % (LANES * stride), stride


@device(inline=True)
def _swap_bytes(address: int, stride: int, width: int, out: Out) -> int:
    """Put values in native order at the end of `out`, where converting cannot overtake them."""
    native = writable_at(out.ctypes.data, 8 * len(out), np.uint8)
    first = len(native) - width * len(out)
    for byte in range(width):
        for i in range(len(out)):
            source = array_at(address + i * stride + width - 1 - byte, 1, np.uint8)
            native[np.uint64(first + i * width + byte)] = source[0]
    return int64(out.ctypes.data) + first


@device
def _convert(address: int, stride: int, dtype: Any, out: Out) -> None:
    values = array_at(address, len(out), dtype)
    if stride == values.itemsize:
        for i in range(len(out)):
            out[i] = values[i]
    else:
        for i in range(len(out)):
            out[i] = array_at(address + i * stride, 1, dtype)[0]


@kernel
def read_columns(table: Out, out: Out) -> None:
    """Copy whole columns into the rows of `out`."""
    for j in range(len(table)):
        values = read_block(table[j], int64(0), out.shape[1], out[j])
        for i in range(len(values)):
            out[j, i] = values[i]
