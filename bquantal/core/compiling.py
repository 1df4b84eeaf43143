"""The border between Python and JAX: float64 and compiled functions."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np

P = ParamSpec("P")
R = TypeVar("R")

_NUMERIC = (float, np.ndarray, np.number, np.bool_, jax.Array)


def float64(function: Callable[P, R]) -> Callable[P, R]:
    """Run a host entry point in float64, in the calling thread only."""

    @wraps(function)
    def in_float64(*args: P.args, **kwargs: P.kwargs) -> R:
        with jax.enable_x64(True):
            return function(*args, **kwargs)

    return in_float64


def compiled(function: Callable[..., R]) -> Callable[..., R]:
    """Like `jax.jit` in float64, with floats and arrays traced and all other leaves static.

    `equinox.filter_jit` would compile again for each new Python float.
    """

    def rejoined(static: tuple[Any, tuple[Hashable, ...]], numbers: list[Any]) -> R:
        structure, others = static
        leaves = [a if b is None else b for a, b in zip(others, numbers, strict=True)]
        return function(*structure.unflatten(leaves))

    rejoined.__name__ = function.__name__
    jitted = jax.jit(rejoined, static_argnums=0)

    @float64
    @wraps(function)
    def call(*args: Any) -> R:
        leaves, structure = jax.tree.flatten(args)
        numbers = [leaf if isinstance(leaf, _NUMERIC) else None for leaf in leaves]
        others = tuple(a if b is None else None for a, b in zip(leaves, numbers, strict=True))
        return jitted((structure, others), numbers)

    return call


def to_numpy(tree: R) -> R:
    """A float64 JAX array would drop to float32 in the user's first sum."""
    return jax.tree.map(np.asarray, tree)


def is_traced(*values: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))
