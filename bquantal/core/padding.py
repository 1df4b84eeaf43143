"""The one way to pad. Arrays come in a few sizes, so that a new length seldom costs a compile."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bquantal.core.checks import Floats

_ALIGNED_FROM = 8192


def capacity_for(count: int, smallest: int, growth: int = 4) -> int:
    """The least of smallest, smallest * growth, ... that holds the count."""
    while smallest < count:
        smallest *= growth
    return smallest


def padded(columns: Sequence[Any] | Floats, capacity: int) -> Floats:
    """Columns of one length as the rows of an array, with zeros after them."""
    size = len(columns) * capacity
    buffer = np.zeros(size + 8)
    # XLA reads an array in place if it starts on a cache line. Padding then costs no memory.
    start = -buffer.ctypes.data % 64 // 8 if size > _ALIGNED_FROM else 0
    table = buffer[start : start + size].reshape(len(columns), capacity)
    for row, column in zip(table, columns, strict=True):
        row[: len(column)] = column
    return table


def in_pieces(function: Callable[..., Floats], settings: Any, values: Floats) -> Floats:
    """Apply a compiled elementwise function to values of any shape, with one of two sizes."""
    flat = np.ravel(values)
    size = 512 if len(flat) < 30_000 else 65_536
    pieces = padded([flat], size * max(1, math.ceil(len(flat) / size))).reshape(-1, size)
    joined = np.concatenate([function(settings, piece) for piece in pieces], axis=-1)
    return joined[..., : len(flat)].reshape(joined.shape[:-1] + np.shape(values))
