"""A faster way to compile kernels that are called by other kernels.

By default numba optimises every function, generates its machine code and wraps it for Python. It
then optimises it and generates it again inside every caller, which takes most of the compile time.
Here a callee stays unoptimised LLVM code, and is linked as a private function into the outermost
kernel, the one that Python calls.
"""

from typing import Any

from llvmlite.binding import Linkage
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher


class Callee(CPUDispatcher):
    """A dispatcher that compiles to LLVM code only. Python cannot call it."""

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        options = options | {"no_cpython_wrapper": True}
        super().__init__(function, targetoptions=options, pipeline_class=_Pipeline)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Treat literal arguments as plain types, or each constant would compile a new copy."""
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)

    def add_overload(self, compiled: Any) -> None:
        key = object()  # callers look a function up by its entry point, and this has none
        self.targetctx.insert_user_function(key, compiled.fndesc, [compiled.library])
        self.overloads[tuple(compiled.signature.args)] = compiled._replace(entry_point=key)


class _Pipeline(Compiler):
    """numba's compiler pipeline for a callee."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)  # type: ignore[no-untyped-call]
        self.state.flags.no_compile = True
        self.state.library = _Library(self.state.targetctx.codegen(), "callee")  # type: ignore[no-untyped-call]


class _Library(JITCodeLibrary):
    """The LLVM code of a callee, left unoptimised."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout  # noqa: SLF001

    def finalize(self) -> None:
        """Leave linking and optimising to the outermost caller."""
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """Return a module with this function and everything that it calls, each linked once."""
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
    """numba's compiler pipeline for a kernel that Python calls."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)  # type: ignore[no-untyped-call]
        self.state.library = _CallerLibrary(self.state.targetctx.codegen(), "caller")  # type: ignore[no-untyped-call]
        self.state.library.enable_object_caching()


class _CallerLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        """Make callees private, so that LLVM can drop their unused arguments and error codes."""
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
        super()._optimize_final_module()  # type: ignore[no-untyped-call]
