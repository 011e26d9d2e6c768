"""Every decision about compiling: signatures, the cache, and serial or parallel.

A *kernel* is called from Python; a *device* function is called from kernels. A kernel's
annotations are its signature. Arguments are converted to match them, so a kernel compiles once for
each combination of dtypes and dimensions, whatever the layout or flags of the arrays.

A parallel kernel takes the number of tasks first and gives each to a device function::

    @kernel(parallel=True)
    def double(tasks: int, values: In, out: Out) -> None:
        for task in prange(tasks):
            start, stop = share(len(values), task, tasks)
            _double_block(values[start:stop], out[start:stop])

    double(jit.tasks(len(values)), values, out)

It also has a serial copy, which runs a lone task, and all of them where threads are unsafe.
"""

import functools
import inspect
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast, overload

import numba
import numpy as np
from numpy.typing import NDArray

from mmgrid_kernels import threads
from mmgrid_kernels.cache import SignatureCache, source_hash
from mmgrid_kernels.linking import DeviceCompiler, DeviceDispatcher, KernelCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

#: An array that a kernel only reads. It is copied if it is not C-contiguous, aligned and native.
In = Annotated[NDArray[Any], "in"]
#: A C-contiguous array that a kernel writes to.
Out = Annotated[NDArray[Any], "out"]

# Work is measured in steps of a nanosecond or so, such as binning one value.
_WORK_PER_TASK = 1 << 14
_WORK_PER_SLICE = 1 << 26

# Python's error model tests every divisor, which keeps a loop from vectorising.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def tasks(work: float) -> int:
    """Return how many tasks `work` steps deserve here: 1 if they are few or threads are unsafe."""
    wanted = int(work) // _WORK_PER_TASK
    return min(wanted, threads.available()) if wanted > 1 else 1


def slices(n: int, cost: float = 1.0) -> Iterator[slice]:
    """Cut `n` items of `cost` steps each into runs short enough for Ctrl-C to answer between."""
    step = max(1, int(_WORK_PER_SLICE / max(cost, 1.0)))
    return (slice(start, min(start + step, n)) for start in range(0, n, step))


@overload
def device(function: Function, /) -> Function: ...
@overload
def device(*, inline: bool = ..., reassociate: bool = ...) -> Callable[[Function], Function]: ...
def device(function: Any = None, /, *, inline: bool = False, reassociate: bool = False) -> Any:
    """Make a function callable from kernels, and from nowhere else.

    `inline` makes LLVM inline it, which a loop that calls it needs in order to vectorise. It also
    turns off reference counting, whose atomic steps would stay in that loop, so an inline function
    can neither allocate an array nor return a view of one that it was given.
    `reassociate` lets it fuse and reorder floating-point arithmetic; NaN and infinity still work.
    """
    if function is None:
        return functools.partial(device, inline=inline, reassociate=reassociate)
    options = _OPTIONS | {
        "nopython": True,
        "no_cpython_wrapper": True,
        "forceinline": inline,
        "_nrt": not inline,
        "fastmath": {"contract", "reassoc"} if reassociate else False,
    }
    return DeviceDispatcher(function, targetoptions=options, pipeline_class=DeviceCompiler)


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(*, parallel: bool) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, *, parallel: bool = False) -> Any:
    """Compile a function on first use and keep the result on disk. Arguments go by position."""
    if function is None:
        return functools.partial(kernel, parallel=parallel)
    parameters = inspect.signature(function, eval_str=True).parameters
    if parallel and next(iter(parameters)) != "tasks":
        raise TypeError(f"the first parameter of {function.__name__} must be tasks: int")
    converters = [_CONVERTERS.get(p.annotation, _argument) for p in parameters.values()]
    # Hashed at import, since an upgrade may change the file while this process runs.
    source = source_hash(Path(inspect.getfile(function)))
    copy = functools.cache(functools.partial(_compile, function, source))

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        threaded = parallel and args[0] > 1 and threads.available() > 1
        return copy(threaded)(*[convert(a) for convert, a in zip(converters, args, strict=True)])

    return call


def _compile(function: Callable[..., Any], source: str, parallel: bool) -> Callable[..., Any]:
    # Each copy has its own name, or their machine code would share a symbol.
    twin = types.FunctionType(function.__code__, function.__globals__, function.__name__)
    twin.__qualname__ += "_parallel" if parallel else "_serial"
    # Only prange is parallel: rewriting array expressions too multiplies the compile time.
    rewrites = ("comprehension", "reduction", "inplace_binop", "setitem", "numpy", "stencil")
    mode = dict.fromkeys((*rewrites, "fusion"), False) if parallel else False
    dispatcher = numba.njit(twin, parallel=mode, pipeline_class=KernelCompiler, **_OPTIONS)
    dispatcher._cache = SignatureCache(twin, source)
    return cast(Callable[..., Any], dispatcher)


def _input(array: NDArray[Any]) -> NDArray[Any]:
    flags = array.flags
    if flags.c_contiguous and flags.aligned and array.dtype.isnative:
        view = array.view(np.ndarray)
    else:
        view = np.array(array, array.dtype.newbyteorder("="), order="C")
    view.setflags(write=False)
    return view


def _output(array: NDArray[Any]) -> NDArray[Any]:
    if not array.flags.carray:
        raise TypeError("a kernel writes only to writable, aligned, C-contiguous arrays")
    return array


def _argument(value: Any) -> Any:
    """Pass on anything else, such as a named tuple of arrays, whose maker fixes its types."""
    return value


_CONVERTERS: dict[Any, Callable[[Any], Any]] = {
    In: _input,
    Out: _output,
    int: int,
    float: float,
    bool: bool,
}


@device(inline=True)
def share(n: int, task: int, tasks: int) -> tuple[int, int]:
    """Return the start and stop of one task's even share of `n` items."""
    task = int(np.int64(task))  # prange counts in unsigned integers, which promote to float
    return n * task // tasks, n * (task + 1) // tasks
