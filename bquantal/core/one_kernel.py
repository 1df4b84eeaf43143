"""A whole program as one CPU kernel.

XLA would compile and launch each of a Newton loop's many small kernels by itself, which costs more
than their arithmetic. It has a mark for calls that it should merge, but sets it only on some loops.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.mlir import ir

# The mark is internal to XLA, so it is used only on releases with which the tests have passed.
_IS_TESTED = jax.__version_info__ < (0, 13)
_MARK = {"xla_cpu_small_call": "true", "inlineable": "false"}
# One kernel can neither start threads nor call a library, and its loops need no merging.
_OPTIONS = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,small-while-loop-hoisting",
    "xla_cpu_experimental_ynn_fusion_type": "",
}
_NEEDS_THE_RUNTIME = {"custom_call", "composite", "sort", "top_k", "fft", "convolution"}


def one_kernel(jitted: Any, *arguments: Any) -> Callable[..., Any]:
    """A jitted function as one kernel for arguments of these shapes; or as it is, if it must be."""

    def marked(*arguments: Any) -> Any:
        (first, *rest), structure = jax.tree.flatten(jitted(*arguments))
        return structure.unflatten([set_xla_metadata(first, **_MARK), *rest])

    marked.__name__ = jitted.__name__
    merged = jax.jit(marked, compiler_options=_OPTIONS)
    return merged if _IS_TESTED and _stands_alone(merged.lower(*arguments)) else jitted


def _stands_alone(lowered: Any) -> bool:
    obstacles = []

    def visit(operation: Any) -> Any:
        name = operation.name.partition(".")[2]
        # A scatter to one place becomes a slice.
        scatters = name == "scatter" and math.prod(operation.operands[1].type.shape[:-1]) > 1
        if scatters or name in _NEEDS_THE_RUNTIME:
            obstacles.append(name)
        return ir.WalkResult.ADVANCE

    lowered.compiler_ir().operation.walk(visit)
    return not obstacles
