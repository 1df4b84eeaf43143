"""A whole program as one CPU kernel, run in the calling thread.

XLA would compile and launch each of a Newton loop's many small kernels by itself, from another
thread, which costs more than their arithmetic. The means to stop that are internal to XLA, so they
are used only on releases with which the tests have passed. Any other runs the plain program.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Program: TypeAlias = Callable[..., Any]

_IS_TESTED = jax.__version_info__ <= (0, 12, 2)
# XLA sets this mark on the few loops that it merges unasked.
_MARK = {"xla_cpu_small_call": "true", "inlineable": "false"}
_WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}
# One kernel can neither start threads nor call a library, and its loops need no merging.
_ALONE = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,small-while-loop-hoisting",
    "xla_cpu_experimental_ynn_fusion_type": "",
}
_LIBRARY_CALLS = {
    "custom_call",
    "composite",
    "sort",
    "top_k",
    "fft",
    "convolution",
    "select_and_scatter",
}
_LARGEST_PRODUCT = 4096


def compile_for_cpu(function: Program, arguments: tuple[Any, ...], keep_device: bool) -> Program:
    """Compile for arguments of these shapes: as one kernel, unless the function needs a library."""
    if not _IS_TESTED:
        return compile_plainly(function, arguments)
    from jax.experimental.xla_metadata import set_xla_metadata

    jitted = jax.jit(function)
    # A random key stays a JAX array, and so has to stay on one of JAX's own devices.
    leaves = jax.tree.leaves([arguments, jitted.eval_shape(*arguments)])
    keep_device |= any(map(is_key, leaves))
    place: dict[str, Any] = {} if keep_device else {"out_shardings": _calling_thread()}

    @jax.jit
    def reading_all(*arguments: Any) -> tuple[Any, Array]:
        # XLA aborts the process if it finds that the kernel can do without an argument.
        firsts = [_first_number(leaf) for leaf in jax.tree.leaves(arguments)]
        return jitted(*arguments), jnp.array(firsts, float)

    @wraps(function)
    def marked(*arguments: Any) -> tuple[Any, Array]:
        result, firsts = reading_all(*arguments)
        return result, set_xla_metadata(firsts, **_MARK)

    sizes = [leaf.size for leaf in jax.tree.leaves(arguments)]
    if sizes and all(sizes):
        merged = jax.jit(marked, compiler_options=_WIDE_VECTORS | _ALONE, **place)
        if _stands_alone(lowered := merged.lower(*arguments), len(sizes)):
            with suppress(jax.errors.JaxRuntimeError):
                lowered.compile()
                return lambda *arguments: merged(*arguments)[0]
    return compile_plainly(function, arguments, compiler_options=_WIDE_VECTORS, **place)


def compile_plainly(function: Program, arguments: tuple[Any, ...], **options: Any) -> Program:
    jitted = jax.jit(function, **options)
    jitted.lower(*arguments).compile()
    return jitted


def is_key(array: Any) -> bool:
    """Whether it holds random keys, for which NumPy has no type."""
    return not isinstance(array.dtype, np.dtype)


def _first_number(array: Array) -> Array:
    numbers = jax.random.key_data(array) if is_key(array) else array
    return numbers.ravel()[0].real


@cache
def _calling_thread() -> Any:
    """A CPU device of our own, since JAX has only a global setting for this."""
    from jaxlib.xla_client import make_cpu_client

    client: Any = make_cpu_client(asynchronous=False, num_devices=1)
    return jax.sharding.make_single_device_sharding(client.local_devices()[0])


def _stands_alone(lowered: Any, arguments: int) -> bool:
    from jaxlib.mlir.ir import SymbolTable, WalkResult

    needs = []

    def visit(operation: Any) -> Any:
        needs.append(_needs_a_library(operation))
        return WalkResult.ADVANCE

    module = lowered.compiler_ir()
    module.operation.walk(visit)
    main: Any = SymbolTable(module.operation)["main"]
    # A setting of JAX's turns constants into further arguments, which nothing is sure to read.
    return not any(needs) and len(main.arguments) == arguments


def _needs_a_library(operation: Any) -> bool:
    name = operation.name.partition(".")[2]
    if name == "scatter":
        # A scatter to one place becomes a slice.
        return math.prod(operation.operands[1].type.shape[:-1]) > 1
    if name == "dot_general":
        return any(math.prod(each.type.shape) > _LARGEST_PRODUCT for each in operation.operands)
    return name in _LIBRARY_CALLS
