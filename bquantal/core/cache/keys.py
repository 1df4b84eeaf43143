"""Keys for the cache. Each covers all that could change its entry, as a stale one is wrong."""

import hashlib
import io
import os
import pickle
import sys
from functools import cache
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from types import FunctionType
from typing import Any

import jax
import numpy as np
from jax.experimental.topologies import TopologyDescription

_PACKAGE = Path(__file__).parents[2]
_LIBRARIES = ("jax", "jaxlib", "numpyro", "equinox", "numpy", "scipy")
_PLAIN_MODULES = {"bquantal", "builtins", "copyreg", "numpy"}
_USER_CODE = "bquantal.core.user_code"


def of_own_call(call: Any, device: Any) -> str | None:
    """For functions and values that our source defines. None if a user's code is among them."""
    pickler = _OwnPickler(described := io.BytesIO())
    # Without the memo, equal values give equal bytes whichever of them are one object.
    pickler.fast = True
    try:
        pickler.dump(call)
    except pickle.PicklingError, TypeError, ValueError, RecursionError:
        return None
    return _digest(_installation(), _machine(device), described.getvalue())


def of_operations(traced: Any, lowered: Any, options: Any, device: Any) -> str | None:
    """For a program by what it computes, whoever wrote it. None if it calls back into Python."""
    # The first line holds only its name.
    text = lowered.as_text().partition("\n")[2]
    if "callback" in text:
        return None
    # The text lacks the values of its large constants.
    constants = digest_of_arrays(constants_of(traced.jaxpr))
    return _digest(text, constants, lowered.in_tree, lowered.out_tree, options, _machine(device))


def files_are_as_imported() -> bool:
    """If not, the code that runs may be older than the files that a key describes."""
    return bool(_STAMPS_AT_IMPORT) and _file_stamps() == _STAMPS_AT_IMPORT


def constants_of(jaxpr: Any) -> list[Any]:
    """Those of a trace and of all its inner functions."""
    from jax.extend import core

    inner = [constant for each in core.subjaxprs(jaxpr) for constant in constants_of(each)]
    atoms = [*jaxpr.outvars, *(atom for equation in jaxpr.eqns for atom in equation.invars)]
    arrays = [atom.val for atom in atoms if isinstance(atom, core.Literal) and np.ndim(atom.val)]
    return [*jaxpr.consts, *arrays, *inner]


def digest_of_arrays(arrays: list[Any]) -> str:
    return _digest(*map(_bytes_of, arrays))


def _bytes_of(array: Any) -> bytes:
    if isinstance(array, jax.core.Tracer):
        return str(id(array)).encode()
    is_key = jax.dtypes.issubdtype(jax.typeof(array).dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(array) if is_key else array).tobytes()


class _OwnPickler(pickle.Pickler):
    """Refuses any class or function whose behaviour our source and the libraries do not fix."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType) and _is_ours(value):
            code = value.__code__
            return str, (f"{value.__module__} {code.co_qualname} {code.co_firstlineno}",)
        is_code = isinstance(value, type | FunctionType)
        module = (value if is_code else type(value)).__module__ or ""
        if module == _USER_CODE or module.partition(".")[0] not in _PLAIN_MODULES:
            raise pickle.PicklingError(module)
        return NotImplemented


def _is_ours(function: FunctionType) -> bool:
    code = function.__code__
    return Path(code.co_filename).is_relative_to(_PACKAGE) and "<locals>" not in code.co_qualname


def _machine(device: Any) -> str:
    """The device with its processor's features, the compiler, and every setting of JAX."""
    topology = TopologyDescription([device]).serialize()
    hardware = device.id, device.device_kind, device.client.platform_version, topology
    flags = os.environ.get("XLA_FLAGS"), jax.config.values | {"jax_default_device": None}
    return _digest(hardware, sys.version, jax.__version__, jax.lib.__version__, flags)


@cache
def _installation() -> str:
    sources = [Path(path).read_bytes() for path in _source_files()]
    return _digest(*sources, *map(_versions, _LIBRARIES))


def _versions(library: str) -> list[str]:
    return [each.version for each in distributions(name=library)]


def _source_files() -> list[str]:
    return sorted(
        os.path.join(folder, name)
        for folder, _, names in os.walk(_PACKAGE)
        for name in names
        if name.endswith(".py")
    )


def _file_stamps() -> list[Any]:
    """Empty if the source is not there to be read, as in a frozen program."""
    libraries = [spec.origin for spec in map(find_spec, _LIBRARIES) if spec and spec.origin]
    try:
        return [
            (path, os.stat(path).st_mtime_ns) for path in (__file__, *_source_files(), *libraries)
        ]
    except OSError:
        return []


def _digest(*parts: Any) -> str:
    digest = hashlib.sha256()
    for part in parts:
        content = part if isinstance(part, bytes) else repr(part).encode()
        digest.update(len(content).to_bytes(8) + content)
    return digest.hexdigest()


_STAMPS_AT_IMPORT = _file_stamps()
