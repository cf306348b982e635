"""numba's compiler, less the passes that kernels have no use for."""

from typing import Any

from numba.core.compiler import Compiler
from numba.core.typed_passes import InlineOverloads, NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes

# Each goes through every function, to find no closure, comprehension or array expression in it.
_UNUSED = InlineClosureLikes, InlineOverloads, NopythonRewrites


class ShortPipeline(Compiler):
    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()  # type: ignore[no-untyped-call]
        pipeline.passes = [each for each in pipeline.passes if each[0] not in _UNUSED]
        pipeline.finalize()
        return [pipeline]
