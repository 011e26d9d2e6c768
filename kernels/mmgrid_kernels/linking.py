"""Compiling a kernel once, and not once for every function in it.

Numba optimises every function together with all that it calls, and emits machine code for it. So a
function three calls below a kernel is compiled four times, and only the last copy ever runs. These
classes keep such inner functions as LLVM code to link, and leave both steps to the kernel.

They also leave out Numba's passes for what no kernel uses: ``with``, closures, ``literal_unroll``
and the fusing of array expressions. Each would analyse the whole function again.
"""

import gc
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher

_IDLE_PASSES = {
    "WithLifting", "InlineClosureLikes", "RewriteSemanticConstants", "RewriteDynamicRaises",
    "MakeFunctionToJitFunction", "InlineInlinables", "FindLiterallyCalls", "LiteralUnroll",
    "LiteralPropagationSubPipelinePass", "InlineOverloads", "NopythonRewrites",
}  # fmt: skip


class _LeanCompiler(Compiler):
    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        if not self.state.flags.auto_parallel.enabled:
            pipeline.passes = [p for p in pipeline.passes if p[0].__name__ not in _IDLE_PASSES]
        return [pipeline]


class _LinkOnlyLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class DeviceCompiler(_LeanCompiler):
    def compile_extra(self, function: Any) -> Any:
        context = self.state.targetctx
        self.state.library = _LinkOnlyLibrary(context.codegen(), function.__qualname__)
        self.state.flags.no_compile = True
        result = super().compile_extra(function)

        # Callers find a signature's code by its entry point, which is also what Python would call.
        def entry_point(*args: Any) -> None:
            raise TypeError(f"{function.__name__} is a device function: call it from a kernel")

        context.insert_user_function(entry_point, result.fndesc, [result.library])
        return result._replace(entry_point=entry_point)


class DeviceDispatcher(CPUDispatcher):
    def add_overload(self, result: Any) -> None:
        self.overloads[tuple(result.signature.args)] = result


class KernelCompiler(_LeanCompiler):
    def compile_extra(self, function: Any) -> Any:
        # Collecting garbage among the compiler's many small objects takes a seventh of the time.
        collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()
