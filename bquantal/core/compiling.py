"""The border between Python and JAX: float64 and compiled functions."""

from collections.abc import Callable
from functools import lru_cache, wraps
from threading import Lock
from typing import Any, NamedTuple, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.core.devices import Placement, placement
from bquantal.core.one_kernel import compile_for_cpu, compile_plainly, is_key

P = ParamSpec("P")
R = TypeVar("R")

_HOST = (float, np.ndarray, np.number, np.bool_)
_NUMERIC = (*_HOST, jax.Array)
_SMALL = 1024
_FLOAT64 = np.dtype(np.float64)
_EXACT_IN_FLOAT64 = {_FLOAT64, np.dtype(np.int32), np.dtype(np.bool_)}


def float64(function: Callable[P, R]) -> Callable[P, R]:
    """Run a host entry point in float64, in the calling thread only."""

    @wraps(function)
    def in_float64(*args: P.args, **kwargs: P.kwargs) -> R:
        with jax.enable_x64(True):
            return function(*args, **kwargs)

    return in_float64


class _Parcel(NamedTuple):
    """A pytree whose small numeric leaves travel as one vector.

    Each array that crosses the border costs microseconds, which is most of a small call.
    """

    layout: Any
    vector: Any
    large: list[Any]

    @classmethod
    def wrap(cls, tree: Any, xp: Any) -> "_Parcel":
        leaves, structure = jax.tree.flatten(tree)
        slots: list[tuple[Any, ...]] = []
        small, large = [], []
        for leaf in leaves:
            if not isinstance(leaf, _NUMERIC):
                slots.append((leaf,))
                continue
            array: Any = np.asarray(leaf) if isinstance(leaf, _HOST) else leaf
            if xp is np and type(array) is not np.ndarray:
                array = _to_host(array)
            if array.size <= _SMALL and array.dtype in _EXACT_IN_FLOAT64:
                slots.append((array.shape, array.dtype, array.size))
                small.append(array.ravel())
            else:
                slots.append((array.shape, array.dtype))
                large.append(array)
        vector = xp.concatenate(small, dtype=np.float64) if small else None
        return cls((structure, tuple(slots)), vector, large)

    def unwrap(self, convert: Callable[[Any], Any]) -> Any:
        structure, slots = self.layout
        vector: Any = None if self.vector is None else convert(self.vector)
        leaves, large, end = [], iter(self.large), 0
        for slot in slots:
            if len(slot) == 3:
                shape, dtype, size = slot
                values = vector[end : end + size].reshape(shape) if shape else vector[end]
                leaves.append(values if dtype == _FLOAT64 else values.astype(dtype))
                end += size
            else:
                leaves.append(slot[0] if len(slot) == 1 else convert(next(large)))
        return structure.unflatten(leaves)


class _Program:
    """A function, compiled for one layout of its arguments and one device."""

    def __init__(self, function: Callable[..., Any], layout: Any, place: Placement) -> None:
        self._function, self._layout, self._place = function, layout, place
        self._lock = Lock()
        self._run: Any = None

    def __call__(self, *arrays: Any) -> Any:
        if self._run is None:
            # Other threads wait for the compile, which they would otherwise each repeat.
            with self._lock:
                self._run = self._run or self._compile(arrays)
        results = self._run(*arrays)
        return _Parcel(self._result_layout, *results).unwrap(_to_host)

    def _compile(self, arrays: tuple[Any, ...]) -> Any:
        def traced(*arrays: Any) -> Any:
            arguments = _Parcel(self._layout, *arrays).unwrap(lambda array: array)
            self._result_layout, *results = _Parcel.wrap(self._function(*arguments), jnp)
            return results

        traced.__name__ = self._function.__name__
        if self._place.device.platform == "cpu":
            return compile_for_cpu(traced, arrays, keep_device=self._place.is_chosen)
        return compile_plainly(traced, arrays)


_program = lru_cache(maxsize=2048)(_Program)


def compiled(function: Callable[..., R]) -> Callable[..., Any]:
    """Like `jax.jit`, for host calls: in float64, on a fitting device, and returning NumPy.

    Floats and arrays are traced; all other leaves are static. (`equinox.filter_jit` would compile
    again for each new float.)
    """

    @wraps(function)
    def call(*args: Any) -> Any:
        if not jax.sharding.get_abstract_mesh().empty:
            # The user's mesh is for their own arrays. Each of our calls runs on one device.
            with jax.set_mesh(None):
                return call(*args)
        layout, vector, large = _Parcel.wrap(args, np)
        place = placement(sum([array.size for array in large]))
        with jax.enable_x64(True), place.entered():
            return _program(function, layout, place)(vector, large)

    return call


def _to_host(array: Array) -> Any:
    """A float64 JAX array would drop to float32 in the user's first sum."""
    return array if is_key(array) else np.asarray(array)


def is_traced(*values: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def array_module(*values: Any) -> Any:
    """`jax.numpy` under a trace. Otherwise NumPy, which keeps float64 and compiles nothing."""
    return jnp if is_traced(*values) else np
