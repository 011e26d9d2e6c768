"""The one ``prange`` loop, which runs the tasks of every parallel kernel.

Numba compiles a ``prange`` loop as three functions, and again for the serial copy that threads and
forked children need. So the loop stands once, in `drive`, and calls a kernel's machine code by its
address. A kernel then compiles once, and runs the same instructions on any number of threads.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import prange, types
from numba.core import cgutils
from numba.extending import intrinsic

from mmgrid_kernels.intrinsics import call_at

_WORD = cgutils.intp_t
_TASK = ir.FunctionType(ir.VoidType(), [_WORD] * 2)  # frame, task
_DRIVER = ir.FunctionType(_WORD, [_WORD] * 3)  # as `drive`


def drive(function: int, frame: int, tasks: int) -> int:
    """Call the code at the address `function` for each task, on Numba's threads."""
    for task in prange(tasks):
        call_at(function, (frame, np.intp(task)))
    return 0


@intrinsic
def fan_out(typing: Any, function: Any, driver: Any, tasks: Any, arguments: Any) -> Any:
    """Call the device ``function(task, tasks, *arguments)`` for each task, from a kernel.

    `driver` is ``jit.driver(tasks)``: the address of `drive`, or 0 to take the tasks in turn.
    An exception in any task is raised here, once all have ended.
    """
    wanted = function.get_call_type(typing, (types.intp, types.intp, *arguments), {})
    callee = function.dispatcher.overloads[wanted.args]

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _, driver, tasks, values = args
        convention = context.call_conv
        # The frame holds what tasks read, and then the code and the exception of one that fails.
        exception = convention.get_function_type(types.none, ()).args[1].pointee
        fields = [tasks, values, cgutils.int32_t(0), exception(None)]
        frame = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, fields))
        run = _task_function(context, builder.module, callee, frame.type)
        address = builder.ptrtoint(frame, _WORD)
        with builder.if_else(cgutils.is_null(builder, driver)) as (in_turn, on_threads):
            with in_turn, cgutils.for_range(builder, tasks) as loop:
                builder.call(run, [address, loop.index])
            with on_threads:
                drive = builder.inttoptr(driver, _DRIVER.as_pointer())
                builder.call(drive, [builder.ptrtoint(run, _WORD), address, tasks])
        status = convention._get_return_status(
            builder, *(builder.load(cgutils.gep(builder, frame, 0, i)) for i in (2, 3))
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)

    return types.void(function, types.intp, types.intp, arguments), generate


def _task_function(context: Any, module: Any, callee: Any, frame_type: Any) -> Any:
    """Build ``run(frame, task)``, which calls a compiled device function with a frame's values."""
    run = ir.Function(module, _TASK, module.get_unique_name("run_task"))
    run.linkage = "internal"
    run.attributes.add("noinline")
    builder = ir.IRBuilder(run.append_basic_block())
    frame = builder.inttoptr(run.args[0], frame_type)
    tasks, values, code, exception = (cgutils.gep(builder, frame, 0, i) for i in range(4))
    args = [run.args[1], builder.load(tasks), *cgutils.unpack_tuple(builder, builder.load(values))]
    context.add_linking_libs([callee.library])
    status, _ = context.call_internal_no_propagate(builder, callee.fndesc, callee.signature, args)
    with cgutils.if_unlikely(builder, status.is_error):
        builder.store(status.code, code)
        builder.store(status.excinfoptr, exception)
    builder.ret_void()
    return run
