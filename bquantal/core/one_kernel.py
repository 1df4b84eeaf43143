"""A whole program as one CPU kernel, run in the calling thread.

XLA would compile and launch each of a Newton loop's many small kernels by itself, from another
thread, which costs more than their arithmetic. The means to stop that are internal to XLA, so they
are used only on releases with which the tests have passed. Any other runs the plain program.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import numpy as np

_IS_TESTED = jax.__version_info__ < (0, 13)
# XLA sets this mark on the few loops that it merges unasked.
_MARK = {"xla_cpu_small_call": "true", "inlineable": "false"}
# One kernel can neither start threads nor call a library, and its loops need no merging.
_OPTIONS = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,small-while-loop-hoisting",
    "xla_cpu_experimental_ynn_fusion_type": "",
}
_NEEDS_THE_RUNTIME = {"custom_call", "composite", "sort", "top_k", "fft", "convolution"}


def one_kernel(jitted: Any, arguments: tuple[Any, ...], inline: bool) -> Callable[..., Any]:
    """A jitted function as one kernel for arguments of these shapes; or as it is, if it must be.

    `inline` says that the user has not chosen a device.
    """
    if not _IS_TESTED:
        return jitted
    from jax.experimental.xla_metadata import set_xla_metadata

    def marked(*arguments: Any) -> Any:
        (first, *rest), structure = jax.tree.flatten(jitted(*arguments))
        return structure.unflatten([set_xla_metadata(first, **_MARK), *rest])

    marked.__name__ = jitted.__name__
    # A random key stays a JAX array, and so has to stay on one of JAX's own devices.
    leaves = jax.tree.leaves([arguments, jitted.eval_shape(*arguments)])
    inline = inline and all(isinstance(leaf.dtype, np.dtype) for leaf in leaves)
    place = {"out_shardings": _calling_thread()} if inline else {}
    merged = jax.jit(marked, compiler_options=_OPTIONS, **place)
    return merged if _stands_alone(merged.lower(*arguments)) else jitted


@cache
def _calling_thread() -> Any:
    """A CPU device of our own, since JAX has only a global setting for this."""
    from jaxlib.xla_client import make_cpu_client

    client = make_cpu_client(asynchronous=False, num_devices=1)
    return jax.sharding.SingleDeviceSharding(client.local_devices()[0])


def _stands_alone(lowered: Any) -> bool:
    from jaxlib.mlir.ir import WalkResult

    obstacles = []

    def visit(operation: Any) -> Any:
        name = operation.name.partition(".")[2]
        # A scatter to one place becomes a slice.
        scatters = name == "scatter" and math.prod(operation.operands[1].type.shape[:-1]) > 1
        if scatters or name in _NEEDS_THE_RUNTIME:
            obstacles.append(name)
        return WalkResult.ADVANCE

    lowered.compiler_ir().operation.walk(visit)
    return not obstacles
