"""How many of Numba's threads the caller may use, inside any host process.

Numba's ``workqueue`` layer aborts when two threads enter it, and its ``omp`` layer kills a forked
child that enters it after the parent did. So only the main thread uses a layer, and only in the
process that started it. Everyone else runs a kernel's tasks in turn, without the GIL.
"""

import contextlib
import contextvars
import multiprocessing
import os
import threading
from collections.abc import Iterator

import numba
from numba.core.compiler_lock import global_compiler_lock

_confined = contextvars.ContextVar("confined", default=False)


def available() -> int:
    """Return Numba's thread count where it is safe to use, and otherwise 1."""
    if _inherited or _confined.get() or threading.current_thread() is not threading.main_thread():
        return 1
    if not _layer_started():
        _start_layer()
    return int(numba.get_num_threads())


@contextlib.contextmanager
def confined() -> Iterator[None]:
    """Keep kernels on the caller's thread, for a scheduler that fills the cores by itself."""
    token = _confined.set(True)
    try:
        yield
    finally:
        _confined.reset(token)


def _layer_started() -> bool:
    try:
        numba.threading_layer()
    except ValueError:
        return False
    return True


def _start_layer() -> None:
    # Starting a layer fixes multiprocessing's start method, which is the host's to choose.
    method = multiprocessing.get_start_method(allow_none=True)
    numba.get_num_threads()
    multiprocessing.set_start_method(method, force=True)


def _enter_child() -> None:
    global _inherited
    _inherited = _layer_started()
    global_compiler_lock.release()


# A pool's worker may import mmgrid only after the fork, under a layer that its parent started.
_inherited = _layer_started() and multiprocessing.parent_process() is not None

if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would wait for that thread's lock for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=_enter_child,
    )
