"""Users' functions, traced at each public call.

`jax.jit` tells functions apart by identity, and so misses a change in a variable that one reads.
A `Traced` function is told apart by what it computes, and its constants are arguments: new values
take effect and cost no compile.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from bquantal.core.cache.keys import constants_of, digest_of_arrays
from bquantal.core.compiling import own_settings
from bquantal.core.errors import InputError
from bquantal.core.packing import PackedTree


@contextmanager
def explaining_trace_errors(role: str) -> Iterator[None]:
    try:
        yield
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise InputError(
            f"JAX cannot run {role}. Write it with jax.numpy or jax.scipy, not numpy, scipy or "
            "math, and with jax.numpy.where in place of `if`.",
            "not-traceable",
        ) from error


class _Trace:
    """A function's operations, without the values of its constants."""

    def __init__(self, function: Callable[..., Any], example: tuple[Any, ...], role: str) -> None:
        self.function, self.example, self.role = function, example, role
        with own_settings(), explaining_trace_errors(role):
            # A new lambda each time, because JAX remembers the trace of a function it has seen.
            trace = jax.make_jaxpr(lambda *args: function(*args), return_shape=True)
            closed, shapes = trace(*example)
        self.jaxpr, literals = _without_literals(closed.jaxpr)
        self.constants = [*map(_as_leaf, closed.consts), *literals]
        self.outputs = jax.tree.structure(shapes)
        self.key = _digest(self.jaxpr), jax.tree.structure(example), self.outputs

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Trace) and self.key == other.key

    def __reduce__(self) -> tuple[Any, ...]:
        return _Trace, (self.function, self.example, self.role)


class Traced:
    """A function as it is now, for arguments shaped like the `example`. A JAX pytree."""

    def __init__(self, function: Callable[..., Any], *example: Any, role: str) -> None:
        self._trace = _Trace(function, example, role)
        self._constants = self._trace.constants

    def __call__(self, *args: Any) -> Any:
        trace = self._trace
        if not jax.config.jax_enable_x64:
            # The trace is in float64, and a user's own program may not be.
            return trace.function(*args)
        results = jax.core.eval_jaxpr(trace.jaxpr, self._constants, *jax.tree.leaves(args))
        return jax.tree.unflatten(trace.outputs, results)

    @property
    def fingerprint(self) -> str:
        """Equal for functions that compute the same, constants included."""
        return self._trace.key[0] + digest_of_arrays(self._constants)

    def __hash__(self) -> int:
        return hash(self._trace)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Traced) and self.fingerprint == other.fingerprint

    def tree_flatten(self) -> tuple[list[Any], _Trace]:
        return self._constants, self._trace

    @classmethod
    def tree_unflatten(cls, trace: _Trace, constants: Any) -> Self:
        traced = object.__new__(cls)
        traced._trace, traced._constants = trace, list(constants)
        return traced


class TracedElementwise(Traced):
    """Traced for one number as its first argument, and called with an array of any shape."""

    def __call__(self, first: Any, *rest: Any) -> Any:
        first, rest = jax.tree.map(lambda x: jnp.asarray(x, float), (jnp.asarray(first), rest))
        of_one = super().__call__
        results = jax.vmap(lambda number: of_one(number, *rest))(first.ravel())
        return jax.tree.map(lambda result: result.reshape(first.shape), results)


jax.tree_util.register_pytree_node_class(Traced)
jax.tree_util.register_pytree_node_class(TracedElementwise)


def fingerprint_of_call(function: Callable[..., Any], *args: Any, role: str) -> str:
    """Equal for calls that compute the same from their arguments' floats and arrays."""
    with own_settings():
        layout, *arrays = PackedTree.pack(args, np)

    def of_arrays(*arrays: Any) -> Any:
        return PackedTree.pack(function(*PackedTree(layout, *arrays).unpack(lambda x: x)), jnp)[1:]

    return Traced(of_arrays, *arrays, role=role).fingerprint


def _without_literals(jaxpr: core.Jaxpr) -> tuple[core.Jaxpr, list[Any]]:
    """The same operations with each written-in float as a further constant, and those floats."""
    variables, values = list(jaxpr.constvars), []

    def lifted(atom: Any) -> Any:
        aval = atom.aval
        if not (isinstance(atom, core.Literal) and jnp.issubdtype(aval.dtype, jnp.floating)):
            return atom
        variables.append(core.Var(aval))
        values.append(np.array(atom.val, aval.dtype))
        return variables[-1]

    equations = [each.replace(invars=list(map(lifted, each.invars))) for each in jaxpr.eqns]
    outputs = list(map(lifted, jaxpr.outvars))
    parts = jaxpr.invars, outputs, equations, jaxpr.effects, jaxpr.debug_info
    return core.Jaxpr(variables, *parts), values


def _as_leaf(constant: Any) -> Any:
    return constant if isinstance(constant, jax.Array) else np.array(constant)


def _digest(jaxpr: core.Jaxpr) -> str:
    """Of the operations, and of the constants that inner functions keep to themselves."""
    inner = [constant for each in core.subjaxprs(jaxpr) for constant in constants_of(each)]
    return hashlib.sha256(str(jaxpr).encode()).hexdigest() + digest_of_arrays(inner)
