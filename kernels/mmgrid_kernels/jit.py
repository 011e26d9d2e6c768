"""Every decision about compiling: signatures, the cache, and serial or parallel.

A *kernel* is called from Python; a *device* function is called from kernels. A kernel's
annotations are its signature. Arguments are converted to match them, so a kernel compiles once for
each combination of dtypes and dimensions, whatever the layout or flags of the arrays.

A parallel kernel is written for one task, and called with the number of tasks::

    @kernel(parallel=True)
    def double(task: int, tasks: int, values: In, out: Out) -> None:
        start, stop = share(len(values), task, tasks)
        for i in range(start, stop):
            out[i] = 2 * values[i]

    double(jit.tasks(len(values)), values, out)

The tasks run in a ``prange`` loop on Numba's threads, or in turn where threads are unsafe.
"""

import contextvars
import ctypes
import functools
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Concatenate, Literal, cast, overload

import numba
import numpy as np
from numpy.typing import NDArray

from mmgrid_kernels import fan, threads
from mmgrid_kernels.cache import SignatureCache, source_hash
from mmgrid_kernels.fan import fan_out
from mmgrid_kernels.linking import DeviceCompiler, DeviceDispatcher, KernelCompiler

#: An array that a kernel only reads. It is copied if it is not C-contiguous, aligned and native.
type In = NDArray[Any]
#: A C-contiguous array that a kernel writes to.
type Out = NDArray[Any]

#: Casts in a kernel. A device function compiles again for each literal argument, unless it is cast.
int64: Callable[[Any], int] = cast(Any, np.int64)

# Work is measured in steps of a nanosecond or so, such as binning one value.
_WORK_PER_TASK = 1 << 14
_WORK_PER_SLICE = 1 << 26

# Python's error model tests every divisor, which keeps a loop from vectorising.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_TASK = ctypes.CFUNCTYPE(None, ctypes.c_ssize_t, ctypes.c_ssize_t)
_DRIVER = ctypes.CFUNCTYPE(ctypes.c_ssize_t, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_ssize_t)


def tasks(work: float) -> int:
    """Return how many tasks `work` steps deserve here: 1 if they are few or threads are unsafe."""
    wanted = int(work) // _WORK_PER_TASK
    return min(wanted, threads.available()) if wanted > 1 else 1


def slices(n: int, cost: float = 1.0) -> Iterator[slice]:
    """Cut `n` items of `cost` steps each into runs short enough for Ctrl-C to answer between."""
    step = max(1, int(_WORK_PER_SLICE / max(cost, 1.0)))
    return (slice(start, min(start + step, n)) for start in range(0, n, step))


@overload
def device[F: Callable[..., Any]](function: F, /) -> F: ...
@overload
def device[F: Callable[..., Any]](
    *, inline: bool = ..., reassociate: bool = ...
) -> Callable[[F], F]: ...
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
def kernel[F: Callable[..., Any]](function: F, /) -> F: ...
@overload
def kernel[**P](
    *, parallel: Literal[True]
) -> Callable[[Callable[Concatenate[int, P], None]], Callable[P, None]]: ...
def kernel(function: Any = None, /, *, parallel: bool = False) -> Any:
    """Compile a function on first use and keep the result on disk. Arguments go by position."""
    if function is None:
        return functools.partial(kernel, parallel=parallel)
    parameters = inspect.signature(function).parameters
    converters = [_CONVERTERS.get(p.annotation, _argument) for p in parameters.values()]
    # Hashed at import, since an upgrade may change the file while this process runs.
    source = source_hash(Path(inspect.getfile(function)))
    build = _fanned if parallel else _cached
    compiled = functools.cache(lambda: build(function, source))
    if parallel and list(parameters)[:2] != ["task", "tasks"]:
        raise TypeError(f"the first parameters of {function.__name__} must be task and tasks")

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        if parallel:
            args = driver(args[0]), *args
        return compiled()(*[convert(a) for convert, a in zip(converters, args, strict=True)])

    return call


def driver(tasks: int) -> int:
    """Return what ``fan_out`` needs in order to run `tasks` tasks from this thread."""
    return _drive() if tasks > 1 and threads.available() > 1 else 0


def call_on_threads(function: Callable[[], None], tasks: int) -> None:
    """Call a Python function once for each task, on Numba's threads where they are safe.

    After a kernel those threads spin for some milliseconds, so any others would wait for a core.
    """
    errors: list[BaseException] = []
    with threads.confined():
        context = contextvars.copy_context()  # it holds the caller's np.errstate too

    def one_task(frame: int, task: int) -> None:
        try:
            context.copy().run(function)
        except BaseException as error:  # none may unwind through the machine code
            errors.append(error)

    if address := driver(tasks):
        callback = _TASK(one_task)
        _DRIVER(address)(ctypes.cast(callback, ctypes.c_void_p), 0, tasks)
    else:
        for _ in range(tasks):
            function()
    if errors:
        raise errors[0]


def routine(function: Callable[..., Any], **options: Any) -> Callable[[], int]:
    """Return what gives the address of a function of integers, which it compiles on first use.

    A device function is compiled into every kernel that calls it. A routine is compiled once, and
    only if it is needed; kernels reach it by ``call_at``, and it must not raise.
    """
    source = source_hash(Path(inspect.getfile(function))) + source_hash(Path(__file__))
    words, alive = (numba.intp,) * len(inspect.signature(function).parameters), []

    @functools.cache
    def address() -> int:
        alive.append(dispatcher := _cached(function, source, no_cfunc_wrapper=False, **options))
        dispatcher.compile(words)
        code = dispatcher.overloads[words]
        return int(code.library.get_pointer_to_function(code.fndesc.llvm_cfunc_wrapper_name))

    return address


_drive = routine(fan.drive, parallel=True)


def _fanned(function: Callable[..., Any], source: str) -> Any:
    one_task = device(function)

    def every_task(driver: int, tasks: int, *arguments: Any) -> None:
        fan_out(one_task, driver, tasks, arguments)

    # Without the runtime, arrays come in with no reference count for the threads to contend on.
    return _cached(every_task, source, like=function, _nrt=False)


def _cached(function: Any, source: str, like: Any = None, **options: Any) -> Any:
    """Return a dispatcher whose code is named, and kept on disk, `like` a kernel."""
    if like is not None:
        function.__module__, function.__qualname__ = like.__module__, f"{like.__qualname__}_tasks"
    dispatcher = numba.njit(function, pipeline_class=KernelCompiler, **_OPTIONS | options)
    dispatcher._cache = SignatureCache(like or function, source)
    return dispatcher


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
    return n * task // tasks, n * (task + 1) // tasks
