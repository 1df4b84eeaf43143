"""The border between Python and JAX: compiled functions, in float64 and under our own settings."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, wraps
from threading import Lock, local
from time import perf_counter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bquantal.core.cache.programs import Program, program_for
from bquantal.core.devices import Placement, placement
from bquantal.core.packing import Layout, PackedTree, to_host

_POLLING_SECONDS = 5e-4


class _Thread(local):
    has_own_settings = False


_thread = _Thread()


@contextmanager
def own_settings() -> Iterator[None]:
    """Float64, and JAX's defaults for whatever else could change or stop our programs.

    It holds in the calling thread only. Entered once around many compiled calls, it saves each
    of them that cost.
    """
    if _thread.has_own_settings:
        yield
        return
    with (
        jax.enable_x64(True),
        jax.debug_nans(False),
        jax.debug_infs(False),
        jax.debug_key_reuse(False),
        jax.check_tracer_leaks(False),
        jax.disable_jit(False),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.threefry_partitionable(True),
        jax.transfer_guard_host_to_device("allow"),
        jax.transfer_guard_device_to_host("allow"),
    ):
        _thread.has_own_settings = True
        try:
            yield
        finally:
            _thread.has_own_settings = False


class _Call:
    """A function, for one layout of its arguments and one device."""

    def __init__(self, function: Callable[..., Any], layout: Layout, place: Placement) -> None:
        self._function, self._device = function, place.device
        self._lock = Lock()
        self._program: Program | None = None

    def __call__(self, arguments: PackedTree) -> Any:
        if self._program is None:
            # Other threads wait for the compile, which they would otherwise each repeat.
            with self._lock:
                self._program = self._program or program_for(
                    self._function, arguments, self._device
                )
        executable, result_layout = self._program
        vector, large = executable(arguments.vector, arguments.large)
        # Most calls end sooner than a sleeping thread wakes.
        deadline = perf_counter() + _POLLING_SECONDS
        while vector is not None and not vector.is_ready() and perf_counter() < deadline:
            pass
        return PackedTree(result_layout, vector, large).unpack(to_host)


# Each program holds memory maps, of which a process may have only so many.
_call_for = lru_cache(maxsize=512)(_Call)
# Two threads that both missed the cache would each compile a program of their own.
_looking_up = Lock()


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `jax.jit`, for host calls: in float64, on a fitting device, and returning NumPy.

    Floats and arrays are traced; all other leaves are static. (`equinox.filter_jit` would compile
    again for each new float.) The call runs at once, even inside a user's trace.
    """

    @wraps(function)
    def call(*args: Any) -> Any:
        if not jax.sharding.get_abstract_mesh().empty:
            # The user's mesh is for their own arrays. Each of our calls runs on one device.
            with jax.set_mesh(None):
                return call(*args)
        with own_settings(), jax.core.eval_context():
            arguments = PackedTree.pack(args, np)
            place = placement(sum([array.size for array in arguments.large]))
            with _looking_up:
                ready = _call_for(function, arguments.layout, place)
            with place.entered():
                return ready(arguments)

    return call


def release_programs() -> None:
    """Free the memory of all loaded programs."""
    _call_for.cache_clear()


def is_traced(*values: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def array_module(*values: Any) -> Any:
    """`jax.numpy` under a trace. Otherwise NumPy, which keeps float64 and compiles nothing."""
    return jnp if is_traced(*values) else np
