"""Pytrees as a few arrays and a layout: the form in which they cross the border with JAX."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

_HOST = (float, np.ndarray, np.number, np.bool_)
_NUMERIC = (*_HOST, jax.Array)
_SMALL = 1024
_FLOAT64 = np.dtype(np.float64)
_EXACT_IN_FLOAT64 = {_FLOAT64, np.dtype(np.int32), np.dtype(np.bool_)}


class Layout(NamedTuple):
    """A pytree without its numbers. A slot is a static leaf, or an array's shape and type."""

    structure: Any
    slots: tuple[tuple[Any, ...], ...]

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled structure would copy the markers that Equinox knows by their identity.
        return _layout_of, (self.structure.unflatten(range(len(self.slots))), self.slots)


def _layout_of(example: Any, slots: tuple[tuple[Any, ...], ...]) -> Layout:
    return Layout(jax.tree.structure(example), slots)


class PackedTree(NamedTuple):
    """A pytree whose small numeric leaves are joined into one vector.

    Each array that crosses the border costs microseconds, which is most of a small call.
    """

    layout: Layout
    vector: Any
    large: list[Any]

    @classmethod
    def pack(cls, tree: Any, xp: Any) -> PackedTree:
        leaves, structure = jax.tree.flatten(tree)
        slots: list[tuple[Any, ...]] = []
        small, large = [], []
        for leaf in leaves:
            if not isinstance(leaf, _NUMERIC):
                slots.append((leaf,))
                continue
            array: Any = np.asarray(leaf) if isinstance(leaf, _HOST) else leaf
            if xp is np and type(array) is not np.ndarray:
                array = to_host(array)
            if array.size <= _SMALL and array.dtype in _EXACT_IN_FLOAT64:
                slots.append((array.shape, array.dtype, array.size))
                small.append(array.ravel())
            else:
                slots.append((array.shape, array.dtype))
                large.append(array)
        vector = xp.concatenate(small, dtype=np.float64) if small else None
        return cls(Layout(structure, tuple(slots)), vector, large)

    def unpack(self, convert: Callable[[Any], Any]) -> Any:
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


class ByValue:
    """A pytree as a key of a cache. Trees with the same structure and numbers are equal."""

    def __init__(self, value: Any) -> None:
        layout, vector, large = PackedTree.pack(value, np)
        arrays = large if vector is None else [vector, *large]
        self.value, self.key = value, (layout, *(array.tobytes() for array in arrays))

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ByValue) and self.key == other.key


def to_host(array: Array) -> Any:
    """A float64 JAX array would drop to float32 in the user's first sum. Random keys must stay."""
    return np.asarray(array) if isinstance(array.dtype, np.dtype) else array
