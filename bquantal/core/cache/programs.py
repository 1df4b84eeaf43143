"""Compiled programs, loaded from the cache where they can be, and else compiled and saved there.

A program is saved under what it computes. One that is all our own also has an index entry under
its function and the layout of its arguments, by which it is found without being traced.
"""

import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.experimental.serialize_executable import deserialize_and_load, serialize

from bquantal.core.cache import keys
from bquantal.core.cache.folder import Folder
from bquantal.core.packing import Layout, PackedTree

_CPU_OPTIONS = {
    # Higher levels take a fifth longer to compile, and our programs run no faster for it.
    "xla_backend_optimization_level": 1,
    "xla_cpu_prefer_vector_width": 512,
    # Our blocks of rows are too small to gain from XLA's threads, and simulations bring their own.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}


class Program(NamedTuple):
    """It takes and returns the arrays of a `PackedTree`."""

    executable: Any
    result_layout: Layout


def program_for(function: Callable[..., Any], arguments: PackedTree, device: Any) -> Program:
    folder = usable_folder()
    own_key = folder and keys.of_own_call((function, arguments.layout), device)
    if folder and own_key and (index := folder.load(own_key)):
        key, result_layout = index
        if executable := _loaded(folder, key, device):
            return Program(executable, result_layout)

    options = _CPU_OPTIONS if device.platform == "cpu" else None
    traced, result_layout = _traced(function, arguments, options, is_to_be_saved=bool(folder))
    lowered = traced.lower()
    key = folder and keys.of_operations(traced, lowered, options, device)
    if not (folder and key):
        return Program(lowered.compile(), result_layout)
    if not (executable := _loaded(folder, key, device)):
        executable = lowered.compile()
        # Not every backend can save its programs.
        with suppress(ValueError, jax.errors.JaxRuntimeError):
            folder.save(key, serialize(executable))
    if own_key and keys.files_are_as_imported():
        folder.save(own_key, (key, result_layout))
    return Program(executable, result_layout)


def usable_folder() -> Folder | None:
    return Folder.of_user() if keys.files_are_as_imported() else None


def _traced(
    function: Callable[..., Any], arguments: PackedTree, options: Any, is_to_be_saved: bool
) -> tuple[Any, Layout]:
    layouts = []

    def of_arrays(*arrays: Any) -> Any:
        given = PackedTree(arguments.layout, *arrays).unpack(lambda array: array)
        layout, *results = PackedTree.pack(function(*given), jnp)
        layouts.append(layout)
        return results

    of_arrays.__name__ = function.__name__
    if is_to_be_saved and jax.config.jax_compilation_cache_dir:
        # What comes out of JAX's own cache is saved without its machine code. This name is new.
        of_arrays.__name__ += f"_{secrets.token_hex(8)}"
    # Without its unused arguments, two programs that read different ones would look alike.
    jitted = jax.jit(of_arrays, keep_unused=True, compiler_options=options)
    return jitted.trace(*arguments[1:]), layouts[0]


def _loaded(folder: Folder, key: str, device: Any) -> Any:
    saved, where = folder.load(key), {"backend": device.client, "execution_devices": [device]}
    try:
        return saved and deserialize_and_load(*saved, **where)
    except jax.errors.JaxRuntimeError:
        return None
