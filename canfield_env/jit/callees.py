"""Kernels in the form in which other kernels call them.

numba would optimise each, make machine code of it and wrap it for Python, and then do the first two
again inside every caller. That is most of the time of a first start. A callee stays LLVM code,
and becomes a private function of the kernel that Python calls.
"""

from typing import Any

from llvmlite.binding import Linkage
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher


class Callee(CPUDispatcher):
    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        options = options | {"no_cpython_wrapper": True}
        super().__init__(function, targetoptions=options, pipeline_class=_Pipeline)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Without this, it is compiled anew for each constant that it is given."""
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)

    def add_overload(self, compiled: Any) -> None:
        key = object()  # in place of the entry point, by which callers look it up
        self.targetctx.insert_user_function(key, compiled.fndesc, [compiled.library])
        self.overloads[tuple(compiled.signature.args)] = compiled._replace(entry_point=key)


class _Pipeline(Compiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)  # type: ignore[no-untyped-call]
        self.state.flags.no_compile = True
        self.state.library = _Library(self.state.targetctx.codegen(), "callee")  # type: ignore[no-untyped-call]


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout  # noqa: SLF001

    def finalize(self) -> None:
        """Linking and optimising are left to the outermost caller."""
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """This function with all that it calls, each linked once and not at every level."""
        module, *others = (
            JITCodeLibrary._get_module_for_linking(each)  # noqa: SLF001
            for each in reversed(self._callees_first({}))
        )
        module = module.clone()
        for other in others:  # after its callers, as LLVM drops a function that nothing calls yet
            module.link_in(other, preserve=True)
        return module

    def _callees_first(self, found: dict[Any, None]) -> dict[Any, None]:
        for library in self._linking_libraries:
            if isinstance(library, _Library) and library not in found:
                library._callees_first(found)  # noqa: SLF001
            found[library] = None
        found[self] = None
        return found


class CallerPipeline(Compiler):
    """For a kernel that Python calls."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)  # type: ignore[no-untyped-call]
        self.state.library = _CallerLibrary(self.state.targetctx.codegen(), "caller")  # type: ignore[no-untyped-call]
        self.state.library.enable_object_caching()


class _CallerLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        """With no other caller, LLVM may drop a callee's unused arguments and its error code."""
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
        super()._optimize_final_module()  # type: ignore[no-untyped-call]
